"""Which files to read, and how they were written."""

import codecs
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from datetime import UTC, datetime
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from perpend._base.errors import InputError

Path: TypeAlias = str | os.PathLike[str]

_TYPES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(["delimiter", "decimal", "thousands", "encoding", "date_format"], (str,)),
    **dict.fromkeys(["skip", "skip_after_header", "rows"], (int,)),
    "sheet": (str, int),
}
_MAX_SKIPPED = 10**9


@dataclass(frozen=True)
class File:
    """One or more local files, to be read as one table.

    The formats are CSV, TSV, Parquet, Excel, Stata and SPSS. A plain path serves wherever a `File`
    does. An option that the format cannot honour is an error.

    Parameters
    ----------
    path
        A file, a folder, a glob, or a list of them. Their files are read in sorted order.
    delimiter
        The character between fields. By default a comma, semicolon, tab or bar is recognised.
    decimal
        ``"."`` or ``","``. The default is ``"."``, unless that is `thousands`.
    thousands
        The separator between groups of digits: ``","``, ``"."``, ``"'"`` or a space.
    encoding
        Any text encoding that Python knows. The default is UTF-8.
    skip
        The number of lines above the header. By default a title is recognised.
    na
        More words that mean a missing value, besides ``NA``, ``N/A``, ``NaN`` and ``NULL``. A
        number matches by its value.
    text
        Columns of categories, kept as written even where they look like numbers or like ``NA``.
    date_format
        How dates are written, in the codes of `datetime.strptime`, such as ``"%d/%m/%Y"``.
    skip_after_header
        The number of rows between the header and the data, such as a row of units.
    rows
        Read only the first so many data rows, as when totals or notes follow them.
    sheet
        The sheet of a workbook: its name, or its position counted from 0. It is needed when
        several sheets hold data.
    """

    path: Path | Sequence[Path]
    _: KW_ONLY
    delimiter: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    encoding: str | None = None
    skip: int | None = None
    na: str | Sequence[str] = ()
    text: str | Sequence[str] = ()
    date_format: str | None = None
    skip_after_header: int = 0
    rows: int | None = None
    sheet: str | int | None = None

    def __post_init__(self) -> None:
        if not self.patterns:
            raise InputError("path is an empty list: give at least one file")
        if isinstance(self.path, list):
            object.__setattr__(self, "path", tuple(self.path))
        self._check_types()
        # A tab is hard to type in a shell.
        if self.delimiter in ("\\t", "tab"):
            object.__setattr__(self, "delimiter", "\t")
        for option in ("na", "text"):
            object.__setattr__(self, option, _strings(option, getattr(self, option)))
        self._check_values()

    @property
    def patterns(self) -> tuple[str, ...]:
        """The paths and globs, as strings."""
        paths = self.path if isinstance(self.path, list | tuple) else [self.path]
        return _strings("path", [os.fspath(p) if isinstance(p, os.PathLike) else p for p in paths])

    def check_honoured(self, honoured: Collection[str], name: str, format_name: str) -> None:
        """Refuse any option that was given but means nothing for the format of the file `name`."""
        for option in fields(self)[1:]:
            if option.name not in honoured and getattr(self, option.name) != option.default:
                raise inapplicable(option.name, name, format_name)

    def _check_types(self) -> None:
        for option, expected in _TYPES.items():
            value = getattr(self, option)
            if isinstance(value, Integral) and not isinstance(value, bool | np.timedelta64):
                object.__setattr__(self, option, value := int(value))
            is_default = value is getattr(File, option)
            if not is_default and (not isinstance(value, expected) or isinstance(value, bool)):
                names = " or ".join(each.__name__ for each in expected)
                raise TypeError(f"{option} must be of type {names}, not {value!r}")

    def _check_values(self) -> None:
        delimiter = self.delimiter
        if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n\0'):
            raise InputError(f"delimiter must be one character, such as ';', not {delimiter!r}")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', not {self.decimal!r}")
        if self.thousands not in (None, ",", ".", "'", " "):
            raise InputError(f"thousands must be ',', '.', \"'\" or ' ', not {self.thousands!r}")
        if self.decimal is not None and self.decimal == self.thousands:
            raise InputError(f"decimal and thousands are both {self.decimal!r}: they must differ")
        for option, least in {"skip": 0, "skip_after_header": 0, "rows": 1, "sheet": 0}.items():
            if isinstance(value := getattr(self, option), int) and value < least:
                raise InputError(f"{option} must be {least} or more, not {value}")
        if self.skip_after_header > _MAX_SKIPPED:
            raise InputError(f"skip_after_header must be at most {_MAX_SKIPPED:,}")
        if self.date_format is not None and not _is_date_format(self.date_format):
            raise InputError(
                "date_format must be in the codes of strptime and have a year, such as "
                f"'%d/%m/%Y', not {self.date_format!r}"
            )
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            raise InputError(
                f"encoding {self.encoding!r} is not a known text encoding, such as 'cp1252'"
            ) from None


def _is_date_format(text: str) -> bool:
    if not re.search("%[YyG]", text):
        return False
    try:
        datetime.strptime(datetime(2001, 2, 3, tzinfo=UTC).strftime(text), text)
    except (ValueError, re.error):
        return False
    return True


def _strings(option: str, values: Any) -> tuple[str, ...]:
    strings = tuple(values) if isinstance(values, list | tuple) else (values,)
    for value in strings:
        if not isinstance(value, str):
            raise TypeError(f"{option} must be text or a list of it, not {type(value).__name__}")
    return strings


def inapplicable(option: str, name: str, format_name: str) -> InputError:
    """The error for an option that means nothing for the file `name`."""
    return InputError(
        f"the option {option} does not apply to {name}, which is {format_name}: leave it out"
    )


def advice(option: str, value: str | int) -> str:
    """Spell an option for both Python and the command line."""
    import shlex

    flag = option.replace("_", "-")
    return f"File(path, {option}={value!r}) or --{flag} {shlex.quote(str(value))}"
