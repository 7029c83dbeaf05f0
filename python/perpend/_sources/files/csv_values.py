"""What the fields of a text file mean, as SQL on columns that DuckDB reads as text.

DuckDB's own typing judges by a sample, rounds 1.5 into an integer column, and reads 1_2 as 12.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from enum import Enum
from typing import NamedTuple

from perpend._sources.files.engine import literal
from perpend._sources.files.options import File, advice

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")

_SPACES = " \u00a0\u202f\u2009"
_BLANKS = _SPACES + "\t\r\n"
_UNIT = f"[{_SPACES}]?(?:[%$€£¥₹]|USD|EUR|GBP|CHF)?[{_SPACES}]?"
#: A number as any locale or spreadsheet writes it. Python and DuckDB both run this pattern.
_NUMERIC = (
    rf"\(?[-+−]?{_UNIT}[-+−]?"
    rf"(?:\d+(?:[,'’{_SPACES}]\d{{2,3}})*(?:\.\d*)?|\d+(?:[.'’{_SPACES}]\d{{3}})*(?:,\d*)?|[.,]\d+)"
    rf"(?:[eE][-+−]?\d+)?{_UNIT}\)?-?"
)
_INTEGER = r" *[-+]?\d+ *"
_FAIL = "error('a value does not fit its column')"
_GROUPED = r"[-+−]?[1-9]\d{{0,2}}(?:\{0}\d{{3}})+"


class Kind(Enum):
    """What a column holds."""

    NOTHING = "nothing"
    BOOLEAN = "BOOLEAN"
    INTEGER = "BIGINT"
    LONG_INTEGER = "DECIMAL(38, 0)"
    REAL = "DOUBLE"
    #: Text in which nothing looks like a number.
    WORDS = "words"
    TEXT = "text"
    VERBATIM = "verbatim"


class Census(NamedTuple):
    """How many fields of a column are present, and how many can be read in each way."""

    present: int
    booleans: int
    integers: int
    long_integers: int
    reals: int
    numeric: int
    distinct_numeric: int
    distinct_words: int

    @classmethod
    def of_parts(cls, parts: Sequence[Sequence[int]]) -> "Census":
        """Combine the counts of several files, whose distinct values mostly overlap."""
        *totals, numeric, words = zip(*parts, strict=True)
        return cls._make([*map(sum, totals), max(numeric), max(words)])

    def kind(self) -> Kind | None:
        """The narrowest kind that holds every field. None means numbers with something amiss."""
        for count, kind in (
            (0, Kind.NOTHING),
            (self.booleans, Kind.BOOLEAN),
            (self.integers, Kind.INTEGER),
            (self.long_integers, Kind.LONG_INTEGER),
            (self.reals, Kind.REAL),
        ):
            if count == self.present:
                return kind
        # One word for "missing" can fill most rows, so distinct values are counted too.
        is_numeric = 2 * self.numeric >= self.present or self.distinct_numeric > self.distinct_words
        return None if is_numeric else Kind.TEXT


def looks_numeric(field: str) -> bool:
    """Whether a reader would take the field for a number."""
    return re.fullmatch(_NUMERIC, field, re.ASCII) is not None


def tidied(field: str) -> str:
    """A field without the spaces around it, and with its accents composed."""
    return unicodedata.normalize("NFC", field.strip())


def trimmed(field: str) -> str:
    """SQL for a field as `tidied` gives it, and with '' for NULL."""
    # Trimming is slow, so it is done only where needed. DuckDB misses a quote after two spaces.
    return (
        f"nfc_normalize(CASE WHEN regexp_full_match({field}, '[!-~](?:.*[!-~])?') THEN {field} "
        f"WHEN regexp_full_match({field}, '  +\".*\" *') "
        f"THEN trim(replace(trim({field})[2:-2], '\"\"', '\"')) "
        f"ELSE trim(coalesce({field}, ''), {literal(_BLANKS)}) END)"
    )


class Notation:
    """How a file writes numbers and missing values.

    Its SQL expects, beside each field, the result of `trimmed` in ``<field>_trimmed``.
    """

    def __init__(self, options: File) -> None:
        self._thousands = options.thousands
        self._decimal = options.decimal or ("," if options.thousands == "." else ".")
        self._is_stated = bool(options.decimal or options.thousands)
        self._missing = (*MISSING, *map(tidied, options.na))
        self._has_numeric_na = any(re.search(r"(?i)\d|inf", word) for word in options.na)

    def guess(self, sample: Sequence[str]) -> Kind:
        """Judge by the first rows. If later ones belie the guess, `convert` fails on them."""
        fields = {field for field in sample if field not in self._missing}
        if not fields:
            return Kind.NOTHING
        if all(field.lower() in ("true", "false") for field in fields):
            return Kind.BOOLEAN
        if not any(map(looks_numeric, fields)):
            return Kind.WORDS
        is_real = any(self._decimal in field or "e" in field.lower() for field in fields)
        return Kind.REAL if is_real else Kind.INTEGER

    def convert(self, field: str, kind: Kind) -> str:
        """SQL that reads a field as a kind, and raises an error if it is not of that kind."""
        if kind is Kind.VERBATIM:
            return f"nullif({field}_trimmed, '')"
        return self._convert(field, kind, _FAIL)

    def check_shortcut(self, field: str, value: str) -> str:
        """SQL that fails where a `shortcut` gave no value, as it does on unusual spellings."""
        fail = f"CASE WHEN {self._is_present(f'trim({field})')} THEN {_FAIL}::BOOLEAN END"
        return f"CASE WHEN {value} IS NULL THEN {fail} END AS {value}_check"

    def has_misfit(self, field: str, kind: Kind) -> str:
        """SQL for whether `convert` fails on any row."""
        is_null = f"({self._convert(field, kind, 'NULL')}) IS NULL"
        return f"bool_or(CASE WHEN {is_null} THEN {self._is_present(trimmed(field))} END)"

    def _convert(self, field: str, kind: Kind, misfit: str) -> str:
        shortcut = self.shortcut(field, kind, underscores=True)
        # Behind a shortcut, only the few fields that it leaves over are trimmed.
        text = trimmed(field) if shortcut else f"{field}_trimmed"
        if kind is Kind.TEXT:
            value = text
        elif kind is Kind.WORDS:
            value = f"CASE WHEN {self._is_numeric(text)} THEN {misfit} ELSE {text} END"
        elif kind is Kind.NOTHING:
            value = f"{misfit}::DOUBLE"
        else:
            value = f"coalesce({self._parse(text, kind)}, {misfit})"
        careful = f"CASE WHEN {self._is_present(text)} THEN {value} END"
        return f"coalesce({shortcut}, {careful})" if shortcut else careful

    def census(self, field: str) -> str:
        """SQL for the list of counts that makes a `Census`."""
        text = f"{field}_trimmed"
        present, numeric = self._is_present(text), self._is_numeric(text)
        kinds = (Kind.BOOLEAN, Kind.INTEGER, Kind.LONG_INTEGER, Kind.REAL)
        # DuckDB gives each FILTER buffers for all the columns, which a wide file cannot afford.
        counts = [
            f"count(if({present}, 1, NULL))",
            *(f"count(if({present}, {self._parse(text, kind)}, NULL))" for kind in kinds),
            f"count(if({present} AND {numeric}, 1, NULL))",
            f"approx_count_distinct(if({present} AND {numeric}, {text}, NULL))",
            f"approx_count_distinct(if({present} AND NOT {numeric}, {text}, NULL))",
        ]
        return f"[{', '.join(counts)}]"

    def is_stray(self, text: str) -> str:
        """SQL for whether trimmed text is neither a number nor missing."""
        return f"{self._is_present(text)} AND {self._parse(text, Kind.REAL)} IS NULL"

    def explain(self, value: str, column: str) -> str:
        """Say why a value was not read as a number, and what to do."""
        as_text = f"If the column holds labels, pass {advice('text', column)}"
        if not looks_numeric(value):
            return f"is not a number. If it means missing, pass {advice('na', value)}. {as_text}"
        if not self._is_stated and re.fullmatch(_GROUPED.format(","), value):
            as_decimal = f"For a decimal comma, pass {advice('decimal', ',')}. "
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
        if self._decimal == "." and "," in value and not re.search("[^-+−\\d,eE' ]", value):
            return f"has a decimal comma: pass {advice('decimal', ',')}"
        return (
            f"is not a plain number with {self._decimal!r} as its decimal mark: save the column "
            f"without units or number formats. {as_text}"
        )

    def doubts_points(self, column: Sequence[str], others: Iterable[str]) -> str | None:
        """Find a value such as 1.234 that may be a thousand, as the file has decimal commas."""
        if self._is_stated:
            return None
        dotted = [field for field in column if "." in field]
        if not dotted or not all(re.fullmatch(_GROUPED.format("."), field) for field in dotted):
            return None
        has_commas = any(re.fullmatch(r"-?[\d.]+,\d+", field) for field in others)
        return dotted[0] if has_commas else None

    def shortcut(self, field: str, kind: Kind, *, underscores: bool) -> str | None:
        """SQL for a bare cast, which reads nearly every field of most files."""
        if self._thousands or self._has_numeric_na:
            return None
        if kind is Kind.INTEGER:
            return _matching(field, _INTEGER, field, kind)
        if kind is Kind.REAL and self._decimal == ".":
            cast = f"TRY_CAST({field} AS DOUBLE)"
            return f"if(contains({field}, '_'), NULL, {cast})" if underscores else cast
        return None

    def _parse(self, text: str, kind: Kind) -> str:
        """SQL for the value of trimmed text, or NULL if it is not of the kind."""
        if kind is Kind.BOOLEAN:
            return _matching(text, "(?i)true|false", text, kind)
        pattern, plain = r"\d+", f"replace({text}, '−', '-')"
        if self._thousands:
            marks = {" ": _SPACES, "'": "'’"}.get(self._thousands, self._thousands)
            # Groups of two are Indian usage.
            pattern = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{marks}]\d{{2,3}})*[{marks}]\d{{3}})"
            plain = f"translate({plain}, {literal(marks)}, '')"
        if kind is Kind.REAL:
            point = f"[{self._decimal}]"
            pattern = (
                rf"(?i:(?:{pattern}(?:{point}\d*)?|{point}\d+)(?:e[-+−]?\d+)?|inf|infinity|nan)"
            )
            plain = f"replace({plain}, ',', '.')"
        return _matching(text, f"[-+−]?{pattern}", plain, kind)

    def _is_present(self, text: str) -> str:
        return f"{text} NOT IN ({', '.join(map(literal, self._missing))})"

    def _is_numeric(self, text: str) -> str:
        return f"regexp_full_match({text}, {literal(_NUMERIC)})"


def _matching(text: str, pattern: str, value: str, kind: Kind) -> str:
    matches = f"regexp_full_match({text}, {literal(pattern)})"
    return f"CASE WHEN {matches} THEN TRY_CAST({value} AS {kind.value}) END"
