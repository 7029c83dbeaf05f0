"""Finds the variable that a fitted curve is drawn against, and the columns that it makes."""

from __future__ import annotations

from collections.abc import Callable, Set
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from perpend._base.arrays import Codes, Floats
from perpend._base.errors import InputError
from perpend._base.wording import listed, suggestion
from perpend._data.columns import read_numbers
from perpend._data.labels import Grouping
from perpend._data.native import as_array
from perpend._data.observations import Encoding
from perpend._data.zones import DAY
from perpend._engine.rows import MemoryRows
from perpend._inference.parsing.names import names_of

if TYPE_CHECKING:
    from perpend._formula.encoding import FormulaEncoding

_MOST_GROUPS = 20
_INSTEAD = "use kind='added_variable', or draw predict_interval at values of your choice"


class Predictor(NamedTuple):
    """A variable's value in each complete row, and how it makes some columns of the design."""

    name: str
    values: Floats
    columns: list[int]
    #: Makes those columns from values and the codes of their groups.
    expand: Callable[[Floats, Codes], Floats]
    #: The complete rows by their curve. For a single curve there is one group, with no name.
    groups: Grouping
    #: Whether the values are days since 1970.
    is_days: bool = False


def find_predictor(rows: MemoryRows, column: str | None, by: str | None) -> Predictor:
    """Find a variable by its name or by a coefficient's. The default is the first numeric one."""
    if not rows.encoding.terms:
        constant = "absorbed effects" if rows.encoding.absorbed else "an intercept"
        raise InputError(f"the model has only {constant}, so there is no variable to plot against")
    if rows.encoding.formula is not None:
        return _from_formula(rows, cast("FormulaEncoding", rows.encoding), column, by)
    if by is not None:
        raise InputError("by needs a formula that has the groups, such as 'y ~ x * C(g)'")
    return _from_array(rows, column)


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
        return _lone_column(rows, _position(column, rows.encoding))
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


def _from_formula(
    rows: MemoryRows, encoding: FormulaEncoding, column: str | None, by: str | None
) -> Predictor:
    reads, numeric = _survey_terms(encoding)
    categories = _category_variables(encoding)
    by = None if by is None else _group_variable(encoding, reads, by)
    chosen = _chosen_term(encoding, reads, numeric, column, {by, *categories})
    term, variables = encoding.terms[chosen], reads[chosen] - categories - {by} or reads[chosen]
    others = set[str]().union(*(names for names in reads if names & variables)) - variables
    if by is None and len(others) == 1 and others <= categories:
        (by,) = others
    drawn = variables if by is None else variables | {by}
    _refuse_absorbed(encoding, drawn)
    related = [k for k, names in enumerate(reads) if k == chosen or names & drawn]
    involved = set[str]().union(*(reads[k] for k in related))
    if (len(related) > 1 or by) and len(involved - {by}) > 1:
        instead = "name one that has few values in by=, or " * (by is None) + _INSTEAD
        raise InputError(
            f"{listed(sorted(involved))} share a term, so no one curve shows the fit: {instead}"
        )
    if by in variables or variables & categories or not (by or all(numeric[k] for k in related)):
        raise InputError(f"{term.name!r} involves a category, which has no curve: {_INSTEAD}")
    groups = _one_group(rows) if by is None else _groups(rows, by)
    found = _variable(rows, encoding, related, groups, *variables) if len(variables) == 1 else None
    if found is not None:
        return found
    if len(related) == len(term.columns) == 1 and by is None:
        lone = _lone_column(rows, term.columns[0])
        dates = [v for v in variables if term.name == f"days({v})" and _is_date(encoding, v)]
        return lone._replace(name=dates[0], is_days=True) if dates else lone
    raise InputError(
        f"the fit cannot recover one variable behind {term.name!r}, as happens after a pickle, "
        f"with a large dict, with times, or if the term depends on other rows: {_INSTEAD}"
    )


def _category_variables(encoding: FormulaEncoding) -> set[str]:
    factors = (f for f in encoding.resolved.parsed.predictors if encoding.codings[f].levels)
    return {name for f in factors for name in f.expression.names} & encoding.resolved.variables


def _refuse_absorbed(encoding: Encoding, variables: set[str]) -> None:
    for each in encoding.absorbed:
        for name in variables.intersection((*each.variables, *each.slopes)):
            raise InputError(
                f"{name!r} is also in the absorbed set {each.name!r}, so no one curve shows the "
                f"fit: write it before the bar, or {_INSTEAD}"
            )


def _group_variable(encoding: FormulaEncoding, reads: list[set[str]], by: str) -> str:
    """The variable that `by` names, as g or as a term such as C(g)."""
    known = sorted(set[str]().union(*reads))
    if by in known:
        return by
    _refuse_absorbed(encoding, {by})
    match = names_of(encoding).find(by)
    for term, names in zip(encoding.terms, reads, strict=True):
        if match and match.name == term.name and len(names) == 1:
            return min(names)
    raise InputError(
        f"by is {by!r}, which is not in the model, so every group would have the same curve: "
        f"{suggestion(by, known, 'its variables')}"
    )


def _groups(rows: MemoryRows, by: str) -> Grouping:
    name, codes, labels = rows.observations.grouping(by)
    codes = rows.take(codes)
    if (count := np.count_nonzero(np.bincount(codes))) > _MOST_GROUPS:
        raise InputError(
            f"{by!r} has {count:,} values, and a plot tells at most {_MOST_GROUPS} groups apart: "
            f"{_INSTEAD}"
        )
    return Grouping(name, codes, labels)


def _one_group(rows: MemoryRows) -> Grouping:
    return Grouping("", np.zeros(rows.n_used, np.int32), [None])


def _chosen_term(
    encoding: FormulaEncoding,
    reads: list[set[str]],
    numeric: list[bool],
    column: str | None,
    grouping: Set[str | None],
) -> int:
    """The term that `column` names, or the first with a variable that is not for `grouping`."""
    if column is None:
        choices = [k for k, names in enumerate(reads) if names - grouping]
        return min(choices, key=lambda k: not numeric[k], default=0)
    for number, names in enumerate(reads):
        if column in names:
            return number
    position = _position(column, encoding)
    for number, term in enumerate(encoding.terms):
        if position in term.columns:
            return number
    raise InputError("column is the intercept, which does not vary: name a variable")


def _is_date(encoding: FormulaEncoding, name: str) -> bool:
    return name in encoding.resolved.times and not encoding.resolved.times[name].is_duration


def _variable(
    rows: MemoryRows, encoding: FormulaEncoding, terms: list[int], groups: Grouping, name: str
) -> Predictor | None:
    """The variable that some terms read, or None if it is lost or no longer gives their columns."""
    columns = [column for k in terms for column in encoding.terms[k].columns]
    part = _restricted(encoding, terms, columns)
    labels = as_array(list(groups.labels), "by")
    origin, titles = rows.observations.origin, " ".join(term.name for term in part.terms)
    is_days = _is_date(encoding, name) and f"days({name}" in titles and name in origin.hidden

    def expand(values: Floats, codes: Codes) -> Floats:
        own = np.rint(values * (1e6 * DAY)).astype("M8[us]") if is_days else values
        table = {name: own, groups.name: labels[codes]} if groups.name else {name: own}
        new = MemoryRows(part.encode(table), rows.threads)
        return new.spread(new.design(new.positions()))

    if name in part.names:
        values = _lone_column(rows, encoding.names.index(name)).values
    elif is_days and encoding.resolved.times[name].zone in (None, "UTC"):
        values = np.asarray(rows.take(origin.hidden[name]), np.float64) / DAY
    elif origin.table is not None and name in origin.table and encoding.resolved.numeric.get(name):
        values = np.asarray(rows.take(read_numbers(origin.table[name], name)), np.float64)
    else:
        return None
    found = Predictor(name, values, columns, expand, groups, is_days)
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
    name = rows.encoding.names[position]
    return Predictor(name, values, [position], lambda x, _: x[:, None], _one_group(rows))


def _position(column: str, encoding: Encoding) -> int:
    names = names_of(encoding)
    if (match := names.find(column)) is None or not match.positions:
        raise InputError(f"column {column!r} is not in the model: {names.help(column)}")
    return match.positions[0]


def _reproduces(predictor: Predictor, rows: MemoryRows) -> bool:
    """Whether expanding the variable reproduces the design, to within what a plot can show."""
    for part, design in rows.chunks():
        given = design[:, predictor.columns]
        tolerance = 1e-6 * np.ptp(given, axis=0) + 1e-14 * np.abs(given)
        made = predictor.expand(predictor.values[part], predictor.groups.codes[part])
        if not (np.abs(made - given) <= tolerance).all():
            return False
    return True
