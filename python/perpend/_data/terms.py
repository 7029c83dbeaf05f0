"""The terms of a design."""

from typing import NamedTuple

INTERCEPT = "Intercept"


class Term(NamedTuple):
    """Columns that are tested together. One term contains another if it has all its factors."""

    name: str
    columns: range
    factors: frozenset[str]
