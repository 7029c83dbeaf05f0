"""The terms of a design."""

from typing import NamedTuple

from perpend._base.arrays import Floats

INTERCEPT = "Intercept"


class Term(NamedTuple):
    """Columns that are tested together. One term contains another if it has all its factors."""

    name: str
    columns: range
    factors: frozenset[str]


class Recoding(NamedTuple):
    """Another coding of some whole terms: ``X[:, columns] @ matrix`` takes their place."""

    columns: list[int]
    matrix: Floats


class TermStructure(NamedTuple):
    """What the solver needs to find a term that one category explains. An intercept is a term."""

    #: The first column of each term, and then the number of columns.
    starts: tuple[int, ...]
    #: For each term of categories alone, the terms that it contains and then itself.
    categories: tuple[tuple[int, ...], ...]
    #: The term whose columns add up to 1, or -1.
    constant: int


class FactorColumns(NamedTuple):
    """The columns that one factor brings to a `Crossing`."""

    text: str
    #: What follows the text in the name of each column.
    suffixes: tuple[str, ...] = ("",)
    #: Under treatment coding, the suffix that each level would have in full rank.
    levels: tuple[str, ...] = ()
    #: The position among those of the level that has no column.
    baseline: int | None = None
    #: What a category is made of: the year of C(year), or the month(d) of C(month(d)).
    variable: str | None = None


class Crossing(NamedTuple):
    """Adjacent columns with every product of some factors' columns. The first varies fastest."""

    start: int
    factors: tuple[FactorColumns, ...]
