"""Errors about a row or a column, which a source can reword to name its file."""

from collections.abc import Iterable
from typing import Any, Literal, TypeAlias

from perpend._base.errors import InputError
from perpend._base.wording import suggestion

CellFault: TypeAlias = Literal["not a number", "ambiguous date"]


class RowError(InputError):
    """An `InputError` with the message "{before} row {row}{after}"."""

    def __init__(self, before: str, row: int, after: str) -> None:
        super().__init__(f"{before} row {row}{after}")
        self.row = int(row)
        self._words = before, after

    def __reduce__(self) -> tuple[Any, ...]:
        return RowError, (self._words[0], self.row, self._words[1])

    def at(self, place: str) -> InputError:
        """The same error, with a place such as "data row 3 of a.csv"."""
        return InputError(f"{self._words[0]} {place}{self._words[1]}")


class CellError(RowError):
    """A `RowError` about text that cannot be read. A file can add the option that would read it."""

    def __init__(self, before: str, row: int, after: str, column: str, fault: CellFault) -> None:
        super().__init__(before, row, after)
        self.column = column
        self.fault = fault

    def __reduce__(self) -> tuple[Any, ...]:
        return CellError, (self._words[0], self.row, self._words[1], self.column, self.fault)


class ColumnError(InputError):
    """The error for a mistyped name, with the nearest of the `known` ones."""

    def __init__(self, name: str, known: Iterable[str], owner: str = "the table") -> None:
        self._names = name, tuple(known)
        self._owner = owner
        hint = suggestion(*self._names, "its columns")
        super().__init__(f"{owner} has no column {name!r}: {hint}")

    def __reduce__(self) -> tuple[type["ColumnError"], tuple[object, ...]]:
        return ColumnError, (*self._names, self._owner)

    def of(self, owner: str) -> "ColumnError":
        """The same error, about a source such as "a.csv"."""
        return ColumnError(*self._names, owner)
