"""Writes a fit in the current format."""

import os
from collections.abc import Mapping
from typing import Any

from perpend._base.errors import InputError
from perpend._base.saved_values import Damage, Section, write_matrix, write_number, write_vector
from perpend._data.typical import Typical
from perpend._engine.settings import Settings
from perpend._inference.covariance.classical import Covariance
from perpend._inference.estimate import Estimate
from perpend._inference.fitted_range import FittedRange
from perpend._storage.absorbed import write_absorbed
from perpend._storage.envelope import MODEL, write_sealed
from perpend._storage.inequalities import write_inequalities
from perpend._storage.instruments import write_instruments
from perpend._storage.reading import read_model
from perpend._storage.sample import write_sample, write_typical
from perpend._storage.system import write_system

#: PRESS needs the leverage, whose cost is the cube of the number of nodes outside the largest set.
_QUICK_LEVERAGE_NODES = 1000


def has_quick_leverage(estimate: Estimate) -> bool:
    """Whether saving should measure the leverage of the rows."""
    if estimate.absorbed is None:
        return True
    widths = [1 + len(each.slopes) for each in estimate.rows.encoding.absorbed]
    nodes = estimate.absorbed.levels * widths
    return bool(nodes.sum() - nodes.max() <= _QUICK_LEVERAGE_NODES)


def save(
    estimate: Estimate,
    covariance: Covariance,
    fitted_range: FittedRange | None,
    path: str | os.PathLike[str],
    effects: bool,
) -> None:
    """Write a model, or leave whatever is at `path` as it was."""
    encoding, absorbed = write_absorbed(estimate, effects)
    model: dict[str, Any] = {
        "names": list(estimate.names),
        "design": encoding.to_dict(),
        "options": _options(estimate.settings),
        "sample": write_sample(estimate.rows, estimate.system.weights),
        "constraints": _constraints(estimate),
        "solution": write_system(estimate.system),
        "absorbed": absorbed,
        "covariance": covariance.save(estimate),
        "extent": None if fitted_range is None else _fitted_range(fitted_range),
        **write_instruments(estimate),
    }
    if estimate.active_set is not None:
        model["inequalities"] = write_inequalities(estimate.active_set, estimate.own_loadings)
    if means := write_typical(_typical(estimate)):
        model["means"] = means
    # A file that would not open is refused now, while the caller still has the rows.
    try:
        read_model(Section(model, "model"))
    except Damage as error:
        raise InputError(
            f"the fit has numbers too extreme to be saved ({error}): rescale the data"
        ) from error
    write_sealed(model, MODEL, path)


def _typical(estimate: Estimate) -> Mapping[str, Typical]:
    """What a formula's adjusted means need of the rows. Other fits are spared that pass."""
    rows = estimate.rows
    if rows.encoding.formula is None or not rows.readable:
        return rows.typical or {}
    from perpend._inference.margins.rows import typical_values

    return typical_values(estimate, "save")


def _options(settings: Settings) -> dict[str, Any]:
    return {
        "method": settings.method,
        "rank_tol": settings.rank_tol,
        "collinear": settings.collinear,
        "weight_kind": settings.weight_kind,
        "sigma": settings.sigma,
    } | ({} if settings.weights_from == "weights" else {"weights_from": settings.weights_from})


def _constraints(estimate: Estimate) -> dict[str, Any] | None:
    if (equations := estimate.constraints) is None or estimate.active_set is not None:
        return None
    return {
        "labels": list(equations.labels),
        "left": write_matrix(equations.matrix),
        "right": write_vector(equations.targets),
    } | ({"coefficients": write_vector(estimate.coef)} if estimate.full_rank else {})


def _fitted_range(fitted_range: FittedRange) -> dict[str, Any]:
    variables = [
        {"name": name, "least": write_number(least), "greatest": write_number(greatest)}
        for name, (least, greatest) in fitted_range.hidden.items()
    ]
    return {
        "least": write_vector(fitted_range.least),
        "greatest": write_vector(fitted_range.greatest),
        "reach": write_number(fitted_range.max_row_norm),
        "press_norm": write_number(fitted_range.press_norm),
    } | ({"variables": variables} if variables else {})
