"""The operators of release 0.2, under which the models that it saved were fitted.

Their coefficients hold only for the columns that these rules give, so the rules must never change.
They are NumPy's own, on float64 and on arrays of objects.
"""

import operator
from typing import Any

import numpy as np

from perpend._data.label_columns import read_labels
from perpend._data.labels import Labels, as_text
from perpend._formula.operators import number
from perpend._formula.transforms import KNOWN
from perpend._formula.values import Category


def arguments(function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
    """The positional arguments of a call, of which one may move to `keywords`."""
    if isinstance(function, np.ufunc) and len(args) > function.nin:
        # An extra argument receives the result, but NumPy deprecates that spelling.
        keywords["out"] = args[function.nin :]
        return args[: function.nin]
    if function is KNOWN["C"] and args and isinstance(text := result(args[0]), Category):
        return (text.labels, *args[1:])
    return args


def result(value: Any) -> Any:
    """Computed text as a category in which a blank is a level. Other values are kept."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "OU" and value.ndim == 1:
        labels = read_labels(value, "a computed value", keep_blanks=True)
        if any(isinstance(level, str) for level in labels.levels):
            return Category(labels)
    return value


def _texts(labels: Labels) -> Any:
    """Labels to test for equality with text, in which 1, 1.0 and b"1" are all "1"."""
    levels = [int(v) if type(v) is float and v.is_integer() else v for v in labels.levels]
    texts = [str(v) if type(v) is int else as_text(v) for v in levels]
    return labels._replace(levels=texts).to_array()


#: These take the place of the helpers of the same names in `operators`.
HELPERS: dict[str, Any] = {
    "_number_": number,
    "_Add_": lambda left, right: number(left) + number(right),
    "_Sub_": lambda left, right: number(left) - number(right),
    "_USub_": lambda value: -number(value),
    "_FloorDiv_": lambda left, right: number(left) // number(right),
    "_Mod_": lambda left, right: number(left) % number(right),
    "_Eq_": operator.eq,
    "_NotEq_": operator.ne,
    "_Lt_": operator.lt,
    "_LtE_": operator.le,
    "_Gt_": operator.gt,
    "_GtE_": operator.ge,
    "_compared_": lambda _, value: value,
    "_texts_": _texts,
    "_objects_": Labels.to_array,
}
