"""Joins record batches into a table whose columns are each in one chunk."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

from perpend._sources.files.engine import library, map_ahead
from perpend._sources.interrupts import interruptible

#: From so many batches on, joining them is worth more care.
_MANY_BATCHES = 16
#: The number of rows may be an estimate. Memory that is never written costs nothing.
_ROOM = 1.25


class _Column:
    """Numbers are copied as they come, up to the first null, so that their batches can be freed."""

    def __init__(self, kind: Any, capacity: int) -> None:
        arrow = library("pyarrow")
        is_number = arrow.types.is_floating(kind) or arrow.types.is_integer(kind)
        self._kind, self._length = kind, 0
        self._capacity = capacity if is_number else 0
        self._buffer = arrow.allocate_buffer(capacity * kind.byte_width if is_number else 0)
        self._writer = arrow.FixedSizeBufferWriter(self._buffer)
        self._rest: list[Any] = []

    def add(self, values: Any) -> None:
        if self._rest or values.null_count or not 0 < len(values) <= self._capacity - self._length:
            self._rest.append(values)
            return
        width = self._kind.byte_width
        self._writer.write(values.buffers()[1].slice(values.offset * width, len(values) * width))
        self._length += len(values)

    def joined(self) -> Any:
        arrow, chunks = library("pyarrow"), self._rest
        if self._length:
            copied = arrow.Array.from_buffers(self._kind, self._length, [None, self._buffer])
            chunks = [copied, *chunks]
        return arrow.table([arrow.chunked_array(chunks)], names=[""]).combine_chunks()[0]


def join_batches(batches: Iterable[Any], estimated_rows: int, threads: int) -> Any:
    """The table, or None if there are no batches."""
    arrow, batches = library("pyarrow"), iter(batches)
    if (first := next(batches, None)) is None:
        return None
    if estimated_rows < _MANY_BATCHES * len(first):
        return arrow.Table.from_batches([first, *batches]).combine_chunks()
    columns = [_Column(field.type, round(_ROOM * estimated_rows)) for field in first.schema]
    for batch in chain([first], batches):
        for column, values in zip(columns, batch.columns, strict=True):
            column.add(values)
    joined = map_ahead(_Column.joined, iter(columns), threads)
    return arrow.table(list(interruptible(joined)), names=first.schema.names)
