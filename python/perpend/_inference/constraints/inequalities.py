"""Least squares under inequalities, as the fit in which those that bind are equalities."""

import copy

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.errors import CollinearityWarning, InputError, RankError, warn
from perpend._base.wording import listed
from perpend._engine import linalg
from perpend._engine.bounded import Limits, Standing, at_lower, at_upper, solve_small
from perpend._inference.collinearity import dependencies
from perpend._inference.constraints.active_set import ActiveSet
from perpend._inference.constraints.equalities import ConstrainedEstimate
from perpend._inference.constraints.face import Face, FaceEstimate
from perpend._inference.constraints.region import Condition, Region
from perpend._inference.estimate import Estimate
from perpend._inference.hypothesis import LOOSE_TOLERANCE
from perpend._inference.parsing.equations import Equations

CONDITIONAL_INFERENCE = (
    "Inference treats the active inequalities as equalities, and ignores the others. It does not "
    "allow for other data making others active."
)
#: The fit under the equalities must come this near to the search's for its errors to be trusted.
_AGREEMENT = 1e-11


def fit_within(free: Estimate, region: Region) -> Estimate:
    """The best fit in a region that has inequalities, given the fit without constraints."""
    rows, system = free.rows, free.system
    optimum = region.solve(rows, system, free.settings.rank_tol)
    found = ActiveSet.of(region, optimum)
    if free.settings.collinear == "min_norm" and _has_choice(found, free):
        found = _shortest(found, free)
    estimate = estimate_on(found, free)
    if not (accurate := optimum.accurate and estimate.accurate):
        rows.report_inaccuracy(system)
    if accurate != system.accurate:
        estimate.system = system.with_accuracy(accurate)
    return estimate


def estimate_on(found: ActiveSet, free: Estimate, loadings: Floats | None = None) -> Estimate:
    """The fit whose inference treats the binding constraints as equalities.

    `loadings` are the `own_loadings` of a fit that was saved.
    """
    equations = found.equations(found.binding())
    estimate = None if loadings is not None else _from_unconstrained(found, free, equations)
    if estimate is None:
        face = None if loadings is None else Face(found.coef, found.residual_norm, loadings)
        estimate = FaceEstimate(free, equations, face)
    estimate.active_set = found
    coef = found.coef
    if _is_shortest(estimate):
        # The search for the least norm loses digits, so only its fixed coefficients are kept.
        _, lower, upper = found.region.limits
        moved = np.clip(estimate.coef, lower[: len(coef)], upper[: len(coef)])
        coef = np.where(estimate.unit_errors == 0, coef, moved)
    estimate.coef = np.where(np.isnan(estimate.coef), np.nan, coef)
    estimate.residual_norm = found.residual_norm
    return estimate


def _from_unconstrained(found: ActiveSet, free: Estimate, equations: Equations) -> Estimate | None:
    """The fit under the equations, if the unconstrained one is accurate enough to give it."""
    estimate = _under(free, equations, found)
    idle = np.flatnonzero(found.standings[: len(found.coef)] == Standing.IDLE).tolist()
    if estimate is not None or not idle or free.settings.collinear == "min_norm":
        return estimate
    # The search and the rank rule may drop different columns, so the search's are fixed too.
    unused = [Condition(j, 0, found.coef[j], f"{free.names[j]} = {found.coef[j]:g}") for j in idle]
    return _under(free, found.equations(found.binding() + unused), found)


def _under(free: Estimate, equations: Equations, found: ActiveSet) -> Estimate | None:
    if not equations.labels:
        estimate = copy.copy(free)
    else:
        try:
            estimate = ConstrainedEstimate(free, equations)
        except (InputError, RankError):
            return None
    return estimate if _agrees(estimate, found) else None


def _agrees(estimate: Estimate, found: ActiveSet) -> bool:
    rounding = estimate.system.rounding_norm_of(found.coef)
    # A rounded dependency has an error of its own, which `FaceEstimate` avoids where it applies.
    if estimate.full_rank or estimate.aliased:
        rounding = max(rounding, estimate.system.rounding_norm)
    noise = _AGREEMENT * found.residual_norm + 16 * rounding
    allowed = _AGREEMENT * np.abs(found.coef) + noise * linalg.row_norms(estimate.loadings)
    if _is_shortest(estimate):
        # The least norm is sensitive to rounding in a dependency, so it only has to be feasible.
        if not found.region.contains(estimate.coef, _AGREEMENT):
            return False
        allowed[estimate.undetermined | estimate.null_space().any(axis=1)] = np.inf
    misses = np.abs(np.nan_to_num(estimate.coef) - found.coef)
    fixed = estimate.unit_errors == 0
    same_fit = abs(estimate.residual_norm - found.residual_norm) <= noise
    return same_fit and bool((fixed | (misses <= allowed)).all())


def _is_shortest(estimate: Estimate) -> bool:
    return estimate.settings.collinear == "min_norm" and bool(estimate.aliased)


def _has_choice(found: ActiveSet, free: Estimate) -> bool:
    """Whether other coefficients in the region might fit as well."""
    if free.full_rank:
        return False
    return Standing.IDLE in found.standings or not all(map(found.is_firm, found.binding()))


def _shortest(found: ActiveSet, free: Estimate) -> ActiveSet:
    """Of the coefficients in the region that fit as well as these, the ones of least norm.

    That is a second search, for the move along the null space that best cancels the coefficients.
    """
    rows, lower, upper = found.region.limits
    directions = -free.system.null_space.relations(free.aliased)
    directions[free.aliased, range(len(free.aliased))] = 1
    values = np.concatenate([found.coef, rows @ found.coef])
    down, up = np.minimum(lower - values, 0), np.maximum(upper - values, 0)
    standings = found.standings
    down[at_lower(standings)] = up[at_upper(standings)] = 0
    firm = np.abs(standings) == Standing.FIRM_UPPER
    down[firm] = up[firm] = 0
    open_ends = np.full(directions.shape[1], np.inf)
    rates = np.vstack([directions, linalg.cancelled_product(rows, directions)])
    limits = Limits(rates, np.append(-open_ends, down), np.append(open_ends, up))
    move = solve_small(directions, -found.coef, limits)
    standings = np.where(firm, standings, move.standings[len(open_ends) :, 0])
    # Only the first search can say whether the fit would improve without a bound.
    standings = np.where(firm | (standings == Standing.IDLE), standings, np.sign(standings))
    coef = found.coef + directions @ move.coef[:, 0]
    own = standings[: len(coef)]
    coef = np.where(at_lower(own), lower[: len(coef)], coef)
    coef = np.where(at_upper(own), upper[: len(coef)], coef)
    coef = np.clip(coef, lower[: len(coef)], upper[: len(coef)])
    return found._replace(coef=coef, standings=standings)


def ties(estimate: Estimate) -> str:
    """A message if the fit is not unique, and bounds that are not firm chose it. Else empty."""
    found = estimate.active_set
    free = estimate.unconstrained
    if found is None or free.settings.collinear == "min_norm" or not _has_choice(found, free):
        return ""
    if not (loose := [c.label for c in found.binding() if not found.is_firm(c)]):
        return ""
    firm = found.region.weights_of([c.variable for c in found.binding() if found.is_firm(c)])
    held = 0
    if len(firm):
        components = free.project(firm).null_components
        held = len(linalg.independent_columns(components.T, LOOSE_TOLERANCE).kept)
    if len(free.aliased) - held <= len(estimate.aliased):
        return ""
    return (
        f"the columns are dependent: {'; '.join(dependencies(free))}. Other coefficients within "
        f"the constraints may fit as well as these, which were chosen by {listed(loose)}"
    )


def report_ties(estimate: Estimate) -> None:
    """Warn or raise, as the settings ask."""
    if problem := ties(estimate):
        message = f"{problem}. Remove a column, or pass collinear='min_norm'"
        if estimate.settings.collinear == "raise":
            raise RankError(message)
        warn(message, CollinearityWarning)
