"""A library that drops a call on which perpend relies gives an error that says so."""

import dask.array as da
import dask.highlevelgraph
import numpy as np
import polars as pl
import pytest
from sklearn.base import BaseEstimator

import perpend
from perpend.sklearn import LinearRegression

X, Y = np.arange(8.0)[:, None], np.arange(8.0) ** 2
CASES = {
    "polars": (
        (pl.LazyFrame, "collect_batches"),
        lambda: perpend.ols("y ~ x", pl.LazyFrame({"x": X[:, 0], "y": Y}), chunk_rows=3),
    ),
    "dask": (
        (dask.highlevelgraph.HighLevelGraph, "from_collections"),
        lambda X=da.from_array(X, 4): perpend.ols(X, Y),  # noqa: B008
    ),
    "sklearn": ((BaseEstimator, "_validate_params"), lambda: LinearRegression().fit(X, Y)),
}


@pytest.mark.parametrize("library", CASES)
def test_a_missing_call_names_the_library_and_a_way_round(library, monkeypatch):
    member, fit = CASES[library]
    monkeypatch.delattr(*member)
    with pytest.raises(ImportError, match=rf"does not work with {library} \d.*upgrade both, or"):
        fit()
