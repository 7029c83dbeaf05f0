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
