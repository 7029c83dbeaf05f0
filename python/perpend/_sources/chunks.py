"""Rows that come in chunks, and what can be done with them wherever they are."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from perpend._base.errors import InputError
from perpend._data.places import ColumnError, RowError

Result = TypeVar("Result")


class Piece(NamedTuple):
    """One chunk, with its share of the sides: the response, the weights and any labels."""

    table: Any
    sides: tuple[Any, ...]
    #: Added to a row of this chunk, it gives a position that `Chunks.place` can explain.
    offset: int


class Chunks(ABC):
    """A source that gives the same chunks, in the same order, each time that it is read."""

    #: What messages call the source.
    name: str
    #: What to do if two passes read different rows.
    remedy: str
    #: Whether reading notices by itself that the source has changed.
    guarded = False
    #: Whether several chunks are worked on at once.
    parallel = False

    @abstractmethod
    def fold(
        self,
        step: Callable[[Piece], Result],
        merge: Callable[[Result, Result], Result],
        sides: Sequence[Any],
        title: str,
    ) -> Result:
        """Apply `step` to every chunk, and merge the results in order, in a fixed tree."""

    @abstractmethod
    def first(self, step: Callable[[Piece], Result | None], sides: Sequence[Any]) -> Result | None:
        """The first result that is not None, for which little more than that chunk is read."""

    def place(self, row: int) -> str:
        """Say where a row is."""
        return f"row {row}"

    @contextmanager
    def placing_errors(self) -> Iterator[None]:
        """Restate an error about a row or a column in the source's own terms."""
        try:
            yield
        except RowError as error:
            raise error.at(self.place(error.row)) from None
        except ColumnError as error:
            raise error.of(self.name) from None


def fold_in_tree(results: Iterable[Result], merge: Callable[[Result, Result], Result]) -> Result:
    """Merge neighbours of equal height, so that rounding grows with the logarithm of the count."""
    pending: list[Result] = []
    for count, result in enumerate(results, 1):
        pending.append(result)
        for _ in range((count & -count).bit_length() - 1):
            pending[-2:] = [merge(*pending[-2:])]
    while len(pending) > 1:
        pending[-2:] = [merge(*pending[-2:])]
    return pending[0]


def is_vector(side: Any, position: int) -> bool:
    """Whether a side has rows of its own, rather than naming columns or being absent."""
    if position == 0 and isinstance(side, list | tuple) and side and isinstance(side[0], str):
        return False
    return side is not None and not isinstance(side, str)


def with_named(columns: Sequence[str], sides: Sequence[Any], available: Sequence[str]) -> list[str]:
    """These columns, and those that the sides name."""
    named = [side for side in sides if isinstance(side, str)]
    for name in named:
        if name not in available:
            raise ColumnError(name, available)
    return list(dict.fromkeys([*columns, *named]))


def part(values: Any, start: int, stop: int) -> Any:
    """Some rows of any vector or table, by position."""
    return getattr(values, "iloc", values)[start:stop]


def length_of(vector: Any, position: int) -> int:
    """The length of a side that is in memory."""
    try:
        return len(vector)
    except TypeError:
        kind = type(vector).__name__
        raise TypeError(
            f"{_title(position)} must be a vector or a column name, not {kind}"
        ) from None


def wrong_length(position: int, length: int, source: str, n_rows: int | str) -> InputError:
    """The error for a side that does not have the source's rows."""
    return InputError(
        f"{_title(position)} has {length} rows, but {source} has {n_rows}: give one value for "
        "each row"
    )


def _title(position: int) -> str:
    return ("y", "weights", "the vector of labels")[min(position, 2)]
