"""Fitted values and predictions where each row has one fit of its own: a group's or a window's."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, TypeAlias, get_args

import numpy as np

from perpend._api.many.fit_set import FitSet, RowValues
from perpend._api.many.partition import subset
from perpend._api.pipeline import with_covariance
from perpend._base.arrays import Flags, Floats, Positions
from perpend._base.errors import EstimabilityWarning, warn
from perpend._base.frozen import lazy
from perpend._data.frames import Frame, as_new_frame
from perpend._data.native import as_array, library_of
from perpend._data.places import RowError
from perpend._engine.rows import MemoryRows
from perpend._engine.windows import evaluate_own_fits
from perpend._formula.absent_levels import inestimable_columns
from perpend._inference import prediction
from perpend._inference.covariance.classical import CLASSICAL
from perpend._inference.estimate import Estimate
from perpend._inference.stacked import StackedErrors
from perpend._table.row_labels import quoted_key

#: The rounded coefficients and their remainders, with a column for each fit.
Coefficients: TypeAlias = tuple[Floats, Floats]


@dataclass(frozen=True, eq=False)
class RowFits(FitSet):
    """Fits of which each row has at most one. The core evaluates them all together."""

    #: What messages call one of the fits: "group" or "window".
    noun: ClassVar[str]

    @abstractmethod
    def fit_of_row(self) -> Positions:
        """The position of each input row's fit, or -1."""

    @abstractmethod
    def fit_of_new_row(self, frame: Frame, keys: Any) -> Positions:
        """The same for rows to predict. `keys` is as for `Fits.predict`."""

    @abstractmethod
    def solve_again(self) -> Coefficients:
        """The coefficients on the shared design, 0 or NaN where aliased. It detects edits."""

    @abstractmethod
    def presence(self, chosen: Positions, cells: Positions, n_cells: int) -> Flags:
        """Whether each chosen fit has an observation in each cell, given the input rows' cells."""

    def without_inestimable(self, errors: StackedErrors) -> StackedErrors:
        """Put NaN in the stack and its errors where a lacking level changes a column's meaning."""
        stack = self.stack
        if len(chosen := np.flatnonzero(stack.deficient)):
            lost = np.zeros(stack.coef.shape, bool)
            presence = partial(self.presence, chosen)
            lost[chosen] = inestimable_columns(self.all_rows.observations, len(chosen), presence)
            stack.coef[lost] = stack.unit_errors[lost] = errors.se[lost] = np.nan
        return errors

    def solved_alone(self) -> Flags:
        """Which fits have a design of their own, and so are solved one at a time."""
        return np.zeros(len(self.stack.rank), bool)

    def encoded_alone(self) -> Flags:
        """The fits that read new rows by an encoding of their own."""
        return self.solved_alone()

    def per_row(self, what: RowValues) -> Floats:
        return self._row_values[what]

    def predict(self, new: Any, keys: Any) -> Floats:
        rows = MemoryRows(self.all_rows.encoding.encode(new), self.all_rows.threads)
        rows.check_values()
        observations = rows.observations
        frame = as_new_frame(new) or Frame({}, (), observations.n_rows, observations.origin.index)
        fits = self.fit_of_new_row(frame, keys)
        # What a deficient fit can estimate depends on its null space.
        apart = self.encoded_alone() | self.stack.deficient
        values = np.full(len(fits), np.nan)
        if len(shared := self._served(rows, fits, ~apart)):
            coef = self._coefficients
            values[shared] = evaluate_own_fits(rows, shared, fits[shared], coef, "fitted")
        n_lost, first_lost = 0, None
        for position, positions in _rows_by_fit(fits, apart & self.stack.solved):
            estimate = self.estimate(position)
            own = self._new_rows(estimate, rows, frame, position, positions)
            found = prediction.predict_used(estimate, own)
            values[positions] = own.spread(found)
            if len(lost := np.flatnonzero(np.isnan(found))):
                n_lost += len(lost)
                row = int(positions[own.positions()[lost[0]]])
                if first_lost is None or row < first_lost[0]:
                    first_lost = row, prediction.why_inestimable(estimate, own, int(lost[0]))
        if first_lost is not None:
            warn(
                f"{n_lost:,} of the predictions, the first in row {first_lost[0]}, are not "
                f"estimable and are NaN: in its {self.noun}, {first_lost[1]}",
                EstimabilityWarning,
            )
        return values

    def _new_rows(
        self, estimate: Estimate, rows: MemoryRows, frame: Frame, fit: int, positions: Positions
    ) -> MemoryRows:
        """Some of the rows to predict, as one fit reads them."""
        if estimate.rows.encoding is self.all_rows.encoding:
            return rows.of(subset(rows.observations, positions))
        table = {name: _take(frame[name], positions) for name in frame.names}
        try:
            return prediction.read_new(estimate, table)
        except RowError as error:
            key = quoted_key(self.keys[fit])
            place = f"row {positions[error.row]} (of the {self.noun} {key})"
            raise error.at(place) from None

    def _served(self, rows: MemoryRows, fits: Positions, chosen: Flags) -> Positions:
        """The complete rows whose fit is chosen and solved."""
        # A row without a fit has the position -1, and so picks the appended False.
        served: Flags = np.append(chosen & self.stack.solved, False)[rows.take(fits)]
        return rows.positions()[served]

    @lazy
    def _row_values(self) -> dict[RowValues, Floats]:
        """The fitted values and the residuals. Solving again for them also detects edited rows."""
        rows, fits, alone = self.all_rows, self.fit_of_row(), self.solved_alone()
        found = {what: np.full(len(fits), np.nan) for what in get_args(RowValues)}
        if len(shared := self._served(rows, fits, ~alone)):
            coef = self.solve_again()
            for what, values in found.items():
                values[shared] = evaluate_own_fits(rows, shared, fits[shared], coef, what)
        for position in np.flatnonzero(alone & self.stack.solved).tolist():
            fit = with_covariance(self.estimate(position), CLASSICAL)
            for what, values in found.items():
                values[self.rows(position)] = getattr(fit, what)
        return found

    @lazy
    def _coefficients(self) -> Coefficients:
        """The coefficients in two floats, which keep their digits where terms cancel."""
        return self.solve_again()


def _rows_by_fit(fits: Positions, chosen: Flags) -> Iterator[tuple[int, Positions]]:
    """Each chosen fit that has rows, with those rows."""
    rows = np.flatnonzero(np.append(chosen, False)[fits])
    rows = rows[np.argsort(fits[rows], kind="stable")]
    found, starts = np.unique(fits[rows], return_index=True)
    return zip(found.tolist(), np.split(rows, starts)[1:], strict=True)


def _take(column: Any, positions: Positions) -> Any:
    library = library_of(column)
    if library == "polars":
        return column.gather(positions)
    return column.take(positions) if library else as_array(column, "new")[positions]
