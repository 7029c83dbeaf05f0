"""What is no single column gets a clear error wherever one column is due."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import perpend

X, Y = np.random.default_rng(0).normal(size=(2, 12))
TWO = {"a": X**2, "b": Y**2}
CALLS = {
    "response": lambda given: perpend.ols(X, given),
    "windows": lambda given: perpend.ols_rolling(X, given, window=5),
    "weights": lambda given: perpend.ols(X, Y, weights=given),
    "sigma": lambda given: perpend.ols(X, Y, sigma=given),
    "score": lambda given: perpend.ols(X, Y).score(X, given),
    "accumulator": lambda given: perpend.Accumulator().update(X, given),
}


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("call", CALLS)
def test_a_table_of_two_columns_is_refused(call, table):
    with pytest.raises(perpend.InputError, match=r"must be one column, but has shape \(12, 2\)"):
        CALLS[call](table(TWO))


@pytest.mark.parametrize("given", [pd.Timestamp(0), pd.NA, pa.scalar(1.0), pl.col("a")])
def test_a_scalar_is_no_design(given):
    with pytest.raises(TypeError, match="X must be an array"):
        perpend.ols(given, Y)


def test_an_index_of_two_levels_gives_a_label_for_each_pair():
    first, second = np.arange(12) % 2, np.arange(12) % 3
    by_index = perpend.ols(X, Y, cov=perpend.Cluster(pd.MultiIndex.from_arrays([first, second])))
    by_codes = perpend.ols(X, Y, cov=perpend.Cluster(3 * first + second))
    np.testing.assert_allclose(by_index.se, by_codes.se, rtol=1e-13)


@pytest.mark.parametrize("vector", [pd.Index, pd.array])
def test_pandas_vectors_without_an_index_are_rows_to_predict(vector):
    fit = perpend.ols(X, Y)
    np.testing.assert_array_equal(fit.predict(vector(X)), fit.predict(X))


def test_an_iterator_is_refused_by_the_name_of_its_column():
    with pytest.raises(TypeError, match="column 'y' of data must be a vector, not map"):
        perpend.ols("y ~ x", {"y": map(float, Y), "x": X})
    with pytest.raises(TypeError, match="column 'x' of new must be a vector, not map"):
        perpend.ols("y ~ x", {"y": Y, "x": X}).predict({"x": map(float, X)})


@pytest.mark.parametrize("kind", [np.int64, np.float32, np.bool_])
def test_a_numpy_number_is_one_row_to_predict(kind):
    fit = perpend.ols(X, Y)
    assert fit.predict(kind(1)) == fit.predict(1)
