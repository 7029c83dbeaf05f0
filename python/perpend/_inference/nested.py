"""The test of one fit against a larger one."""

import math

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.errors import InputError
from perpend._engine import linalg
from perpend._engine.rows import MemoryRows
from perpend._inference.anova import without_columns
from perpend._inference.covariance.classical import Covariance
from perpend._inference.distributions import Test
from perpend._inference.estimate import Estimate
from perpend._inference.hat import project
from perpend._inference.hypothesis import Hypothesis

#: The relative difference up to which two residual norms count as equal.
_AGREEMENT = 1e-9
_NOT_NESTED = "the models are not nested: larger cannot fit all that smaller can"


def compare(smaller: Estimate, larger: Estimate, covariance: Covariance) -> Test:
    """Test the smaller model against the larger, whose covariance is given."""
    _check_same_rows(smaller, larger)
    count = larger.total_rank - smaller.total_rank
    if count <= 0:
        raise InputError(
            f"smaller has {smaller.total_rank} free coefficients and larger has "
            f"{larger.total_rank}: pass the smaller model first"
        )
    if count == larger.rank - smaller.rank:
        return covariance.test(_restriction(smaller, larger))
    if not covariance.classical:
        raise InputError(
            "the fits absorb different effects, and a robust covariance covers only the slopes: "
            "compare with larger.with_cov('classical'), or absorb the same effects in both"
        )
    return covariance.test_sum_of_squares(_difference_of_fits(smaller, larger), count)


def _difference_of_fits(smaller: Estimate, larger: Estimate) -> Floats:
    """The weighted difference of the fitted values, once the models are seen to be nested."""
    purpose = "comparing fits that absorb different effects"
    weights = larger.rows.in_memory(purpose).weights()
    roots = 1.0 if weights is None else np.sqrt(weights)
    residuals = smaller.per_row("residuals", purpose)
    difference = residuals - larger.per_row("residuals", purpose)
    # The larger space holds a random vector of the smaller one only if it holds them all.
    probe = project(smaller, np.random.default_rng(0).standard_normal(len(residuals)), weights)
    for vector, size in ((probe, probe), (difference, residuals)):
        outside = linalg.norm(roots * (vector - project(larger, vector, weights)))
        if outside > _AGREEMENT * linalg.norm(roots * size):
            raise InputError(_NOT_NESTED)
    return roots * difference


def _restriction(smaller: Estimate, larger: Estimate) -> Hypothesis:
    """The hypothesis on the larger model's basis under which it is the smaller."""
    unconstrained = smaller.constraints is None and larger.constraints is None
    named = set(smaller.names)
    if unconstrained and named <= set(larger.names):
        extra = [j for j, name in enumerate(larger.names) if name not in named]
        hypothesis = without_columns(larger, extra)
        if _explains_difference(hypothesis, smaller, larger):
            return hypothesis
    found = _from_rows(smaller, larger)
    if found is None or not _explains_difference(found, smaller, larger):
        other_cause = ", or their noise covariances differ" * larger.settings.correlated
        raise InputError(_NOT_NESTED + other_cause)
    return found


def _explains_difference(hypothesis: Hypothesis, smaller: Estimate, larger: Estimate) -> bool:
    """Whether imposing the hypothesis on the larger fit gives the smaller's rank and residuals."""
    implied = math.hypot(larger.residual_norm, linalg.norm(hypothesis.discrepancies))
    allowed = _AGREEMENT * implied + larger.system.rounding_norm
    return (
        len(hypothesis.discrepancies) == larger.rank - smaller.rank
        and abs(implied - smaller.residual_norm) <= allowed
    )


def _check_same_rows(smaller: Estimate, larger: Estimate) -> None:
    problem = ""
    one, other = smaller.rows, larger.rows
    if smaller.nobs != larger.nobs:
        problem = f"they have {smaller.nobs:,} and {larger.nobs:,} observations"
    elif smaller.settings.frequency != larger.settings.frequency:
        problem = "their kinds of weight differ"
    elif not _same_noise_cov(smaller, larger):
        problem = "their noise covariances differ"
    elif isinstance(one, MemoryRows) and isinstance(other, MemoryRows):
        for estimate in (smaller, larger):
            estimate.check_unchanged("compare")
        first, second = (
            np.ones(r.n_used) if (w := r.weights()) is None else w for r in (one, other)
        )
        if not np.array_equal(one.response(), other.response()):
            problem = "their responses differ"
        elif not np.array_equal(first, second):
            problem = "their weights differ"
    if problem:
        raise InputError(
            f"the fits are not on the same rows, since {problem}: fit both to the rows that are "
            "complete for the larger, with the same response and weights"
        )


def _same_noise_cov(smaller: Estimate, larger: Estimate) -> bool:
    """A first check, by the determinants. Other covariances show in the residual norms."""
    if not (smaller.settings.correlated and larger.settings.correlated):
        return smaller.settings.correlated == larger.settings.correlated
    first, second = (each.system.weights.sum_of_logs for each in (smaller, larger))
    return math.isclose(first, second, rel_tol=_AGREEMENT, abs_tol=_AGREEMENT)


def _from_rows(smaller: Estimate, larger: Estimate) -> Hypothesis | None:
    """Express the smaller fit's basis in the larger's, from the rows. None if it lies outside."""
    purpose = "comparing fits whose columns are not a subset by name"
    find = _coordinates_by_fitting if larger.settings.correlated else _coordinates_by_products
    products = find(smaller, larger, purpose)
    overlap = products[:, :-1]
    if not (
        np.abs(overlap.T @ overlap - np.eye(smaller.rank)).max(initial=0)
        <= smaller.basis_noise + larger.basis_noise
    ):
        return None
    return Hypothesis(np.eye(larger.rank), products[:, -1]).without(overlap)


def _coordinates_by_fitting(smaller: Estimate, larger: Estimate, purpose: str) -> Floats:
    """The coordinates below, found without the covariance. NaN unless the models are nested."""
    weights = larger.rows.in_memory(purpose).weights()
    assert weights is not None
    roots = np.sqrt(weights)[:, None]
    residuals = smaller.per_row("residuals", purpose)
    difference = residuals - larger.per_row("residuals", purpose)
    columns = roots * np.column_stack([smaller.basis_times(None, purpose), difference])
    basis = roots * larger.basis_times(None, purpose)
    coordinates = np.linalg.lstsq(basis, columns)[0]
    sizes = np.append(linalg.row_norms(columns.T)[:-1], linalg.norm(roots[:, 0] * residuals))
    outside = linalg.row_norms((columns - basis @ coordinates).T) > _AGREEMENT * sizes
    return np.where(outside.any(), np.nan, coordinates)


def _coordinates_by_products(smaller: Estimate, larger: Estimate, purpose: str) -> Floats:
    """The smaller fit's basis and residuals, projected on the larger's basis."""
    residuals = smaller.per_row("residuals", purpose)
    smaller_rows, larger_rows = smaller.rows.in_memory(purpose), larger.rows.in_memory(purpose)
    weights = larger_rows.weights()
    products = np.zeros((larger.rank, smaller.rank + 1))
    for part in larger_rows.parts():
        smaller_columns = np.column_stack(
            [smaller.basis_rows(smaller_rows.positions(part), purpose), residuals[part]]
        )
        if weights is not None:
            smaller_columns *= weights[part, None]
        products += larger.basis_rows(larger_rows.positions(part), purpose).T @ smaller_columns
    return products
