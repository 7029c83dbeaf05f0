"""Recognises each kind of source, and opens it."""

import os
import sys
from typing import TYPE_CHECKING, Any

from perpend._base.checks import whole_number
from perpend._data.native import is_dask, library_of
from perpend._data.specification import Specification

if TYPE_CHECKING:
    from perpend._sources.chunks import Chunks


def open_chunks(specification: Specification) -> "Chunks | None":
    """Open data whose rows are yet to be read. Data in memory give None."""
    chunks_type = _chunks_type(specification.data, specification.formula is not None)
    if chunks_type is None:
        return None
    if specification.chunk_rows is not None:
        chunk_rows = whole_number("chunk_rows", specification.chunk_rows, 1)
        specification = specification._replace(chunk_rows=chunk_rows)
    if specification.formula is not None:
        specification.check_formula_options()
    chunks: Chunks = chunks_type(specification)
    return chunks


def is_source(data: Any) -> bool:
    """Whether the data of a formula are yet to be read."""
    return _chunks_type(data, has_formula=True) is not None


def _chunks_type(data: Any, has_formula: bool) -> Any:
    """Each source is imported only when it is met, since its libraries load slowly."""
    first = data[0] if isinstance(data, list | tuple) and data else data
    if has_formula and (isinstance(first, str | os.PathLike) or _is_file(data)):
        from perpend._sources.file_chunks import FileChunks

        return FileChunks
    if is_dask(data) and not _is_wide_array(data):
        from perpend._sources.dask_chunks import DaskChunks

        return DaskChunks
    if library_of(data) == "polars" and isinstance(data, sys.modules["polars"].LazyFrame):
        from perpend._sources.lazy import LazyChunks

        return LazyChunks
    return None


def _is_file(data: Any) -> bool:
    return isinstance(data, getattr(sys.modules.get("perpend._sources.files.options"), "File", ()))


def _is_wide_array(data: Any) -> bool:
    """An array with fewer rows than columns is smaller than its factor, so it is fetched whole."""
    return hasattr(data, "chunks") and data.ndim == 2 and bool(data.shape[0] < data.shape[1])
