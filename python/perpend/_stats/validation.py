"""How well the model predicts rows that it has not seen."""

import math
from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from perpend import _core
from perpend._errors import EstimabilityWarning, InputError, warn
from perpend._input.blocks import Floats, Positions
from perpend._solver import small
from perpend._solver.options import generator, whole_number
from perpend._solver.rows import MemoryRows, report_inaccuracy
from perpend._stats.constraints import ConstrainedEstimate
from perpend._stats.estimate import Estimate
from perpend._stats.prediction import predict_used, read_new

MAX_FOLDS = 1_000


class Score(NamedTuple):
    """The accuracy of predictions at held-out rows, weighted if those rows are.

    Attributes
    ----------
    r2
        One less the ratio of the squared errors to the rows' own variation about their mean.
    rmse
        The root of the mean squared error.
    nobs
        The number of rows scored.
    """

    r2: float
    rmse: float
    nobs: int


def score(estimate: Estimate, new: Any, y: Any, weights: Any) -> Score:
    """Score the complete rows of a new table."""
    rows = read_new(estimate, new, weights, True if y is None else y)
    rows.run(_core.Pass(kind=_core.PassKind.survey), _core.Model())
    return _score(rows, rows.response() - predict_used(estimate, rows))


def cross_validate(estimate: Estimate, folds: Any, seed: Any) -> Score:
    """Predict each of `folds` random parts of the observations from the others."""
    rows = estimate.rows.in_memory("cross-validation")
    if estimate.settings.frequency:
        raise InputError(
            "cross-validation would hold out all repeats of a row together, unlike a fit to the "
            "repeated rows: repeat the rows, or use press"
        )
    folds = whole_number("folds", folds, 2, estimate.nobs)
    if folds == estimate.nobs:
        gaps = 1 - estimate.per_row("leverage", "cross-validation")[:, 0]
        residuals = estimate.per_row("residuals", "cross-validation")[:, 0]
        return _score(rows, residuals / np.where(gaps > estimate.noise, gaps, np.nan))
    if folds > MAX_FOLDS:
        raise InputError(f"folds must be at most {MAX_FOLDS:,}, or nobs to leave out one at a time")

    estimate.per_row("fingerprint", "cross-validation")
    weights = rows.weights()
    observed = np.arange(rows.n_used) if weights is None else np.flatnonzero(weights)
    fold_of = generator(seed).permutation(len(observed)) % folds
    members = [observed[fold_of == fold] for fold in range(folds)]
    positions = rows.positions()
    factors = [rows.factorize(positions[member]) for member in members]
    errors = rows.response().copy()
    for member, factor in zip(members, _complements(factors, None), strict=True):
        held = MemoryRows(rows.observations._replace(used=positions[member]), rows.threads)
        errors[member] -= predict_used(_refit(estimate, factor, positions[member]), held)
    return _score(rows, errors)


def _complements(
    factors: list[_core.Factor], outside: _core.Factor | None
) -> Iterator[_core.Factor]:
    """For each factor, the merge of all the others, in O(k log k) merges."""
    if len(factors) == 1 and outside is not None:
        yield outside
        return
    middle = len(factors) // 2
    for own, other in ((factors[:middle], factors[middle:]), (factors[middle:], factors[:middle])):
        beyond = other if outside is None else [outside, *other]
        yield from _complements(own, reduce(_core.merge_factors, beyond))


def _refit(estimate: Estimate, factor: _core.Factor, held_out: Positions) -> Estimate:
    rows = estimate.rows.in_memory("cross-validation")
    settings = estimate.settings._replace(collinear="drop")
    options = settings.options.replace(minimum_norm=False)
    solution = _core.solve_factor(factor, options, rows.threads)
    if not solution.accurate:
        solution = rows.solve(options, np.setdiff1d(rows.positions(), held_out, assume_unique=True))
    if not solution.accurate:
        report_inaccuracy(solution)
    refit = Estimate(rows, solution, settings)
    if isinstance(estimate, ConstrainedEstimate):
        return ConstrainedEstimate(refit, estimate.equations)
    return refit


def _score(rows: MemoryRows, errors: Floats) -> Score:
    weights = rows.weights()
    weights = np.ones(len(errors)) if weights is None else weights
    lost = np.isnan(errors) & (weights > 0)
    if lost.any():
        warn(
            f"{lost.sum():,} held-out rows, the first in row {rows.positions()[lost][0]}, cannot "
            "be predicted from the fitted ones, and are left out of the score",
            EstimabilityWarning,
        )
    scored = (weights > 0) & ~lost
    if not scored.any():
        raise InputError("there is no complete row to score")
    response, shares = rows.response()[scored], weights[scored] / weights[scored].max()
    shares /= shares.sum()
    deviations = response - response[0]
    deviations -= deviations @ shares
    roots = np.sqrt(shares)
    rmse, spread = small.norm(roots * errors[scored]), small.norm(roots * deviations)
    varies = spread > 2.0**-52 * small.norm(roots * response)
    return Score(1 - (rmse / spread) * (rmse / spread) if varies else math.nan, rmse, len(response))
