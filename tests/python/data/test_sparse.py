"""Every form of a sparse matrix is read as its dense array is."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import perpend
from perpend._data.sparse import read_sparse

FORMATS = ["csr", "csc", "coo", "bsr", "lil", "dok", "dia"]


def design(n=40, p=5):
    rng = np.random.default_rng(0)
    return rng.integers(1, 9, (n, p)) * (rng.random((n, p)) < 0.4) * 1.0, rng.normal(size=n)


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("dtype", [float, np.float32, np.longdouble, np.int8, np.uint64, bool])
def test_every_format_and_type_gives_the_dense_solution(kind, form, dtype):
    X, y = design()
    X = X.astype(dtype)
    found = perpend.solve(getattr(sparse, f"{form}_{kind}")(X), y)
    assert_allclose(found.coef, perpend.solve(X, y).coef, rtol=1e-14)


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_unsorted_and_repeated_entries_are_summed_in_a_copy(index_type):
    columns, starts = np.array([2, 0, 2, 1], index_type), np.array([0, 3, 3, 4], index_type)
    matrix = sparse.csr_array(([1.0, 2.0, 4.0, 8.0], columns, starts), (3, 3))
    matrix.has_canonical_format = True
    rows = read_sparse(matrix, "X")
    assert (rows.columns.tolist(), rows.values.tolist()) == ([0, 2, 1], [2, 5, 8])
    assert (matrix.indices.tolist(), matrix.data.tolist()) == ([2, 0, 2, 1], [1, 2, 4, 8])


def test_a_sorted_matrix_is_read_in_place():
    matrix = sparse.csr_array(design()[0])
    rows = read_sparse(matrix, "X")
    assert np.shares_memory(rows.values, matrix.data)
    assert np.shares_memory(rows.columns, matrix.indices)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr"])
@pytest.mark.parametrize("index", [-1, 1000])
def test_an_index_outside_the_shape_is_refused(form, index):
    X, y = design()
    matrix = sparse.csr_array(X).asformat(form)
    (matrix.col if form == "coo" else matrix.indices)[3] = index
    with pytest.raises(perpend.InputError, match="X is a malformed sparse matrix"):
        perpend.solve(matrix, y)


def test_bad_values_are_named():
    X, y = design()
    with pytest.raises(perpend.InputError, match="complex"):
        perpend.solve(sparse.csr_array(X * 1j), y)
    X[7, 2] = np.inf
    with pytest.raises(perpend.InputError, match="'x2' is infinite in row 7"):
        perpend.solve(sparse.csr_array(X), y)


def test_weights_may_be_sparse_but_dask_chunks_may_not():
    X, y = design()
    matrix = sparse.csr_array(X)
    found = perpend.solve(matrix, y, weights=matrix[:, [0]])
    assert_allclose(found.coef, perpend.solve(X, y, weights=X[:, 0]).coef, rtol=1e-14)
    with pytest.raises(TypeError, match=r"sparse chunks: call \.compute"):
        perpend.ols(da.from_array(matrix, chunks=(20, 5)), y)


def test_missing_values_are_refused_or_dropped():
    X, y = design()
    X[[0, 39], 1] = X[0, 4] = np.nan
    with pytest.raises(perpend.InputError, match=r"'x1' is missing.*row 0"):
        perpend.ols(sparse.csc_array(X), y)
    fit, dense = (perpend.ols(each, y, missing="drop") for each in (sparse.csc_array(X), X))
    assert fit.nobs == 38
    assert_allclose(fit.coef, dense.coef, rtol=1e-14)
    assert_array_equal(np.isnan(fit.predict(sparse.csr_array(X))), np.isnan(X).any(axis=1))


def test_a_sparse_vector_is_a_column_to_fit_and_a_row_to_predict():
    X, y = design()
    line = perpend.ols(sparse.coo_array(X[:, 0]), sparse.coo_array(y))
    assert_allclose(line.coef, perpend.ols(X[:, 0], y).coef, rtol=1e-14)
    fit = perpend.ols(X, y)
    assert_allclose(fit.predict(sparse.coo_array(X[3])), fit.predict(X[3]), rtol=1e-14)
