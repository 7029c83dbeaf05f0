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
