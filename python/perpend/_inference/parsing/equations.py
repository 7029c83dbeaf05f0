"""Reads linear functions and equations in the coefficients, from text or from numbers."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.errors import InputError
from perpend._data.columns import read_numbers
from perpend._inference.parsing.names import Names
from perpend._inference.parsing.tokens import TokenReader

MAX_EQUATIONS = 20_000
_CONSTANT = ()
_SIGNS = {"=": 0, "==": 0, ">=": 1, "≥": 1, "<=": -1, "≤": -1}

#: Weights by the position of a coefficient, or by those of a whole term. The constant has none.
_Form = dict[tuple[int, ...], float]


class Equations(NamedTuple):
    """``matrix @ coef = targets``, with a label for each row."""

    matrix: Floats
    targets: Floats
    labels: tuple[str, ...]

    def select(self, rows: list[int]) -> "Equations":
        """Some of the equations."""
        labels = tuple(self.labels[row] for row in rows)
        return Equations(self.matrix[rows], self.targets[rows], labels)

    def widened(self, size: int) -> "Equations":
        """The same equations in `size` coefficients, which leave the added ones free."""
        return self._replace(matrix=np.pad(self.matrix, ((0, 0), (0, size - self.matrix.shape[1]))))


def read_equations(given: Any, targets: Any, names: Names, argument: str) -> Equations:
    """Read text such as ``"a + b = 1, c = 0"``, or a vector or matrix and its right-hand side.

    An expression without ``=`` is set to zero. A whole term gives a row for each coefficient.
    """
    if isinstance(given, list | tuple) and given and all(isinstance(row, str) for row in given):
        given = ", ".join(given)
    if isinstance(given, str):
        if targets is not None:
            raise InputError(f"write the right-hand side of {argument} in its text, as 'a = 1'")
        return _finite(_Parser(given, names, argument).parse(inequalities=False)[0], argument)
    return _finite(_from_numbers(given, targets, names, argument), argument)


def read_relations(text: str, names: Names, argument: str) -> tuple[Equations, tuple[int, ...]]:
    """Read text that may have inequalities. A row's sign is 1 for ``>=``, -1 for ``<=``, or 0."""
    equations, signs = _Parser(text, names, argument).parse(inequalities=True)
    return _finite(equations, argument), signs


def _finite(equations: Equations, argument: str) -> Equations:
    matrix, targets, labels = equations
    finite = np.isfinite(matrix).all(axis=1) & np.isfinite(targets)
    if not finite.all():
        label = labels[finite.argmin()]
        raise InputError(f"{argument} has a missing or infinite value in {label!r}")
    return equations


def spell(weights: Floats, names: Sequence[str], most: int = 12) -> str:
    """Write a combination as ``a - 2 * b``. The name "" stands for a plain number."""
    positions = weights.nonzero()[0]
    shown, text = positions[:most], ""
    for position, weight in zip(shown.tolist(), weights[shown].tolist(), strict=True):
        size, name = f"{abs(weight):.6g}", names[position]
        term = size if not name else name if size == "1" else f"{size} * {name}"
        text += f" {'-' if weight < 0 else '+'} {term}"
    if len(positions) > most:
        text += f" + … ({len(positions) - most} more)"
    return ("-" if text.startswith(" -") else "") + text[3:] or "0"


def _vector(values: Any, argument: str) -> Floats:
    return read_numbers([values] if np.isscalar(values) else values, argument)


def _from_numbers(given: Any, targets: Any, known: Names, argument: str) -> Equations:
    names = known.coefficients
    # Labelled weights are matched by name, never by position.
    if isinstance(given, Mapping) or hasattr(given, "keys"):
        given = _from_mapping(dict(given), known, argument)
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


def _from_mapping(given: dict[Any, Any], names: Names, argument: str) -> Floats:
    try:
        vectors = np.broadcast_arrays(*(_vector(each, argument) for each in given.values()), [0.0])
    except InputError:
        raise
    except ValueError:
        raise InputError(f"{argument} gives its names different numbers of weights") from None
    matrix = np.zeros((vectors[-1].size, len(names.coefficients)))
    for name, weights in zip(given, vectors, strict=False):
        match = names.resolve(str(name), argument)
        if len(match.positions) > 1:
            raise InputError(f"{argument} names the term {name!r}: weigh each of its coefficients")
        matrix[:, match.positions] += weights.reshape(-1, 1)
    return matrix


class _Parser(TokenReader):
    """Recursive descent over sums, products and brackets."""

    symbols = re.compile(r"[=<>]=|[-+*/(),=<>≤≥]")

    def parse(self, inequalities: bool) -> tuple[Equations, tuple[int, ...]]:
        rows: list[tuple[_Form, str]] = []
        signs: list[int] = []
        while True:
            (left, left_text), n_before = self._side(), len(rows)
            while relation := self._accept(*_SIGNS, "<", ">"):
                if not inequalities and _SIGNS.get(relation) != 0:
                    raise InputError(
                        f"{self.argument} has an inequality, which only constraints can have"
                    )
                if relation not in _SIGNS:
                    raise self._error(f"a best fit may lie on the boundary, so write {relation}=")
                right, right_text = self._side()
                shown = relation if _SIGNS[relation] else "="
                rows.append((_add(dict(left), right, -1), f"{left_text} {shown} {right_text}"))
                signs.append(_SIGNS[relation])
                left, left_text = right, right_text
            if len(rows) == n_before:
                rows.append((left, left_text))
                signs.append(0)
            if not self._accept(","):
                break
        self._expect_end()
        sizes = [max([1, *map(len, form)]) for form, _ in rows]
        return self._tabulate(rows, sizes), tuple(np.repeat(signs, sizes).tolist())

    def _tabulate(self, rows: list[tuple[_Form, str]], sizes: list[int]) -> Equations:
        if sum(sizes) > MAX_EQUATIONS:
            raise InputError(f"{self.argument} has more than {MAX_EQUATIONS:,} equations")
        names = self.names.coefficients
        table, labels = np.zeros((sum(sizes), len(names) + 1)), list[str]()
        for (form, label), size in zip(rows, sizes, strict=True):
            own = table[len(labels) : len(labels) + size]
            own[:, -1] = form.get(_CONSTANT, 0.0)
            keys = [key for key in form if key]
            if size == 1:
                own[0, [key[0] for key in keys]] = [form[key] for key in keys]
                labels.append(label)
                continue
            if len(keys) > 1:
                raise InputError(
                    f"{self.argument} combines a whole term with other names in {label!r}: "
                    "part them with commas, or name single coefficients"
                )
            own[range(size), keys[0]] = form[keys[0]]
            before, after = self._around_term(label)
            labels += [before + names[position] + after for position in keys[0]]
        return Equations(table[:, :-1], 0 - table[:, -1], tuple(labels))

    def _around_term(self, label: str) -> tuple[str, str]:
        """The text before and after the whole term in an equation."""
        tokens = _Parser(label, self.names, self.argument).all_tokens()
        term = next(token for token in tokens if len(token.positions) > 1)
        return label[: term.start], label[term.start + len(term.text) :]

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
        self._check_depth(depth)
        if sign := self._accept("+", "-"):
            return _add({}, self._factor(depth + 1), 1 if sign == "+" else -1)
        if self._accept("("):
            form = self._sum(depth + 1)
            if not self._accept(")"):
                raise self._error("a closing bracket is missing")
            return form
        token = self._operand()
        return {token.positions: token.number}


def _add(form: _Form, other: _Form, sign: float) -> _Form:
    for position, weight in other.items():
        form[position] = form.get(position, 0.0) + sign * weight
    return form
