"""Writes a fit in the current format."""

import os
from typing import Any

from perpend import _core
from perpend._base.atomic_write import atomic_write
from perpend._base.errors import InputError
from perpend._inference.constraints import ConstrainedEstimate
from perpend._inference.covariance import Covariance
from perpend._inference.estimate import Estimate
from perpend._inference.extent import Extent
from perpend._inference.settings import Settings
from perpend._storage.covariance import write_covariance
from perpend._storage.envelope import check_limits, seal
from perpend._storage.reading import read_model
from perpend._storage.solution import write_solution
from perpend._storage.values import Damage, Section, write_matrix, write_number, write_vector

_METHODS = {
    _core.SolveMethod.cholesky: "auto",
    _core.SolveMethod.qr: "qr",
    _core.SolveMethod.svd: "svd",
}


def save(
    estimate: Estimate, covariance: Covariance, extent: Extent | None, path: str | os.PathLike[str]
) -> None:
    """Write a model, or leave whatever is at `path` as it was."""
    model = {
        "names": list(estimate.names),
        "design": estimate.rows.encoding.to_dict(),
        "options": _options(estimate.settings),
        "sample": _sample(estimate),
        "constraints": _constraints(estimate),
        "solution": write_solution(estimate.solution),
        "covariance": write_covariance(estimate, covariance),
        "extent": None if extent is None else _extent(extent),
    }
    # Now, while the rows are at hand, is the time to learn that the file would not open.
    try:
        read_model(Section(model, "model"))
    except Damage as error:
        raise InputError(
            f"the fit has numbers too extreme to be saved ({error}): rescale the data"
        ) from error
    contents = seal(model)
    check_limits(contents, "the model")
    with atomic_write(path) as stream:
        stream.write(contents)


def _options(settings: Settings) -> dict[str, Any]:
    return {
        "method": _METHODS[settings.options.method],
        "rank_tol": settings.options.rank_tolerance,
        "collinear": settings.collinear,
        "weight_kind": "frequency" if settings.frequency else "precision",
        "sigma": settings.sigma,
    }


def _sample(estimate: Estimate) -> dict[str, Any]:
    rows, tally = estimate.rows, estimate.solution.weight_totals
    return {
        "complete_rows": int(rows.n_used),
        "dropped_rows": int(rows.n_dropped),
        "missing_variables": [name for name, _ in rows.dropped],
        "missing_counts": [int(count) for _, count in rows.dropped],
        "weighted": rows.weighted,
        "positive_weights": tally.num_rows,
        "weight_sum": write_number(tally.sum),
        "log_weight_sum": write_number(tally.sum_of_logs),
        "least_weight": write_number(tally.least),
        "greatest_weight": write_number(tally.greatest),
    }


def _constraints(estimate: Estimate) -> dict[str, Any] | None:
    if not isinstance(estimate, ConstrainedEstimate):
        return None
    equations = estimate.equations
    return {
        "labels": list(equations.labels),
        "left": write_matrix(equations.matrix),
        "right": write_vector(equations.targets),
    }


def _extent(extent: Extent) -> dict[str, Any]:
    return {
        "least": write_vector(extent.least),
        "greatest": write_vector(extent.greatest),
        "reach": write_number(extent.reach),
        "press_norm": write_number(extent.press_norm),
    }
