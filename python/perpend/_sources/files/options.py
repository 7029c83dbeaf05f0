"""Which files to read, and how they were written."""

import codecs
import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

from perpend._base.errors import InputError

Path: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True)
class File:
    """One or more local CSV, TSV or Parquet files, to be read as one table.

    A plain path serves wherever a `File` does. Only `text` also applies to Parquet.

    Parameters
    ----------
    path
        A path, a glob, or a list of them. The matches of a glob are read in sorted order.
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
        More words that mean a missing value, besides ``NA``, ``N/A``, ``NaN`` and ``NULL``.
    text
        Columns of categories, kept as written even where they look like numbers or like ``NA``.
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
        # A tab is hard to type in a shell.
        if self.delimiter in ("\\t", "tab"):
            object.__setattr__(self, "delimiter", "\t")
        for option in ("na", "text"):
            object.__setattr__(self, option, _strings(option, getattr(self, option)))
        self._check_types()
        self._check_values()

    @property
    def patterns(self) -> tuple[str, ...]:
        """The paths and globs, as strings."""
        paths = self.path if isinstance(self.path, list | tuple) else [self.path]
        return _strings("path", [os.fspath(p) if isinstance(p, os.PathLike) else p for p in paths])

    def _check_types(self) -> None:
        for option in ("delimiter", "decimal", "thousands", "encoding", "skip"):
            value, expected = getattr(self, option), int if option == "skip" else str
            if value is not None and (not isinstance(value, expected) or isinstance(value, bool)):
                raise TypeError(f"{option} must be of type {expected.__name__}, not {value!r}")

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
        if self.skip is not None and self.skip < 0:
            raise InputError(f"skip must be 0 or more, not {self.skip}")
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            raise InputError(
                f"encoding {self.encoding!r} is not a known text encoding, such as 'cp1252'"
            ) from None


def _strings(option: str, values: Any) -> tuple[str, ...]:
    strings = tuple(values) if isinstance(values, list | tuple) else (values,)
    for value in strings:
        if not isinstance(value, str):
            raise TypeError(f"{option} must be text or a list of it, not {type(value).__name__}")
    return strings


def advice(option: str, value: str) -> str:
    """Spell an option for both Python and the command line."""
    import shlex

    return f"File(path, {option}={value!r}) or --{option} {shlex.quote(value)}"
