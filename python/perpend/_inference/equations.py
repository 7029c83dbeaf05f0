"""Reads linear functions and equations in the coefficients, from text or from numbers."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.errors import InputError
from perpend._base.wording import suggestion
from perpend._data.columns import read_numbers

MAX_LENGTH = 1_000_000
MAX_EQUATIONS = 20_000
_MAX_DEPTH = 50
_CONSTANT = -1
_NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_SYMBOL = re.compile(r"==|[-+*/(),=]")
_UNKNOWN = re.compile(r"[^\s+*/,=-]{1,200}|.", re.DOTALL)

#: Weights by coefficient position, with the constant under _CONSTANT.
_Form = dict[int, float]


class Equations(NamedTuple):
    """``matrix @ coef = targets``, with a label for each row."""

    matrix: Floats
    targets: Floats
    labels: tuple[str, ...]


class _Token(NamedTuple):
    text: str
    start: int
    form: _Form | None = None


def read_equations(given: Any, targets: Any, names: Sequence[str], argument: str) -> Equations:
    """Read text such as ``"a + b = 1, c = 0"``, or a vector or matrix and its right-hand side.

    An expression without ``=`` is set to zero.
    """
    if isinstance(given, list | tuple) and given and all(isinstance(row, str) for row in given):
        given = ", ".join(given)
    if isinstance(given, str):
        if targets is not None:
            raise InputError(f"write the right-hand side of {argument} in its text, as 'a = 1'")
        equations = _Parser(given, names, argument).parse()
    else:
        equations = _from_numbers(given, targets, names, argument)
    for row, target, label in zip(*equations, strict=True):
        if not (np.isfinite(row).all() and math.isfinite(target)):
            raise InputError(f"{argument} has a missing or infinite value in {label!r}")
    return equations


def spell(weights: Floats, names: Sequence[str], most: int = 12) -> str:
    """Write a combination as ``a - 2 * b``. The name "" stands for a plain number."""
    positions = np.flatnonzero(weights)
    text = ""
    for position in positions[:most]:
        size, name = f"{abs(weights[position]):.6g}", names[position]
        term = size if not name else name if size == "1" else f"{size} * {name}"
        text += f" {'-' if weights[position] < 0 else '+'} {term}"
    if len(positions) > most:
        text += f" + … ({len(positions) - most} more)"
    return ("-" if text.startswith(" -") else "") + text[3:] or "0"


def _vector(values: Any, argument: str) -> Floats:
    return read_numbers([values] if np.isscalar(values) else values, argument)


def _from_numbers(given: Any, targets: Any, names: Sequence[str], argument: str) -> Equations:
    # Labelled weights are matched by name, never by position.
    if isinstance(given, Mapping) or hasattr(given, "keys"):
        by_name = {name: _vector(weights, argument) for name, weights in dict(given).items()}
        for name in by_name.keys() - set(names):
            raise _unknown(str(name), names, argument)
        given = np.column_stack(np.broadcast_arrays(*(by_name.get(name, 0.0) for name in names)))
    matrix = np.atleast_2d(np.array(read_numbers(given, argument), np.float64))
    if matrix.ndim != 2 or matrix.shape[1] != len(names) or not len(matrix):
        raise InputError(
            f"{argument} has shape {matrix.shape}, but needs a weight for each of the "
            f"{len(names)} coefficients, the intercept included"
        )
    values = np.array(_vector(0.0 if targets is None else targets, argument), np.float64)
    if values.size not in (1, len(matrix)):
        raise InputError(
            f"{argument} has {len(matrix)} rows, but its right-hand side has {values.size} values"
        )
    values = np.broadcast_to(values.ravel(), len(matrix)).copy()
    labels = tuple(
        spell(row, names) + ("" if targets is None else f" = {value:.6g}")
        for row, value in zip(matrix, values, strict=True)
    )
    return Equations(matrix, values, labels)


def _unknown(word: str, names: Sequence[str], argument: str) -> InputError:
    return InputError(
        f"{argument} names {word!r}, which is no coefficient: {suggestion(word, names)}"
    )


class _Parser:
    """Recursive descent. A name may hold any character, so the longest known one is matched."""

    def __init__(self, text: str, names: Sequence[str], argument: str) -> None:
        if len(text) > MAX_LENGTH:
            raise InputError(f"{argument} is longer than the limit of {MAX_LENGTH:,} characters")
        self.text, self.names, self.argument = text, names, argument
        self.positions = {name: position for position, name in enumerate(names)}
        self.lengths = sorted({len(name) for name in names if name}, reverse=True)
        self.tokens = self._tokens()
        self.token = next(self.tokens)

    def parse(self) -> Equations:
        rows: list[tuple[_Form, str]] = []
        while True:
            sides = [self._side()]
            while self._accept("=", "=="):
                sides.append(self._side())
            if len(sides) == 1:
                rows.append(sides[0])
            rows += [
                (_add(dict(left), right, -1), f"{left_text} = {right_text}")
                for (left, left_text), (right, right_text) in zip(sides, sides[1:], strict=False)  # noqa: RUF007
            ]
            if not self._accept(","):
                break
        if self.token.text:
            raise self._error(f"{self.token.text!r} needs an operator or a comma before it")
        if len(rows) > MAX_EQUATIONS:
            raise InputError(f"{self.argument} has more than {MAX_EQUATIONS:,} equations")
        table = np.zeros((len(rows), len(self.names) + 1))
        for row, (form, _) in zip(table, rows, strict=True):
            row[list(form)] = list(form.values())
        return Equations(table[:, :-1], 0 - table[:, -1], tuple(label for _, label in rows))

    def _side(self) -> tuple[_Form, str]:
        start = self.token.start
        form = self._sum(0)
        return form, self.text[start : self.token.start].strip()

    def _sum(self, depth: int) -> _Form:
        form = self._product(depth)
        while sign := self._accept("+", "-"):
            _add(form, self._product(depth), 1 if sign == "+" else -1)
        return form

    def _product(self, depth: int) -> _Form:
        form = self._factor(depth)
        while operator := self._accept("*", "/"):
            other = self._factor(depth)
            if operator == "*" and form.keys() == {_CONSTANT}:
                form, other = other, form
            if other.keys() != {_CONSTANT}:
                raise self._error("it must be linear, so multiply and divide only by numbers")
            number = other[_CONSTANT]
            if operator == "/" and number == 0:
                raise self._error("it divides by zero")
            form = {k: v * number if operator == "*" else v / number for k, v in form.items()}
        return form

    def _factor(self, depth: int) -> _Form:
        if depth > _MAX_DEPTH:
            raise self._error(f"it is nested more than {_MAX_DEPTH} deep")
        if sign := self._accept("+", "-"):
            return _add({}, self._factor(depth + 1), 1 if sign == "+" else -1)
        if self._accept("("):
            form = self._sum(depth + 1)
            if not self._accept(")"):
                raise self._error("a closing bracket is missing")
            return form
        value = self.token.form
        if value is None:
            raise self._error("a coefficient or a number is missing")
        self.token = next(self.tokens)
        return value

    def _accept(self, *symbols: str) -> str | None:
        token = self.token
        if token.form is not None or token.text not in symbols:
            return None
        self.token = next(self.tokens)
        return token.text

    def _error(self, problem: str) -> InputError:
        start = self.token.start
        place = f"after {self.text[max(0, start - 30) : start]!r}" if start else "at its start"
        return InputError(f"{self.argument} cannot be read {place}: {problem}")

    def _tokens(self) -> Iterator[_Token]:
        start = 0
        while start < len(self.text):
            if self.text[start].isspace():
                start += 1
            else:
                token = self._token_at(start)
                yield token
                start += len(token.text)
        yield _Token("", start)

    def _token_at(self, start: int) -> _Token:
        text = self.text
        if text[start] == "`" and (end := text.find("`", start + 1)) > 0:
            quoted = text[start + 1 : end]
            if quoted in self.positions:
                return _Token(text[start : end + 1], start, {self.positions[quoted]: 1.0})
        name = self._name_at(start)
        literal = _NUMBER.match(text, start) or _SYMBOL.match(text, start)
        if literal and name == literal[0]:
            raise InputError(
                f"in {self.argument}, {name!r} is also a coefficient: put it in backquotes to "
                "mean the coefficient, or write a number with a decimal point"
            )
        if name and not (literal and len(literal[0]) > len(name)):
            return _Token(name, start, {self.positions[name]: 1.0})
        if literal:
            is_number = literal.re is _NUMBER
            return _Token(literal[0], start, {_CONSTANT: float(literal[0])} if is_number else None)
        word = _UNKNOWN.findall(text[start : start + 200])[0]
        raise _unknown(word.strip("`"), self.names, self.argument)

    def _name_at(self, start: int) -> str | None:
        for length in self.lengths:
            name = self.text[start : start + length]
            boundary = self.text[start + len(name) - 1 : start + len(name) + 1]
            if name in self.positions and not re.fullmatch(r"\w\w", boundary):
                return name
        return None


def _add(form: _Form, other: _Form, sign: float) -> _Form:
    for position, weight in other.items():
        form[position] = form.get(position, 0.0) + sign * weight
    return form
