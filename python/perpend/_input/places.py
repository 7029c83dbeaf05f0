"""Errors about one row, whose place a source can restate in its own terms."""

from perpend._errors import InputError


class RowError(InputError):
    """An `InputError` that is made from the words before a row, its position, and those after."""

    def __init__(self, before: str, row: int, after: str) -> None:
        super().__init__(f"{before} row {row}{after}")
        self.row = int(row)
        self._words = before, after

    def __reduce__(self) -> tuple[type["RowError"], tuple[str, int, str]]:
        return RowError, (self._words[0], self.row, self._words[1])

    def at(self, place: str) -> InputError:
        """The same error, with a place such as "data row 3 of a.csv"."""
        return InputError(f"{self._words[0]} {place}{self._words[1]}")
