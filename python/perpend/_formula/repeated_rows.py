"""Gives a transform the state that it would learn from repeated rows, without repeating them."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from perpend._base.arrays import Floats
from perpend._formula.limits import check_cells
from perpend._formula.transforms import KNOWN, is_cubic_spline

State: TypeAlias = dict[Any, Any]
#: Applies a transform to some values, with a state that it fills in if that is empty.
Apply: TypeAlias = Callable[[Floats, State], Any]


def learn_state(
    text: str,
    function: Any,
    options: Mapping[str, Any],
    apply: Apply,
    values: Floats,
    repeats: Floats | None,
) -> State:
    """The state of a basis, or of the caller's own transform, in the term `text`."""
    if repeats is not None and function is KNOWN["poly"]:
        return _polynomial_state(values, repeats, options["degree"])
    if repeats is not None and not (function is KNOWN["bs"] or is_cubic_spline(function)):
        check_cells(text, int(repeats.sum()) * values[0].size)
        values, repeats = values.repeat(repeats.astype(np.int64), axis=0), None
    state: State = {}
    apply(values, state)
    if repeats is None:
        return state
    if function is KNOWN["bs"]:
        if options["df"]:
            _move_knots(state, options, values, repeats)
    elif isinstance(options["constraints"], str):
        # A cubic spline's knots come from the distinct values, so only its centring changes.
        state["constraints"] = _mean_of_basis(function, state, options, values, repeats)
    return state


def _polynomial_state(values: Floats, repeats: Floats, degree: int) -> State:
    """The three-term recurrence of the polynomials that are orthogonal under the repeats."""
    alpha, norms2 = {}, {0: repeats.sum()}
    earlier, current = np.zeros_like(values), np.ones_like(values)
    for k in range(degree):
        alpha[k] = np.sum(repeats * values * current**2) / norms2[k]
        beta = norms2[k] / norms2[k - 1] if k else 0.0
        earlier, current = current, (values - alpha[k]) * current - beta * earlier
        norms2[k + 1] = np.sum(repeats * current**2)
    return {"alpha": alpha, "norms2": norms2}


def _move_knots(state: State, options: Mapping[str, Any], values: Floats, repeats: Floats) -> None:
    """Put the inner knots of a B-spline at the quantiles of the repeated values."""
    if options["extrapolation"] != "extend":
        inside = (values >= state["lower_bound"]) & (values <= state["upper_bound"])
        values, repeats = values[inside], repeats[inside]
    ends = options["degree"] + 1
    shares = np.linspace(0, 1, len(state["knots"]) - 2 * ends + 2)[1:-1]
    order = np.argsort(values)
    totals = np.cumsum(repeats[order])
    below, fraction = np.divmod(shares * (totals[-1] - 1), 1)
    ranks = np.searchsorted(totals, [below, below + 1], side="right")
    lower, upper = values[order.take(ranks, mode="clip")]
    state["knots"][ends:-ends] = (lower + fraction * (upper - lower)).tolist()


def _mean_of_basis(
    function: Any, state: State, options: Mapping[str, Any], values: Floats, repeats: Floats
) -> Floats:
    """The constraint that centres a cubic spline: the mean of its unconstrained columns."""
    outside = "clip" if options["extrapolation"] == "clip" else "extend"
    basis = function(values, extrapolation=outside, _state=state | {"constraints": None})
    return np.array([[np.average(column, weights=repeats) for column in basis.values()]])
