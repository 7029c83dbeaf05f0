"""Chooses how each kind of source is read."""

from collections.abc import Callable
from typing import TypeAlias

from perpend._base.checks import whole_number
from perpend._base.errors import InputError
from perpend._data.labels import is_dask, library_of
from perpend._engine.loaded import LoadedRows
from perpend._engine.observe import check_formula_options
from perpend._engine.rows import MemoryRows
from perpend._engine.streamed import StreamedRows
from perpend._sources.chunks import Result
from perpend._sources.job import Job

Work: TypeAlias = Callable[[MemoryRows | StreamedRows], Result]


def with_rows(job: Job, work: Work[Result]) -> Result:
    """Do some work on the rows of a source. It may be started again, if a text file misled it."""
    if not isinstance(job.progress, bool):
        raise TypeError(f"progress must be True or False, not {job.progress!r}")
    if job.chunk_rows is not None:
        job = job._replace(chunk_rows=whole_number("chunk_rows", job.chunk_rows, 1))
    if job.formula is not None:
        check_formula_options(job.intercept, job.names)
    if is_dask(job.table):
        return _with_dask(job, work)
    return _with_query(job, work) if library_of(job.table) == "polars" else _with_files(job, work)


def _with_dask(job: Job, work: Work[Result]) -> Result:
    from perpend._sources.dask_chunks import DaskChunks

    if job.chunk_rows is not None:
        raise InputError("chunk_rows is for files and polars LazyFrames: Dask has its own chunks")
    chunks = DaskChunks(job)
    with chunks.placing_errors():
        return work(StreamedRows(job, chunks))


def _with_query(job: Job, work: Work[Result]) -> Result:
    from perpend._sources.lazy import LazyChunks

    chunks = LazyChunks(job)
    table = chunks.load_if_small(job.sides)
    return work(StreamedRows(job, chunks) if table is None else LoadedRows(job, chunks, table))


def _with_files(job: Job, work: Work[Result]) -> Result:
    from perpend._sources.file_chunks import FileChunks
    from perpend._sources.files.opening import open_source

    source = open_source(job.table)
    job = job._replace(categories=source.categories)
    chunks = FileChunks(job, source)
    with chunks.placing_errors():
        if chunks.is_small(job.sides):
            return work(LoadedRows(job, chunks, chunks.load(job.sides)))
        return source.attempt(chunks.needed(job.sides), lambda: work(StreamedRows(job, chunks)))
