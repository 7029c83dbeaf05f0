"""What the readers of files share: pyarrow, the size of a batch, and threads."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import accumulate, chain, islice
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

from perpend._base.errors import require

BATCH_ROWS = 1 << 18
_BATCH_CELLS = 1 << 22
#: One thread decodes the text, and cannot keep more than these busy.
_MAX_THREADS = 8

Item = TypeVar("Item")
Result = TypeVar("Result")


def library(module: str) -> ModuleType:
    """Import a part of the extra ``files``."""
    return require(module, extra="files", purpose="Reading files")


def batch_rows(n_columns: int) -> int:
    """Enough rows to hide the cost of a batch, and few enough to bound its memory."""
    return min(BATCH_ROWS, max(_BATCH_CELLS >> (n_columns - 1).bit_length(), 4096))


def text_array(strings: Iterable[str]) -> Any:
    """An Arrow array of text. `pyarrow.array` and `pyarrow.scalar` would import pandas."""
    arrow, encoded = library("pyarrow"), [string.encode() for string in strings]
    offsets = np.array([0, *accumulate(map(len, encoded))], np.int32)
    buffers = [None, arrow.py_buffer(offsets), arrow.py_buffer(b"".join(encoded))]
    return arrow.Array.from_buffers(arrow.string(), len(encoded), buffers)


def map_ahead(
    function: Callable[[Item], Result], items: Iterator[Item], threads: int
) -> Generator[Result, None, None]:
    """Map in order, a few items ahead, on at most so many threads. 0 means one for each core."""
    threads = min(threads or library("pyarrow").cpu_count(), _MAX_THREADS)
    first = list(islice(items, 3))
    if threads == 1 or len(first) < 3:
        yield from map(function, chain(first, items))
        return
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads, "perpend-parser") as pool:
        for item in chain(first, items):
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
