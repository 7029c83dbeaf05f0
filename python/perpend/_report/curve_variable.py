"""Finds the variable that a fitted curve is drawn against, and the columns that it makes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.errors import InputError
from perpend._base.wording import listed, suggestion
from perpend._data.columns import read_numbers
from perpend._data.observations import Encoding
from perpend._engine.rows import MemoryRows

if TYPE_CHECKING:
    from perpend._formula.encoding import FormulaEncoding

_INSTEAD = "use kind='added_variable', or draw predict_interval at values of your choice"


class Predictor(NamedTuple):
    """A variable's value in each complete row, and how it makes some columns of the design."""

    name: str
    values: Floats
    columns: list[int]
    expand: Callable[[Floats], Floats]


def find_predictor(rows: MemoryRows, column: str | None) -> Predictor:
    """Find a variable by its name or by a coefficient's. The default is the first numeric one."""
    if not rows.encoding.terms:
        constant = "absorbed effects" if rows.encoding.absorbed else "an intercept"
        raise InputError(f"the model has only {constant}, so there is no variable to plot against")
    if rows.encoding.formula is None:
        return _from_array(rows, column)
    return _from_formula(rows, cast("FormulaEncoding", rows.encoding), column)


def has_one_variable(encoding: Encoding) -> bool:
    """Whether all the terms are made from one numeric variable."""
    if encoding.formula is None:
        return len(encoding.terms) == 1
    reads, numeric = _survey_terms(cast("FormulaEncoding", encoding))
    return all(numeric) and len(set().union(*reads)) == 1


def _from_array(rows: MemoryRows, column: str | None) -> Predictor:
    """One column of an array. The default is the first that varies in about 100 spaced rows."""
    names = rows.encoding.names
    if column is not None:
        return _lone_column(rows, _position(column, names))
    few = rows.design(rows.positions(slice(None, None, rows.n_used // 100 + 1)))
    varying = np.flatnonzero((few != few[0]).any(axis=0))
    return _lone_column(rows, int(varying[0]) if len(varying) else len(names) - 1)


def _survey_terms(encoding: FormulaEncoding) -> tuple[list[set[str]], list[bool]]:
    """The variables that each term reads, and whether it is free of categories."""
    resolved = encoding.resolved
    reads = [
        {name for factor in term for name in factor.expression.names} & resolved.variables
        for term in resolved.parsed.terms
    ]
    numeric = [
        all(encoding.codings[f].levels is None for f in term) for term in resolved.parsed.terms
    ]
    return reads, numeric


def _from_formula(rows: MemoryRows, encoding: FormulaEncoding, column: str | None) -> Predictor:
    reads, numeric = _survey_terms(encoding)
    chosen = _chosen_term(encoding, reads, numeric, column)
    term, variables = encoding.terms[chosen], reads[chosen]
    for each in encoding.absorbed:
        for name in variables.intersection((*each.variables, *each.slopes)):
            raise InputError(
                f"{name!r} is also in the absorbed set {each.name!r}, so no one curve shows the "
                f"fit: {_INSTEAD}"
            )
    related = [k for k, names in enumerate(reads) if k == chosen or names & variables]
    if len(related) > 1 and len(involved := set().union(*(reads[k] for k in related))) > 1:
        raise InputError(
            f"{listed(sorted(involved))} share a term, so no one curve shows the fit: {_INSTEAD}"
        )
    if not all(numeric[k] for k in related):
        raise InputError(f"{term.name!r} involves a category, which has no curve: {_INSTEAD}")
    found = _variable(rows, encoding, related, *variables) if len(variables) == 1 else None
    if found is not None:
        return found
    if len(related) == len(term.columns) == 1:
        return _lone_column(rows, term.columns[0])
    raise InputError(
        f"the fit cannot recover one variable behind {term.name!r}, as happens after a pickle, "
        f"with a large dict, with times, or if the term depends on other rows: {_INSTEAD}"
    )


def _chosen_term(
    encoding: FormulaEncoding, reads: list[set[str]], numeric: list[bool], column: str | None
) -> int:
    if column is None:
        return numeric.index(True) if any(numeric) else 0
    for number, names in enumerate(reads):
        if column in names:
            return number
    position = _position(column, encoding.names)
    for number, term in enumerate(encoding.terms):
        if position in term.columns:
            return number
    raise InputError("column is the intercept, which does not vary: name a variable")


def _variable(
    rows: MemoryRows, encoding: FormulaEncoding, terms: list[int], name: str
) -> Predictor | None:
    """The variable that some terms read, or None if it is lost or no longer gives their columns."""
    columns = [column for k in terms for column in encoding.terms[k].columns]
    part = _restricted(encoding, terms, columns)

    def expand(values: Floats) -> Floats:
        new = MemoryRows(part.encode({name: values}), rows.threads)
        return new.spread(new.design(new.positions()))

    table = rows.observations.origin.table
    if name in part.names:
        values = _lone_column(rows, encoding.names.index(name)).values
    elif table is not None and name in table and encoding.resolved.numeric.get(name):
        values = np.asarray(rows.take(read_numbers(table[name], name)), np.float64)
    else:
        return None
    found = Predictor(name, values, columns, expand)
    is_fixed = encoding.resolved.row_dependent.isdisjoint(part.resolved.parsed.predictors)
    return found if is_fixed and _reproduces(found, rows) else None


def _restricted(encoding: FormulaEncoding, terms: list[int], columns: list[int]) -> FormulaEncoding:
    """The encoding that makes only some terms, coded as the whole formula codes them."""
    parsed, layout = encoding.resolved.parsed, encoding.layout
    parsed = parsed._replace(intercept=False, terms=tuple(parsed.terms[k] for k in terms))
    layout = layout._replace(
        names=tuple(encoding.names[column] for column in columns),
        terms=tuple(layout.terms[k] for k in terms),
        subterms=tuple(layout.subterms[k] for k in terms),
    )
    return encoding.of(replace(encoding.resolved, parsed=parsed), encoding.codings, layout)


def _lone_column(rows: MemoryRows, position: int) -> Predictor:
    values = np.empty(rows.n_used)
    for part, design in rows.chunks():
        values[part] = design[:, position]
    return Predictor(rows.encoding.names[position], values, [position], lambda x: x[:, None])


def _position(column: str, names: tuple[str, ...]) -> int:
    if column not in names:
        raise InputError(f"column {column!r} is not in the model: {suggestion(column, names)}")
    return names.index(column)


def _reproduces(predictor: Predictor, rows: MemoryRows) -> bool:
    """Whether expanding the variable reproduces the design, to within what a plot can show."""
    for part, design in rows.chunks():
        given = design[:, predictor.columns]
        tolerance = 1e-6 * np.ptp(given, axis=0) + 1e-14 * np.abs(given)
        if not (np.abs(predictor.expand(predictor.values[part]) - given) <= tolerance).all():
            return False
    return True
