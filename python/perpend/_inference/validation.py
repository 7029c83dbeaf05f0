"""How well the model predicts rows that it has not seen."""

import math
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from perpend._base.arrays import Floats, Positions
from perpend._base.checks import generator, whole_number
from perpend._base.errors import EstimabilityWarning, InputError, warn
from perpend._engine import linalg
from perpend._engine.qr_factor import QrFactor
from perpend._engine.rows import MemoryRows, check_unchanged
from perpend._inference.estimate import Estimate
from perpend._inference.prediction import predict_used, read_new

if TYPE_CHECKING:
    from perpend._formula.parse import Factor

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
    rows.check_values()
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
    # Leave-one-out on many rows keeps the fitted transforms: one row hardly moves a knot.
    relearnt = _factors_to_relearn(estimate, rows) if folds <= MAX_FOLDS else []
    if folds == estimate.nobs and not relearnt:
        unexplained = 1 - estimate.per_row("leverage", "cross-validation")
        residuals = estimate.per_row("residuals", "cross-validation")
        return _score(
            rows, residuals / np.where(unexplained > estimate.basis_noise, unexplained, np.nan)
        )
    if folds > MAX_FOLDS:
        raise InputError(f"folds must be at most {MAX_FOLDS:,}, or nobs to leave out one at a time")

    estimate.check_unchanged("cross-validation")
    weights = rows.weights()
    observed = np.arange(rows.n_used) if weights is None else np.flatnonzero(weights)
    fold_of = generator(seed).permutation(len(observed)) % folds
    held_out = [observed[fold_of == fold] for fold in range(folds)]
    positions = rows.positions()
    if relearnt:
        _check_raw_columns(rows)
        errors = np.zeros(rows.n_used)
        for fold_rows in held_out:
            errors[fold_rows] = _relearnt_errors(estimate, rows, relearnt, fold_rows)
        return _score(rows, errors)
    factors: Iterable[QrFactor | None] = [None] * folds
    # Absorbed effects differ by fold, so the within columns have no factors that merge.
    if estimate.absorbed is None:
        factors = _factors_without_each([rows.factorize(positions[own]) for own in held_out], None)
    errors = rows.response().copy()
    for fold_rows, factor in zip(held_out, factors, strict=True):
        errors[fold_rows] -= _predict_held_out(estimate, rows, positions[fold_rows], factor)
    return _score(rows, errors)


def _factors_to_relearn(estimate: Estimate, rows: MemoryRows) -> "list[Factor]":
    """The formula's factors that learn from the rows, such as splines, and so differ by fold."""
    if rows.observations.origin.raw_columns is None:
        return []
    from perpend._formula.relearn import depends_on_rows

    return depends_on_rows(rows.observations, estimate.constraints is not None)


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
    estimate: Estimate, rows: MemoryRows, factors: "list[Factor]", fold_rows: Positions
) -> Floats:
    """The prediction errors in one fold, with `factors` learnt from the other folds alone."""
    from perpend._formula.relearn import relearn

    positions = rows.positions()
    try:
        observations = relearn(rows.observations, factors, np.delete(positions, fold_rows))
    except InputError as error:
        raise InputError(
            f"cross-validation cannot refit the formula without the fold of row "
            f"{positions[fold_rows[0]]}, because {error}"
        ) from error
    own = MemoryRows(observations, rows.threads, rows.ones_column)
    response = own.response()
    errors = response[fold_rows] - _predict_held_out(estimate, own, positions[fold_rows], None)
    # Each fold gives a response such as scale(y) its own unit, and the score needs a common one.
    span = np.ptp(response)
    return errors * float(np.ptp(rows.response()) / span) if span else errors


def _factors_without_each(factors: list[QrFactor], outside: QrFactor | None) -> Iterator[QrFactor]:
    """For each factor, the merge of all the others, in O(k log k) merges."""
    if len(factors) == 1 and outside is not None:
        yield outside
        return
    middle = len(factors) // 2
    for own, other in ((factors[:middle], factors[middle:]), (factors[middle:], factors[:middle])):
        others = other if outside is None else [outside, *other]
        yield from _factors_without_each(own, reduce(QrFactor.merge, others))


def _predict_held_out(
    estimate: Estimate, rows: MemoryRows, held_out: Positions, factor: QrFactor | None
) -> Floats:
    """Predict `held_out` from a fit to the other rows. `factor` is their QR factor, or None."""
    # Estimable predictions are the same without the minimum norm, which costs more.
    settings = estimate.settings._replace(collinear="drop")
    system = None if factor is None else factor.solve(settings)
    if system is None or not system.accurate:
        others = np.setdiff1d(rows.positions(), held_out, assume_unique=True)
        system = rows.replace(used=others).solve(settings)
    if not system.accurate:
        rows.report_inaccuracy(system)
    return predict_used(estimate.refit(rows, system), rows.replace(used=held_out))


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
    rmse, spread = linalg.norm(roots * errors[scored]), linalg.norm(roots * deviations)
    varies = spread > 2.0**-52 * linalg.norm(roots * response)
    return Score(1 - (rmse / spread) * (rmse / spread) if varies else math.nan, rmse, len(response))
