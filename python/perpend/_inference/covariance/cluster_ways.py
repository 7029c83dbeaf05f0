"""The ways of clustering in a covariance's description, which is all that a saved model keeps."""

import re
from collections.abc import Iterable

_CLUSTERED = re.compile(r"(?:\w+, )?clustered(?= by )")
_WAY = re.compile(r" (?:by|and) (.*?) \(([\d,]+) clusters\)(?= and |$)", re.DOTALL)


def describe_ways(ways: Iterable[tuple[str, int]]) -> str:
    """Name each cluster variable, with its number of clusters."""
    return "clustered by " + " and ".join(f"{name} ({count:,} clusters)" for name, count in ways)


def ways_of(description: str) -> list[tuple[str, int]]:
    """Each cluster variable with its number of clusters. Other covariances have none."""
    found = _CLUSTERED.match(description)
    ways = _WAY.findall(description, found.end()) if found else ()
    return [(name, int(count.replace(",", ""))) for name, count in ways]


def without_ways(description: str) -> str:
    """The description of a covariance, for a table that has rows for the clusters."""
    found = _CLUSTERED.match(description)
    return found[0] if found and ways_of(description) else description
