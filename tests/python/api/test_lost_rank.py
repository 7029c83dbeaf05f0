"""Each route to a short rank, and to the least norm, against exact arithmetic."""

import pickle

import numpy as np
import pytest
from flint import fmpz_mat

import perpend
from support.exact import digits, exact_fit
from support.rational import minimum_norm

pytestmark = pytest.mark.filterwarnings("ignore::perpend.CollinearityWarning")


def shuffled_dependencies(rng, n, rank, p):
    """Whole numbers of a given rank, and the columns that are independent from left to right."""
    basis = rng.integers(-99, 100, (n, rank))
    mixing = rng.integers(-3, 4, (rank, p - rank)) * (rng.random((rank, p - rank)) < 0.2)
    X = np.column_stack([basis, basis @ mixing])[:, rng.permutation(p)]
    echelon = fmpz_mat(X.tolist()).rref()[0].tolist()[:rank]
    return X.astype(float), [next(j for j, value in enumerate(row) if value) for row in echelon]


@pytest.mark.parametrize("method", ["auto", "qr"])
@pytest.mark.parametrize("units", [0, 7, 14])
@pytest.mark.parametrize(
    ("n", "rank", "p"),
    [(31, 31, 70), (33, 33, 34), (40, 39, 90), (40, 2, 70), (90, 34, 67), (70, 65, 66)],
)
def test_dependencies_anywhere_give_the_rank_and_the_pseudoinverse(n, rank, p, units, method):
    rng = np.random.default_rng([n, rank, p, units])
    X, kept = shuffled_dependencies(rng, n, rank, p)
    X *= 2.0 ** rng.integers(-units, units + 1, p)
    y = rng.normal(size=n)
    solution = perpend.solve(X, y, method=method)
    assert solution.rank == rank
    assert digits(solution.coef, minimum_norm(X, y, kept)) >= 14
    fit = perpend.ols(X, y, intercept=False, method=method)
    assert np.flatnonzero(~np.isnan(fit.coef)).tolist() == kept
    assert digits(fit.coef[kept], exact_fit(X[:, kept], y).coef) >= 14


@pytest.mark.parametrize("seed", range(30))
def test_a_wide_design_is_not_harmed_by_ill_conditioned_first_columns(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(15, 60)), rng.normal(size=15)
    turn = np.linalg.qr(rng.normal(size=(15, 15))).Q
    X[:, :15] = turn * np.geomspace(1, 1e-11, 15) @ X[:, :15]
    assert digits(perpend.solve(X, y).coef, minimum_norm(X, y, range(15))) >= 14


@pytest.mark.parametrize("short", [0, 1, 2])
def test_a_wide_solution_has_its_residuals_and_singular_values(short):
    rng = np.random.default_rng(short)
    X, y = rng.integers(-99, 100, (40, 90)).astype(float), rng.normal(size=(40, 2))
    X[:short] = X[10 : 10 + short] - X[20 : 20 + short]
    solution = pickle.loads(pickle.dumps(perpend.solve(X, y)))
    assert solution.rank == 40 - short
    for k in range(2):
        assert digits(solution.coef[:, k], minimum_norm(X, y[:, k], range(40 - short))) >= 14
    np.testing.assert_allclose(solution.residuals, y - X @ solution.coef, rtol=0, atol=1e-13)
    np.testing.assert_allclose(solution.rss, (solution.residuals**2).sum(axis=0), atol=1e-50)
    np.testing.assert_allclose(solution.singular_values, np.linalg.svdvals(X), 1e-13, 1e-11)


def test_a_late_column_can_complete_the_rank_of_a_wide_design():
    rng = np.random.default_rng(0)
    X, y = rng.integers(-99, 100, (10, 30)).astype(float), rng.normal(size=10)
    X[0, :-1] = X[1, :-1]
    solution = perpend.solve(X, y)
    assert solution.rank == perpend.solve(X, np.zeros(10)).rank == 10
    assert digits(solution.coef, minimum_norm(X, y, [*range(9), 29])) >= 14


def test_rows_of_weight_zero_take_no_part_in_a_wide_solution():
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(12, 30)), rng.normal(size=12), rng.uniform(1, 2, 12)
    weights[[0, 5]] = 0
    exact = minimum_norm(X[weights > 0], y[weights > 0], range(10))
    assert digits(perpend.solve(X, y, weights=weights).coef, exact) >= 14


def test_a_dummy_trap_needs_no_second_factorization(instruction_set):
    rng = np.random.default_rng(1)
    X = np.column_stack([np.eye(6)[rng.integers(0, 6, 3000)], rng.normal(50, 3, (3000, 4))])
    y, weights = rng.normal(size=3000), rng.uniform(0.2, 5, 3000)
    design = np.column_stack([np.ones(3000), X])
    assert perpend.solve(design, y, weights=weights).method == "cholesky"
    fit, kept = perpend.ols(X, y, weights=weights), np.arange(11) != 6
    truth = exact_fit(design[:, kept], y, weights)
    assert fit.aliased == ("x5",)
    assert digits(fit.coef[kept], truth.coef) >= 14
    assert digits(fit.se[kept], truth.stderr) >= 11


@pytest.mark.parametrize("gap", [1e-6, 1e-8, 1e-10, 1e-12])
@pytest.mark.parametrize("explained", [False, True])
def test_a_column_that_only_the_gram_matrix_loses_is_kept(gap, explained):
    a, b, c, other, y = np.random.default_rng(2).normal(size=(5, 500))
    # A later column may explain the gap, and is then the one to go.
    X = np.column_stack([a, b, a + b + gap * c, c if explained else other])
    fit = perpend.ols(X, y)
    assert fit.aliased == (("x3",) if explained else ())
    kept = ~np.isnan(fit.coef)
    truth = exact_fit(np.column_stack([np.ones(500), X])[:, kept], y)
    assert digits(fit.coef[kept], truth.coef) >= 14
    assert digits(fit.se[kept], truth.stderr) >= 11


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 2.0**-980), (2.0**960, 1), (1, 2.0**1000)])
@pytest.mark.parametrize("n", [2, 3])
def test_the_least_norm_reaches_the_ends_of_the_range(x_unit, y_unit, n):
    X, y = np.array([[1.0, 3, 1], [2, 6, 0], [4, 12, 5]])[:n], np.array([1.0, 3, 2])[:n]
    found = perpend.solve(X * x_unit, y * y_unit).coef
    assert digits(found * x_unit / y_unit, minimum_norm(X, y, [0, 2])) >= 14


def test_the_least_norm_keeps_its_smallest_entries_in_extreme_units():
    X = np.array([[1e-48, 7e33, 9e-40, -3e35], [7e-48, -2e34, -1e-38, -2e36]])
    y = np.array([0.4, 0.007])
    assert digits(perpend.solve(X, y).coef, minimum_norm(X, y, [0, 1])) >= 14


def test_a_least_norm_that_the_units_put_out_of_reach_says_so():
    X = np.array([[6e-200, -7e-181, -1e-141, -7e199], [4e-200, -5e-181, -6e-141, -3e199]])
    with pytest.warns(perpend.AccuracyWarning, match="different units"):
        perpend.solve(X, [0.4, 0.007])


def test_uneven_weights_leave_independent_rows_their_solution():
    X = np.array([[1000 * 2.0**-25, 31904, 0, 2.0**-21], [1001 * 2.0**-25, 32032, 2.0**-5, 0]])
    y = np.array([-0.04, 0.95])
    found = perpend.solve(X, y, weights=[2e-15, 4e21]).coef
    assert digits(found, minimum_norm(X, y, [0, 3])) >= 14
