"""Rows that come in chunks, and what can be done with them wherever they are."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias, TypeVar

from perpend._base.errors import InputError
from perpend._data.places import CellError, ColumnError, RowError
from perpend._data.specification import Roles, Specification

Result = TypeVar("Result")


class Chunk(NamedTuple):
    """Some consecutive rows of a source, with their share of each role's vector."""

    table: Any
    roles: Roles
    #: A row of this chunk plus the offset gives a position that `Chunks.place` can explain.
    offset: int


Step: TypeAlias = Callable[[Chunk], Result]
Merge: TypeAlias = Callable[[Result, Result], Result]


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
    #: The columns that the source declares to be labels.
    categories: tuple[str, ...] = ()
    #: The columns that hold row labels. A formula may name them, but a dot leaves them out.
    index_columns: tuple[str, ...] = ()

    def __init__(self, specification: Specification, available: tuple[str, ...]) -> None:
        #: The names of all the source's columns.
        self.available = available
        self._progress = specification.progress
        self._design_columns = list(available)
        if specification.formula is not None:
            from perpend._formula.builder import formula_columns

            with self.placing_errors():
                self._design_columns = formula_columns(self.specify(specification, None), available)

    @abstractmethod
    def load(self, roles: Roles) -> Any:
        """The needed columns, as one table in memory."""

    def load_if_small(self, roles: Roles) -> Any:
        """The same table, or None if the source should be read in chunks."""
        return None

    def loaded(self, specification: Specification) -> Specification:
        """The specification with all of its data in memory, whatever their size."""
        return self.specify(specification, self.load(specification.roles))

    def attempt(self, roles: Roles, work: Callable[[], Result]) -> Result:
        """Do work that reads every chunk. A source that guesses its types may start it again."""
        return work()

    def specify(self, specification: Specification, table: Any) -> Specification:
        """The specification with a table from this source as its data."""
        return specification._replace(
            data=table,
            categories=self.categories,
            index_columns=self.index_columns,
            source_columns=self.available,
        )

    def needed(self, roles: Roles) -> list[str]:
        """The columns to read. One is read even if none is used, since it counts the rows."""
        named = roles.column_names()
        for name in named:
            if name not in self.available:
                raise ColumnError(name, self.available)
        return list(dict.fromkeys([*self._design_columns, *named])) or list(self.available[:1])

    def label_candidates(self) -> list[str]:
        """The columns that may hold labels, as far as can be told without reading them."""
        return list(self.available)

    @abstractmethod
    def fold(self, step: Step[Result], merge: Merge[Result], roles: Roles, title: str) -> Result:
        """Apply `step` to every chunk, and merge the results in order, in a fixed tree."""

    @abstractmethod
    def first(self, step: Step[Result | None], roles: Roles) -> Result | None:
        """The first result that is not None, for which little more than that chunk is read."""

    def place(self, row: int) -> str:
        """Say where a row is."""
        return f"row {row}"

    def limit_threads(self, threads: int) -> None:  # noqa: B027
        """Read on at most so many threads, where perpend does the reading. 0 sets no limit."""

    def explain(self, error: CellError) -> InputError | None:
        """Restate an error about text with the option that would read it, if there is one."""
        return None

    @contextmanager
    def placing_errors(self) -> Iterator[None]:
        """Restate an error about a row or a column in the source's own terms."""
        try:
            yield
        except RowError as error:
            explained = self.explain(error) if isinstance(error, CellError) else None
            raise explained or error.at(self.place(error.row)) from None
        except ColumnError as error:
            raise error.of(self.name) from None


def fold_in_tree(results: Iterable[Result], merge: Merge[Result]) -> Result:
    """Merge neighbours of equal height, so that rounding grows with the logarithm of the count."""
    pending: list[Result] = []
    for count, result in enumerate(results, 1):
        pending.append(result)
        for _ in range((count & -count).bit_length() - 1):
            pending[-2:] = [merge(*pending[-2:])]
    while len(pending) > 1:
        pending[-2:] = [merge(*pending[-2:])]
    return pending[0]


def part(values: Any, start: int, stop: int) -> Any:
    """Some rows of any vector or table, by position."""
    return getattr(values, "iloc", values)[start:stop]


def length_of(vector: Any, role: str) -> int:
    """The length of a vector that is in memory."""
    try:
        return len(vector)
    except TypeError:
        kind = type(vector).__name__
        raise TypeError(f"{_title(role)} must be a vector or a column name, not {kind}") from None


def wrong_length(role: str, length: int, source: str, n_rows: int | str) -> InputError:
    """The error for a vector that does not have the source's rows."""
    return InputError(
        f"{_title(role)} has {length} rows, but {source} has {n_rows}: give one value for each row"
    )


def _title(role: str) -> str:
    return {"response": "y", "weights": "weights"}.get(role, "the vector of labels")
