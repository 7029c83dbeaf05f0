"""What a text file and a sheet have in common."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

from perpend._base.errors import InputError
from perpend._sources.files.layout import Layout, Record

#: The number of last rows among which totals and footers are looked for.
TAIL_RECORDS = 12


class RowFault(InputError):
    """A line that cannot be a data row. If `is_footer`, no data seem to follow it."""

    def __init__(self, message: str, *, is_footer: bool) -> None:
        super().__init__(message)
        self.is_footer = is_footer


class TextTable(Protocol):
    """One text file or sheet. Its data rows are its records from `layout.data_start` on."""

    #: What messages call the table, and one of its lines.
    name: str
    unit: str
    layout: Layout
    estimated_rows: int

    def fields(
        self, names: Sequence[str], numeric: Mapping[str, Any], threads: int
    ) -> Iterator[Any]:
        """Yield these columns as record batches of text, or raise `RowFault` at a bad line.

        A column in `numeric` may come in the Arrow type given there, if its fields all fit that.
        """

    def tail(self) -> Sequence[Record]:
        """The last `TAIL_RECORDS` rows that `fields` gave. Their lines may count from anywhere."""

    def line(self, row: int) -> int:
        """The line of a data row, as an editor counts it."""
