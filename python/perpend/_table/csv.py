"""Columns as CSV that is safe to open in a spreadsheet."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any

from perpend._table.grid import as_list
from perpend._table.numbers import is_number
from perpend._table.row_labels import Values

_ROWS_AT_ONCE = 10_000
_FORMULA = re.compile(r"\s*[-+=@＝＋－＠]|[\t\r\n]")
_NEGATIVE_NUMBER = re.compile(r"-(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?\**", re.ASCII)
# Spreadsheets read (0.23) as a negative number.
_BRACKETED_NUMBER = re.compile(r"\([\d.][-+\d.eE]*\)")
# Spreadsheets also split at semicolons and tabs, depending on their locale.
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')


def write_csv(columns: Mapping[str, Values], write: Callable[[str], object]) -> None:
    """Write a header and every row. Each float reads back as the same float."""
    write(",".join(map(_field, columns)) + "\n")
    for start in range(0, max(map(len, columns.values())), _ROWS_AT_ONCE):
        chunks = (as_list(values[start : start + _ROWS_AT_ONCE]) for values in columns.values())
        write("".join(",".join(map(_field, row)) + "\n" for row in zip(*chunks, strict=True)))


def _field(value: Any) -> str:
    if value is None or is_number(value):
        return "" if value is None or math.isnan(value) else str(value)
    text = str(value)
    is_formula = _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text)
    if is_formula or _BRACKETED_NUMBER.fullmatch(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
