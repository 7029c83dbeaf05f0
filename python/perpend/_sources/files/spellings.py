"""The ways in which a column of labels spells its numbers."""

from typing import Any

from perpend._base.errors import InputError
from perpend._sources.files.engine import library
from perpend._sources.files.fields import Kind, Notation
from perpend._sources.files.options import advice


class Spellings:
    """The distinct fields of a column, gathered in memory that grows only with their number."""

    def __init__(self) -> None:
        self.has_leading_zero = False
        self._parts: list[Any] = []
        self._unmerged = 0

    def add(self, text: Any) -> None:
        """Include an Arrow array of tidied fields."""
        distinct = text.unique().drop_null()
        zeros = library("pyarrow.compute").match_substring_regex(distinct, r"^[-+−]?0\d")
        self.has_leading_zero |= zeros.true_count > 0
        self._parts.append(distinct)
        self._unmerged += len(distinct)
        if self._unmerged > 2 * len(self._parts[0]):
            self._parts, self._unmerged = [self._distinct()], 0

    def check(self, column: str, source: str, notation: Notation, kind: Kind) -> None:
        """Refuse two spellings of one number, which may be one label or two."""
        if not self._parts:
            return
        distinct = self._distinct()
        values = notation.convert(distinct, kind)
        if len(values.unique()) == len(values):
            return
        seen: dict[Any, str] = {}
        for value, spelling in zip(values.to_pylist(), distinct.to_pylist(), strict=True):
            if (other := seen.setdefault(value, spelling)) != spelling:
                raise InputError(
                    f"column {column!r} of {source} has the labels {other!r} and {spelling!r}, "
                    "which are one number: spell them alike, or keep them apart with "
                    + advice("text", column)
                )

    def _distinct(self) -> Any:
        return library("pyarrow").chunked_array(self._parts).unique()
