"""Checks that a term has the same values on every route, against a column computed outside."""

import pickle

import dask.dataframe as dd
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.testing import assert_allclose

import perpend

ROUTES = ("pandas", "polars", "arrow", "lazy", "dask", "parquet")


def source(route, frame, folder):
    """A pandas frame as another source, and the options that read it in chunks."""
    table = pa.Table.from_pandas(frame, preserve_index=False)
    if route == "parquet":
        pq.write_table(table, folder / "rows.parquet")
        return folder / "rows.parquet", {"chunk_rows": 5}
    if route == "dask":
        return dd.from_pandas(frame, 3), {}
    if route in ("polars", "lazy"):
        native = pl.from_arrow(table).with_columns(
            pl.col(name).cast(pl.String).cast(pl.Enum(list(kind.categories)))
            for name, kind in frame.dtypes.items()
            if getattr(kind, "ordered", False)
        )
        return (native, {}) if route == "polars" else (native.lazy(), {"chunk_rows": 5})
    return (frame if route == "pandas" else table), {}


def check_term(term, expected, frame, folder, route="pandas"):
    """Fit y on a term, in which `expected` is NaN for the rows that must be dropped."""
    expected = np.asarray(expected, dtype=float)
    complete = ~np.isnan(expected)
    frame = frame.assign(y=np.random.default_rng(0).normal(size=len(frame)))
    slope, intercept = np.polyfit(expected[complete], frame.y[complete], 1)
    data, options = source(route, frame, folder)
    fit = perpend.ols(f"y ~ {term}", data, missing="drop", **options)
    assert fit.nobs == complete.sum()
    assert_allclose(fit.coef, [intercept, slope], rtol=1e-8)
    fit.save(folder / "model.json")
    for model in (fit, perpend.load(folder / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert_allclose(model.predict(frame), fit.coef[0] + fit.coef[1] * expected, rtol=1e-10)
    return fit
