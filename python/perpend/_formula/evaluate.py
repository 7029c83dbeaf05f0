"""Computes the factors of a formula on the used rows."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from perpend._base.arrays import Numbers, Positions
from perpend._base.errors import InputError
from perpend._data.labels import Labels
from perpend._data.native import library_of
from perpend._data.raw_columns import subset
from perpend._data.times import Times
from perpend._formula import integers, operators, rules_0_2, transforms
from perpend._formula.comparisons import Compared, learn_column
from perpend._formula.errors import Misuse, NeedsScan
from perpend._formula.parse import Factor, Factor02
from perpend._formula.resolved import ResolvedFormula
from perpend._formula.results import interpret
from perpend._formula.time_functions import TIME_ADVICE
from perpend._formula.transform_states import TransformStates, not_streamable
from perpend._formula.values import Category, FactorValue, Numeric, SpotCheck, agree, spaced
from perpend._formula.variables import Variables

#: The rows that are computed one by one, to find a dependence on other rows.
_ROWS_ALONE = 12
#: The evenly spaced rows in a spot check.
_ROWS_KEPT = 64
#: The most levels of a category that get a row of their own in a spot check.
_LEVELS_KEPT = 1000
#: Another processor may round differently, and cancellation then leaves no relative agreement.
_SPOT_CHECK_NOISE = 1e-14
_SCALAR_ONLY_HINT = (
    "a whole column stands where one value must. For and, or, not, in, if and max, write "
    "(a > 1) & (a < 2), |, ~, np.isin(), np.where() and np.maximum()"
)
_NO_METHODS_HINT = (
    "Values in a formula are NumPy arrays, without the methods of pandas: compute this as a "
    "column of the table before the fit"
)


class Evaluation(TransformStates):
    """Computes factors on one table, and collects what their transforms learn.

    With `fitted`, the rows are read under a finished encoding, so comparisons learn nothing.
    """

    def __init__(
        self,
        resolved: ResolvedFormula,
        variables: Variables,
        chunk: bool,
        extend: bool = False,
        fitted: bool = False,
    ) -> None:
        super().__init__(resolved, variables, chunk, extend)
        self.row_dependent: set[Factor] = set()
        self._resolved = resolved
        self._fitted = fitted

    def value(self, factor: Factor) -> FactorValue:
        """Evaluate a factor. The result has the input's length, whichever rows are used."""
        variables, undecided = self._variables, self._variables.undecided.keys()
        if undecided and not undecided.isdisjoint(factor.expression.values.values()):
            raise NeedsScan
        if not factor.is_code:
            column = integers.rounded(variables.values[factor.text])
            assert not isinstance(column, Times)
            return Category(column) if isinstance(column, Labels) else Numeric(column)
        if self._chunk and not factor.expression.options.isdisjoint(self._resolved.variables):
            raise not_streamable(factor, "its options are computed from the rows")
        self._check_unchanged(factor)
        inputs = self._inputs(factor)
        if not self._fitted:
            self._learn_compared(factor)
        value = self._compute(factor, inputs, variables.n_used)
        self._check_finite(factor, value)
        is_allowlisted = self._resolved.is_allowlisted(factor)
        if not is_allowlisted and not self._is_rowwise(factor, inputs, value):
            if self._chunk:
                raise not_streamable(factor, "its value for a row depends on other rows")
            self.row_dependent.add(factor)
            if inputs:
                self.learners.add(factor)
        return self._spread(factor, value)

    def needs_spot_check(self, factor: Factor) -> bool:
        """Whether an evaluated factor can be computed again, by code that may have changed."""
        return bool(self._resolved.shared_names(factor)) and factor not in self.row_dependent

    def spot_check(self, factor: Factor) -> SpotCheck:
        """Record the value of an evaluated factor on a few of the counted rows."""
        variables, counted = self._variables, self._variables.counted
        inputs = {key: subset(v, counted.among_used) for key, v in self._inputs(factor).items()}
        rows = _sample_rows(inputs, variables.n_counted, _ROWS_KEPT)
        for name in factor.expression.names:
            labels = variables.labels.get(name, variables.values.get(name))
            if isinstance(labels, Labels):
                row_of_level = np.zeros(len(labels.levels) + 1, dtype=np.intp)
                codes = subset(labels, counted.positions).codes
                row_of_level[codes] = np.arange(len(codes))
                rows = np.union1d(rows, row_of_level[:_LEVELS_KEPT])
        inputs = {key: subset(column, rows) for key, column in inputs.items()}
        value = self._compute(factor, inputs, len(rows))
        # The caller's code may reuse its output array, and its contrasts may not be picklable.
        kept = Category(value.labels) if isinstance(value, Category) else copy.deepcopy(value)
        return SpotCheck(inputs, len(rows), kept)

    def _learn_compared(self, factor: Factor) -> None:
        """Remember the order and type of the labels and times that a factor compares."""
        variables = self._variables
        for name in sorted(factor.expression.compared):
            values = variables.values.get(name)
            labels = values if isinstance(values, Labels) else variables.labels.get(name)
            if (labels is None and not isinstance(values, Times)) or (name, 0) in self.states:
                continue
            # A type without rows may not list its levels.
            if self._chunk and labels is not None and labels.declared and not len(labels.codes):
                raise NeedsScan
            self.states[name, 0] = learn_column(labels, variables.rows.frame[name])

    def _check_unchanged(self, factor: Factor) -> None:
        """Refuse the caller's code if it no longer gives the values that it gave in the fit."""
        for inputs, n_rows, expected in self._resolved.spot_checks.get(factor, ()):
            # A failure to unpickle has its own error, so the names are looked up first.
            namespace, cause = self._resolved.namespace(factor), None
            try:
                found = self._run(factor, namespace, inputs, n_rows)
                if agree(found, expected, slice(None), _SPOT_CHECK_NOISE):
                    continue
            except Exception as error:
                cause = error
            names = " or ".join(map(repr, self._resolved.shared_names(factor)))
            raise InputError(
                f"the formula uses {names}, which has changed since the fit, or reads "
                "something that has: restore it, or fit again"
            ) from cause

    def _compute(self, factor: Factor, inputs: Mapping[str, Any], n_rows: int) -> FactorValue:
        """Run a factor's code, and name the term in any error."""
        try:
            return self._run(factor, self._resolved.namespace(factor), inputs, n_rows)
        except (InputError, NeedsScan):
            raise
        except Misuse as error:
            raise InputError(f"the term {factor.text!r} cannot be computed: {error}") from None
        except Exception as error:
            reason = _SCALAR_ONLY_HINT if "truth value of an array" in str(error) else error
            if isinstance(error, AttributeError) and isinstance(error.obj, np.ndarray | Times):
                reason = f"{error}. {_NO_METHODS_HINT}"
            raise InputError(
                f"the term {factor.text!r} cannot be computed: {type(error).__name__}: {reason}"
            ) from error

    def _inputs(self, factor: Factor) -> dict[str, Any]:
        """The used rows of the columns that a factor reads, by their identifiers in its code."""
        variables, expression = self._variables, factor.expression
        inputs = {
            key: subset(variables.labels[name], variables.used)
            for key, name in expression.labels.items()
        }
        for key, name in expression.values.items():
            if name in self._resolved.variables:
                column = subset(variables.values[name], variables.used)
                inputs[key] = (
                    self._floats(factor, name, column) if isinstance(column, np.ndarray) else column
                )
        return inputs

    def _floats(self, factor: Factor, name: str, column: Numbers) -> Numbers:
        """The used rows of a column in float64, with remainders if it holds large integers."""
        variables, frame = self._variables, self._variables.rows.frame
        magnitude = integers.magnitude(column)
        if magnitude == np.inf and name not in factor.expression.missing_allowed:
            raise variables.not_finite(factor, int(np.isinf(np.asarray(column)).argmax()))
        if isinstance(factor, Factor02):
            return np.asarray(column, dtype=float)
        whole = variables.values[name]
        if magnitude >= integers.LARGE and type(whole) is np.ndarray and name in frame:
            # Cross-validation takes the column from `values`, since it no longer has the table.
            variables.values[name] = whole = integers.with_remainders(whole, frame[name])
            column = subset(whole, variables.used)
        return column.astype(float, copy=False)

    def _run(
        self, factor: Factor, namespace: Mapping[str, Any], inputs: Mapping[str, Any], n_rows: int
    ) -> FactorValue:
        """Evaluate a factor's code, all of whose calls go through `call`."""
        calls = 0
        spanning_bases = []
        is_old = isinstance(factor, Factor02)

        def call(function: Any, /, *args: Any, **keywords: Any) -> Any:
            nonlocal calls
            if not is_old and (exact := operators.exact_form(function, args, keywords)):
                return exact(*args, **keywords)
            args = tuple(operators.argument(function, arg) for arg in args)
            # The keywords of a ufunc are options, such as dtype="f4", and not operands.
            if keywords and not isinstance(function, np.ufunc):
                keywords = {key: operators.argument(function, v) for key, v in keywords.items()}
            if is_old:
                args = rules_0_2.arguments(function, args, keywords)
            if coding := transforms.patsy_coding(function, args, keywords):
                return coding
            if not getattr(function, "__is_stateful_transform__", False):
                return function(*args, **keywords)
            calls += 1
            args, keywords = transforms.name_options(function, args, keywords)
            result = self._transform(factor, calls, function, args, keywords)
            if transforms.is_cubic_spline(function):
                options = transforms.bind(function, args, keywords)
                if transforms.adds_up_to_one(function, options, len(result)):
                    spanning_bases.append(result)
            return result

        def compared(key: str, value: Any) -> Any:
            if not isinstance(labels := inputs.get(key), Labels):
                return value
            name = expression.labels.get(key) or expression.values[key]
            learnt = self.states.get((name, 0), {})
            return Compared(name, labels, learnt.get("order"), learnt.get("numbers", False))

        expression, copies = factor.expression, not self._resolved.is_allowlisted(factor)
        arrays = {
            k: v if k in expression.labels else _guarded(v, copies, exact=not is_old)
            for k, v in inputs.items()
        }
        helpers = {**operators.HELPERS, "_call_": call, "_compared_": compared}
        if is_old:
            helpers |= rules_0_2.HELPERS
        with np.errstate(all="ignore"):
            result = integers.rounded(self._execute(factor, {**namespace, **arrays, **helpers}))
        if isinstance(result, Times):
            raise Misuse(TIME_ADVICE)
        title = f"the term {factor.text!r}"
        if not inputs and library_of(result) == "pandas":
            self._variables.rows.frame.pair(result, title)
        value = interpret(rules_0_2.result(result) if is_old else result, title, n_rows)
        if isinstance(value, Numeric) and any(result is basis for basis in spanning_bases):
            value = value._replace(spans_intercept=True)
        length = len(value.values if isinstance(value, Numeric) else value.labels.codes)
        if length != n_rows:
            raise InputError(f"{title} gives {length} values for {n_rows} rows: give one for each")
        return value

    def _execute(self, factor: Factor, scope: dict[str, Any]) -> Any:
        assert factor.expression.code is not None
        return eval(factor.expression.code, scope)

    def _is_rowwise(self, factor: Factor, inputs: Mapping[str, Any], value: FactorValue) -> bool:
        """Whether a sample of rows gives the same values one by one as together."""
        if not factor.expression.aggregated.isdisjoint(self._resolved.variables):
            return False
        namespace = self._resolved.namespace(factor)
        for row in _sample_rows(inputs, self._variables.n_used, _ROWS_ALONE):
            alone = {key: subset(column, np.array([row])) for key, column in inputs.items()}
            try:
                if not agree(self._run(factor, namespace, alone, 1), value, slice(row, row + 1)):
                    return False
            except Exception:
                return False
        return True

    def _spread(self, factor: Factor, value: FactorValue) -> FactorValue:
        """Extend a value on the used rows to all rows."""
        variables = self._variables
        used, n_rows = variables.used, variables.rows.frame.n_rows
        if isinstance(value, Numeric):
            if used is None:
                return value
            values = np.zeros((n_rows, *value.values.shape[1:]), order="F")
            values[used] = value.values
            return value._replace(values=values)
        labels = value.labels
        sources = [variables.values.get(name) for name in factor.expression.values.values()]
        kinds = {source.dtype.kind for source in sources if isinstance(source, np.ndarray)}
        # A caller's function that is named like a part of a date need not give integers.
        is_own = not factor.expression.functions.isdisjoint(self._resolved.captured)
        if any(isinstance(source, Times) for source in sources):
            kinds.add("i")
        if factor.expression.keeps_integers and not is_own and kinds and "f" not in kinds:
            # Integer columns were converted to floats, but their levels keep integer names.
            levels = [int(v) if type(v) is float and v.is_integer() else v for v in labels.levels]
            labels = labels._replace(levels=levels)
        if used is not None:
            codes = np.full(n_rows, -1, dtype=np.int32)
            codes[used] = labels.codes
            labels = labels._replace(codes=codes)
        return value._replace(labels=labels)


def _sample_rows(inputs: Mapping[str, Any], n_rows: int, count: int) -> Positions:
    """Up to `count` evenly spaced rows, and those with each numeric input's extremes."""
    rows = set(spaced(n_rows, count))
    for column in inputs.values():
        if n_rows and isinstance(column, np.ndarray) and column.dtype.kind == "f":
            rows.update((int(column.argmin()), int(column.argmax())))
    return np.array(sorted(rows), dtype=np.intp)


def _guarded(column: Any, copies: bool, exact: bool) -> Any:
    """A column as code sees it. The caller's functions may write to theirs, so they get copies."""
    if isinstance(column, Labels):
        is_exact = exact and all(type(level) is int for level in column.levels)
        return integers.of_levels(column.levels, column.codes) if is_exact else column.to_array()
    if not isinstance(column, np.ndarray):
        return column
    floats = np.array(column) if copies else np.asarray(column).view()
    floats.flags.writeable = copies
    if isinstance(column, integers.LargeIntegers):
        return column.of(floats, column.remainder)
    return floats
