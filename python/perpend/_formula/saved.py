"""Loads the encodings that `Encoding.to_dict` writes, and runs no code from them.

This is the section ``design`` of a saved model, so every released form must stay readable.
"""

from typing import Any

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.errors import InputError
from perpend._data.array_design import array_encoding
from perpend._data.effect_levels import EffectLevels
from perpend._data.json_values import expect, from_json, typed, typed_or_none
from perpend._data.observations import Encoding
from perpend._data.times import TimeKind
from perpend._formula.coding import FactorCoding
from perpend._formula.encoding import FormulaEncoding
from perpend._formula.layout import lay_out
from perpend._formula.limits import MAX_CHARACTERS, check_columns
from perpend._formula.parse import Factor, Factor02, ParsedFormula, Product
from perpend._formula.resolved import ResolvedFormula

#: Python's parser raises MemoryError for an expression that is nested too deeply.
_MALFORMED = (LookupError, TypeError, ValueError, ArithmeticError, RecursionError, MemoryError)


def load(saved: Any) -> Encoding:
    """Read the encoding of a formula or of arrays."""
    try:
        columns = _texts(saved["columns"])
        sets = tuple(map(EffectLevels.from_dict, typed(saved.get("absorbed", []), list)))
        if saved["formula"] is None:
            intercept, named = typed(saved["intercept"], bool), typed(saved["named"], bool)
            responses = _texts(saved["responses"])
            expect(len(responses) > 0, "a response")
            intercept = not columns if sets else intercept
            return array_encoding(columns, intercept, responses, named).absorbing(sets)
        encoding = _load_formula(saved, columns)
        expect(encoding.intercept or not sets, "a coding beside the effects' constant")
        return encoding.absorbing(sets)
    except InputError:
        raise
    except _MALFORMED as error:
        raise InputError(
            f"the saved model is damaged ({type(error).__name__}: {error}): save it again"
        ) from error


def _load_formula(saved: Any, columns: tuple[str, ...]) -> FormulaEncoding:
    kind = {None: Factor, "0.2": Factor02}[rules := saved.get("rules")]
    terms = tuple(_product(term, kind) for term in typed(saved["terms"], list))
    responses = _product(saved["responses"], kind)
    parsed = ParsedFormula(responses, typed(saved["intercept"], bool), terms, rules=rules)
    numeric = {name: typed(flag, bool) for name, flag in typed(saved["numeric"], dict).items()}
    resolved = ResolvedFormula(
        typed(saved["formula"], str),
        parsed,
        frozenset(columns),
        {},
        numeric,
        {
            (typed(text, str), typed(position, int)): typed(from_json(state), dict)
            for text, position, state in typed(saved["states"], list)
        },
        times={
            name: _time_kind(kind) for name, kind in typed(saved.get("times", {}), dict).items()
        },
    )
    resolved.check_savable()
    for factor in parsed.factors:
        expression = factor.expression
        expect(resolved.variables.issuperset(expression.labels.values()), "a column for each label")
        expect(factor.is_code or factor.text in resolved.variables, "a column for each name")
        read = resolved.variables.intersection(expression.values.values())
        expect(read.issubset(resolved.numeric), "the kind of each column")
    codings = dict(zip(parsed.factors, map(_coding, typed(saved["shapes"], list)), strict=True))
    for factor in (f for term in terms for f in term if not f.is_code):
        is_number = numeric.get(factor.text, True)
        expect(is_number or codings[factor].levels is not None, "levels for a column of labels")
    expect(all(terms) and len(parsed.responses) > 0, "a response, and factors in each term")
    return FormulaEncoding.of(resolved, codings, lay_out(parsed, codings))


def _time_kind(saved: Any) -> TimeKind:
    zone = typed_or_none(saved["zone"], str)
    return TimeKind(typed(saved["is_duration"], bool), zone, _day_first(saved))


def _day_first(saved: Any) -> bool | None:
    return typed_or_none(saved.get("day_first"), bool)


def _product(saved: Any, kind: type[Factor]) -> Product:
    factors = tuple(kind(typed(text, str), typed(code, bool)) for text, code in saved)
    expect(all(len(factor.text) <= MAX_CHARACTERS for factor in factors), "a shorter term")
    return factors


def _coding(saved: Any) -> FactorCoding:
    full, reduced = _texts(saved["full"]), _texts(saved["reduced"])
    spans, custom = typed(saved["spans_intercept"], bool), typed(saved["custom"], bool)
    levels, matrix = from_json(saved["levels"]), from_json(saved["coding"])
    if levels is None:
        expect(matrix is None and reduced == full[spans:] and len(full) > 0, "matching fields")
        expect(not spans or full != ("",), "fields for a basis")
        return FactorCoding(full, reduced, spans)
    expect(0 < len(typed(levels, list)) == len(set(levels)), "distinct levels")
    check_columns("a saved category", len(levels) - 1, len(levels))
    expect(len(full) == (len(reduced) if custom else len(levels)), "a column for each level")
    if matrix is None:
        expect(not custom and len(reduced) == len(levels) - 1, "a coding")
    else:
        fits = typed(matrix, np.ndarray).shape == (len(levels), len(reduced))
        expect(fits and np.isfinite(matrix).all(), "a coding with a row for each level")
        expect(custom or _spans_levels(matrix), "a coding that tells the levels apart")
    return FactorCoding(full, reduced, spans, tuple(levels), matrix, custom, _day_first(saved))


def _spans_levels(matrix: Floats) -> bool:
    whole = np.column_stack([np.ones(len(matrix)), matrix])
    return whole.shape[0] == whole.shape[1] and bool(np.linalg.cond(whole, 1) < 1e14)


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(typed(item, str) for item in typed(value, list))
