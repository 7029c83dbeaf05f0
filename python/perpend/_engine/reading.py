"""From a specification to rows, whatever its data are: arrays, a table or a source."""

from collections.abc import Callable
from typing import Any, TypeVar

from numpy import asarray, ndarray

from perpend._base.errors import InputError
from perpend._data.known_errors import VECTOR_NAMES
from perpend._data.specification import Specification
from perpend._engine.correlated import CorrelatedRows
from perpend._engine.observe import observe
from perpend._engine.rows import Rows, rows_to_fit
from perpend._engine.settings import Settings
from perpend._sources.opening import open_chunks

Result = TypeVar("Result")


def with_rows(
    specification: Specification, settings: Settings, work: Callable[[Rows, Settings], Result]
) -> Result:
    """Do some work on the rows. A large source is read in chunks, and the work may start again."""
    if settings.frequency or settings.weights_from != "weights":
        specification = _with_weighting(specification, settings)
    chunks = None if type(specification.data) is ndarray else open_chunks(specification)
    if chunks is None:
        if specification.chunk_rows is not None:
            raise InputError(
                "chunk_rows is for files and polars LazyFrames: these rows are in memory"
            )
        return work(rows_to_fit(observe(specification), settings), settings)
    from perpend._engine.streamed import LoadedRows, StreamedRows

    roles = specification.roles
    chunks.limit_threads(settings.threads)
    with chunks.placing_errors():
        if (table := chunks.load_if_small(roles)) is not None:
            return work(
                LoadedRows(chunks.specify(specification, table), chunks, settings), settings
            )
        return chunks.attempt(
            roles, lambda: work(StreamedRows(specification, chunks, settings), settings)
        )


def with_table(
    specification: Specification, settings: Settings, work: Callable[[Specification], Result]
) -> Result:
    """Do some work that needs every row in memory. A source is loaded first."""
    specification = _with_weighting(specification, settings)
    chunks = open_chunks(specification)
    if chunks is None:
        return work(specification)
    chunks.limit_threads(settings.threads)
    with chunks.placing_errors():
        return work(chunks.loaded(specification))


def with_correlated_rows(
    specification: Specification,
    settings: Settings,
    noise_cov: Any,
    work: Callable[[Rows, Settings], Result],
) -> Result:
    """Do some work on rows whose noise has this covariance. A source is loaded first."""
    if specification.absorbed:
        raise InputError("noise_cov does not go with absorbed effects: write them as C(column)")
    if specification.chunk_rows is not None:
        raise InputError("noise_cov ties all the rows together, so leave chunk_rows out")

    def on_table(loaded: Specification) -> Result:
        rows = rows_to_fit(observe(loaded), settings)
        return work(CorrelatedRows(rows, asarray(noise_cov)), settings)

    return with_table(specification, settings, on_table)


def _with_weighting(specification: Specification, settings: Settings) -> Specification:
    name = VECTOR_NAMES[settings.weights_from]
    return specification._replace(frequency=settings.frequency, weights_name=name)
