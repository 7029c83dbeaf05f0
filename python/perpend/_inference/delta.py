"""Nonlinear functions of the coefficients, by the delta method.

The text is parsed into a list of steps, and is never run as code. One sweep along the list gives
the value and one back the exact gradient, whose variance is that of a contrast.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.calculus import DERIVATIVES, PARTIALS
from perpend._base.errors import InputError
from perpend._inference import wald
from perpend._inference.covariance.classical import Covariance
from perpend._inference.distributions import check_level
from perpend._inference.estimate import Estimate
from perpend._inference.hypothesis import within_range
from perpend._inference.parsing.names import Names, names_of
from perpend._inference.parsing.tokens import Token, TokenReader
from perpend._table.table import Table

MAX_STEPS, MAX_FUNCTIONS = 100_000, 2000
_CALL = re.compile(r"(?:np\.|math\.)?(\w+)(?=\s*\()")


class _Rule(NamedTuple):
    """A function, and its derivative in each operand given the operands and its value."""

    function: Callable[..., Any]
    partials: tuple[Callable[..., Any], ...]


def _of_one(function: Callable[[Any], Any], derivative: Callable[[Any], Any]) -> _Rule:
    return _Rule(function, (lambda a, _: derivative(a),))


_NEGATIVE = _of_one(np.negative, lambda _: -1.0)
_UFUNCS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "**": np.power}
_OPERATORS = {symbol: _Rule(ufunc, PARTIALS[ufunc]) for symbol, ufunc in _UFUNCS.items()}
_FUNCTIONS = {
    **{
        name: _of_one(getattr(np, name), DERIVATIVES[name])
        for name in DERIVATIVES
        if name != "exp10"
    },
    "abs": _of_one(abs, lambda a: a / abs(a)),
}


class _Step(NamedTuple):
    """A rule applied to earlier steps or, without one, an operand."""

    rule: _Rule | None
    operands: tuple[int, ...] = ()
    token: Token | None = None


class _Parser(TokenReader):
    """Recursive descent. A coefficient such as log(x) comes before the function of that name."""

    symbols = re.compile(r"\*\*|==|[-+*/^(),=]")

    def __init__(self, text: str, names: Names) -> None:
        super().__init__(text, names, "the function")
        self._steps: list[_Step] = []
        self._total = 0

    def parse(self) -> list[tuple[str, list[_Step]]]:
        functions = []
        while True:
            start, self._steps = self.token.start, []
            left = self._sum(0)
            if self._accept("=", "=="):
                self._apply(_OPERATORS["-"], left, self._sum(0))
            functions.append((self.text[start : self.token.start].strip(), self._steps))
            if len(functions) > MAX_FUNCTIONS:
                raise InputError(f"there are more functions than the limit of {MAX_FUNCTIONS:,}")
            if not self._accept(","):
                self._expect_end()
                return functions

    def _sum(self, depth: int) -> int:
        step = self._product(depth)
        while symbol := self._accept("+", "-"):
            step = self._apply(_OPERATORS[symbol], step, self._product(depth))
        return step

    def _product(self, depth: int) -> int:
        step = self._power(depth)
        while symbol := self._accept("*", "/"):
            step = self._apply(_OPERATORS[symbol], step, self._power(depth))
        return step

    def _power(self, depth: int) -> int:
        self._check_depth(depth)
        if sign := self._accept("+", "-"):
            step = self._power(depth + 1)
            return step if sign == "+" else self._apply(_NEGATIVE, step)
        step = self._atom(depth)
        if self._accept("**", "^"):
            return self._apply(_OPERATORS["**"], step, self._power(depth + 1))
        return step

    def _atom(self, depth: int) -> int:
        rule = None if self.token.is_operand else _FUNCTIONS.get(self.token.text.split(".")[-1])
        if rule is not None:
            self._accept(self.token.text)
        if self._accept("("):
            step = self._sum(depth + 1)
            if not self._accept(")"):
                raise self._error("a closing bracket is missing")
            return step if rule is None else self._apply(rule, step)
        if len(self.token.positions) > 1:
            raise self._error(f"{self.token.text!r} is a whole term: name one of its coefficients")
        return self._add(_Step(None, (), self._operand()))

    def _apply(self, rule: _Rule, *operands: int) -> int:
        return self._add(_Step(rule, operands))

    def _add(self, step: _Step) -> int:
        self._total += 1
        if self._total > MAX_STEPS:
            raise InputError(f"the function has more than the limit of {MAX_STEPS:,} operations")
        self._steps.append(step)
        return len(self._steps) - 1

    def _token_at(self, start: int) -> Token:
        call = _CALL.match(self.text, start)
        if call and call[1] in _FUNCTIONS:
            found = self.names.match_at(self._typed, start)
            if found is None or self.text.startswith("(", found[1]):
                return Token(call[0], start)
        return super()._token_at(start)


@np.errstate(all="ignore")
def _differentiate(steps: list[_Step], coef: Floats) -> tuple[float, Floats]:
    """The value and the gradient of a function."""
    values: list[Any] = []
    for rule, operands, token in steps:
        if rule is not None:
            values.append(rule.function(*(values[k] for k in operands)))
        elif token is not None:
            values.append(coef[token.positions[0]] if token.positions else np.float64(token.number))
    gradient, weights = np.zeros(len(coef)), [0.0] * (len(steps) - 1) + [1.0]
    for k in reversed(range(len(steps))):
        rule, operands, token = steps[k]
        if rule is not None:
            arguments = [values[j] for j in (*operands, k)]
            for operand, partial in zip(operands, rule.partials, strict=True):
                weights[operand] = weights[k] * partial(*arguments)
        elif token is not None and token.positions:
            gradient[token.positions[0]] += weights[k]
    return float(values[-1]), gradient


@within_range("the function")
def delta(estimate: Estimate, covariance: Covariance, functions: Any, level: float) -> Table:
    """Estimate functions that are given as text."""
    check_level(level)
    if isinstance(functions, list | tuple) and all(isinstance(each, str) for each in functions):
        functions = ", ".join(functions)
    if not isinstance(functions, str):
        raise TypeError(f"functions must be text such as 'a / b', not {type(functions).__name__}")
    labels, programs = zip(
        *_Parser(functions, names_of(estimate.rows.encoding)).parse(), strict=True
    )
    coef = np.nan_to_num(estimate.coef)
    values, gradients, defined = _evaluate(programs, coef)
    projection = estimate.project(gradients)._replace(values=values)
    if estimate.aliased:
        # Aliased coefficients count as 0, where a gradient can vanish by accident, as that of b**2.
        free = estimate.null_space()
        elsewhere = coef + free @ np.linspace(0.7, 1.3, free.shape[1])
        moved = estimate.project(_evaluate(programs, elsewhere)[1]).null_components
        both = np.hstack([projection.null_components, moved])
        projection = projection._replace(null_components=both)
    found = wald.Estimates.of(projection, covariance)
    notes = found.reasons(estimate, covariance)
    if (undefined := ~defined & found.estimable).any():
        found.errors[undefined] = np.nan
        notes.append("A result is NaN because it has no finite value or slope at the estimates.")
    return Table(found.columns(covariance, level), index=labels, notes=notes)


def _evaluate(programs: tuple[list[_Step], ...], coef: Floats) -> tuple[Floats, Floats, Any]:
    """The values, the gradients, and whether both are finite. If not, the gradient is 0."""
    values, gradients = map(
        np.array, zip(*(_differentiate(s, coef) for s in programs), strict=True)
    )
    defined = np.isfinite(values) & np.isfinite(gradients).all(axis=1)
    gradients[~defined] = 0
    return np.where(np.isfinite(values), values, np.nan), gradients, defined
