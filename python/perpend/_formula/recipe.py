"""A formula with its names resolved, and what has been learnt about its variables."""

import builtins
import keyword
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from perpend._errors import InputError
from perpend._formula.captured import Captured
from perpend._formula.parse import Factor, Model, parse
from perpend._formula.transforms import KNOWN
from perpend._input.frames import Frame, no_such_column
from perpend._input.labels import library_of

_UNSUPPORTED = {
    "lag": "shift the column in the table, so that the order of the rows is your choice",
    "hashed": "use C() for a category",
}


@dataclass(frozen=True)
class Recipe:
    """Everything that is needed to compute the factors of a formula on any rows."""

    formula: str
    model: Model
    #: The names that are columns.
    variables: frozenset[str]
    captured: Mapping[str, Captured]
    #: Whether each variable holds numbers rather than labels.
    numeric: Mapping[str, bool] = field(default_factory=dict)
    #: The state of each transform, by the factor's text and the position of the call in it.
    states: Mapping[tuple[str, int], dict[Any, Any]] = field(default_factory=dict)
    #: The factors whose value for a row depends on other rows.
    entangled: frozenset[Factor] = frozenset()

    def lookup(self, name: str) -> Any:
        """The object that a name stands for, if it is not a column."""
        if name in self.captured:
            return self.captured[name].get()
        return KNOWN[name] if name in KNOWN else getattr(builtins, name)

    def is_plain(self, factor: Factor) -> bool:
        """Whether a factor uses only columns, literals, operators and known functions."""
        expression = factor.expression
        others = expression.functions.union(set(expression.names) - self.variables)
        return expression.plain and all(n in KNOWN and n not in self.captured for n in others)


def resolve(
    formula: str,
    columns: Collection[str],
    reserved: Collection[Any],
    context: Mapping[str, Any],
    frame: Frame | None = None,
) -> Recipe:
    """Decide what each name is: a column, then the caller's, then a known transform.

    A dot leaves out the columns that `reserved` names. Given a `frame`, vectors of its length
    among the caller's variables are added to it as columns.
    """
    taken = {name for name in reserved if isinstance(name, str)}
    model = parse(formula, tuple(c for c in columns if c not in taken) if "." in formula else ())
    known_columns = set(columns)
    variables, captured = set(), {}
    for factor in model.factors:
        expression = factor.expression
        outside = [name for name in expression.functions if _is_callers(name, context)]
        for name in expression.names:
            value = context.get(name)
            if name in known_columns:
                variables.add(name)
            elif frame is not None and _is_column(value, frame, factor, name):
                frame.extra[name] = frame.pair(value, f"the variable {name!r}")
                variables.add(name)
            elif not factor.is_code or name in expression.labels.values():
                raise no_such_column(name, columns)
            elif name in context and value is not KNOWN.get(name, KNOWN):
                outside.append(name)
            elif name not in KNOWN and (expression.plain or not hasattr(builtins, name)):
                raise no_such_column(name, columns)
        for name in outside:
            words = "".join(c if c.isalnum() or c == "_" else " " for c in formula).split()
            captured[name] = Captured(name, context[name], set(words) - set(keyword.kwlist))
    return Recipe(formula, model, frozenset(variables), captured)


def _is_callers(function: str, context: Mapping[str, Any]) -> bool:
    """Whether the caller defines a function, which must otherwise be a known one."""
    value = context.get(function)
    if function in KNOWN:
        return callable(value) and value is not KNOWN[function] and not _is_stock(value)
    if function in context or hasattr(builtins, function):
        return function in context
    import difflib

    close = difflib.get_close_matches(function, [*KNOWN, *map(str, context)], n=1)
    hint = f"did you mean {close[0]!r}?" if close else "define or import it before the fit"
    raise InputError(
        f"the formula calls {function!r}, which is not defined: {_UNSUPPORTED.get(function, hint)}"
    )


def _is_stock(function: Any) -> bool:
    """Whether a function that hides a known one is only formulaic's or math's version of it."""
    return str(getattr(function, "__module__", "")).partition(".")[0] in ("formulaic", "math")


def _is_column(value: Any, frame: Frame, factor: Factor, name: str) -> bool:
    if factor.is_code and name not in factor.expression.labels.values():
        is_vector = isinstance(value, np.ndarray) or bool(library_of(value))
        if not is_vector or name in factor.expression.options:
            return False
    shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", None)
    return shape == (frame.n_rows,)
