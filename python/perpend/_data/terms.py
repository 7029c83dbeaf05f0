"""The terms of a design."""

from typing import NamedTuple

INTERCEPT = "Intercept"


class Term(NamedTuple):
    """Columns that are tested together. A term contains those whose factors it includes."""

    name: str
    columns: range
    factors: frozenset[str]
