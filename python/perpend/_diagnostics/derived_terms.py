"""Tells the terms that are built from others, such as squares, from the main effects."""

from collections.abc import Sequence

import numpy as np

from perpend._base.arrays import Floats, Positions
from perpend._data.observations import Encoding
from perpend._data.terms import Term
from perpend._diagnostics.refit import rows_of
from perpend._diagnostics.screening import column_at
from perpend._diagnostics.shape import standardize
from perpend._engine.rows import MemoryRows
from perpend._inference.estimate import Estimate

#: Products are sought among this many columns, on this many rows at most and at least.
_MOST_COLUMNS, _MOST_ROWS, _FEWEST_ROWS = 20, 64, 8
#: A column is a product if that leaves this share of what its factors leave. It allows for float32.
_EXACT = 1e-3
#: A part of a column of unit range that is below this may be rounding.
_ROUNDING = 1e-9


def main_terms(encoding: Encoding) -> list[Term]:
    """The terms other than interactions, and than functions of variables with terms of their own.

    Of the terms in one variable, the bare variable stays, or else the first.
    """
    mains = {factor for term in encoding.terms if len(term.factors) == 1 for factor in term.factors}
    terms = [t for t in encoding.terms if len(t.factors) == 1 or mains.isdisjoint(t.factors)]
    variables = [encoding.variables_of(term) or term.factors for term in terms]
    first: dict[frozenset[str], Term] = {}
    for term, own in zip(terms, variables, strict=True):
        if own not in first or own == term.factors:
            first[own] = term
    alone = {name for own in first if len(own) == 1 for name in own}
    return [
        term
        for term, own in zip(terms, variables, strict=True)
        if first[own] is term and (len(own) == 1 or not own <= alone or not _multiplies(term))
    ]


def _multiplies(term: Term) -> bool:
    """Whether a term is written as a product. A sum or a ratio is a measure of its own."""
    return len(term.factors) > 1 or ("*" in term.name and not set("+-/") & set(term.name))


def product_terms(estimate: Estimate, terms: Sequence[Term], suspects: Positions) -> list[Term]:
    """The `suspects` among `terms` that were computed before the fit as products of two others."""
    if not len(suspects) or not isinstance(estimate.rows, MemoryRows):
        return []
    rows = rows_of(estimate)
    if rows.n_used < _FEWEST_ROWS:
        return []
    picks = np.random.default_rng(0).choice(rows.n_used, min(rows.n_used, _MOST_ROWS), False)
    positions = rows.positions()[picks]
    order = dict.fromkeys([*suspects.tolist(), *range(len(terms))])
    places = [j for j in order if len(terms[j].columns) == 1][:_MOST_COLUMNS]
    units = {j: standardize(column_at(estimate, terms[j].columns[0], positions)) for j in places}
    found = []
    # Later columns are tested first, so that x² is still there when x⁴ is tested against it.
    for j in sorted(units.keys() & suspects.tolist(), reverse=True):
        others = [values for k, values in units.items() if k != j]
        if others and _is_product(units[j], np.array(others)):
            found.append(terms[j])
            del units[j]
    return found


def _is_product(values: Floats, others: Floats) -> bool:
    """Whether some two of `others`, a constant and their product give `values`, and need it."""
    first, second = (others[each] for each in np.triu_indices(len(others)))
    columns = [first, second, first * second, np.broadcast_to(values, first.shape)]
    columns = [each - each.mean(axis=1, keepdims=True) for each in columns]
    left = []
    while len(columns) > 1:
        norms = np.linalg.norm(axis := columns.pop(0), axis=1, keepdims=True)
        axis /= np.where(norms > _ROUNDING, norms, np.inf)
        columns = [each - axis * (each * axis).sum(axis=1, keepdims=True) for each in columns]
        left.append(np.linalg.norm(columns[-1], axis=1))
    return bool(((left[2] < _EXACT * left[1]) & (left[1] > _ROUNDING)).any())
