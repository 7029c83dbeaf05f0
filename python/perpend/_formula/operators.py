"""The operators and calls of a formula's code, which `expressions` routes through here."""

import operator
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import numpy as np

from perpend._base.wording import counted
from perpend._data.labels import Labels
from perpend._data.times import Times
from perpend._formula import integers
from perpend._formula.comparisons import compare, is_in
from perpend._formula.errors import Misuse
from perpend._formula.time_functions import TIME_ADVICE, TIME_FUNCTIONS, as_numpy, subtract_times
from perpend._formula.transforms import KNOWN


def number(value: Any) -> Any:
    """An operand of arithmetic. Booleans become floats, since NumPy takes True + True for `or`."""
    if isinstance(value, Times):
        raise Misuse(TIME_ADVICE)
    if isinstance(value, list | tuple | str | bytes):
        value = np.asarray(value)
    return value.astype(float) if isinstance(value, np.ndarray) and value.dtype == bool else value


def _not_text(value: Any) -> Any:
    """An operand of *, / or **. Python would multiply text by repeating it."""
    value = number(value)
    may_be_text = isinstance(value, np.ndarray) and value.dtype.kind in "OUS"
    if may_be_text and any(isinstance(each, str | bytes) for each in value.flat):
        raise Misuse(
            "it does arithmetic on text: convert the column to numbers, or for an interaction "
            "write g:x outside I(...)"
        )
    return value


def exact_form(
    function: Any, args: Sequence[Any], keywords: Collection[str]
) -> Callable[..., Any] | None:
    """What to call in place of a NumPy function that would round or misread its arguments."""
    if isinstance(function, np.ufunc) and len(args) > function.nin:
        # NumPy would write the result into the extra argument.
        advice = ": for another base, divide by its logarithm" if function is np.log else ""
        raise Misuse(f"{function.__name__}() takes {counted(function.nin, 'argument')}{advice}")
    if function is np.multiply:
        for operand in args:
            _not_text(operand)
    if function is np.isin and len(args) == 2 and set(keywords) <= {"invert"}:
        return is_in
    if keywords:
        return None
    if isinstance(function, np.ufunc) and function in _OPERATORS:
        return _OPERATORS[function] if len(args) == function.nin else None
    picks = function is np.maximum or function is np.minimum
    if picks and len(args) == 2 and integers.are_large(*args):
        return partial(_pick, operator.lt if function is np.maximum else operator.gt)
    if function is np.where and len(args) == 3 and integers.are_large(*args[1:]):
        return integers.choose
    if len(args) == 1 and isinstance(args[0], integers.LargeIntegers):
        if function is np.min or function is np.max:
            return operator.methodcaller("min" if function is np.min else "max")
        if function is KNOWN["I"]:
            return lambda value: value
    return None


def argument(function: Any, value: Any) -> Any:
    """Convert an argument to what a function takes."""
    if function is KNOWN["C"]:
        return value.labels() if isinstance(value, Times) else integers.rounded(value)
    if isinstance(value, Labels):
        return value.to_array()
    if isinstance(value, Times) and not any(function is f for f in TIME_FUNCTIONS.values()):
        if function is KNOWN["I"]:
            return value
        from_numpy = str(getattr(function, "__module__", "")).startswith("numpy")
        if from_numpy or isinstance(function, np.ufunc) or any(function is KNOWN[n] for n in KNOWN):
            raise Misuse(TIME_ADVICE)
        return as_numpy(value)
    return integers.rounded(number(value) if isinstance(function, np.ufunc) else value)


def _add(left: Any, right: Any) -> Any:
    left, right = number(left), number(right)
    return integers.add(left, right) if integers.are_large(left, right) else left + right


def _subtract(left: Any, right: Any) -> Any:
    if isinstance(left, Times) or isinstance(right, Times):
        return subtract_times(left, right)
    left, right = number(left), number(right)
    if integers.are_large(left, right):
        return integers.add(left, integers.negate(right))
    return left - right


def _negative(value: Any) -> Any:
    return integers.negate(value) if isinstance(value, integers.LargeIntegers) else -number(value)


def _divide(operation: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    """// or %, whose result can depend on the last digit of a large integer."""
    if isinstance(left, integers.LargeIntegers):
        return integers.divide(operation, left, number(right))
    return operation(number(left), number(right))


def _pick(is_beaten: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    """np.maximum or np.minimum, either of which keeps a NaN."""
    takes_right = integers.compare(is_beaten, left, right) | np.isnan(integers.split(right)[0])
    return integers.choose(takes_right, right, left)


def _base(value: Any) -> Any:
    """Convert the base of a power to a float, since a Python integer can grow without bound."""
    return float(value) if isinstance(value, int) else _not_text(value)


def _truth(value: Any) -> Any:
    """Convert a column of 0 and 1 back to booleans, for &, |, ^ and ~."""
    is_float = isinstance(value, np.ndarray) and value.dtype.kind == "f"
    if isinstance(value, Times | str) or (is_float and not np.isin(value, (0, 1)).all()):
        raise Misuse(
            "&, |, ^ and ~ take truth values, as in (a > 1) & (a < 2): for a power, write **"
        )
    return value != 0 if is_float else value


def _xor_operand(value: Any) -> Any:
    """Check an operand of ^. On numbers it is refused, since in R it is a power."""
    value = _truth(value)
    if np.asarray(value).dtype != bool:
        raise TypeError("^ is the exclusive or of truth values: for a power, write **")
    return value


#: Each operator's NumPy function and its exact form, under the name of its class in `ast`.
_BY_NODE: dict[str, tuple[np.ufunc, Callable[..., Any]]] = {
    "Add": (np.add, _add),
    "Sub": (np.subtract, _subtract),
    "USub": (np.negative, _negative),
    "FloorDiv": (np.floor_divide, partial(_divide, operator.floordiv)),
    "Mod": (np.mod, partial(_divide, operator.mod)),
    "Eq": (np.equal, partial(compare, operator.eq)),
    "NotEq": (np.not_equal, partial(compare, operator.ne)),
    "Lt": (np.less, partial(compare, operator.lt)),
    "LtE": (np.less_equal, partial(compare, operator.le)),
    "Gt": (np.greater, partial(compare, operator.gt)),
    "GtE": (np.greater_equal, partial(compare, operator.ge)),
}
_OPERATORS = dict(_BY_NODE.values())
HELPERS = {
    "_xor_operand_": _xor_operand,
    "_number_": _not_text,
    "_base_": _base,
    "_truth_": _truth,
    **{f"_{node}_": function for node, (_, function) in _BY_NODE.items()},
}
