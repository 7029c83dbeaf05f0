"""What text fields mean: the kinds of column, and how a file writes numbers, times and gaps."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from perpend._data.number_text import looks_numeric
from perpend._sources.files.engine import library, text_array
from perpend._sources.files.missing_values import with_nulls
from perpend._sources.files.options import File, advice

MISSING = ("", ".", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")

_SPACES = " \u00a0\u202f\u2009"
_GROUPED = r"[-+−]?[1-9]\d{{0,2}}(?:\{0}\d{{3}})+"
#: The formats of times that Arrow and Python read alike.
_SEPARATED_CODES = r"(?:%[YymdHMSbB](?:[^%]+|$))+"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Kind(IntEnum):
    """What a column holds. It is of the first kind that fits all of its present fields."""

    NOTHING = 0
    BOOLEAN = 1
    TIME = 2
    INTEGER = 3
    LONG_INTEGER = 4
    REAL = 5
    TEXT = 6
    #: Text in which only an empty field is missing.
    VERBATIM = 7


NUMBERS = (Kind.INTEGER, Kind.LONG_INTEGER, Kind.REAL)


def tidied(field: str) -> str:
    """A field without the spaces around it, and with its accents composed."""
    return unicodedata.normalize("NFC", field.strip())


class Notation:
    """How a file writes numbers, times and missing values."""

    def __init__(self, options: File) -> None:
        self.decimal = options.decimal or ("," if options.thousands == "." else ".")
        self.missing = (*MISSING, *map(tidied, options.na))
        #: Whether a general parser of numbers may be given the fields as they stand.
        self.is_plain = not options.thousands and not any(
            re.search(r"(?i)\d|inf", word) for word in options.na
        )
        self.date_format = options.date_format
        self._thousands = separator = options.thousands or ""
        self._is_stated = bool(options.decimal or options.thousands)
        self._group_marks = marks = {" ": _SPACES, "'": "'’"}.get(separator, separator)
        # Groups of two are Indian usage.
        grouped = rf"|[1-9]\d{{0,2}}(?:[{marks}]\d{{2,3}})*[{marks}]\d{{3}}" if marks else ""
        whole, point = rf"(?:\d+{grouped})", f"[{self.decimal}]"
        real = rf"(?:{whole}(?:{point}\d*)?|{point}\d+)(?:e[-+−]?\d+)?|inf|infinity|nan"
        # Python and Arrow both run these patterns.
        self._patterns = {
            Kind.BOOLEAN: "(?i:true|false)",
            Kind.INTEGER: f"[-+−]?{whole}",
            Kind.LONG_INTEGER: f"[-+−]?{whole}",
            Kind.REAL: f"[-+−]?(?i:{real})",
        }
        self._to_plain = str.maketrans("−" + self.decimal, "-.", marks)
        self._missing_numbers = [
            word.translate(self._to_plain)
            for word in map(tidied, options.na)
            if re.fullmatch(self._patterns[Kind.REAL], word, re.ASCII)
        ]

    def guess(self, sample: Iterable[str]) -> Kind:
        """A kind that is no later than that of any column with these tidied fields."""
        fields = set(sample).difference(self.missing)
        if not fields:
            return Kind.NOTHING
        if self.date_format and all(self._microseconds(field) is not None for field in fields):
            return Kind.TIME
        for kind, pattern in self._patterns.items():
            if all(map(re.compile(pattern, re.ASCII).fullmatch, fields)):
                return kind
        return Kind.TEXT

    def convert(self, fields: Any, kind: Kind) -> Any:
        """Read an Arrow array of text as a kind, or give None if a present field does not fit."""
        arrow, compute = library("pyarrow"), library("pyarrow.compute")
        text = self.present(fields, kind)
        if kind >= Kind.TEXT:
            return text
        if kind is Kind.NOTHING:
            return text.cast(arrow.float64()) if text.null_count == len(text) else None
        if kind is Kind.TIME:
            return self._times(text) if self.date_format else None
        if self._matches(text, kind).false_count:
            return None
        if kind is Kind.BOOLEAN:
            return text.cast(arrow.bool_())
        changes = {**dict.fromkeys(self._group_marks + "+", ""), "−": "-", self.decimal: "."}
        for old, new in changes.items():
            text = text if old == new else compute.replace_substring(text, old, new)
        if kind is Kind.REAL:
            return with_nulls(text.cast(arrow.float64()), self._missing_numbers)
        # A cast of more digits than a decimal holds can wrap around.
        if kind is Kind.LONG_INTEGER and compute.match_substring_regex(text, r"\d{39}").true_count:
            return None
        try:
            whole = text.cast(arrow.int64() if kind is Kind.INTEGER else arrow.decimal128(38, 0))
        except arrow.ArrowInvalid:
            return None
        return with_nulls(whole, self._missing_numbers)

    def present(self, fields: Any, kind: Kind = Kind.TEXT) -> Any:
        """An Arrow array of tidied text, with null for the missing values."""
        arrow, compute = library("pyarrow"), library("pyarrow.compute")
        text = compute.utf8_trim_whitespace(fields)
        if compute.string_is_ascii(text).false_count:
            coded = text.dictionary_encode()
            text = text_array(map(tidied, coded.dictionary.to_pylist())).take(coded.indices)
        is_missing = compute.is_in(text, text_array([""]) if kind is Kind.VERBATIM else self._gaps)
        if not is_missing.true_count:
            return text
        return compute.if_else(is_missing, arrow.nulls(1, text.type)[0], text)

    def number(self, field: str) -> float | None:
        """The value of one tidied field, if it is a number."""
        if field in self.missing or not re.fullmatch(self._patterns[Kind.REAL], field, re.ASCII):
            return None
        return float(field.translate(self._to_plain))

    def numbers(self, fields: Any) -> Any:
        """An Arrow array of floats, with null for each field that is not a number."""
        arrow, compute = library("pyarrow"), library("pyarrow.compute")
        text = self.present(fields)
        kept = compute.if_else(self._matches(text, Kind.REAL), text, arrow.nulls(1, text.type)[0])
        return self.convert(kept, Kind.REAL)

    def first_misfit(self, fields: Any, kind: Kind) -> tuple[int, str] | None:
        """The position and text of the first present field that is not of a kind."""
        if self.convert(fields, kind) is not None:
            return None
        start, stop = 0, len(fields)
        while stop - start > 1:
            middle = (start + stop) // 2
            fits = self.convert(fields[start:middle], kind) is not None
            start, stop = (middle, stop) if fits else (start, middle)
        return start, tidied(fields[start].as_py())

    def explain(self, value: str, column: str) -> str:
        """Say why a value was not read as a number, and what to do."""
        as_text = f"If the column holds labels, pass {advice('text', column)}"
        if value == column:
            return "repeats the header, as happens when files are joined: remove such lines"
        if not looks_numeric(value):
            return f"is not a number. Pass {advice('na', value)} if it means missing. {as_text}"
        if not self._is_stated and re.fullmatch(_GROUPED.format(","), value):
            as_decimal = f"Pass {advice('decimal', ',')} if it is a decimal mark. "
            return (
                f"has a comma. {as_decimal if value.count(',') == 1 else ''}"
                f"For a thousands separator, pass {advice('thousands', ',')}"
            )
        for separator in ",.' ":
            other = "," if separator == "." else "."
            decimals = "[.,]" if separator in "' " else re.escape(other)
            pattern = _GROUPED.format(separator) + rf"(?:{decimals}\d*)?"
            plain = re.sub(f"[{_SPACES}]", " ", value).replace("’", "'")
            if separator != self._thousands and re.fullmatch(pattern, plain):
                return f"has a thousands separator: pass {advice('thousands', separator)}"
        if self.decimal == "." and "," in value and not re.search("[^-+−\\d,eE' ]", value):
            return f"has a decimal comma: pass {advice('decimal', ',')}"
        return (
            f"is not a plain number with {self.decimal!r} as its decimal mark: save the column "
            f"without units or number formats. {as_text}"
        )

    def doubts_points(self, column: Sequence[str], others: Iterable[str]) -> str | None:
        """Find a value such as 1.234 that may be a thousand, as the file has decimal commas."""
        if self._is_stated:
            return None
        dotted = [field for field in column if "." in field and field not in self.missing]
        if not dotted or not all(re.fullmatch(_GROUPED.format("."), field) for field in dotted):
            return None
        has_commas = any(re.fullmatch(r"-?[\d.]+,\d+", field) for field in others)
        return dotted[0] if has_commas else None

    @cached_property
    def _gaps(self) -> Any:
        return text_array(self.missing)

    def _matches(self, text: Any, kind: Kind) -> Any:
        return library("pyarrow.compute").match_substring_regex(text, f"^{self._patterns[kind]}$")

    def _times(self, text: Any) -> Any:
        arrow, compute = library("pyarrow"), library("pyarrow.compute")
        coded = text.dictionary_encode()
        distinct = coded.dictionary
        parsed = compute.strptime(distinct, self.date_format, "us", error_is_null=True)
        times = np.zeros(len(parsed), "datetime64[us]")
        is_parsed = np.from_dlpack(parsed.is_valid().cast(arrow.uint8())).astype(bool)
        times[is_parsed] = np.from_dlpack(parsed.drop_null().cast(arrow.int64()))
        # Arrow rolls 31 February over into March, takes 24 for a whole year, and lacks some codes.
        # Python's slower parser judges whatever may have come about in those ways.
        is_early = times - times.astype("datetime64[M]") < np.timedelta64(4, "D")
        is_doubtful = ~is_parsed | is_early | (times < np.datetime64("1000"))
        is_doubtful |= not re.fullmatch(_SEPARATED_CODES, self.date_format or "")
        for position in np.flatnonzero(is_doubtful).tolist():
            if (exact := self._microseconds(distinct[position].as_py())) is None:
                return None
            times[position] = exact
        buffers = [None, arrow.py_buffer(times.view(np.int64))]
        return arrow.Array.from_buffers(parsed.type, len(times), buffers).take(coded.indices)

    def _microseconds(self, field: str) -> int | None:
        try:
            time = datetime.strptime(field, self.date_format or "")
        except ValueError:
            return None
        # Digits alone are a date only at full width, or 123456 would fit %Y%m%d.
        if field.isdigit() and time.strftime(self.date_format or "") != field:
            return None
        return (time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)
