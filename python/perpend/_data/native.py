"""Tells which library holds a column, and removes the wrappings that hide its type."""

import sys
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perpend._base.arrays import Codes, Flags
from perpend._base.errors import InputError

_PERIOD = "pandas.period"
_WITHOUT_VIEWS = {"string_view": "large_string", "binary_view": "large_binary"}


def library_of(value: Any) -> str:
    """Which of pandas, polars and pyarrow defines the value's type or a base of it, if any."""
    kind: type = type(value)
    return _library(kind)


def column_library(values: Any) -> str:
    """`library_of` one column. It is empty for a table, a scalar or an index of several levels."""
    if not (library := library_of(values)) or not hasattr(type(values), "__len__"):
        return ""
    is_flat = len(getattr(values, "shape", (0,))) == 1 and not hasattr(type(values), "levels")
    return library if is_flat else ""


@lru_cache(maxsize=256)
def _library(kind: type) -> str:
    for base in kind.__mro__:
        package = base.__module__.partition(".")[0]
        if package in ("pandas", "polars", "pyarrow"):
            return package
    return ""


def is_dask(values: Any) -> bool:
    """Whether these are a Dask array, data frame or series."""
    return type(values).__module__.startswith("dask.")


def as_array(values: Any, name: str) -> NDArray[Any]:
    """Make a NumPy array without turning the numbers of a mixed list into text."""
    if is_dask(values):
        values = values.compute()
    if isinstance(values, np.ndarray):
        return values if isinstance(values, np.ma.MaskedArray) else np.asarray(values)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} has rows of different lengths: make them equal") from error
    if array.ndim == 0:
        remedy = "; call .toarray() on a sparse matrix" if hasattr(values, "toarray") else ""
        raise TypeError(f"{name} must be an array or a list, not {type(values).__name__}{remedy}")
    return np.array(values, dtype=object) if array.dtype.kind in "US" else array


def as_vector(array: NDArray[Any], name: str) -> NDArray[Any]:
    """Accept the shapes (n,) and (n, 1)."""
    if array.ndim == 2 and array.shape[1] == 1:
        return array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{name} must be one column, but has shape {array.shape}")
    return array


def table_column(table: Any, name: str) -> Any:
    """A column of an Arrow table, with the type that its field's metadata gives it."""
    column, metadata = table[name], table.schema.field(name).metadata
    if metadata and metadata.get(b"ARROW:extension:name") == _PERIOD.encode():
        return _periods(*arrow_values(column), metadata[b"ARROW:extension:metadata"])
    return column


def plain_column(values: Any) -> Any:
    """Undo the encodings and extension types that only say how a column is stored."""
    library = library_of(values)
    if library == "pandas" and hasattr(getattr(values, "dtype", None), "pyarrow_dtype"):
        # pandas forgets the order of a dictionary, and merges times that differ.
        kind, types = values.dtype.pyarrow_dtype, sys.modules["pyarrow"].types
        is_encoded = types.is_run_end_encoded(kind) or types.is_dictionary(kind)
        if is_encoded or types.is_temporal(kind) or hasattr(kind, "extension_name"):
            values, library = sys.modules["pyarrow"].array(values), "pyarrow"
    if library == "polars" and hasattr(getattr(values, "dtype", None), "ext_name"):
        stored = values.ext.storage()
        if values.dtype.ext_name() != _PERIOD:
            return stored != 0 if values.dtype.ext_name() == "arrow.bool8" else stored
        ordinals, missing = stored.fill_null(0).to_numpy(), stored.is_null().to_numpy()
        return _periods(ordinals, missing, values.dtype.ext_metadata())
    if library != "pyarrow" or not hasattr(values, "type"):
        return values
    if hasattr(values.type, "run_end_type"):
        values = _expand_runs(values)
    extension = getattr(values.type, "extension_name", "")
    if extension == _PERIOD:
        return _periods(*arrow_values(values), values.type.__arrow_ext_serialize__())
    if extension == "arrow.bool8":
        return _storage(values).cast("bool")
    return _storage(values) if extension == "arrow.json" else values


def _storage(array: Any) -> Any:
    """The array that an Arrow extension type wraps."""
    chunks = [chunk.storage for chunk in getattr(array, "chunks", [array])]
    return sys.modules["pyarrow"].chunked_array(chunks, array.type.storage_type)


def _expand_runs(values: Any) -> Any:
    # Arrow's run_end_decode refuses dictionaries and views, and its take refuses views.
    kind = _WITHOUT_VIEWS.get(str(values.type.value_type), values.type.value_type)
    chunks = []
    for runs in getattr(values, "chunks", [values]):
        rows = np.arange(runs.offset, runs.offset + len(runs))
        chunks.append(runs.values.cast(kind).take(np.searchsorted(runs.run_ends, rows, "right")))
    return sys.modules["pyarrow"].chunked_array(chunks, kind)


def _periods(ordinals: NDArray[Any], missing: Flags, metadata: str | bytes) -> Any:
    """An array of pandas periods, since only pandas knows what their ordinals count."""
    import json

    import pandas as pd

    kind = pd.PeriodDtype(json.loads(metadata)["freq"])
    return pd.arrays.PeriodArray(np.where(missing, pd.NaT.value, ordinals), dtype=kind)


def arrow_values(array: Any) -> tuple[NDArray[Any], Flags]:
    """The stored values of a column of fixed width, whether null or not, and which are null."""
    if hasattr(array, "chunks"):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    array = getattr(array, "storage", array)
    missing = _stored(array.is_null()) if array.null_count else np.zeros(len(array), bool)
    return _stored(array), missing


def dictionary_codes(array: Any) -> Codes:
    """A copy of the indices of an Arrow dictionary array, with -1 for a null."""
    indices, missing = arrow_values(array.indices)
    codes = indices.astype(np.int32)
    codes[missing] = -1
    return codes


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
