"""What `Fits` keeps of many fits. A full `Fit` is made by solving again when it is asked for."""

import numbers
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from perpend._api.fit import Fit
from perpend._api.many.partition import key_parts
from perpend._api.pipeline import with_covariance
from perpend._base.arrays import Flags, Floats, Positions
from perpend._base.errors import TooFewClustersError
from perpend._engine.rows import MemoryRows
from perpend._engine.settings import Settings
from perpend._inference.covariance.classical import CLASSICAL, CovarianceKind
from perpend._inference.estimate import Estimate
from perpend._inference.ordinary import OrdinaryEstimate
from perpend._inference.stacked import StackedErrors, StackedEstimates, by_name, classical_errors

RowValues: TypeAlias = Literal["fitted", "residuals"]


@dataclass(frozen=True, eq=False)
class FitSet(ABC):
    """The rows behind many fits. They are the caller's own, and so may have changed."""

    all_rows: MemoryRows
    settings: Settings
    covariance_kind: CovarianceKind
    stack: StackedEstimates

    @property
    @abstractmethod
    def keys(self) -> Sequence[Any]:
        """The key of each fit."""

    @property
    @abstractmethod
    def key_names(self) -> tuple[str, ...]:
        """The name of each part of a key. With several, the keys are tuples."""

    @abstractmethod
    def describe(self) -> str:
        """What was fitted, in a few words."""

    @abstractmethod
    def position(self, key: Any) -> int | None:
        """Where the fit with this key is, if anywhere."""

    @abstractmethod
    def rows(self, position: int) -> Positions:
        """The rows of the input that one fit's per-row results cover."""

    @abstractmethod
    def own_rows(self, position: int) -> MemoryRows:
        """A copy of what one fit alone reads. The caller's data must be unchanged."""

    @abstractmethod
    def per_row(self, what: RowValues) -> Floats:
        """The values of the input rows, each by its own fit. The data must be unchanged."""

    @abstractmethod
    def predict(self, new: Any, keys: Any) -> Floats:
        """As `Fits.predict`."""

    def labels(self) -> list[tuple[str, NDArray[Any]]]:
        """The named columns that tell the fits apart in a table."""
        names = self.key_names
        return list(zip(names, map(_label_array, key_parts(self.keys, names)), strict=True))

    def dropped_rows(self) -> Positions:
        """The rows that missing values kept out of every fit."""
        return self.all_rows.dropped_rows()

    def lacked_columns(self) -> Flags | None:
        """For each fit, the common columns that its own model does not have, if any lacks some."""
        return None

    def estimate(self, position: int) -> Estimate:
        """Solve one fit again."""
        rows = self.own_rows(position)
        return OrdinaryEstimate(rows, rows.solve(self.settings), self.settings)

    def fit(self, position: int) -> Fit:
        """One fit in full."""
        return with_covariance(self.estimate(position), self.covariance_kind)

    def estimates(self) -> Iterator[tuple[int, Estimate]]:
        """Each fit that has a solution, with its position."""
        for position in np.flatnonzero(self.stack.solved).tolist():
            yield position, self.estimate(position)

    def errors(self) -> StackedErrors:
        """The standard errors. Robust ones take a pass for each fit."""
        errors = classical_errors(self.stack, self.settings.sigma)
        if self.covariance_kind is CLASSICAL:
            return errors
        errors = errors._replace(df=np.repeat(errors.df, errors.se.shape[1], axis=1))
        for position, estimate in self.estimates():
            try:
                fit = with_covariance(estimate, self.covariance_kind)
            except TooFewClustersError:
                errors.se[position], errors.df[position] = np.nan, 0
            else:
                df = np.full(len(fit.names), fit._covariance.coefficient_df(estimate))
                for stacked, own in (errors.se, fit.se), (errors.df, df):
                    stacked[position] = by_name(own, fit.names, self.all_rows.encoding.names)
        return errors


def has_observations(rows: MemoryRows) -> bool:
    """Whether any complete row has a weight other than 0."""
    weights = rows.weights()
    return rows.n_used > 0 and (weights is None or bool(weights.any()))


def as_position(key: Any, count: int) -> int | None:
    """The position among `count` fits that a whole number stands for, as in a list."""
    if not isinstance(key, numbers.Integral) or isinstance(key, bool | np.timedelta64):
        return None
    return int(key) % count if -count <= int(key) < count else None


def _label_array(labels: Sequence[Any]) -> NDArray[Any]:
    numeric = set(map(type, labels)) in ({int}, {float}, {bool})
    return np.array(labels) if numeric else np.fromiter(labels, object, len(labels))
