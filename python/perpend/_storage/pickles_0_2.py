"""Migrates what release 0.2 pickled to version 1 of the states in `pickles`."""

from collections.abc import Mapping
from typing import Any

from perpend._engine.absent_rows import SummedRows
from perpend._engine.long_sums import LongSums
from perpend._engine.system import WeightTotals
from perpend._engine.system_state import scaling_from
from perpend._storage.accumulated import write_summed_rows
from perpend._storage.old_names import StandIn
from perpend._storage.pickles import rows_from

#: In the order of the release's enumeration.
_ROUTES = ("cholesky", "qr", "svd")


def accumulator_state(old: Mapping[str, Any]) -> dict[str, Any]:
    """The state of an `Accumulator`, from the attributes that it had."""
    _, threads, _, frequency, _ = old["_settings"].arguments
    options = {
        "intercept": old["_intercept"],
        "names": old["_names"],
        "weight_kind": "frequency" if frequency else "precision",
        "missing": old["_missing"],
        "threads": threads or None,
    }
    rows = None if old["_state"] is None else _summed_rows(old["_state"])
    return {"version": 1, "options": options, "rows": write_summed_rows(rows)}


def _summed_rows(state: StandIn) -> SummedRows:
    encoding, places, weighted, n_used, n_dropped, dropped = state.arguments
    rows = rows_from(_rows(encoding, weighted, (n_used, n_dropped, tuple(dropped.items()))), "")
    # The release merged its factors into the first place before it pickled them.
    factor = places[0].arguments[0]
    triangle = factor["triangle"]
    sums = LongSums.from_factor(
        factor["shape"]["intercept"],
        scaling_from(_scaling(factor["frame"], slice(None))),
        triangle["values"],
        triangle["squares"],
        WeightTotals(**triangle["tally"].state),
    )
    return SummedRows(rows.encoding, weighted, rows.counts, sums)


def estimator_state(trained: StandIn) -> dict[str, Any]:
    """The state of a fitted estimator, from its attribute ``_trained``."""
    rows, solution, settings = trained.arguments
    options, threads, *_ = settings.arguments
    return {
        "version": 1,
        "rank_tol": options["rank_tolerance"],
        "threads": threads or None,
        "rows": _rows(rows["encoding"], rows["weighted"], (*rows["_counts"], rows["_dropped"])),
        "weights": solution["tally"].state,
        "system": _system(solution),
    }


def _rows(encoding: StandIn, weighted: bool, counts: tuple[Any, ...]) -> dict[str, Any]:
    design = {
        "columns": encoding["names"][encoding["intercept"] :],
        "intercept": encoding["intercept"],
        "responses": encoding["response_names"],
        "named": encoding["named"],
    }
    named_counts = dict(zip(("n_used", "n_dropped", "dropped"), counts, strict=True))
    return {"design": design, "weighted": weighted, **named_counts}


def _scaling(frame: StandIn, columns: slice) -> dict[str, Any]:
    return {
        "column_scales": frame["scale"][columns],
        "column_shifts": frame["shift"][columns],
        "root_weight_scale": frame["root_weight_scale"],
    }


def _system(solution: StandIn) -> dict[str, Any]:
    model, inference, coef = solution["model"], solution["inference"], solution["coef"]
    basis = model["basis"]
    # A column of ones may follow the responses, and today's state leaves it out.
    responses, columns = slice(coef.shape[1]), slice(sum(coef.shape))
    return {
        **{key: solution[key] for key in ("accurate", "triangle", "independence", "dependencies")},
        **{key: inference[key] for key in ("unit_errors", "basis_error", "constant")},
        **{key: inference[key][responses] for key in ("explained_norm", "rounding_norm")},
        **_scaling(model["frame"], columns),
        "route": _ROUTES[solution["method"].state],
        "kept": model["order"][: len(solution["triangle"])],
        "coefficients": coef,
        "residual_norm": solution["residual_norm"][responses],
        "column_norms": solution["norms"][columns],
        "scaled_high": model["coef"]["high"][:, responses],
        "scaled_low": model["coef"]["low"][:, responses],
        "inverse": basis["inverse"],
        "correction": basis["polish"],
        "compensated": basis["compensated"],
        "effects": inference["effects"][:, responses],
        "mean_effect": inference["mean_effects"][responses],
        "dependency_slack": solution["slack"],
    }
