"""Columns as NumPy, pandas, polars and Arrow hold them."""

import sys
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perpend._base.arrays import Flags


def library_of(value: Any) -> str:
    """The top-level package that defines the value's type, or a base of it."""
    kind: type = type(value)
    return _library(kind)


@lru_cache(maxsize=256)
def _library(kind: type) -> str:
    for base in kind.__mro__:
        package = base.__module__.partition(".")[0]
        if package in ("pandas", "polars", "pyarrow"):
            return package
    return ""


def arrow_values(array: Any) -> tuple[NDArray[Any], Flags]:
    """The stored values of a column of fixed width, whether null or not, and which are null."""
    if hasattr(array, "chunks"):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    array = getattr(array, "storage", array)
    missing = _stored(array.is_null()) if array.null_count else np.zeros(len(array), bool)
    return _stored(array), missing


def _stored(array: Any) -> NDArray[Any]:
    """A view of an array's buffer. pyarrow's own conversion imports pandas."""
    types, kind = sys.modules["pyarrow"].types, array.type
    stop, stored = array.offset + len(array), array.buffers()[1] or b""
    if types.is_boolean(kind):
        bits = np.unpackbits(np.frombuffer(stored, np.uint8), count=stop, bitorder="little")
        return bits[array.offset :].view(bool)
    letter = "f" if types.is_floating(kind) else "u" if types.is_unsigned_integer(kind) else "i"
    values = np.frombuffer(stored, f"{letter}{kind.byte_width}", stop if len(array) else 0)
    values.flags.writeable = False
    return values[array.offset :]
