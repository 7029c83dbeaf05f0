"""The bounds and inequalities of a saved model, and which of them bind."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.errors import InputError, RankError
from perpend._base.saved_values import (
    FINITE,
    Damage,
    Section,
    write_matrix,
    write_number,
    write_vector,
)
from perpend._engine.bounded import Standing
from perpend._inference.constraints.active_set import ActiveSet
from perpend._inference.constraints.inequalities import estimate_on
from perpend._inference.constraints.region import RELATIONS, Region
from perpend._inference.estimate import Estimate
from perpend._inference.parsing.equations import Equations


def write_inequalities(found: ActiveSet, loadings: Floats | None) -> dict[str, Any]:
    """Describe a region, and the best fit in it."""
    region, stated = found.region, None
    if region.stated is not None:
        stated = {
            "labels": list(region.stated.labels),
            "left": write_matrix(region.stated.matrix),
            "right": write_vector(region.stated.targets),
            "signs": list(region.signs),
        }
    return {
        "lower": write_vector(region.lower),
        "upper": write_vector(region.upper),
        "stated": stated,
        "coefficients": write_vector(found.coef),
        "residual_norm": write_number(found.residual_norm),
        "standings": found.standings.tolist(),
        "loadings": None if loadings is None else write_matrix(loadings.T),
    }


def read_inequalities(saved: Section, free: Estimate) -> Estimate:
    """The fit in the saved region, given that without constraints."""
    region = _region(saved, free.names)
    standings = saved.items("standings", int)
    coef = saved.vector("coefficients", len(free.names), FINITE)
    loadings = None
    if saved.has("loadings"):
        ranks = range(min(len(coef), free.nobs) + 1)
        loadings = saved.matrix("loadings", ranks, len(coef), FINITE).T
    try:
        known = len(standings) == len(region.limits.lower) and set(standings) <= set(Standing)
        saved.expect(known, "standings", "one for each variable")
        residual_norm = saved.number("residual_norm", 0, FINITE)
        found = ActiveSet(region, coef, residual_norm, np.array(standings, np.int8))
        return estimate_on(found, free, loadings)
    except (InputError, RankError) as error:
        raise Damage("expected the inequalities to agree with the solution") from error


def _region(saved: Section, names: Sequence[str]) -> Region:
    lower, upper = saved.vector("lower", len(names)), saved.vector("upper", len(names))
    saved.expect((lower <= upper).all(), "lower", "at most upper")
    if not saved.has("stated"):
        return Region(names, lower, upper)
    stated = saved.section("stated")
    labels, signs = tuple(stated.items("labels", str)), tuple(stated.items("signs", int))
    known = len(signs) == len(labels) > 0 and set(signs) <= set(RELATIONS)
    stated.expect(known, "signs", "-1, 0 or 1 for each label")
    matrix = stated.matrix("left", len(labels), len(names), FINITE)
    equations = Equations(matrix, stated.vector("right", len(labels), FINITE), labels)
    return Region(names, lower, upper, equations, signs)
