"""Arranges terms into columns as formulaic does, and builds those columns."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache, reduce
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from perpend._base.arrays import Codes, Numbers
from perpend._base.errors import InputError
from perpend._data.column_groups import Coded, ColumnGroup
from perpend._data.frames import check_distinct
from perpend._data.terms import INTERCEPT, Crossing, FactorColumns, Term, TermStructure
from perpend._formula.coding import NUMBER, FactorCoding
from perpend._formula.limits import MAX_CATEGORIES_IN_TERM, check_cells, check_columns
from perpend._formula.parse import Factor, ParsedFormula, term_name
from perpend._formula.quoting import first_argument

#: A product of factors, each with whether it is in reduced rank. A term is a list of these.
Subterm: TypeAlias = tuple[tuple[Factor, bool], ...]
Codings: TypeAlias = Mapping[Factor, FactorCoding]
_Item = TypeVar("_Item")


class Layout(NamedTuple):
    """The columns of a design, and the subterms that make each term."""

    names: tuple[str, ...]
    terms: tuple[Term, ...]
    subterms: tuple[tuple[Subterm, ...], ...]


def lay_out(parsed: ParsedFormula, codings: Codings) -> Layout:
    """Name the columns, after checking that there are not too many."""
    if all(coding is NUMBER for coding in codings.values()):
        return _lay_out_numbers(parsed)
    return _lay_out(parsed, codings)


@lru_cache(maxsize=32)
def _lay_out_numbers(parsed: ParsedFormula) -> Layout:
    """The layout when each factor is one column. Caching it saves a fifth of a small fit."""
    return _lay_out(parsed, dict.fromkeys(parsed.factors, NUMBER))


def _lay_out(parsed: ParsedFormula, codings: Codings) -> Layout:
    titles = [term_name(term) for term in parsed.terms]
    for title, term in zip(titles, parsed.terms, strict=True):
        if sum(codings[factor].spans_intercept for factor in term) > MAX_CATEGORIES_IN_TERM:
            raise InputError(
                f"the term {title!r} crosses more than {MAX_CATEGORIES_IN_TERM} categories, "
                "which is the limit: combine some of them into one column"
            )
    spanning = frozenset(factor for factor, coding in codings.items() if coding.spans_intercept)
    subterms = _reduce_rank(parsed, spanning)
    widths = [sum(width(subterm, codings) for subterm in of_term) for of_term in subterms]
    if widths:
        check_columns(
            titles[widths.index(max(widths))], max(widths), sum(widths) + parsed.intercept
        )
    names, terms = [INTERCEPT] * parsed.intercept, []
    for title, term, of_term in zip(titles, parsed.terms, subterms, strict=True):
        start = len(names)
        for subterm in of_term:
            choices = [[f.text + s for s in codings[f].suffixes(reduced)] for f, reduced in subterm]
            names.extend(":".join(column) for column in _first_fastest(choices))
        terms.append(Term(title, range(start, len(names)), frozenset(f.text for f in term)))
    if not names:
        raise InputError("the formula has no terms and no intercept, so there is nothing to fit")
    check_distinct(names, "the design")
    return Layout(tuple(names), tuple(terms), subterms)


def width(subterm: Subterm, codings: Codings) -> int:
    """The number of columns in a subterm."""
    return math.prod(len(codings[factor].suffixes(reduced)) for factor, reduced in subterm)


def subterm_columns(layout: Layout, codings: Codings, intercept: bool) -> dict[Subterm, range]:
    """The columns of each subterm, in order. An intercept is the subterm without factors."""
    columns: dict[Subterm, range] = {(): range(1)} if intercept else {}
    start = int(intercept)
    for subterm in itertools.chain(*layout.subterms):
        stop = start + width(subterm, codings)
        columns[subterm], start = range(start, stop), stop
    return columns


def crossings(layout: Layout, codings: Codings, intercept: bool) -> list[Crossing]:
    """The intercept, if the design has one, and each subterm, with the parts of their names."""
    found = []
    for subterm, columns in subterm_columns(layout, codings, intercept).items():
        factors = tuple(_factor_columns(f, codings[f], reduced) for f, reduced in subterm)
        found.append(Crossing(columns.start, factors or (FactorColumns(INTERCEPT),)))
    return found


def _factor_columns(factor: Factor, coding: FactorCoding, reduced: bool) -> FactorColumns:
    baseline = coding.baseline if reduced else None
    levels = () if baseline is None else coding.full
    variable = category_name(factor) if coding.levels is not None else None
    return FactorColumns(factor.text, coding.suffixes(reduced), levels, baseline, variable)


def category_variable(factor: Factor) -> str | None:
    """The column whose own values are the levels of a category: g for g, Q("g") and C(g, ...)."""
    if not factor.is_code:
        return factor.text
    if factor.text.startswith("Q("):
        return next(iter(factor.expression.names), None)
    names = factor.expression.categories
    return min(names) if len(names) == 1 and factor.expression.outermost[0] == "C" else None


def category_name(factor: Factor) -> str | None:
    """What a category may go by: its column, or the argument month(d) of C(month(d), ...)."""
    if (variable := category_variable(factor)) is not None:
        return variable
    return first_argument(factor.text) if factor.expression.outermost[0] == "C" else None


def complete_categories(layout: Layout, codings: Codings) -> set[str]:
    """The categories whose columns tell all of their levels apart, as a custom coding need not."""
    complete = _categories(codings)
    for subterm in itertools.chain(*layout.subterms) if complete else ():
        for factor, reduced in subterm:
            if codings[factor].custom and all(codings[f].levels for f, _ in subterm):
                table = codings[factor].table(reduced)
                table = np.column_stack([table, np.full(len(table), float(reduced))])
                if np.linalg.matrix_rank(table) < len(table):
                    complete.discard(factor.text)
    return complete


def term_structure(
    layout: Layout, codings: Codings, terms: tuple[Term, ...], intercept: bool, absorbed: bool
) -> TermStructure | None:
    """The structure of the `terms` of a layout, or None if no category can explain another term."""
    labelled = _categories(codings)
    if not labelled or len(terms) < 2:
        return None
    own = {t: term.factors for t, term in enumerate(terms, intercept) if term.factors <= labelled}
    categories = tuple(
        (*(other for other in own if own[other] < factors), t) for t, factors in own.items()
    )
    constant = 0 if intercept else -1
    if not (intercept or absorbed):
        for t, subterms in enumerate(layout.subterms):
            if len(subterms) == 1 and all(_adds_up_to_one(codings[f], r) for f, r in subterms[0]):
                constant = t
                break
    starts = (*[0] * intercept, *(term.columns.start for term in terms), terms[-1].columns.stop)
    return TermStructure(starts, categories, constant)


def _categories(codings: Codings) -> set[str]:
    return {factor.text for factor, coding in codings.items() if coding.levels is not None}


def _adds_up_to_one(coding: FactorCoding, reduced: bool) -> bool:
    return coding.spans_intercept and not (reduced or coding.custom)


def build_column_groups(
    layout: Layout,
    codings: Codings,
    values: Mapping[Factor, Numbers],
    n_rows: int,
    rebased: Mapping[Factor, Numbers] | None = None,
) -> list[ColumnGroup]:
    """Build the design from each factor's numbers, or from its codes if it is a category.

    Where a category is in reduced rank, it takes its codes from `rebased` if they are there.
    """
    # The generators run only at the end, so nothing is allocated before its size is checked.
    cells, pending = 0, list[Iterable[ColumnGroup]]()
    for term, subterms in zip(layout.terms, layout.subterms, strict=True):
        for subterm in subterms:
            factor, reduced = subterm[0]
            if len(subterm) > 1 or codings[factor].levels is not None:
                cells += _computed_cells(subterm, codings, n_rows)
                check_cells(term.name, cells)
                if width(subterm, codings):
                    own = values
                    if rebased:
                        own = {
                            f: (rebased if r and f in rebased else values)[f] for f, r in subterm
                        }
                    pending.append(_computed_groups(subterm, codings, own))
            elif codings[factor].suffixes(reduced):
                pending.append([_numeric_columns(values[factor], reduced)])
    return list(itertools.chain(*pending))


def _numeric_columns(values: Numbers, reduced: bool) -> Numbers:
    """A numeric factor's columns. In reduced rank, a basis loses its first."""
    return values if values.ndim == 1 else values[:, int(reduced) :]


def _computed_cells(subterm: Subterm, codings: Codings, n_rows: int) -> int:
    """The number of cells in a subterm's coding table, crossed codes and products."""
    levels = [codings[f].n_levels for f, _ in subterm if codings[f].levels]
    numeric = tuple(item for item in subterm if codings[item[0]].levels is None)
    per_row = (len(levels) > 1) + width(numeric, codings) * (len(numeric) > 1)
    return math.prod(levels) * width(subterm, codings) + n_rows * per_row


def _computed_groups(
    subterm: Subterm, codings: Codings, values: Mapping[Factor, Numbers]
) -> Iterator[ColumnGroup]:
    """The columns of a category or of an interaction."""
    categories = [item for item in subterm if codings[item[0]].levels is not None]
    matrices = [
        _numeric_columns(values[f], reduced) for f, reduced in subterm if codings[f].levels is None
    ]
    columns = [[matrix] if matrix.ndim == 1 else list(matrix.T) for matrix in matrices]
    products = [_multiply(factors) for factors in _first_fastest(columns)] if columns else []
    if not categories:
        yield from products
        return
    tables = (codings[factor].table(reduced) for factor, reduced in categories)
    table = reduce(lambda earlier, later: np.kron(later, earlier).astype(float, copy=False), tables)
    codes = _cross_codes([(values[f], codings[f].n_levels) for f, _ in categories])
    if len(products) <= 1:
        yield Coded(codes, table, *products)
        return
    # Each design column is one numeric product times one column of the table. Consecutive
    # columns with the same product form one group.
    sizes = [len(codings[factor].suffixes(reduced)) for factor, reduced in subterm]
    is_category = [item in categories for item in subterm]
    product_of = _positions(sizes, [not flag for flag in is_category])
    pairs = zip(product_of, _positions(sizes, is_category), strict=True)
    for product, run in itertools.groupby(pairs, key=lambda pair: pair[0]):
        yield Coded(codes, table.take([column for _, column in run], axis=1), products[product])


def _positions(sizes: list[int], chosen: list[bool]) -> list[int]:
    """For each column of a product of factors, its position in the product of the chosen ones."""
    positions, stride = [0], 1
    for size, is_chosen in zip(sizes, chosen, strict=True):
        steps = range(0, size * stride, stride) if is_chosen else [0] * size
        positions = [position + step for step in steps for position in positions]
        stride *= size if is_chosen else 1
    return positions


def _multiply(columns: tuple[Numbers, ...]) -> Numbers:
    with np.errstate(all="ignore"):
        return reduce(lambda left, right: np.multiply(left, right, dtype=np.float64), columns)


def _cross_codes(categories: list[tuple[Codes, int]]) -> Codes:
    # Only unused rows have negative codes, so their crossed codes do not matter.
    codes, stride = categories[0]
    for more, count in categories[1:]:
        codes = codes + more * np.int32(stride)
        stride *= count
    return codes


def _first_fastest(choices: list[list[_Item]]) -> Iterator[tuple[_Item, ...]]:
    """The Cartesian product, in which the first list varies fastest."""
    return (chosen[::-1] for chosen in itertools.product(*reversed(choices)))


@lru_cache(maxsize=128)
def _reduce_rank(
    parsed: ParsedFormula, spanning: frozenset[Factor]
) -> tuple[tuple[Subterm, ...], ...]:
    """Give each term the subterms that no earlier term spans.

    A category spans a constant and its reduced columns, so a term with k categories splits into
    2**k pieces. The new pieces are then joined into as few subterms as possible.
    """
    spanned: set[frozenset[tuple[Factor, bool]]] = {frozenset()} if parsed.intercept else set()
    result = []
    for term in parsed.terms:
        choices = [[((f, True),), ()] if f in spanning else [((f, False),)] for f in term]
        pieces: list[Subterm] = [sum(chosen, ()) for chosen in itertools.product(*choices)]
        pieces = [piece for piece in pieces if frozenset(piece) not in spanned]
        spanned.update(map(frozenset, pieces))
        result.append(tuple(_join(pieces)))
    return tuple(result)


def _join(pieces: list[Subterm]) -> list[Subterm]:
    """Join pairs that differ by one reduced factor: a and a:reduced(g) become a:full(g)."""
    subterms: list[Subterm] = []
    for piece in sorted(pieces, key=len):
        own = set(piece)
        for subterm in subterms:
            if len(subterm) + 1 == len(piece) and own.issuperset(subterm):
                ((factor, reduced),) = own.difference(subterm)
                if reduced:
                    joined = tuple((f, flag and f != factor) for f, flag in piece)
                    subterms = _join([*(other for other in subterms if other != subterm), joined])
                    break
        else:
            subterms.append(piece)
    return subterms
