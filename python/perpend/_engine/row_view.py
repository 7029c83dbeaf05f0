"""Observations in memory as the core reads them, and results with an entry for each row."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from perpend import _core
from perpend._base.arrays import Codes, Flags, Floats, Numbers, Positions
from perpend._base.errors import BadCellError
from perpend._data.column_groups import column_entries
from perpend._data.observations import Observations
from perpend._engine import linalg
from perpend._engine.fingerprints import check_unchanged
from perpend._engine.model import FittedModel, PerRow

_CHUNK_CELLS = 1 << 17


class RowView:
    """The caller's own arrays, which are read in place and so may change under a fit.

    With `ones_column`, the core also learns whether columns without an intercept span a constant.
    """

    def __init__(self, observations: Observations, threads: int, ones_column: bool = False) -> None:
        self.observations = observations
        self.encoding = encoding = observations.encoding
        self.weighted = observations.weights is not None
        self.groupings = observations.groupings
        self.threads = threads
        self.ones_column = ones_column and not (encoding.intercept or encoding.absorbed)

    @property
    def n_used(self) -> int:
        """The number of complete rows, whatever their weights."""
        used = self.observations.used
        return self.observations.n_rows if used is None else len(used)

    def view(self, positions: Positions | None = None, clusters: Codes | None = None) -> _core.Data:
        """The core's view of the used rows, or of those at `positions`."""
        observations = self.observations
        return _core.view(
            observations.n_rows,
            observations.column_groups,
            observations.response,
            observations.weights,
            self.encoding.intercept,
            self.ones_column,
            observations.used if positions is None else positions,
            clusters,
            observations.effects,
        )

    def fingerprint(self) -> int:
        """The hash of the used rows as they are now."""
        return _core.fingerprint(self.view(), self.threads)

    def check_values(self) -> None:
        """Raise the error for the first unusable value, if there is one."""
        self.call_core(_core.check_values, self.view(), self.threads)

    def call_core(self, function: Any, *arguments: Any) -> Any:
        """Call the core, and explain a cell that it refuses."""
        try:
            return function(*arguments)
        except BadCellError as error:
            raise self.observations.bad_cell(*error.args) from None

    # Results for each row

    def evaluate(
        self, model: FittedModel, what: PerRow, positions: Positions | None = None
    ) -> Floats:
        """A matrix with a row for each used row, or for each of `positions`, edited or not."""
        return model.evaluate(self.view(positions), what, self.threads)

    def evaluate_unchanged(self, model: FittedModel, what: PerRow) -> Floats:
        """A matrix with a row for each used row. The rows must be those that the model fitted."""
        data, threads = self.view(), self.threads
        values, found = _core.evaluate_with_fingerprint(model.record, data, what, threads)
        check_unchanged(found, model.fingerprint)
        return model.unscaled(values, what)

    def fitted_less(self, model: FittedModel, origin: float, positions: Positions | None) -> Floats:
        """The fitted values at `positions`, or of all input rows, less `origin` before rounding."""
        if self.encoding.absorbed:  # The core would take a singleton's difference for a residual.
            return self.evaluate_as_new(model, "fitted", positions)[:, 0] - origin
        data = self._design_view(positions, np.broadcast_to(origin, self.observations.n_rows))
        values = model.evaluate(data, "residuals", self.threads)[:, 0]
        return np.negative(values, out=values)

    def evaluate_as_new(
        self, model: FittedModel, what: PerRow, positions: Positions | None
    ) -> Floats:
        """A matrix with a row for each position, which has weight 1 and is no singleton."""
        values = model.evaluate(self._design_view(positions, None), what, self.threads)
        if what == "leverage":
            values *= model.record.scaling.root_weight_scale**2
        return values

    def loading_norms(self, model: FittedModel) -> Floats:
        """The norm of each used row's loadings, from its nonzeros. No effects may be absorbed."""
        groups, positions = self.observations.column_groups, self.positions()
        if self.encoding.names and not self.encoding.intercept:
            model = model.exact_for(column_entries(groups, 0, positions))
        data = self._design_view(self.observations.used, None)
        squares = model.evaluate(data, "leverage", self.threads)[:, 0]
        norms: Floats = np.sqrt(squares) * model.record.scaling.root_weight_scale
        # A square that is out of range has lost its digits.
        extreme = np.flatnonzero(~((squares > 1e-280) & (squares < 1e280)))
        for part in self.parts():
            if not len(some := extreme[part]):
                break
            design = self.design(positions[some])
            norms[some] = linalg.row_norms(model.loadings(design, self.threads))
        return norms

    def design(self, positions: Positions) -> Floats:
        """The dense design at a few positions, intercept included."""
        design: Floats = self.call_core(_core.design, self._design_view(positions, None))
        return design

    def _design_view(self, positions: Positions | None, response: Numbers | None) -> _core.Data:
        observations, intercept = self.observations, self.encoding.intercept
        n_rows, groups, sets = observations.n_rows, observations.column_groups, observations.effects
        return _core.view(n_rows, groups, response, None, intercept, False, positions, None, sets)

    def parts(self) -> Iterator[slice]:
        """The used rows, in runs that are short enough to hold densely."""
        step = max(_CHUNK_CELLS // (len(self.encoding.names) or 1), 256)
        return (slice(start, start + step) for start in range(0, self.n_used, step))

    def chunks(self) -> Iterator[tuple[slice, Floats]]:
        """The dense design of the used rows, a little at a time."""
        return ((part, self.design(self.positions(part))) for part in self.parts())

    def positions(self, part: slice = slice(None)) -> Positions:
        """The positions in the input of some of the used rows."""
        used = self.observations.used
        return np.arange(*part.indices(self.n_used)) if used is None else used[part]

    def is_used(self) -> Flags:
        """Whether each row of the input is used."""
        used = self.observations.used
        flags = np.full(self.observations.n_rows, used is None)
        if used is not None:
            flags[used] = True
        return flags

    def dropped_rows(self) -> Positions:
        """The positions of the rows left out for missing values."""
        if self.observations.used is None:
            return np.empty(0, np.int64)
        lacking = ~self.is_used()
        if self.observations.unencoded is not None:
            lacking[self.observations.unencoded] = False
        return np.flatnonzero(lacking)

    def take(self, values: Any) -> Any:
        """The entries of the used rows, from an array as long as the input."""
        return values if self.observations.used is None else values[self.observations.used]

    def spread(self, values: Floats) -> Floats:
        """The entries of the used rows at their positions in the input, with NaN between."""
        if self.observations.used is None:
            return values
        whole = np.full((self.observations.n_rows, *values.shape[1:]), np.nan)
        whole[self.observations.used] = values
        return whole

    def weights(self) -> Floats | None:
        """The weights of the used rows. Like `response`, they are not checked for edits."""
        weights = self.observations.weights
        return None if weights is None else np.asarray(self.take(weights), np.float64)

    def response(self) -> Floats:
        """The response in the used rows."""
        return np.asarray(self.take(self.observations.response), np.float64)
