"""Dask collections as lists of blocks of whole rows, and the pairing of one list with another."""

import math
from bisect import bisect_right
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from perpend._base.errors import InputError, require, unstable_interface
from perpend._data.native import library_of
from perpend._sources.chunks import part

dask: Any = require("dask", extra="dask", purpose="Fitting Dask collections")

_JOINED_CELLS = 1 << 24

#: Marks the calls that Dask's documentation does not promise.
internals = partial(unstable_interface, "dask", "write the data to Parquet files and fit those")


class Blocks:
    """The blocks of a collection, as Dask's delayed objects, and their lengths if known."""

    def __init__(self, collection: Any) -> None:
        self.lengths: list[int] | None = None
        if hasattr(collection, "chunks"):
            collection = _in_whole_rows(collection)
            if not math.isnan(collection.shape[0]):
                self.lengths = list(collection.chunks[0])
        # Optimising gives a table and its vectors separate copies of a shuffle, which could order
        # their rows differently.
        self.parts = list(np.ravel(collection.to_delayed(optimize_graph=False)))
        self.keys = [block.key for block in self.parts]

    def rows_before(self, block: int) -> int:
        """The number of rows in the earlier blocks."""
        if self.lengths is not None:
            return sum(self.lengths[:block])
        return sum(dask.compute(*map(dask.delayed(len), self.parts[:block])))

    def cuts(self, lengths: list[int]) -> list[tuple[Any, ...]]:
        """Tasks that regroup these rows into blocks of the given lengths."""
        assert self.lengths is not None
        starts = [0, *accumulate(self.lengths)]
        tasks, stop = [], 0
        for length in lengths:
            start, stop = stop, stop + length
            first = min(bisect_right(starts, start), len(self.keys)) - 1
            blocks = range(first, max(bisect_right(starts, stop - 1), first + 1))
            spans = [(max(start - starts[block], 0), stop - starts[block]) for block in blocks]
            tasks.append((partial(_join, spans), *(self.keys[block] for block in blocks)))
        return tasks


def measure(*collections: Blocks) -> list[list[int]]:
    """The lengths of the blocks, which are computed if Dask does not know them."""
    unknown = [blocks for blocks in collections if blocks.lengths is None]
    found = dask.compute(*(list(map(dask.delayed(len), blocks.parts)) for blocks in unknown))
    for blocks, lengths in zip(unknown, found, strict=True):
        blocks.lengths = lengths
    return [blocks.lengths or [] for blocks in collections]


def _in_whole_rows(array: Any) -> Any:
    if array.ndim not in (1, 2):
        raise InputError(f"a Dask array must have rows and columns, but has shape {array.shape}")
    if array.ndim == 1 or array.numblocks[1] == 1:
        return array
    if math.isnan(array.shape[1]):
        array = array.copy().compute_chunk_sizes()
    if math.isnan(array.shape[0]):
        return array.rechunk({1: -1})
    # Joining the blocks of many columns makes them larger, so the longest are cut.
    most = max(_JOINED_CELLS // max(array.shape[1], 1), array.shape[1])
    return array.rechunk({0: most, 1: -1} if max(array.chunks[0]) > most else {1: -1})


def _join(spans: list[tuple[int, int]], *blocks: Any) -> Any:
    parts = [part(block, *span) for block, span in zip(blocks, spans, strict=True)]
    if len(parts) == 1:
        return parts[0]
    if library_of(parts[0]) == "pandas":
        import pandas

        return pandas.concat(parts)
    return np.ma.concatenate(parts)  # type: ignore[no-untyped-call]
