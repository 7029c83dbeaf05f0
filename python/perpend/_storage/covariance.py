"""The mapping between a robust covariance and the section ``covariance`` of a saved model."""

import math
from typing import Any

import numpy as np

from perpend._inference.constraints import ConstrainedEstimate
from perpend._inference.covariance import Covariance, Sandwich
from perpend._inference.estimate import Estimate
from perpend._storage.solution import SCALED
from perpend._storage.values import Section, expect, write_matrix, write_number


def write_covariance(estimate: Estimate, covariance: Covariance) -> dict[str, Any] | None:
    """Describe a robust covariance. The classical one follows from the solution."""
    if not isinstance(covariance, Sandwich):
        return None
    directions = estimate.directions if isinstance(estimate, ConstrainedEstimate) else None
    # These are fitted rows, of which only the span matters.
    unmeasured = np.linalg.qr(covariance.unmeasured).R
    own = covariance.own_effects
    return {
        "description": covariance.name,
        "df": int(covariance.df),
        "noise": write_number(covariance.noise),
        "added": write_matrix(covariance.added),
        "removed": write_matrix(covariance.removed),
        "unmeasured": write_matrix(unmeasured),
        "directions": None if directions is None else write_matrix(directions),
    } | ({} if own is None else {"own_effects": write_matrix(own)})


def read_covariance(saved: Section, estimate: Estimate) -> Sandwich:
    """Rebuild a robust covariance, in the basis of the estimate as it is here."""
    expect(estimate.settings.sigma is None, "no known sigma beside a robust covariance")
    rank = estimate.rank
    heights = range(2 * rank + 1)
    keys = ("added", "removed", "unmeasured", *(["own_effects"] if "own_effects" in saved else []))
    factors = [saved.matrix(key, heights, rank, SCALED) for key in keys]
    if isinstance(estimate, ConstrainedEstimate):
        # Another machine or release may choose another basis of the constrained space.
        now = estimate.directions
        then = saved.matrix("directions", len(now), rank, 2)
        if not np.array_equal(then, now):
            rotation = then.T @ now
            orthogonal = np.allclose(rotation.T @ rotation, np.eye(rank), rtol=0, atol=1e-6)
            saved.expect(orthogonal, "directions", "those that the constraints leave")
            factors = [factor @ rotation for factor in factors]
    # In the layout that a fit gives them, their products round as they did before.
    added, removed, unmeasured, *own = map(np.asfortranarray, factors)
    return Sandwich(
        name=saved.typed("description", str),
        scale=estimate.response_unit if estimate.df_resid > 0 else math.nan,
        df=saved.count("df", min(estimate.df_resid, 1), estimate.nobs),
        untestable=Covariance(estimate).untestable,
        noise=saved.number("noise", 2.0**-53),
        added=added,
        removed=removed,
        unmeasured=unmeasured,
        own_effects=own[0] if own else None,
    )
