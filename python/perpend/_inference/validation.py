"""How well the model predicts rows that it has not seen."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.checks import whole_number
from perpend._base.errors import EstimabilityWarning, InputError, warn
from perpend._base.wording import listed
from perpend._engine import linalg
from perpend._engine.fingerprints import check_unchanged
from perpend._engine.passes import cluster_scores
from perpend._engine.rows import MemoryRows
from perpend._inference.constraints.inequalities import fit_within
from perpend._inference.covariance.classical import Covariance
from perpend._inference.estimate import Estimate
from perpend._inference.folds import MAX_FOLDS, Fold, split
from perpend._inference.leverage import left_out_residuals
from perpend._inference.prediction import predict_used, read_new

if TYPE_CHECKING:
    from perpend._formula.parse import Factor

#: A fold is refitted if the other rows hold less than this share of some direction of the basis.
_LEAST_REMAINING = 1e-3
_BLOCK_CELLS = 1 << 17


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
    rows.check_values()
    return _score(rows, rows.response() - predict_used(estimate, rows))


def cross_validate(
    estimate: Estimate, covariance: Covariance, folds: Any, seed: Any, by: Any
) -> Score:
    """Predict each of `folds` random parts of the rows, or of their groups, from the others."""
    rows = estimate.rows.in_memory("cross-validation")
    groupings = covariance.clusters
    if by is not None:
        groupings = cluster_scores(rows, estimate.model, [by]).groupings
    if estimate.settings.frequency and not groupings:
        raise InputError(
            "cross-validation would hold out all repeats of a row together, unlike a fit to the "
            "repeated rows: repeat the rows, name groups with by, or use press"
        )
    folds = whole_number("folds", folds, 2, math.inf if groupings else estimate.nobs)
    # Leave-one-out on many rows keeps the fitted transforms: one row hardly moves a knot.
    relearnt = _factors_to_relearn(estimate, rows) if groupings or folds <= MAX_FOLDS else []
    # Each fold has its own active set, so no update of the whole fit gives its errors.
    searched = estimate.active_set is not None
    if searched and not groupings and folds > MAX_FOLDS:
        raise InputError(
            f"under inequalities every fold is fitted afresh, so the limit is {MAX_FOLDS:,} folds: "
            "use fewer, or press, which keeps the active set"
        )
    if folds == estimate.nobs and not (relearnt or groupings or searched):
        return _score(rows, left_out_residuals(estimate, "cross-validation"))

    residuals = estimate.per_row("residuals", "cross-validation")
    if relearnt:
        _check_raw_columns(rows)
    errors = np.full(rows.n_used, np.nan)
    for fold in split(rows, groupings, folds, seed):
        if relearnt:
            errors[fold.scored] = _relearnt_errors(estimate, rows, relearnt, fold)
        else:
            found = _updated_errors(estimate, rows, fold, residuals[fold.left_out])
            errors[fold.scored] = _refitted_errors(estimate, rows, fold) if found is None else found
    if groupings and np.isnan(errors).all():
        warn(
            f"the score is NaN, because no group of {listed([each.name for each in groupings])} "
            "can be predicted from the others, as when each has an effect of its own: leave those "
            "effects out, name other groups with by, or hold out rows after with_cov('classical')",
            EstimabilityWarning,
        )
        return Score(math.nan, math.nan, 0)
    return _score(rows, errors, estimate.settings.frequency)


def _updated_errors(
    estimate: Estimate, rows: MemoryRows, fold: Fold, residuals: Floats
) -> Floats | None:
    """The prediction errors in one fold without a refit, or None if that would lose digits.

    Leaving out rows whose basis and residuals, times the root of the weight, are A and e moves the
    fit by −(I − A'A)⁻¹ A'e in the basis.
    """
    # Absorbed effects move too, and they are not in the basis.
    if estimate.absorbed is not None or estimate.active_set is not None or not estimate.rank:
        return None
    model, rank = estimate.model, estimate.rank
    used, weights = rows.observations.used, rows.observations.weights
    left_out, scored = fold if used is None else (used[fold.left_out], used[fold.scored])
    roots = np.ones(len(left_out)) if weights is None else np.sqrt(weights[left_out], dtype=float)
    if len(left_out) < rank:
        # A'(I − AA')⁻¹ is the same matrix, from a smaller system.
        basis = rows.evaluate(model, "whitened", left_out)
        block = basis * roots[:, None]
        if (inflated := _solve_remaining(block @ block.T, roots * residuals)) is None:
            return None
        errors: Floats = residuals + basis @ (inflated @ block)
        return errors[np.searchsorted(left_out, scored)]
    gram, score = np.zeros((rank, rank)), np.zeros(rank)
    size = max(_BLOCK_CELLS // rank, rank)
    for part in (slice(start, start + size) for start in range(0, len(left_out), size)):
        block = rows.evaluate(model, "whitened", left_out[part])
        block *= roots[part, None]
        gram += block.T @ block
        score += (roots[part] * residuals[part]) @ block
    if (step := _solve_remaining(gram, score)) is None:
        return None
    return rows.evaluate(model.moved(-step), "residuals", scored)[:, 0]


def _solve_remaining(removed: Floats, right: Floats) -> Floats | None:
    """Solve with I − `removed`, unless that subtraction cancels too many digits."""
    identity = np.eye(len(removed))
    try:
        np.linalg.cholesky((1 - _LEAST_REMAINING) * identity - removed)
    except np.linalg.LinAlgError:
        return None
    return np.asarray(np.linalg.solve(identity - removed, right), np.float64)


def _factors_to_relearn(estimate: Estimate, rows: MemoryRows) -> "list[Factor]":
    """The formula's factors that learn from the rows, such as splines, and so differ by fold."""
    if rows.observations.origin.raw_columns is None:
        return []
    from perpend._formula.relearn import depends_on_rows

    return depends_on_rows(rows.observations, bool(estimate.constraint_labels))


def _check_raw_columns(rows: MemoryRows) -> None:
    """Raise if the formula's variables were edited. The design's fingerprint may not show it."""
    from perpend._formula.relearn import relearn

    again = MemoryRows(relearn(rows.observations, (), None), rows.threads)
    for part, design in rows.chunks():
        _check_close(again.design(rows.positions(part)), design)
    _check_close(again.response(), rows.response())


def _check_close(found: Floats, expected: Floats) -> None:
    # A transform may round a fitted row differently when it meets it again.
    close = np.abs(found - expected) <= 1e-10 * np.abs(expected).max(axis=0)
    check_unchanged(int(close.sum()), close.size)


def _relearnt_errors(
    estimate: Estimate, rows: MemoryRows, factors: "list[Factor]", fold: Fold
) -> Floats:
    """The prediction errors in one fold, with `factors` learnt from the other folds alone."""
    from perpend._formula.relearn import relearn

    positions = rows.positions()
    try:
        observations = relearn(rows.observations, factors, np.delete(positions, fold.left_out))
    except InputError as error:
        raise InputError(
            f"cross-validation cannot refit the formula without the fold of row "
            f"{positions[fold.scored[0]]}, because {error}"
        ) from error
    own = MemoryRows(observations, rows.threads, rows.ones_column)
    errors = _refitted_errors(estimate, own, fold)
    # Each fold gives a response such as scale(y) its own unit, and the score needs a common one.
    span = np.ptp(own.response())
    return errors * float(np.ptp(rows.response()) / span) if span else errors


def _refitted_errors(estimate: Estimate, rows: MemoryRows, fold: Fold) -> Floats:
    """The prediction errors in one fold, from a fit to the rows that it leaves in."""
    positions = rows.positions()
    # Estimable predictions are the same without the minimum norm, which costs more.
    settings = estimate.settings._replace(collinear="drop")
    fitted = rows.replace(used=np.delete(positions, fold.left_out))
    system = fitted.solve(settings)
    if not system.accurate and estimate.active_set is None:
        rows.report_inaccuracy(system)
    scored = rows.replace(used=positions[fold.scored])
    if estimate.active_set is None:
        refit = estimate.refit(rows, system)
    else:
        refit = fit_within(estimate.unconstrained.refit(fitted, system), estimate.active_set.region)
    return scored.response() - predict_used(refit, scored)


def _score(rows: MemoryRows, errors: Floats, frequency: bool = False) -> Score:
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
    rmse, spread = linalg.norm(roots * errors[scored]), linalg.norm(roots * deviations)
    varies = spread > 2.0**-52 * linalg.norm(roots * response)
    nobs = round(weights[scored].sum()) if frequency else len(response)
    return Score(1 - (rmse / spread) * (rmse / spread) if varies else math.nan, rmse, nobs)
