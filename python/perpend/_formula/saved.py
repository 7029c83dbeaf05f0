"""Encodings as strict JSON. Loading checks every part, and runs none of it.

This is the section ``design`` of a saved model, so what it once wrote it must always read.
"""

import datetime
import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any, TypeVar

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.errors import InputError
from perpend._data.array_design import array_encoding
from perpend._data.observations import Encoding
from perpend._formula.coding import FactorCoding
from perpend._formula.encoding import FormulaEncoding
from perpend._formula.layout import Codings, lay_out
from perpend._formula.limits import MAX_CHARACTERS, check_columns
from perpend._formula.parse import Factor, ParsedFormula, Product
from perpend._formula.recipe import Recipe

_Kind = TypeVar("_Kind")

#: Types that JSON lacks, which are written as text under their name. A datetime is also a date.
_TEXTUAL: dict[str, tuple[type, Callable[[str], Any]]] = {
    "datetime": (datetime.datetime, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.fromisoformat),
    "decimal": (Decimal, Decimal),
    "float": (float, float),
}
#: Python's parser raises the last for an expression that is nested too deeply.
_MALFORMED = (LookupError, TypeError, ValueError, ArithmeticError, RecursionError, MemoryError)


def save(recipe: Recipe, codings: Codings) -> dict[str, Any]:
    """Write the encoding of a formula."""
    _check_plain(recipe)
    factors = recipe.model.factors
    names = (name for factor in factors for name in factor.expression.names)
    return {
        "formula": recipe.formula,
        "columns": [name for name in dict.fromkeys(names) if name in recipe.variables],
        "responses": _write_product(recipe.model.responses),
        "intercept": recipe.model.intercept,
        "terms": [_write_product(term) for term in recipe.model.terms],
        "numeric": dict(recipe.numeric),
        "states": [[text, call, _write(state)] for (text, call), state in recipe.states.items()],
        "shapes": [_write_shape(codings[factor]) for factor in factors],
    }


def _write_product(product: Product) -> list[list[str | bool]]:
    return [[factor.text, factor.is_code] for factor in product]


def _write_shape(shape: FactorCoding) -> dict[str, Any]:
    return {
        "full": list(shape.full),
        "reduced": list(shape.reduced),
        "spans_intercept": shape.spans_intercept,
        "levels": _write(shape.levels),
        "coding": _write(shape.coding),
        "custom": shape.custom,
    }


def load(saved: Any) -> Encoding:
    """Read the encoding of a formula or of arrays."""
    try:
        columns = _texts(saved["columns"])
        if saved["formula"] is None:
            intercept, named = _typed(saved["intercept"], bool), _typed(saved["named"], bool)
            responses = _texts(saved["responses"])
            _check(len(responses) > 0, "a response")
            return array_encoding(columns, intercept, responses, named)
        return _load_formula(saved, columns)
    except InputError:
        raise
    except _MALFORMED as error:
        raise InputError(
            f"the saved model is damaged ({type(error).__name__}: {error}): save it again"
        ) from error


def _load_formula(saved: Any, columns: tuple[str, ...]) -> FormulaEncoding:
    terms = tuple(map(_product, _typed(saved["terms"], list)))
    model = ParsedFormula(_product(saved["responses"]), _typed(saved["intercept"], bool), terms)
    recipe = Recipe(
        _typed(saved["formula"], str),
        model,
        frozenset(columns),
        {},
        {name: _typed(flag, bool) for name, flag in _typed(saved["numeric"], dict).items()},
        {
            (_typed(text, str), _typed(position, int)): _typed(_read(state), dict)
            for text, position, state in _typed(saved["states"], list)
        },
    )
    _check_plain(recipe)
    for factor in model.factors:
        expression = factor.expression
        _check(recipe.variables.issuperset(expression.labels.values()), "a column for each label")
        _check(factor.is_code or factor.text in recipe.variables, "a column for each name")
        read = recipe.variables.intersection(expression.values.values())
        _check(read.issubset(recipe.numeric), "the kind of each column")
    codings = dict(zip(model.factors, map(_shape, _typed(saved["shapes"], list)), strict=True))
    _check(all(terms) and len(model.responses) > 0, "a response, and factors in each term")
    return FormulaEncoding.of(recipe, codings, lay_out(model, codings))


def _product(saved: Any) -> Product:
    factors = tuple(Factor(_typed(text, str), _typed(code, bool)) for text, code in saved)
    _check(all(len(factor.text) <= MAX_CHARACTERS for factor in factors), "a shorter term")
    return factors


def _check_plain(recipe: Recipe) -> None:
    for factor in recipe.model.factors:
        if not recipe.is_plain(factor):
            raise InputError(
                f"the term {factor.text!r} cannot be in a saved model, which runs no code but "
                "arithmetic, comparisons and the known transforms of columns and literals: "
                "write its numbers out, or compute the column before the fit"
            )


def _shape(saved: Any) -> FactorCoding:
    full, reduced = _texts(saved["full"]), _texts(saved["reduced"])
    spans, custom = _typed(saved["spans_intercept"], bool), _typed(saved["custom"], bool)
    levels, coding = _read(saved["levels"]), _read(saved["coding"])
    if levels is None:
        _check(coding is None and reduced == full[spans:] and len(full) > 0, "matching fields")
        _check(not spans or full != ("",), "fields for a basis")
        return FactorCoding(full, reduced, spans)
    _check(0 < len(_typed(levels, list)) == len(set(levels)), "distinct levels")
    check_columns("a saved category", len(levels) - 1, len(levels))
    _check(len(full) == (len(reduced) if custom else len(levels)), "a column for each level")
    if coding is None:
        _check(not custom and len(reduced) == len(levels) - 1, "a coding")
    else:
        fits = _typed(coding, np.ndarray).shape == (len(levels), len(reduced))
        _check(fits and np.isfinite(coding).all(), "a coding with a row for each level")
        _check(custom or _spans_levels(coding), "a coding that tells the levels apart")
    return FactorCoding(full, reduced, spans, tuple(levels), coding, custom)


def _spans_levels(coding: Floats) -> bool:
    whole = np.column_stack([np.ones(len(coding)), coding])
    return whole.shape[0] == whole.shape[1] and bool(np.linalg.cond(whole, 1) < 1e14)


def _write(value: Any) -> Any:
    if isinstance(value, np.number | np.bool_) and not isinstance(value, np.timedelta64):
        value = value.item()
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, list | tuple):
        return [_write(item) for item in value]
    if isinstance(value, np.ndarray):
        return {"array": _write(value.tolist())}
    if isinstance(value, dict):
        return {"dict": _write(list(value.items()))}
    if isinstance(value, datetime.timedelta):
        return {"duration": [value.days, value.seconds, value.microseconds]}
    for name, (kind, _) in _TEXTUAL.items():
        if isinstance(value, kind) and not getattr(value, "nanosecond", 0):
            return {name: str(value)}
    # Levels of other types, such as intervals, are matched by their text.
    return str(value)


def _read(saved: Any) -> Any:
    if isinstance(saved, list):
        return [_read(item) for item in saved]
    if not isinstance(saved, dict):
        return saved
    ((name, content),) = saved.items()
    if name == "array":
        return np.array(_read(content), dtype=np.float64)
    if name == "dict":
        return dict(_typed(_read(content), list))
    if name == "duration":
        return datetime.timedelta(*content)
    return _TEXTUAL[name][1](_typed(content, str))


def _typed(value: Any, kind: type[_Kind]) -> _Kind:
    _check(isinstance(value, kind), kind.__name__)
    typed: _Kind = value
    return typed


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(_typed(item, str) for item in _typed(value, list))


def _check(holds: Any, expected: str) -> None:
    if not holds:
        raise ValueError(f"expected {expected}")
