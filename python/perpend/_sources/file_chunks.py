"""Local files, of any format."""

from collections.abc import Callable, Generator
from contextlib import closing
from itertools import islice
from typing import Any, NamedTuple

from perpend._base.errors import InputError
from perpend._base.limits import check_table_size
from perpend._data.places import CellError
from perpend._data.specification import Roles, Specification
from perpend._formula.resolved import label_columns
from perpend._sources.chunks import Result
from perpend._sources.files.engine import library
from perpend._sources.files.opening import open_source
from perpend._sources.files.text_source import TextSource
from perpend._sources.interrupts import closed
from perpend._sources.local import LOADED_CELLS, LocalChunks, rechunked

#: Text is so much slower to read again that more of it is loaded.
_LOADED_TEXT_CELLS = 4 * LOADED_CELLS


class _BegunRead(NamedTuple):
    """A read whose first chunk serves every look at the top, until a whole pass takes the rest."""

    columns: list[str]
    first: list[Any]
    rest: Generator[Any, None, None]


class FileChunks(LocalChunks):
    """Some columns of files."""

    guarded = True
    remedy = "fit again once nothing writes to it"
    _begun: _BegunRead | None = None

    def __init__(self, specification: Specification) -> None:
        self._source = source = open_source(specification.data)
        self.name, self.categories = source.name, source.categories
        self.index_columns = source.index_columns
        super().__init__(specification, source.columns, source.estimated_rows)
        formula, context = specification.formula or "", specification.context or {}
        reserved = self.specify(specification, None).reserved_columns()
        source.use_as_labels(label_columns(formula, source.columns, reserved, context))

    def limit_threads(self, threads: int) -> None:
        super().limit_threads(threads)
        self._source.threads = threads

    def needed(self, roles: Roles) -> list[str]:
        """The columns to read. The source learns here which of them the roles use as labels."""
        labels = [*(values for _, values in roles.labels()), *roles.later_clusters, *roles.effects]
        self._source.use_as_labels(name for name in labels if isinstance(name, str))
        return super().needed(roles)

    def label_candidates(self) -> list[str]:
        return [name for name in self.available if not self._source.shows_fractions(name)]

    def load(self, roles: Roles) -> Any:
        """The needed columns as a pyarrow table."""
        check_table_size(self._cells(roles), self.name)
        return self._source.read(self.needed(roles), lambda read: self.bar("reading").watch(read))

    def load_if_small(self, roles: Roles) -> Any:
        """The same table, or None if the files are large or chunks were asked for."""
        limit = _LOADED_TEXT_CELLS if isinstance(self._source, TextSource) else LOADED_CELLS
        is_small = self._chunk_rows is None and self._cells(roles) <= limit
        return self.load(roles) if is_small else None

    def attempt(self, roles: Roles, work: Callable[[], Result]) -> Result:
        """Do the work, and start it again if a later row contradicts a guessed type."""
        columns = self.needed(roles)

        def with_read_begun() -> Result:
            with closing(self._read(columns)) as rest:
                self._begun = _BegunRead(columns, list(islice(rest, 1)), rest)
                try:
                    return work()
                finally:
                    self._begun = None

        return self._source.attempt(columns, with_read_begun)

    def tables(self, columns: list[str]) -> Generator[Any, None, None]:
        """Yield pyarrow batches or tables."""
        if (begun := self._begun) is not None:
            if begun.columns == columns:
                yield from begun.first
            self._begun = None
            begun.first.clear()
            if begun.columns == columns:
                yield from begun.rest
                return
            begun.rest.close()
        yield from self._read(columns)

    def _read(self, columns: list[str]) -> Generator[Any, None, None]:
        with closed(self._source.batches(columns)) as batches:
            yield from rechunked(batches, self.chunk_size(), library("pyarrow").Table.from_batches)

    def place(self, row: int) -> str:
        """Name the file, and the row in it."""
        return str(self._source.locate(row))

    def explain(self, error: CellError) -> InputError | None:
        return self._source.explain(error)

    def _cells(self, roles: Roles) -> int:
        return self._source.estimated_rows * len(self.needed(roles))
