"""Stata and SPSS files, through pyreadstat."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from perpend._base.errors import InputError
from perpend._sources.files.engine import library
from perpend._sources.files.options import File, advice
from perpend._sources.files.source import Source, StampedFile
from perpend._sources.files.value_labels import Code, Coding, choose_coding, missing_codes

#: pyreadstat makes a Python object of each cell, so this many take about 100 MB.
_CHUNK_CELLS = 1 << 21

_STATA_TIME = re.compile(r"%-?(?:t([cdwmqh])|(d))")
_MONTHS_IN = {"m": 1, "q": 3, "h": 6}
_SPSS_TIME = re.compile(
    r"(?P<date>[AEJS]?DATE|QYR|MOYR|WKYR)\d|(?P<timestamp>DATETIME|YMDHMS)|(?P<duration>[DM]?TIME)"
)


class _ReadstatSource(Source):
    """Reads missing codes as nulls, times as times, and labelled values as categories."""

    _format_name: str
    _reader_name: str

    def __init__(self, files: Sequence[StampedFile], options: File) -> None:
        options.check_honoured(("encoding", "na", "text", "rows"), files[0].name, self._format_name)
        self._file_options = options
        self._headers = [self._call(file, metadataonly=True)[1] for file in files]
        self._row_counts = list(map(self._rows_in, files, self._headers))
        self._measurements: set[str] = set()
        self._codings: dict[str, Coding | None] = {}
        names = [header.column_names for header in self._headers]
        super().__init__(files, names, sum(self._row_counts), options)

    @staticmethod
    @abstractmethod
    def _time_unit(display_format: str) -> str | None:
        """The kind of time that a column's display format stands for, if any."""

    @staticmethod
    @abstractmethod
    def _times(values: Any, unit: str) -> Any:
        """Convert finite numbers to a NumPy array of times."""

    def use_as_numbers(self, columns: Iterable[str]) -> None:
        """Keep the codes of these columns, even if each one that occurs has a label."""
        self._measurements.update(columns)

    def _prepare(self, names: Sequence[str]) -> None:
        new = [name for name in names if name not in self._codings]
        kinds = {name: self._common_kind(name) for name in new}
        labels = {name: self._common_labels(name) for name in new}
        coded = [
            name
            for name in new
            if kinds[name] in ("text", "integers", "numbers")
            and (labels[name] or (name in self.categories and kinds[name] != "text"))
        ]
        codings: dict[str, Coding | None] = dict.fromkeys(new)
        for name, codes in self._present_codes(coded).items():
            is_category = True if name in self.categories else None
            if name in self._measurements and kinds[name] != "text":
                is_category = bool(is_category)
            codings[name] = choose_coding(name, self.name, codes, labels[name], is_category)
        self._codings |= codings

    def _stream(self, part: int, names: Sequence[str]) -> Iterator[Any]:
        for chunk in self._chunks(part, names):
            columns = [self._converted(name, chunk[name]) for name in names]
            yield library("pyarrow").record_batch(columns, names=names)

    def _count_rows(self, part: int) -> int:
        return self._row_counts[part]

    def _rows_in(self, file: StampedFile, header: Any) -> int:
        if header.number_rows is None or header.number_rows < 0:
            # An SPSS header need not state the number of rows.
            _, header = self._call(file, usecols=header.column_names[:1])
        return int(header.number_rows)

    def _chunks(self, part: int, names: Sequence[str]) -> Iterator[dict[str, Any]]:
        """Yield Arrow arrays of the stored values, with nulls for every kind of missing code."""
        arrow, compute = library("pyarrow"), library("pyarrow.compute")
        n_rows, size = self._count_rows(part), max(_CHUNK_CELLS // len(names), 1)
        for start in range(0, n_rows, size):
            limit = min(size, n_rows - start)
            lists, _ = self._call(
                self._files[part], usecols=list(names), row_offset=start, row_limit=limit
            )
            chunk = {}
            for name in names:
                kind = self._common_kind(name)
                stored = {"text": arrow.string(), "integers": arrow.int64()}.get(kind, "float64")
                values = arrow.array(lists.pop(name), stored)
                labels = self._common_labels(name)
                if missing := missing_codes(self._file_options.na, labels, kind == "text"):
                    is_missing = compute.is_in(values, arrow.array(missing))
                    values = compute.if_else(is_missing, None, values)
                chunk[name] = values
            yield chunk

    def _present_codes(self, names: Sequence[str]) -> dict[str, list[Code]]:
        """The distinct values of each column, sorted, in the rows that are read."""
        found: dict[str, set[Code]] = {name: set() for name in names}
        rest = self._file_options.rows
        for part in range(len(self._files) if names else 0):
            for chunk in self._chunks(part, names):
                for name, values in chunk.items():
                    found[name].update(values[:rest].drop_null().unique().to_pylist())
                if rest is not None and (rest := max(rest - len(chunk[names[0]]), 0)) == 0:
                    break
        return {name: sorted(codes) for name, codes in found.items()}

    def _converted(self, name: str, values: Any) -> Any:
        arrow, kind = library("pyarrow"), self._common_kind(name)
        if coding := self._codings[name]:
            return coding.apply(values)
        if kind in ("text", "integers", "numbers"):
            return values
        numbers = values.to_numpy(zero_copy_only=False)
        missing = np.isnan(numbers)
        return arrow.array(self._times(np.where(missing, 0, numbers), kind), mask=missing)

    def _common_kind(self, name: str) -> str:
        """Either "text", "integers", "numbers" or a unit of time."""
        kinds = {}
        for header, file in zip(self._headers, self._files, strict=True):
            stored = header.readstat_variable_types[name]
            number = "integers" if stored.startswith("int") else "numbers"
            unit = self._time_unit(header.original_variable_types[name] or "")
            kinds["text" if stored == "string" else unit or number] = file.name
        if set(kinds) == {"integers", "numbers"}:
            return "numbers"
        if len(kinds) > 1:
            raise InputError(
                f"column {name!r} differs in type between {' and '.join(kinds.values())}: "
                "save it with one type"
            )
        return next(iter(kinds))

    def _common_labels(self, name: str) -> dict[Code, str]:
        common: dict[Code, str] = {}
        is_text = self._common_kind(name) == "text"
        for header, file in zip(self._headers, self._files, strict=True):
            for code, label in header.variable_value_labels.get(name, {}).items():
                # The labels of Stata's missing codes .a to .z have letters for keys.
                if isinstance(code, str) != is_text or not label.strip():
                    continue
                if common.setdefault(code, label.strip()) != label.strip():
                    raise InputError(
                        f"column {name!r} labels {code!r} as {label!r} in {file.name}, but as "
                        f"{common[code]!r} in an earlier file: give the files the same labels"
                    )
        return common

    def _call(self, file: StampedFile, **selection: Any) -> tuple[Any, Any]:
        readstat = library("pyreadstat")
        try:
            result: tuple[Any, Any] = getattr(readstat, self._reader_name)(
                file.path,
                output_format="dict",
                encoding=self._file_options.encoding,
                # pyreadstat converts only a few display formats, and leaves the rest as numbers.
                disable_datetime_conversion=True,
                **selection,
            )
        except (readstat.ReadstatError, readstat.PyreadstatError, UnicodeError) as error:
            if isinstance(error, UnicodeError) or re.search("encoding|character set", str(error)):
                raise InputError(
                    f"the text in {file.name} cannot be decoded: pass its encoding, as in "
                    f"{advice('encoding', 'cp1252')}"
                ) from error
            raise InputError(f"{file.name} is damaged or cut short: {error}") from error
        return result


class StataSource(_ReadstatSource):
    """Files of Stata, whose times count from 1960."""

    _format_name, _reader_name = "a Stata file", "read_dta"

    @staticmethod
    def _time_unit(display_format: str) -> str | None:
        match = _STATA_TIME.match(display_format)
        return match[1] or match[2] if match else None

    @staticmethod
    def _times(values: Any, unit: str) -> Any:
        counts, epoch = np.floor(values).astype(np.int64), np.datetime64("1960")
        if unit == "c":
            return epoch + counts.astype("m8[ms]")
        if unit == "d":
            return epoch + counts.astype("m8[D]")
        if unit == "w":
            # Each year has 52 weeks, of which the first starts on 1 January.
            return (epoch + counts // 52).astype("M8[D]") + 7 * (counts % 52)
        return (epoch + (counts * _MONTHS_IN[unit]).astype("m8[M]")).astype("M8[D]")


class SpssSource(_ReadstatSource):
    """Files of SPSS, whose times are seconds since the start of the Gregorian calendar."""

    _format_name, _reader_name = "an SPSS file", "read_sav"

    @staticmethod
    def _time_unit(display_format: str) -> str | None:
        match = _SPSS_TIME.match(display_format)
        return match.lastgroup if match else None

    @staticmethod
    def _times(values: Any, unit: str) -> Any:
        # A float near 1.4e10 seconds resolves 2 microseconds, so the fraction is rounded to 10.
        fraction, seconds = np.modf(values)
        elapsed = seconds.astype("m8[s]") + (np.rint(fraction * 1e5) * 10).astype("m8[us]")
        if unit == "duration":
            return elapsed
        times = np.datetime64("1582-10-14") + elapsed
        return times.astype("M8[D]") if unit == "date" else times
