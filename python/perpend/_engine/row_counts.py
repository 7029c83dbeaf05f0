"""How many rows a fit used and dropped."""

from typing import NamedTuple


class RowCounts(NamedTuple):
    """How many rows a fit used, and how many it left out for missing values."""

    #: The complete rows, whatever their weights.
    n_used: int
    n_dropped: int = 0
    #: Each variable with missing values, and the number of rows that lack it.
    dropped: tuple[tuple[str, int], ...] = ()

    def merge(self, other: "RowCounts") -> "RowCounts":
        """The counts of both sets of rows."""
        dropped = dict(self.dropped)
        for name, count in other.dropped:
            dropped[name] = dropped.get(name, 0) + count
        n_used, n_dropped = self.n_used + other.n_used, self.n_dropped + other.n_dropped
        return RowCounts(n_used, n_dropped, tuple(dropped.items()))
