"""The derivatives of a formula's factors in one variable.

Code made of known functions is differentiated exactly, by running it on dual numbers. At a kink
the derivative is that to the right, and a step has none. The caller's own code is differenced.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.errors import InputError
from perpend._formula import transforms
from perpend._formula.dual_numbers import HELPER_RULES, Dual, call_with_duals, primal
from perpend._formula.evaluate import Evaluation
from perpend._formula.parse import Factor
from perpend._formula.resolved import ResolvedFormula
from perpend._formula.results import interpret
from perpend._formula.values import Numeric
from perpend._formula.variables import Variables

#: The first step of a central difference, relative to the spread of the variable.
_FIRST_STEP = 2.0**-12
#: The differences at a step and at twice that step must agree to this relative tolerance.
_AGREEMENT = 1e-6
#: Until they do, the step is divided by `_SHRINKAGE`, for up to `_MOST_TRIES` tries.
_SHRINKAGE, _MOST_TRIES = 16, 5


class Differentiation(Evaluation):
    """An evaluation under a finished encoding, which also gives derivatives."""

    def __init__(self, resolved: ResolvedFormula, variables: Variables) -> None:
        super().__init__(resolved, variables, chunk=False, fitted=True)
        #: The identifiers of the variable in the code that is being differentiated.
        self._varying: list[str] = []
        self._slope: Any = 0.0
        #: The last stateful transform that ran: itself as a function, its options and its state.
        self._last: tuple[Callable[[Floats], Any], Mapping[str, Any], Mapping[str, Any]]

    def derivative(self, factor: Factor, variable: str) -> Floats:
        """The derivative of each of a numeric factor's columns. NaN where there is none."""
        expression, n_rows = factor.expression, self._variables.n_used
        keys = [key for key, name in expression.values.items() if name == variable]
        self._check_unchanged(factor)
        inputs = self._inputs(factor)
        if not expression.allowlisted or expression.functions.intersection(self._resolved.captured):
            return self._differenced(factor, inputs, keys)
        self._varying = keys
        values = self._numbers(factor, inputs, n_rows)
        self._varying = []
        return np.where(np.isfinite(values), self._slope, np.nan)

    def _numbers(self, factor: Factor, inputs: Mapping[str, Any], n_rows: int) -> Floats:
        value = self._compute(factor, inputs, n_rows)
        assert isinstance(value, Numeric)
        return np.asarray(value.values, np.float64)

    def _execute(self, factor: Factor, scope: dict[str, Any]) -> Any:
        if not self._varying:
            return super()._execute(factor, scope)
        changes: dict[str, Any] = {key: Dual(scope[key], 1.0) for key in self._varying}
        changes |= {name: partial(rule, scope[name]) for name, rule in HELPER_RULES.items()}
        changes["_call_"] = partial(self._call, scope["_call_"])
        result = super()._execute(factor, scope | changes)
        self._slope = result.slope if isinstance(result, Dual) else 0.0
        return primal(result)

    def _call(self, call: Callable[..., Any], function: Any, /, *args: Any, **keywords: Any) -> Any:
        # The options of a transform became its state in the fit, and so are constants.
        value = call(function, *map(primal, args), **{k: primal(v) for k, v in keywords.items()})
        if not transforms.is_stateful(function):
            return call_with_duals(function, value, args, keywords)
        if not isinstance(data := args[0], Dual):
            return value
        slopes = _transform_slopes(function, np.asarray(data.value, np.float64), *self._last)
        return Dual(value, (slopes.T * np.transpose(data.slope)).T)

    def _transform(
        self, factor: Factor, position: int, function: Any, args: Any, keywords: dict[str, Any]
    ) -> Any:
        result = super()._transform(factor, position, function, args, keywords)
        if self._varying:
            state = self.states[factor.text, position]
            options = transforms.bind(function, args, keywords)
            self._last = lambda x: function(x, *args[1:], **keywords, _state=state), options, state
        return result

    def _differenced(self, factor: Factor, inputs: Mapping[str, Any], keys: list[str]) -> Floats:
        """Central differences with Richardson's extrapolation, on steps that shrink as needed."""
        x: Floats = inputs[keys[0]]
        values = self._numbers(factor, inputs, len(x))
        sizes = np.abs(values).reshape(len(x), -1).T

        def central(step: Floats) -> Floats:
            above, below = x + step, x - step
            upper, lower = (
                self._numbers(factor, {**inputs, **dict.fromkeys(keys, each)}, len(x))
                for each in (above, below)
            )
            return (upper - lower).reshape(len(x), -1).T / (above - below)

        size = float(np.abs(x).max()) or 1.0
        steps = np.full(len(x), _FIRST_STEP * max(float(np.ptp(x)) / 4 or size, size / 4096))
        slopes, is_open = np.full(sizes.shape, np.nan), np.ones(len(x), bool)
        with np.errstate(all="ignore"):
            for _ in range(_MOST_TRIES):
                near, far = central(steps), central(2 * steps)
                allowed = _AGREEMENT * np.abs(near) + 2.0**-48 * sizes / steps
                settled = is_open & (np.abs(near - far) <= allowed).all(axis=0)
                slopes[:, settled] = (near + (near - far) / 3)[:, settled]
                if not (is_open := is_open & ~settled).any():
                    break
                steps[is_open] /= _SHRINKAGE
        return np.asarray(slopes.T.reshape(values.shape), np.float64)


def _transform_slopes(
    function: Any,
    x: Floats,
    transform: Callable[[Floats], Any],
    options: Mapping[str, Any],
    state: Mapping[str, Any],
) -> Floats:
    """The derivative of each column of a known stateful transform in its argument."""
    if transforms.is_scaler(function):
        return np.ones_like(x) / (1.0 if state["scale"] is None else state["scale"])
    if x.ndim != 1:
        raise InputError("a basis of several columns at once has no derivative here")
    if function is transforms.KNOWN["poly"]:
        return _polynomial_slopes(x, options["degree"], None if options["raw"] else state)
    knots = np.unique(state["knots"])
    if state.get("cyclic") and options["extrapolation"] == "extend":
        beyond = (x < knots[0]) | (x > knots[-1])
        x = np.where(beyond, knots[0] + (x - knots[0]) % (knots[-1] - knots[0]), x)
    return _spline_slopes(transform, x, knots, options.get("degree", 3))


def _polynomial_slopes(x: Floats, degree: int, state: Mapping[str, Any] | None) -> Floats:
    """Differentiate the three-term recurrence. Without a state, it gives the raw powers."""
    norms = [1.0 if state is None else state["norms2"][k] for k in range(degree + 1)]
    values, slopes = [np.zeros_like(x), np.ones_like(x)], [np.zeros_like(x)] * 2
    for k in range(degree):
        shifted = x if state is None else x - state["alpha"][k]
        ratio = norms[k] / norms[k - 1] if state is not None and k else 0.0
        slopes.append(values[-1] + shifted * slopes[-1] - ratio * slopes[-2])
        values = [values[-1], shifted * values[-1] - ratio * values[-2]]
    return np.asarray(np.stack(slopes[2:]).T / np.sqrt(norms[1:]))


def _spline_slopes(
    spline: Callable[[Floats], Any], x: Floats, knots: Floats, degree: int
) -> Floats:
    """Between two knots a spline is a polynomial, which a few of its values determine."""
    span = knots[-1] - knots[0]
    edges = np.array([min(x.min(), knots[0] - span), *knots, max(x.max(), knots[-1] + span)])
    pieces = np.searchsorted(knots, x, "right") - (x == knots[-1])
    used = np.flatnonzero(np.bincount(pieces))
    centres, radii = (edges[1:] + edges[:-1]) / 2, np.diff(edges) / 2
    nodes = centres[used, None] + radii[used, None] * np.polynomial.chebyshev.chebpts1(degree + 1)
    basis = interpret(spline(nodes.ravel()), "the spline", nodes.size)
    assert isinstance(basis, Numeric)
    local = (nodes - centres[used, None]) / radii[used, None]
    series = np.zeros((len(centres), degree + 1, basis.values.size // nodes.size))
    series[used] = np.linalg.solve(
        local[:, :, None] ** np.arange(degree + 1), basis.values.reshape(*nodes.shape, -1)
    )
    series *= np.arange(degree + 1)[:, None] / radii[:, None, None]
    position = (x - centres[pieces]) / radii[pieces]
    slopes = np.zeros((series.shape[2], len(x)))
    for power in range(degree, 0, -1):
        slopes *= position
        slopes += series[:, power].T.take(pieces, axis=1)
    return slopes.T
