"""Makes one of many fits in full, by solving it again when it is asked for."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from perpend._api.many.stack import Errors, Stack, classical_errors
from perpend._base.arrays import Positions
from perpend._base.errors import InputError
from perpend._data.observations import Observations
from perpend._engine.rows import MemoryRows
from perpend._inference.covariance import Covariance
from perpend._inference.estimate import Estimate
from perpend._inference.inference import standard_errors
from perpend._inference.robust import Cluster, Cov, covariance_of
from perpend._inference.settings import Settings


@dataclass(frozen=True, eq=False)
class Members(ABC):
    """The rows behind many fits. They are the caller's own, and so may have changed."""

    observations: Observations
    settings: Settings
    #: The labels of a `Cluster` are in the observations.
    cov: Cov
    stack: Stack

    @property
    @abstractmethod
    def keys(self) -> tuple[Any, ...]:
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
    def dropped_rows(self) -> Positions:
        """The rows that missing values kept out of every fit."""

    @abstractmethod
    def estimate(self, position: int) -> Estimate:
        """Solve one fit again, from rows that must be unchanged."""

    def covariance(self, estimate: Estimate) -> Covariance:
        """The chosen covariance, for one of these estimates."""
        if isinstance(self.cov, Cluster):
            groups = estimate.rows.in_memory("clusters").observations.groups
            return covariance_of(estimate, Cluster(*groups))
        return covariance_of(estimate, self.cov)

    def errors(self) -> Errors:
        """The standard errors. Robust ones take a pass for each fit."""
        errors = classical_errors(self.stack, self.settings)
        if self.cov == "classical":
            return errors
        for position in np.flatnonzero(self.stack.solved).tolist():
            estimate = self.estimate(position)
            try:
                covariance = self.covariance(estimate)
            except InputError:
                if not isinstance(self.cov, Cluster):
                    raise
                errors.se[position], errors.df[position] = np.nan, 0
            else:
                errors.se[position] = standard_errors(estimate, covariance)
                errors.df[position] = covariance.df
        return errors


def rows_of(observations: Observations, settings: Settings) -> MemoryRows:
    """The rows as `ols` reads them."""
    return MemoryRows(observations, settings.threads, ones_column=True)


def without_labels(cov: Cov) -> Cov:
    """The choice of covariance, which then holds none of the caller's vectors."""
    return Cluster(None) if isinstance(cov, Cluster) else cov
