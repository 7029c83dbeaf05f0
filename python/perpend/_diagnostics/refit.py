"""Refits on fewer rows or more columns, without copying the data, and their scaled residuals."""

import copy
import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from perpend._base.arrays import Floats, Positions
from perpend._engine.rows import MemoryRows
from perpend._inference.anova import without_columns
from perpend._inference.estimate import Estimate
from perpend._inference.hypothesis import Hypothesis


def rows_of(estimate: Estimate) -> MemoryRows:
    """The rows of a fit that is known to have them in memory."""
    return estimate.rows.in_memory("this diagnostic")


def refit(
    estimate: Estimate, used: Positions | None = None, extra: Sequence[Floats] = ()
) -> Estimate:
    """Fit again, on the rows at `used` or with `extra` columns that are as long as the input."""
    rows = rows_of(estimate)
    observations = rows.observations
    names = (*estimate.names, *(f"added column {j}" for j in range(len(extra))))
    encoding = observations.encoding
    observations = observations._replace(
        column_groups=(*observations.column_groups, *extra),
        encoding=dataclasses.replace(encoding, names=names) if extra else encoding,
        used=observations.used if used is None else used,
    )
    return estimate.refit(rows.of(observations))


def without(estimate: Estimate, entries: Positions | int) -> Estimate:
    """Fit again without some entries of the used rows."""
    return refit(estimate, np.delete(rows_of(estimate).positions(), entries))


def extend(estimate: Estimate, extra: Sequence[Floats]) -> tuple[Estimate, Hypothesis]:
    """The fit with `extra` columns, and the hypothesis that they add nothing."""
    larger = refit(estimate, extra=extra)
    return larger, without_columns(larger, range(len(estimate.names), len(larger.names)))


def for_tests(estimate: Estimate, purpose: str) -> Estimate:
    """The fit that residual tests use: it has no rows of weight 0, and its sigma is estimated.

    A refit cannot tell that the data have changed, so that is checked here.
    """
    estimate.check_unchanged(purpose)
    if estimate.settings.sigma is not None:
        estimate = copy.copy(estimate)
        estimate.settings = estimate.settings._replace(sigma=None)
    rows = rows_of(estimate)
    weights = rows.weights()
    if weights is None or weights.all():
        return estimate
    return refit(estimate, rows.positions()[weights > 0])


def precisions(estimate: Estimate) -> Floats | None:
    """The weights of the used rows, if they are precisions."""
    return None if estimate.settings.frequency else rows_of(estimate).weights()


def frequencies(estimate: Estimate) -> Floats | None:
    """The weights of the used rows, if they are frequencies."""
    return rows_of(estimate).weights() if estimate.settings.frequency else None


def scaled_residuals(estimate: Estimate, unit: float, purpose: str) -> Floats:
    """The residuals of the used rows times their root precisions, as multiples of `unit`."""
    residuals = estimate.per_row("residuals", purpose)
    weights = precisions(estimate)
    if weights is not None:
        residuals *= np.sqrt(weights)
    residuals /= unit
    return residuals


def unit_residuals(estimate: Estimate) -> Floats:
    """The scaled residuals whose mean square is 1."""
    return scaled_residuals(estimate, estimate.residual_norm / math.sqrt(estimate.nobs), "a test")
