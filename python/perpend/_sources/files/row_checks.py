"""Refuses the totals, subtotals and footers of text tables, and says how to leave them out."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from perpend._base.errors import InputError
from perpend._sources.files.engine import library, text_array
from perpend._sources.files.fields import Notation, tidied
from perpend._sources.files.layout import Record
from perpend._sources.files.options import File, advice
from perpend._sources.files.subtotals import RunningSums, labelled_subtotal
from perpend._sources.files.text_table import RowFault, TextTable
from perpend._sources.files.totals import (
    TOTAL,
    ColumnSum,
    count_footer,
    is_total,
    may_be_total,
    may_follow_total,
)
from perpend._sources.interrupts import closed

#: A table may end with several rows of sums and means.
_LAST_TOTALS = 4
#: The sum of so many rows is no accident, whatever follows it.
_MANY_ROWS = 8
#: Each row that may be a subtotal costs a pass, so only so many are judged below the first rows.
_MAX_SUSPECTS = 4


class RowChecks:
    """A table is named by its `part`. `row_counts` has those that have been read to their ends."""

    threads = 0

    def __init__(
        self, tables: Sequence[TextTable], options: File, row_counts: Mapping[int, int]
    ) -> None:
        self._tables = tables
        self._options = options
        self._notation = Notation(options)
        self._row_counts = row_counts
        #: The tables, each with the columns that have been searched for subtotals.
        self._searched: set[tuple[int, tuple[str, ...]]] = set()

    def without_subtotals(
        self, part: int, summed: Sequence[str], batches: Iterator[Any]
    ) -> Iterator[Any]:
        """Pass on the batches of a table, but refuse a row that adds up those above it."""
        table, sample = self._tables[part], self._tables[part].layout.sample
        if (part, tuple(summed)) in self._searched or len(table.layout.positions) == 1:
            yield from batches
            return
        if (row := labelled_subtotal(table.layout, self._notation)) is not None:
            self._refuse_subtotal(part, row)
        sums, start, n_suspects = RunningSums(), 0, 0
        for batch in batches:
            columns = [self._summands(batch[name]) for name in summed]
            for row in (start + each for each in (sums.suspects(columns) if columns else ())):
                if (n_suspects := n_suspects + (row >= len(sample))) > _MAX_SUSPECTS:
                    break
                record = self._record(table, row)
                # The labels of the first rows have been judged together, which is safer.
                is_judged = row < len(sample) and any(map(TOTAL.search, record.fields))
                if not is_judged and self._is_total(table, record, sample[:row], range(row)):
                    self._refuse_subtotal(part, row)
            start += len(batch)
            yield batch
        self._searched.add((part, tuple(summed)))

    def check_ends(self, part: int, n_rows: int) -> None:
        """Refuse totals and footers. Only a suspect row costs a pass, to add up the others."""
        table = self._tables[part]
        tail = table.tail()
        footer = count_footer(tail, table.layout, self._notation)
        tail, stop = tail[: len(tail) - footer], n_rows - footer
        start = stop - len(tail)
        head = table.layout.sample[: max(start, 0)]
        for n in range(len(tail))[-_LAST_TOTALS:]:
            row, above = start + n, [*head, *tail[:n]]
            is_last = all(map(may_follow_total, tail[n + 1 :])) or len(above) >= _MANY_ROWS
            if is_last and self._is_total(table, tail[n], above, range(row)):
                raise InputError(
                    f"{table.unit} {table.line(row)} of {table.name} holds totals or means of the "
                    f"rows above it: {self.without_rows(part, row)}"
                )
        known = [*head, *tail]
        if known and self._is_total(table, known[0], known[1:], range(1, stop)):
            raise InputError(
                f"{table.unit} {table.line(0)} of {table.name} holds totals or means of the rows "
                "below it: remove it, or pass "
                + advice("skip_after_header", self._options.skip_after_header + 1)
            )
        if footer:
            raise InputError(
                f"{table.unit} {table.line(stop)} of {table.name} starts a footer, with text in "
                f"the first column alone: {self.without_rows(part, stop)}"
            )

    def _is_total(
        self, table: TextTable, record: Record, others: Sequence[Record], rows: range
    ) -> bool:
        notation = self._notation
        if len(rows) < 2 or not may_be_total(record, others, notation):
            return False
        values = {n: notation.number(record.field(at)) for n, at in table.layout.positions.items()}
        sums = {name: ColumnSum(value) for name, value in values.items() if value is not None}
        if not sums:
            return False
        start = 0
        for batch in table.fields(list(sums), {}, self.threads):
            for name, column_sum in sums.items():
                chosen = batch[name][max(rows.start - start, 0) : rows.stop - start]
                column_sum.add(notation.numbers(chosen))
            if (start := start + len(batch)) >= rows.stop:
                break
        return is_total(record, others, list(sums.values()))

    def without_rows(self, part: int, row: int) -> str:
        """Say how to leave out the end of a table, from this row on."""
        if part < len(self._tables) - 1:
            return "remove it, and whatever follows it in that file"
        earlier = sum(self._row_counts[n] for n in range(part))
        return f"remove it, or read only the rows above it with {advice('rows', earlier + row)}"

    def _summands(self, fields: Any) -> Any:
        is_text = fields.type == library("pyarrow").string()
        numbers = self._notation.numbers(fields) if is_text else fields
        if numbers.null_count:
            numbers = numbers.fill_null(text_array(["0"]).cast(numbers.type)[0])
        return np.from_dlpack(numbers)

    def _record(self, table: TextTable, row: int) -> Record:
        layout = table.layout
        if row < len(layout.sample):
            return layout.sample[row]
        fields = [""] * layout.width
        with closed(table.fields(list(layout.positions), {}, self.threads)) as batches:
            while row >= len(batch := next(batches)):
                row -= len(batch)
        for name, position in layout.positions.items():
            fields[position] = tidied(batch[name][row].as_py())
        return Record(0, 1, fields)

    def _refuse_subtotal(self, part: int, row: int) -> None:
        """Raise, unless `rows` stops above the row, or vouches for all rows by their number."""
        table, counts, limit = self._tables[part], self._all_counts, self._options.rows
        if sum(counts) == limit or sum(counts[:part]) + row >= (limit or sys.maxsize):
            return
        if limit is None:
            self.check_ends(part, counts[part])
        raise InputError(
            f"{table.unit} {table.line(row)} of {table.name} holds a subtotal of rows above it: "
            f"remove all such rows. If they are data, pass {advice('rows', sum(counts))}"
        )

    @cached_property
    def _all_counts(self) -> list[int]:
        """The number of rows in each table, up to its first bad line."""
        counts = [0] * len(self._tables)
        for part, table in enumerate(self._tables):
            with suppress(RowFault):
                for batch in table.fields(list(table.layout.positions)[:1], {}, self.threads):
                    counts[part] += len(batch)
        return counts
