"""CSV and TSV files."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from perpend._base.errors import InputError
from perpend._sources.files.csv_file import CsvFile
from perpend._sources.files.csv_values import Census, Kind, Notation, trimmed
from perpend._sources.files.engine import Engine, UnreadableError, batch_rows
from perpend._sources.files.options import File, advice
from perpend._sources.files.source import Location, Result, Source, StampedFile


class CsvSource(Source):
    """A column's kind is guessed from its first rows, and holds only once every row has fitted.

    If one does not, a census of the whole column finds the kind, or the value to blame.
    """

    def __init__(self, files: Sequence[StampedFile], options: File) -> None:
        self._parts = [CsvFile(file, options) for file in files]
        names = [list(part.layout.positions.values()) for part in self._parts]
        super().__init__(files, names, sum(part.estimated_rows for part in self._parts), options)
        self._engine = Engine()
        self._notation = Notation(options)
        self._kinds = dict.fromkeys(self.categories, Kind.VERBATIM)
        self._proven: set[str] = set()
        self._untidy: set[str] = set()
        self._row_counts: dict[int, int] = {}

    def attempt(self, columns: Sequence[str], work: Callable[[], Result]) -> Result:
        """Do the work under the guessed kinds and, if a row belies them, under the true ones."""
        with self._engine.running():
            return self._attempt([n for n in self._checked(columns) if n not in self._proven], work)

    def _attempt(self, names: Sequence[str], work: Callable[[], Result]) -> Result:
        if not names:
            return work()
        self._check_unchanged()
        self._kinds |= {name: self._guess(name) for name in names if name not in self._kinds}
        with suppress(UnreadableError), self._trusting(names):
            return work()
        self._untidy.update(names)
        if misfits := self._misfits(names):
            self._kinds |= self._true_kinds(misfits)
        self._proven.update(names)
        return work()

    @contextmanager
    def _trusting(self, names: Sequence[str]) -> Iterator[None]:
        self._proven.update(names)
        try:
            yield
        except BaseException:
            self._proven.difference_update(names)
            raise

    def _prepare(self, names: Sequence[str]) -> None:
        if unproven := [name for name in names if name not in self._proven]:
            self.attempt(unproven, lambda: sum(1 for _ in self._scan(unproven)))

    def _scan(self, names: Sequence[str]) -> Iterator[Any]:
        with self._engine.running():
            yield from super()._scan(names)

    def _stream(self, part: int, names: Sequence[str]) -> Iterator[Any]:
        file = self._parts[part]
        values, checks, trimmed_names = [], [], []
        for number, name in enumerate(names):
            field, kind = file.field(name), self._kinds[name]
            value = self._notation.shortcut(field, kind, underscores=file.may_have_underscores)
            if value is None or name in self._untidy:
                value = self._notation.convert(field, kind)
                trimmed_names.append(name)
            else:
                checks.append(self._notation.check_shortcut(field, f"value{number}"))
            values.append(f"{value} AS value{number}")
        converted = f"SELECT *, {', '.join(values)} FROM {file.relation(trimmed_names)}"
        # Checks in columns of their own cost far less than a fallback around each cast.
        outputs = [f"value{number}" for number in range(len(names))]
        query = f"SELECT {', '.join(outputs + checks)} FROM ({converted})"
        batches = self._engine.stream(query, file.name, batch_rows(len(names)))
        return (batch.select(outputs).rename_columns(names) for batch in batches)

    def _count_rows(self, part: int) -> int:
        if part not in self._row_counts:
            self._files[part].check_unchanged()
            self._row_counts[part] = self._aggregate(self._parts[part], "count(*)")
        return self._row_counts[part]

    def _guess(self, name: str) -> Kind:
        part = self._parts[0]
        sample = part.sample(name)
        fields = (field for row in part.layout.sample for field in row.fields)
        if value := self._notation.doubts_points(sample, fields):
            raise InputError(
                f"column {name!r} of {part.name} holds {value!r}, which is ambiguous beside the "
                f"file's commas. For a thousands separator, pass {advice('thousands', '.')}. "
                f"For a decimal point, pass {advice('decimal', '.')}"
            )
        return self._notation.guess(sample)

    def _misfits(self, names: Sequence[str]) -> list[str]:
        """The columns in which some row belies the guess."""
        guessed = [name for name in names if self._kinds[name] is not Kind.VERBATIM]
        flags = []
        for part in self._parts:
            tests = (self._notation.has_misfit(part.field(n), self._kinds[n]) for n in guessed)
            # The count makes this a pass over the rows even if nothing was guessed.
            flags.append(self._aggregate(part, f"[count(*) > 0, {', '.join(tests)}]", guessed)[1:])
        return [name for name, *found in zip(guessed, *flags, strict=True) if any(found)]

    def _true_kinds(self, names: Sequence[str]) -> dict[str, Kind]:
        counts, kinds = [], {}
        for part in self._parts:
            censuses = (self._notation.census(part.field(name)) for name in names)
            counts.append(self._aggregate(part, f"[{', '.join(censuses)}]", names))
        for name, *of_parts in zip(names, *counts, strict=True):
            kind = Census.of_parts(of_parts).kind()
            if kind is None:
                raise self._stray_value(name)
            kinds[name] = kind
        return kinds

    def _aggregate(self, part: CsvFile, expression: str, names: Sequence[str] = ()) -> Any:
        """Compute one value from all rows. Only the file's syntax can make this fail."""

        def run() -> Any:
            query = f"SELECT {expression} FROM {part.relation(names)}"
            return self._engine.rows(query, part.name)[0][0]

        with suppress(UnreadableError):
            return run()
        part.tidy()
        return run()

    def _stray_value(self, name: str) -> InputError:
        for part in self._parts:
            text = trimmed(part.field(name))
            numbered = f"SELECT row_number() OVER () - 1 AS n, {text} AS v FROM {part.relation()}"
            query = f"FROM ({numbered}) WHERE {self._notation.is_stray('v')} LIMIT 1"
            for row, value in self._engine.rows(query, part.name):
                return InputError(
                    f"column {name!r} holds numbers, but {value[:80]!r} in "
                    f"{Location(part.name, row)} {self._notation.explain(value[:80], name)}"
                )
        return InputError(f"column {name!r} changed while {self._parts[0].name} was read")
