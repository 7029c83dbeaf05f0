"""Tables whose fields are text, so that the type of a column has to be found from its rows."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from perpend._base.errors import InputError
from perpend._data.places import CellError
from perpend._sources.files.engine import library
from perpend._sources.files.fields import NUMBERS, Kind, Notation
from perpend._sources.files.options import File, advice
from perpend._sources.files.row_checks import RowChecks
from perpend._sources.files.source import Result, Source, StampedFile
from perpend._sources.files.spellings import Spellings
from perpend._sources.files.subtotals import RUNNING_COLUMNS
from perpend._sources.files.text_table import RowFault, TextTable
from perpend._sources.interrupts import closed


class _MisfitError(Exception):
    """A row did not fit the kind of its column, which has been changed."""


class TextSource(Source):
    """A column's kind is guessed from its first rows, and is proven once every row has fitted."""

    def __init__(
        self, files: Sequence[StampedFile], tables: Sequence[TextTable], options: File
    ) -> None:
        names = [list(table.layout.positions) for table in tables]
        super().__init__(files, names, sum(table.estimated_rows for table in tables), options)
        self.index_columns = tables[0].layout.index_columns
        self._tables = tables
        self._options = options
        self._notation = Notation(options)
        self._kinds = dict.fromkeys(self.categories, Kind.VERBATIM)
        self._labels: set[str] = set()
        self._proven: set[str] = set()
        #: The columns of the work in `attempt`, which starts again if their kinds change.
        self._on_trial: set[str] = set()
        #: The columns that a table may convert itself, with their Arrow types.
        self._numeric: dict[str, Any] = {}
        #: The number of rows in each table that has been read to its end.
        self._row_counts: dict[int, int] = {}
        self._checks = RowChecks(tables, options, self._row_counts)

    def use_as_labels(self, columns: Iterable[str]) -> None:
        """Have the spelling of these columns count, unless they have been read already."""
        self._labels.update(name for name in columns if name not in self._kinds)

    def shows_fractions(self, column: str) -> bool:
        """Whether any of the column's first fields is a number that is not whole."""
        numbers = map(self._notation.number, self._tables[0].layout.column(column))
        return column not in self.categories and any(n is not None and n % 1 for n in numbers)

    def attempt(self, columns: Sequence[str], work: Callable[[], Result]) -> Result:
        """Do the work under the guessed kinds, and again whenever a row belies them."""
        self._check_unchanged()
        names = self._guessed(self._checked(columns))
        earlier, self._on_trial = self._on_trial, self._on_trial.union(names)
        try:
            while True:
                kinds = dict(self._kinds)
                try:
                    return work()
                except _MisfitError:
                    continue
                except InputError:
                    # A guess may be to blame. If not, a fault of the file explains more.
                    self._prove(names)
                    if all(self._kinds[name] is kinds[name] for name in names):
                        raise
        finally:
            self._on_trial = earlier

    def explain(self, error: CellError) -> InputError | None:
        """Name the first value that is not in the files' notation, and the option for it."""
        if self._kinds.get(error.column) is not Kind.TEXT:
            return None
        if error.fault == "not a number":
            return self._first_misfit(error.column, Kind.REAL)
        return self._first_misfit(error.column, Kind.TIME) if self._notation.date_format else None

    def _first_misfit(self, name: str, kind: Kind) -> InputError | None:
        """The error for the first field of a text column that is not a number, or not a time."""
        notation, start = self._notation, 0
        for batch in super()._scan([name]):
            if found := notation.first_misfit(batch[name], kind):
                value = found[1][:80]
                where = f"{value!r} in {self.locate(start + found[0])}"
                if kind is Kind.TIME:
                    return InputError(
                        f"column {name!r} holds dates, but {where} is no date in the format "
                        f"{notation.date_format!r}: correct the value or the format. "
                        f"If the value means missing, pass {advice('na', value)}"
                    )
                reason = notation.explain(value, name)
                return InputError(f"column {name!r} holds numbers, but {where} {reason}")
            start += len(batch)
        return None

    def _prepare(self, names: Sequence[str]) -> None:
        self._prove([name for name in self._guessed(names) if name not in self._on_trial])

    def _prove(self, names: Sequence[str]) -> None:
        while unproven := [name for name in names if name not in self._proven]:
            with suppress(_MisfitError):
                deque(self._scan(unproven), maxlen=0)

    def _guessed(self, names: Sequence[str]) -> Sequence[str]:
        for name in names:
            if name not in self._kinds:
                for table in self._tables:
                    self._check_top(table, name)
                self._set_kind(name, self._notation.guess(self._tables[0].layout.column(name)))
        return names

    def _set_kind(self, name: str, kind: Kind) -> None:
        arrow = library("pyarrow")
        self._kinds[name] = kind
        self._numeric.pop(name, None)
        if kind in (Kind.INTEGER, Kind.REAL) and name not in self._labels:
            self._numeric[name] = arrow.int64() if kind is Kind.INTEGER else arrow.float64()

    def _scan(self, names: Sequence[str]) -> Iterator[Any]:
        """After a misfit the scan goes on without yielding, so that one pass finds all of them."""
        arrow, kinds = library("pyarrow"), [self._kinds[name] for name in names]
        labels = {name: Spellings() for name in self._labels.intersection(names) - self._proven}
        fits = True
        with closed(super()._scan(names)) as batches:
            for batch in batches:
                columns = [self._typed(name, batch[name], labels.get(name)) for name in names]
                fits = fits and kinds == [self._kinds[name] for name in names]
                if fits:
                    yield arrow.RecordBatch.from_arrays(columns, names=names)
        if not fits:
            raise _MisfitError
        for name, spellings in labels.items():
            if self._kinds[name] in NUMBERS:
                spellings.check(name, self.name, self._notation, self._kinds[name])
        for name in [name for name in names if name not in self._proven]:
            if (kind := self._intended_kind(name)) and (error := self._first_misfit(name, kind)):
                raise error
        self._proven.update(names)

    def _intended_kind(self, name: str) -> Kind | None:
        """The kind of a text column that the rules for any table would read against the options."""
        notation = self._notation
        if self._kinds[name] is not Kind.TEXT:
            return None
        if notation.date_format:
            kinds = [notation.guess([field]) for field in self._tables[0].layout.column(name)]
            if 2 * kinds.count(Kind.TIME) > len(kinds) - kinds.count(Kind.NOTHING):
                return Kind.TIME
        if notation.decimal == "," and name not in self._labels:
            pointed = Notation(replace(self._options, decimal=".", thousands=None))
            with closed(super()._scan([name])) as batches:
                if all(pointed.convert(each[name], Kind.REAL) is not None for each in batches):
                    return Kind.REAL
        return None

    def _typed(self, name: str, fields: Any, spellings: Spellings | None) -> Any:
        if fields.type != library("pyarrow").string():
            return fields
        while (values := self._notation.convert(fields, self._kinds[name])) is None:
            self._set_kind(name, Kind(self._kinds[name] + 1))
        if spellings is not None and self._kinds[name] in NUMBERS:
            spellings.add(self._notation.present(fields))
            if spellings.has_leading_zero:
                self._set_kind(name, Kind.TEXT)
        return values

    def _stream(self, part: int, names: Sequence[str]) -> Iterator[Any]:
        checks, rows = self._checks, 0
        checks.threads = self.threads
        summed = [n for n in names if n in self._numeric and self._kinds[n] in NUMBERS]
        summed = summed[:RUNNING_COLUMNS]
        try:
            with closed(self._tables[part].fields(names, self._numeric, self.threads)) as batches:
                typed = (self._with_numbers(batch, summed) for batch in filter(len, batches))
                for batch in checks.without_subtotals(part, summed, typed):
                    rows += len(batch)
                    yield batch
        except RowFault as fault:
            if not fault.is_footer or not rows:
                raise InputError(str(fault)) from None
            checks.check_ends(part, rows)
            remedy = checks.without_rows(part, rows)
            raise InputError(f"{fault}. If it starts a footer, {remedy}") from None
        if part not in self._row_counts:
            checks.check_ends(part, rows)
            self._row_counts[part] = rows

    def _with_numbers(self, batch: Any, names: Sequence[str]) -> Any:
        """Convert these columns now if they fit, so that adding them up does not do it again."""
        for name in names:
            if batch[name].type == library("pyarrow").string() and name in self._numeric:
                values = self._notation.convert(batch[name], self._kinds[name])
                if values is not None:
                    batch = batch.set_column(batch.schema.get_field_index(name), name, values)
        return batch

    def _count_rows(self, part: int) -> int:
        """A table that has not been read to its end holds the row that is being looked for."""
        return self._row_counts.get(part, sys.maxsize)

    def _check_top(self, table: TextTable, name: str) -> None:
        layout, notation = table.layout, self._notation
        if notes := layout.notes(name, notation.missing):
            first, last = notes[0].start + 1, notes[-1].stop
            lines = f" {first}" if first == last else f"s {first} to {last}"
            word = next(field for field in layout.column(name) if field not in notation.missing)
            raise InputError(
                f"column {name!r} of {table.name} holds numbers below words such as {word[:80]!r} "
                f"in {table.unit}{lines}. If these are units or notes, pass "
                + advice("skip_after_header", self._options.skip_after_header + len(notes))
                + f" to leave them out. If the word means missing, pass {advice('na', word[:80])}"
            )
        fields = (field for record in layout.sample for field in record.fields)
        if value := notation.doubts_points(layout.column(name), fields):
            raise InputError(
                f"column {name!r} of {table.name} holds {value!r}, which is ambiguous beside the "
                f"file's commas. Pass {advice('thousands', '.')} if the point separates thousands. "
                f"For a decimal point, pass {advice('decimal', '.')}"
            )
