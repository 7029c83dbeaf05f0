"""A formula with its names resolved, and what has been learnt about its variables."""

import builtins
import re
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from perpend._base.errors import InputError
from perpend._base.wording import nearest
from perpend._data.frames import Frame
from perpend._data.native import library_of
from perpend._data.places import ColumnError
from perpend._data.times import TimeKind
from perpend._formula.bracket import parse_model
from perpend._formula.captured import Captured
from perpend._formula.expressions import FUNCTION, Method
from perpend._formula.parse import Factor, ParsedFormula
from perpend._formula.time_functions import TIME_FUNCTIONS
from perpend._formula.transforms import ATTRIBUTES, KNOWN
from perpend._formula.values import SpotCheck

_UNSUPPORTED = {
    "lag": "shift the column in the table, so that the order of the rows is your choice",
    "hashed": "use C() for a category",
    "Q": "put one name in quotes, as in Q('2')",
    "factor": "use C() for a category",
    "i": "write C(t, Treatment(base)), or d + d:C(t, Treatment(base)) for its product with d",
    "asinh": "use np.arcsinh()",
    "relevel": "write C(g, contr.treatment(base=...))",
    "ifelse": "use np.where()",
    "ns": "write cr(x, df=..., constraints='center') for a natural spline",
    "offset": "subtract it from the response, as in I(y - z) ~ x",
}


@dataclass(frozen=True)
class ResolvedFormula:
    """A parsed formula, what each name stands for, and what was learnt from the fitted rows."""

    formula: str
    parsed: ParsedFormula
    #: The names that are columns.
    variables: frozenset[str]
    captured: Mapping[str, Captured]
    #: Whether each variable holds numbers rather than labels.
    numeric: Mapping[str, bool] = field(default_factory=dict)
    #: The state of each transform, by the factor's text and the position of the call in it.
    #: Position 0, under a column's name, holds what comparisons know about that column's levels.
    states: Mapping[tuple[str, int], dict[Any, Any]] = field(default_factory=dict)
    #: The factors whose value for a row depends on other rows.
    row_dependent: frozenset[Factor] = frozenset()
    #: Samples of the factors that have `shared_names`. They hold under the fitted `states` only.
    spot_checks: Mapping[Factor, tuple[SpotCheck, ...]] = field(default_factory=dict)
    #: How each variable that holds times is read. It is not `numeric`.
    times: Mapping[str, TimeKind] = field(default_factory=dict)

    @property
    def learnt(self) -> list[Factor]:
        """The factors with a state from the fitted rows, which they can apply to other rows."""
        texts = {text for (text, position), state in self.states.items() if state and position}
        factors = self.parsed.factors if texts else ()
        return [f for f in factors if f.is_code and f.text in texts and f not in self.row_dependent]

    def forgetting(self, factors: Collection[Factor]) -> "ResolvedFormula":
        """The formula as it was before some factors learnt from the rows."""
        texts = {factor.text for factor in factors}
        return replace(
            self,
            states={key: state for key, state in self.states.items() if key[0] not in texts},
            row_dependent=self.row_dependent.difference(factors),
            spot_checks={f: checks for f, checks in self.spot_checks.items() if f not in factors},
        )

    def with_categories(self, names: Collection[str]) -> "ResolvedFormula":
        """Declare that these columns hold labels, even if they look like numbers."""
        return replace(self, numeric={name: False for name in names if name in self.variables})

    def check_savable(self) -> None:
        """Refuse code that a saved model must not run."""
        for factor in self.parsed.factors:
            if not self.is_allowlisted(factor):
                raise InputError(
                    f"the term {factor.text!r} cannot be in a saved model, which runs no code but "
                    "arithmetic, comparisons and the known transforms of columns and literals: "
                    "write its numbers out, or compute the column before the fit"
                )

    def shared_names(self, factor: Factor) -> list[str]:
        """The objects in a factor that the caller can still change, such as functions."""
        names = self._other_names(factor)
        return [name for name, held in self.captured.items() if held.shared and name in names]

    def parses_itself(self, name: str) -> bool:
        """Whether only the caller's own code reads a column, and so expects its dates as text."""
        expressions = (factor.expression for factor in self.parsed.factors)
        return all(
            not (expression.allowlisted and expression.functions.isdisjoint(self.captured))
            and expression.functions.difference(self.captured).isdisjoint(TIME_FUNCTIONS)
            and name not in expression.compared
            for expression in expressions
            if name in expression.values.values()
        )

    def namespace(self, factor: Factor) -> dict[str, Any]:
        """The objects, other than columns, that a factor's code refers to."""
        expression = factor.expression
        names = {key: name for key, name in expression.values.items() if name not in self.variables}
        found = {key: self._lookup(name) for key, name in names.items()}
        for name in expression.functions:
            # A variable such as `year = 2020` does not hide the function of that name.
            function = self._lookup(name)
            is_hidden = name in TIME_FUNCTIONS and not callable(function)
            found[FUNCTION + name] = TIME_FUNCTIONS[name] if is_hidden else function
        return found

    def _lookup(self, name: str) -> Any:
        if name in self.captured:
            return self.captured[name].get()
        return KNOWN[name] if name in KNOWN else getattr(builtins, name)

    def is_allowlisted(self, factor: Factor) -> bool:
        """Whether a factor uses only columns, literals, operators and known functions."""
        known = (name in KNOWN and name not in self.captured for name in self._other_names(factor))
        return factor.expression.allowlisted and all(known)

    def _other_names(self, factor: Factor) -> frozenset[str]:
        """The names in a factor that are not columns: its functions and the caller's variables."""
        expression = factor.expression
        return expression.functions.union(set(expression.names) - self.variables)


def resolve(
    formula: str,
    columns: Collection[str],
    reserved: Collection[Any],
    context: Mapping[str, Any],
    frame: Frame | None = None,
) -> ResolvedFormula:
    """Decide what each name is: a column, the caller's, an index level or a known transform.

    A dot leaves out the columns that `reserved` names. Given a `frame`, vectors of its length
    among the caller's variables are added to it as columns.
    """
    taken = {name for name in reserved if isinstance(name, str)}
    dot = tuple(c for c in columns if c not in taken) if "." in formula else ()
    parsed = parse_model(formula, dot)
    known_columns, levels = set(columns), () if frame is None else frame.index_levels
    variables, captured = set(), {}
    for factor in parsed.factors:
        if not factor.is_code and factor.text in known_columns:
            variables.add(factor.text)
            continue
        expression = factor.expression
        from_caller = [name for name in expression.functions if _caller_defines(name, context)]
        for name in expression.names:
            if name in known_columns:
                variables.add(name)
                continue
            value = context.get(name)
            must_be_column = not factor.is_code or name in expression.labels.values()
            if frame is not None and _is_column(value, frame, factor, name):
                frame.extra[name] = frame.pair(value, f"the variable {name!r}")
                variables.add(name)
            elif name in levels and (must_be_column or value is None or callable(value)):
                variables.add(name)
            elif must_be_column:
                raise _unknown(name, factor, (*columns, *levels))
            elif name in context and value is not KNOWN.get(name, KNOWN):
                from_caller.append(name)
            elif name in TIME_FUNCTIONS or (
                name not in KNOWN and (expression.allowlisted or not hasattr(builtins, name))
            ):
                raise _unknown(name, factor, columns)
        for method in expression.methods:
            if method.owners <= variables:
                raise _no_method(method, factor, columns)
        captured.update({name: Captured(name, context[name]) for name in from_caller})
    return ResolvedFormula(formula, parsed, frozenset(variables), captured)


def label_columns(
    formula: str, columns: Collection[str], reserved: Collection[Any], context: Mapping[str, Any]
) -> set[str]:
    """The columns that stand alone in C(), whose spelling in a file therefore matters."""
    factors = resolve(formula, columns, reserved, context).parsed.factors
    return {name for factor in factors for name in factor.expression.categories}


def check_removed(parsed: ParsedFormula, columns: Collection[str]) -> None:
    """Refuse a mistyped name after a minus sign, which would leave its column in the model."""
    for name in parsed.unmatched:
        if name not in columns and not any(name in f.expression.names for f in parsed.factors):
            raise ColumnError(name, columns)


def _no_method(method: Method, factor: Factor, columns: Collection[str]) -> InputError:
    """The error for a pandas method on a column."""
    owner = min(method.owners)
    if f"{owner}.{method.attribute}" in columns:
        return _unknown(owner, factor, columns)
    if method.attribute in ("dt", *TIME_FUNCTIONS):
        for_times = f" For times, a formula has {', '.join(f'{n}()' for n in TIME_FUNCTIONS)}."
    else:
        for_times = ""
    new = re.sub(r"\W", "_", f"{owner}_{method.attribute}")
    return InputError(
        f"the term {factor.text!r} uses .{method.attribute}, but in a formula a column is a NumPy "
        f"array, without the methods of pandas.{for_times} Compute it before the fit, as in "
        f"data[{new!r}] = {method.in_pandas}, and write {new} in its place. If that leaves rows "
        "without a value, pass missing='drop'"
    )


def _unknown(name: str, factor: Factor, columns: Collection[str]) -> InputError:
    """The error for an unknown name, which may be a column that Python misread.

    Python takes a.b for an attribute, and normalises some letters, such as the micro sign.
    """
    owner, *attributes = name.split(".")
    if attributes[:1] == ["dt"] and owner in columns and not factor.is_code:
        chain = ".".join([f"data[{owner!r}]", *attributes])
        return _no_method(Method("dt", frozenset([owner]), chain), factor, ())
    for column in columns if factor.is_code else ():
        spelling = unicodedata.normalize("NFKC", column)
        if spelling.partition(".")[0] == name and spelling in factor.text:
            return InputError(
                f"Python misreads the name {column!r} in the term {factor.text!r}: "
                f"write Q({column!r})"
            )
    return ColumnError(name, columns)


def _caller_defines(function: str, context: Mapping[str, Any]) -> bool:
    """Whether a called name is the caller's own. A name that nobody defines is refused."""
    value = context.get(function)
    if function in KNOWN:
        return callable(value) and value is not KNOWN[function] and not _is_library_version(value)
    if function in context or hasattr(builtins, function):
        return function in context
    callers = (str(name) for name, value in context.items() if callable(value))
    close = (
        f"np.{function}" if function in ATTRIBUTES["np"] else nearest(function, [*KNOWN, *callers])
    )
    hint = f"did you mean {close!r}?" if close else "define or import it before the fit"
    raise InputError(
        f"the formula calls {function!r}, which is not defined: {_UNSUPPORTED.get(function, hint)}"
    )


def _is_library_version(function: Any) -> bool:
    """Whether a function that hides a known one is only formulaic's or math's version of it."""
    return str(getattr(function, "__module__", "")).partition(".")[0] in ("formulaic", "math")


def _is_column(value: Any, frame: Frame, factor: Factor, name: str) -> bool:
    """Whether one of the caller's variables is a vector with a value for each row."""
    if factor.is_code and name not in factor.expression.labels.values():
        is_array = isinstance(value, np.ndarray) or bool(library_of(value))
        if not is_array or name in factor.expression.options:
            return False
    return is_vector(value, frame)


def is_vector(value: Any, frame: Frame) -> bool:
    """Whether a value has one entry for each row of a table."""
    shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", None)
    return shape == (frame.n_rows,)
