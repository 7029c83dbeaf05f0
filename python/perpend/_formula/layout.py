"""Arranges terms into columns as formulaic does, and builds their blocks."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache, reduce
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from perpend._base.arrays import Codes, Floats, Numbers
from perpend._base.errors import InputError
from perpend._data.column_groups import Coded, ColumnGroup
from perpend._data.frames import check_distinct
from perpend._data.terms import INTERCEPT, Term
from perpend._formula.coding import NUMBER, FactorCoding
from perpend._formula.limits import MAX_CATEGORIES_IN_TERM, check_cells, check_columns
from perpend._formula.parse import Factor, ParsedFormula, term_name

#: The product of some factors' columns. The flag says that a factor is in reduced rank.
Part: TypeAlias = tuple[tuple[Factor, bool], ...]
Codings: TypeAlias = Mapping[Factor, FactorCoding]
_Item = TypeVar("_Item")


class Layout(NamedTuple):
    """The columns of a design, and the parts that make each term."""

    names: tuple[str, ...]
    terms: tuple[Term, ...]
    parts: tuple[tuple[Part, ...], ...]


def lay_out(model: ParsedFormula, codings: Codings) -> Layout:
    """Name the columns, after checking that there are not too many."""
    if all(shape is NUMBER for shape in codings.values()):
        return _lay_out_numbers(model)
    return _lay_out(model, codings)


@lru_cache(maxsize=32)
def _lay_out_numbers(model: ParsedFormula) -> Layout:
    """Naming the columns takes longer than a small fit does."""
    return _lay_out(model, dict.fromkeys(model.factors, NUMBER))


def _lay_out(model: ParsedFormula, codings: Codings) -> Layout:
    titles = [term_name(term) for term in model.terms]
    for title, term in zip(titles, model.terms, strict=True):
        if sum(codings[factor].spans_intercept for factor in term) > MAX_CATEGORIES_IN_TERM:
            raise InputError(
                f"the term {title!r} crosses more than {MAX_CATEGORIES_IN_TERM} categories, "
                "which is the limit: combine some of them into one column"
            )
    spanning = frozenset(factor for factor, shape in codings.items() if shape.spans_intercept)
    parts = _reduce_rank(model, spanning)
    widths = [sum(width(part, codings) for part in own) for own in parts]
    if widths:
        check_columns(titles[widths.index(max(widths))], max(widths), sum(widths) + model.intercept)
    names, terms = [INTERCEPT] * model.intercept, []
    for title, term, own in zip(titles, model.terms, parts, strict=True):
        start = len(names)
        for part in own:
            choices = [[f.text + end for end in codings[f].suffixes(rank)] for f, rank in part]
            names.extend(":".join(column) for column in _first_fastest(choices))
        terms.append(Term(title, range(start, len(names)), frozenset(f.text for f in term)))
    if not names:
        raise InputError("the formula has no terms and no intercept, so there is nothing to fit")
    check_distinct(names, "the design")
    return Layout(tuple(names), tuple(terms), parts)


def width(part: Part, codings: Codings) -> int:
    """The number of columns in a part."""
    return math.prod(len(codings[factor].suffixes(reduced)) for factor, reduced in part)


def crossed(tables: Iterable[Floats]) -> Floats:
    """The table of every combination of rows and of columns, the first table varying fastest."""
    return reduce(lambda earlier, later: np.kron(later, earlier).astype(float, copy=False), tables)


def build_blocks(
    layout: Layout, codings: Codings, values: Mapping[Factor, Numbers], n_rows: int
) -> list[ColumnGroup]:
    """Make the blocks from each factor's numbers, or from its codes if it is a category."""
    cells, blocks = 0, list[ColumnGroup]()
    for term, parts in zip(layout.terms, layout.parts, strict=True):
        for part in parts:
            if not _is_given(part, codings):
                cells += _computed_cells(part, codings, n_rows)
        if cells > 2**20:
            check_cells(term.name, cells)
    for part in itertools.chain(*layout.parts):
        if len(part) == 1 and codings[part[0][0]] is NUMBER:
            blocks.append(values[part[0][0]])
        elif width(part, codings):
            blocks.extend(_blocks(part, codings, values))
    return blocks


def _computed_cells(part: Part, codings: Codings, n_rows: int) -> int:
    """How many numbers a part's table, crossed codes and products take."""
    levels = [len(codings[f].levels or ()) for f, _ in part if codings[f].levels]
    numeric = tuple(item for item in part if codings[item[0]].levels is None)
    per_row = (len(levels) > 1) + width(numeric, codings) * (len(numeric) > 1)
    return math.prod(levels) * width(part, codings) + n_rows * per_row


def _is_given(part: Part, codings: Codings) -> bool:
    """Whether a part is the numbers of one factor, which serve as they are."""
    return len(part) == 1 and codings[part[0][0]].levels is None


def _blocks(
    part: Part, codings: Codings, values: Mapping[Factor, Numbers]
) -> Iterator[ColumnGroup]:
    categories = [item for item in part if codings[item[0]].levels is not None]
    matrices = [
        values[f] if values[f].ndim == 1 else values[f][:, int(reduced) :]
        for f, reduced in part
        if codings[f].levels is None
    ]
    if _is_given(part, codings):
        yield matrices[0]
        return
    columns = [[matrix] if matrix.ndim == 1 else list(matrix.T) for matrix in matrices]
    products = [_multiply(factors) for factors in _first_fastest(columns)] if columns else []
    if not categories:
        yield from products
        return
    table = crossed(codings[factor].table(reduced) for factor, reduced in categories)
    codes = _cross_codes([(values[f], len(codings[f].levels or ())) for f, _ in categories])
    if len(products) <= 1:
        yield Coded(codes, table, *products)
        return
    # Each run of columns that shares its numbers is one block. The runs are as long as the
    # product of the widths of the categories that come before any matrix.
    sizes = [len(codings[factor].suffixes(reduced)) for factor, reduced in part]
    is_category = [item in categories for item in part]
    runs: list[tuple[int, list[int]]] = []
    for position in _first_fastest([list(range(size)) for size in sizes]):
        offsets, strides = [0, 0], [1, 1]
        for index, size, kind in zip(position, sizes, is_category, strict=True):
            offsets[kind] += index * strides[kind]
            strides[kind] *= size
        if not runs or runs[-1][0] != offsets[0]:
            runs.append((offsets[0], []))
        runs[-1][1].append(offsets[1])
    for product, run in runs:
        yield Coded(codes, table.take(run, axis=1), products[product])


def _multiply(columns: tuple[Numbers, ...]) -> Numbers:
    with np.errstate(all="ignore"):
        return reduce(lambda left, right: np.multiply(left, right, dtype=np.float64), columns)


def _cross_codes(categories: list[tuple[Codes, int]]) -> Codes:
    # Only rows that are not used have negative codes, and those may come out as anything.
    codes, stride = categories[0]
    for more, count in categories[1:]:
        codes = codes + more * np.int32(stride)
        stride *= count
    return codes


def _first_fastest(choices: list[list[_Item]]) -> Iterator[tuple[_Item, ...]]:
    return (chosen[::-1] for chosen in itertools.product(*reversed(choices)))


@lru_cache(maxsize=128)
def _reduce_rank(model: ParsedFormula, spanning: frozenset[Factor]) -> tuple[tuple[Part, ...], ...]:
    """Give each term the parts that no earlier term spans.

    A category is the sum of a constant and its reduced columns, so a term splits into pieces.
    """
    spanned: set[frozenset[tuple[Factor, bool]]] = {frozenset()} if model.intercept else set()
    result = []
    for term in model.terms:
        choices = [[((f, True),), ()] if f in spanning else [((f, False),)] for f in term]
        pieces: list[Part] = [sum(chosen, ()) for chosen in itertools.product(*choices)]
        pieces = [piece for piece in pieces if frozenset(piece) not in spanned]
        spanned.update(map(frozenset, pieces))
        result.append(tuple(_join(pieces)))
    return tuple(result)


def _join(pieces: list[Part]) -> list[Part]:
    """Merge each piece with one that lacks just a reduced factor, which then has full rank."""
    parts: list[Part] = []
    for piece in sorted(pieces, key=len):
        own = set(piece)
        for part in parts:
            if len(part) + 1 == len(piece) and own.issuperset(part):
                ((factor, reduced),) = own.difference(part)
                if reduced:
                    joined = tuple((f, rank and f != factor) for f, rank in piece)
                    parts = _join([*(other for other in parts if other != part), joined])
                    break
        else:
            parts.append(piece)
    return parts
