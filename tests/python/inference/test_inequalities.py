"""The fit within bounds and inequalities is the exact optimum, in any units."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import Bounds, isotonic_regression, nnls

import perpend
from perpend import CollinearityWarning, InputError, RankError
from support import hard_cases
from support.exact import digits
from support.exact_inequalities import ExactProblem, optimum_at

INF = np.inf
ignore_dependence = pytest.mark.filterwarnings("ignore::perpend.CollinearityWarning")


def problem(n=40, p=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, X @ np.resize([1.0, -1.0, 0.5, -2.0], p) + 0.3 * rng.normal(size=n)


def assert_digits(found, exact):
    assert_allclose(found, exact, rtol=1e-14, atol=0)


@ignore_dependence
@pytest.mark.parametrize("name", hard_cases.FULL_RANK)
@pytest.mark.parametrize("shift", [-1, 0.1, 1e-9])
def test_hard_designs_keep_fourteen_digits(name, shift):
    case = hard_cases.make(name, 0, 60)
    X, y, weights, first = case.X, case.y, case.weights, int(case.intercept)
    free = perpend.solve(X, y, weights=weights).coef
    lower, upper = np.full((2, len(free)), [[-INF], [INF]])
    lower[1::2] = free[1::2] + shift * np.abs(free[1::2]) * (shift > 0 or np.sign(free[1::2]))
    upper[2::3] = (np.maximum(lower, free) + 0.01 * np.abs(free))[2::3]
    solution = perpend.solve(X, y, weights=weights, bounds=(lower, upper))
    exact = optimum_at(X, y, lower, upper, solution.coef, weights)
    assert_digits(solution.coef, exact.coef)
    assert_allclose(solution.rss, exact.rss, rtol=1e-11, atol=1e-300)
    bounds = lower[first:], upper[first:]
    fit = perpend.ols(X[:, first:], y, intercept=case.intercept, weights=weights, bounds=bounds)
    assert_digits(fit.coef, exact.coef)
    assert len(fit.active) == len(exact.binding)


def random_constraints(rng, p, most):
    """Small integers, which make many corners degenerate and some regions empty."""
    m = rng.integers(1, most)
    A = rng.integers(-2, 3, (m, p)) * (rng.random((m, p)) < 0.7)
    return A.astype(float), rng.integers(-2, 2, m) * (rng.random(m) < 0.6) * 1.0


@pytest.mark.parametrize("spread", [0, 12])
def test_general_inequalities_agree_with_every_active_set_tried(spread):
    n_empty = 0
    for seed in range(120):
        rng = np.random.default_rng(seed)
        p, first = rng.integers(2, 6), seed % 2
        X = rng.normal(size=(12, p)) * 10.0 ** rng.integers(-spread, spread + 1, p)
        X[:, :first] = 1
        X[:, 1] += first * 1000 * X[:, 1].std()
        y, (A, a) = rng.normal(size=12), random_constraints(rng, p, 7)
        exact = ExactProblem(X, y, A, a).best()
        options = {"intercept": bool(first), "constraints": (A, a, None)}
        if exact is None:
            n_empty += 1
            with pytest.raises(InputError, match="infeasible"):
                perpend.ols(X[:, first:], y, **options)
            continue
        fit = perpend.ols(X[:, first:], y, **options)
        assert_digits(fit.coef, exact.coef)
        assert_allclose(fit.rss, exact.rss, rtol=1e-13)
    assert n_empty > 5


@ignore_dependence
@pytest.mark.parametrize("collinear", ["drop", "min_norm"])
def test_dependent_and_wide_designs_reach_the_optimum(collinear):
    for seed in range(80):
        rng = np.random.default_rng(seed)
        n, p = rng.integers(1, 7), rng.integers(3, 5)
        X, y = rng.integers(-2, 3, (n, p)).astype(float), rng.integers(-3, 4, n).astype(float)
        X[:, -1] = X[:, 0]
        A, a = random_constraints(rng, p, 3)
        A, a = np.vstack([A, np.eye(p)]), np.append(a, -rng.integers(0, 3, p))
        # A vanishing ridge picks the least norm.
        ridged = np.vstack([X, 2.0**-60 * np.eye(p)]), np.append(y, np.zeros(p))
        if (exact := ExactProblem(*ridged, A, a).best()) is None:
            continue
        fit = perpend.ols(X, y, intercept=False, constraints=(A, a, INF), collinear=collinear)
        coef = np.nan_to_num(fit.coef)
        assert (A @ coef >= a - 1e-14).all()
        assert_allclose(X @ coef, X @ exact.coef, atol=1e-13)
        assert_allclose(fit.fitted, X @ coef, atol=1e-12)
        if collinear == "min_norm":
            assert_allclose(coef, exact.coef, atol=1e-13)


@pytest.mark.parametrize(("n", "p", "noise"), [(80, 40, 1e-2), (80, 60, 1e-8), (30, 90, 1e-3)])
def test_a_smooth_kernel_is_fitted_on_its_own_columns(n, p, noise):
    X = np.exp(-50 * (np.linspace(0, 1, n)[:, None] - np.linspace(0, 1, p)) ** 2)
    y = X[:, [5, 20, 33]] @ [1, 2, 1.5] + noise * np.random.default_rng(0).normal(size=n)
    solution = perpend.solve(X, y, bounds=(0, INF))
    assert solution.rank < min(n, p)
    exact = optimum_at(X, y, np.zeros(p), np.full(p, INF), solution.coef)
    assert_digits(solution.coef, exact.coef)
    fit, free = perpend.ols(X, y, intercept=False, bounds=(0, INF)), exact.coef > 0
    assert_digits(fit.coef, exact.coef)
    alone = perpend.ols(X[:, free], y, intercept=False)
    assert digits(fit.se[free], alone.se) >= 10
    assert not fit.se[~free].any()


@pytest.mark.parametrize(("n", "p"), [(300, 40), (400, 200), (50, 120)])
def test_non_negative_fits_agree_with_scipy(n, p):
    rng = np.random.default_rng(p)
    X, y = rng.random((n, p)), rng.normal(size=n) + 3
    coef, norm = nnls(X, y)
    solution = perpend.solve(X, y, bounds=(0, INF))
    assert_array_equal(solution.coef == 0, coef == 0)
    assert_allclose(solution.coef, coef, atol=1e-11)
    assert_allclose([solution.rss, np.sum(solution.residuals**2)], norm**2, rtol=1e-12)


@pytest.mark.parametrize("m", [90, 300])
def test_a_corner_where_many_constraints_meet_is_left_or_confirmed(m):
    rng = np.random.default_rng(0)
    y, A = rng.normal(size=60), rng.normal(size=(m, 60))
    fit = perpend.ols(np.eye(60), y, intercept=False, constraints=(A, 0, INF))
    # A vector is the sum of its projections on a cone and on the polar cone.
    assert_allclose(fit.coef, y + A.T @ nnls(-A.T, y)[0], atol=1e-11)


def test_a_bounded_fit_has_tests_where_the_free_one_is_perfect():
    x, z = np.random.default_rng(0).normal(size=(2, 60))
    X = np.column_stack([x, x + 1e-12 * z])
    y = x - z
    with pytest.warns(CollinearityWarning):
        free = perpend.ols(X, y, intercept=False)
    fit = perpend.ols(X, y, intercept=False, bounds=(0, INF))
    assert np.isnan(free.loglik)
    assert_allclose(fit.loglik, perpend.ols(X[:, 0], y, intercept=False).loglik, rtol=1e-12)


def test_a_chain_of_inequalities_is_isotonic_regression():
    y = np.linspace(0, 3, 60) + np.random.default_rng(0).normal(size=60)
    chain = " <= ".join(f"x{j}" for j in range(60))
    fit = perpend.ols(np.eye(60), y, intercept=False, constraints=chain)
    assert_allclose(fit.coef, isotonic_regression(y).x, rtol=1e-13)
    assert fit.rank == len(set(fit.coef)) == 60 - len(fit.active)


def test_a_tiny_column_is_freed_from_a_constraint_that_ties_it_to_large_ones():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(4, 3)) * [1, 1e-13, 1e4], rng.normal(size=4)
        A, a = np.array([[1, 0, -1], [0, 1, 0], [2, 0, 2], [1, 2, 2.0]]), np.zeros(4)
        fit = perpend.ols(X, y, intercept=False, constraints=(A, a, None))
        assert_digits(fit.coef, ExactProblem(X, y, A, a).best().coef)


def test_constraints_across_columns_of_any_size_keep_their_digits():
    A = [[0, 0, 2, 2, 2], [1, 1, 0, 0, 0], [0, 0, 0, 0, 1], [-2, 2, 0, 0, 1], [1, 0, 0, 2, -1]]
    A, a = np.array([*A, [-1, 0, -2, 0, 0]], float), np.array([1, 0, -1, -2, 0, 0.0])
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X = rng.normal([1, 1000, 0, 0, 0], [0, 1, 1, 1, 1], (11, 5)) * [1, 1e11, 0.1, 1e-9, 1e-11]
        y = 10 * rng.normal(size=11)
        fit = perpend.ols(X[:, 1:], y, constraints=(A, a, None))
        assert_digits(fit.coef, ExactProblem(X, y, A, a).best().coef)


def test_exact_data_at_the_bounds_give_exact_coefficients():
    X = np.random.default_rng(0).integers(-9, 10, (30, 5)).astype(float)
    coef = np.array([0, 3, 0, 1, 5.0])
    solution = perpend.solve(X, X @ coef, bounds=(0, 5))
    assert_array_equal(solution.coef, coef)
    assert solution.rss == 0
    fit = perpend.ols(X, X @ coef, bounds=(0, 5))
    assert fit.active == ("x0 >= 0", "x2 >= 0", "x4 <= 5")


def test_constraints_that_meet_only_up_to_rounding_hold():
    X, y = problem()
    fit = perpend.ols(X, y, constraints="x0 >= 0.1, x1 >= 0.2, x0 + x1 <= 0.3")
    assert_array_equal(fit.coef[1:3], [0.1, 0.2])
    assert len(fit.active) == 3 and fit.rank == 3
    fit = perpend.ols(X, y, constraints="0.1 * x0 + 0.3 * x1 >= 0.1, x0 + 3 * x1 <= 1")
    assert_allclose(fit.coef, perpend.ols(X, y, constraints="x0 + 3 * x1 = 1").coef, rtol=1e-13)


def test_several_responses_are_each_solved_alone():
    X, y = problem()
    Y = np.column_stack([y, -y, 1e9 * y, 0 * y])
    together = perpend.solve(X, Y, bounds=(-0.5, [2, 2, 0.25, INF]))
    for j in range(4):
        alone = perpend.solve(X, Y[:, j], bounds=(-0.5, [2, 2, 0.25, INF]))
        assert_digits(together.coef[:, j], alone.coef)
        assert_allclose(together.rss[j], alone.rss, rtol=1e-14)
    assert_allclose(together.residuals, Y - X @ together.coef, rtol=1e-12)


def test_the_result_does_not_depend_on_threads():
    X, y = problem(60_000, 12)
    one, three = (perpend.solve(X, y, bounds=(0, 0.8), threads=count) for count in (1, 3))
    assert_array_equal(one.coef, three.coef)


def test_bounds_that_hold_anyway_leave_the_least_norm():
    X, y = problem()
    X[:, 1] = X[:, 0]
    assert_array_equal(perpend.solve(X, y, bounds=(-9, 9)).coef, perpend.solve(X, y).coef)


@ignore_dependence
@pytest.mark.parametrize("name", hard_cases.DEFICIENT)
@pytest.mark.parametrize("collinear", ["drop", "min_norm"])
def test_dependencies_that_hold_up_to_rounding_give_one_fit(name, collinear):
    case = hard_cases.make(name, 0, 40)
    X, first = case.X[:, int(case.intercept) :], int(case.intercept)
    for lower, upper in ((-INF, 0), (-1e9, 1e9)):
        options = {"intercept": case.intercept, "collinear": collinear}
        fit = perpend.ols(X, case.y, bounds=(lower, upper), **options)
        coef = np.nan_to_num(fit.coef)
        assert ((lower <= coef[first:]) & (coef[first:] <= upper)).all()
        terms = np.abs(case.X) @ np.abs(coef)
        assert (np.abs(fit.fitted - case.X @ coef) <= 1e-12 * terms).all()
    assert_allclose(fit.fitted, perpend.ols(X, case.y, **options).fitted, rtol=1e-9)


def test_an_exact_fit_presses_on_no_constraint():
    constraints = "Intercept >= 2 * x1, x0 >= 0, Intercept >= -1"
    fit = perpend.ols([[998, 998]], [-1], constraints=constraints, collinear="min_norm")
    assert fit.active == ("x0 >= 0",)
    assert_allclose(fit.coef, np.array([-1, 0, -998]) / (1 + 998**2), rtol=1e-13)


def test_a_constraint_between_constant_columns_leaves_the_least_norm_open():
    X, constraints = [[1, 1, 1], [1, -1, -1], [1, -1, -1]], "2 * x0 + x1 + x2 >= Intercept"
    options = {"constraints": f"{constraints}, Intercept >= 0", "bounds": ([0, -2, -1], None)}
    fit = perpend.ols(X, [2, 1, 2], collinear="min_norm", **options)
    assert_allclose(fit.coef, [0.875, 0.875, 0.125, 0.125], rtol=1e-14)


def test_a_choice_among_equal_fits_is_reported():
    X, y = problem()
    X = X[:, [0, 1, 0]]
    with pytest.warns(CollinearityWarning, match="x2 = x0.*chosen by 'x2 >= 0'"):
        fit = perpend.ols(X, y, bounds=(0, INF))
    assert "may not be unique" in str(fit.summary())
    with pytest.raises(RankError, match="x2 = x0"):
        perpend.ols(X, y, bounds=(0, INF), collinear="raise")
    shortest = perpend.ols(X, y, bounds=(0, INF), collinear="min_norm")
    assert_allclose(shortest.coef[1:], [fit.coef[1] / 2, 0, fit.coef[1] / 2], rtol=1e-14)
    with pytest.warns(CollinearityWarning, match="leaves out 'x2'"):
        assert np.isnan(perpend.ols(X, y, bounds=(-9, 9)).coef[3])
    # Here the fit presses on both bounds, which leaves no choice.
    assert perpend.ols(X, -y, bounds=(0, INF)).active == ("x0 >= 0", "x2 >= 0")


@pytest.mark.parametrize(
    "options",
    [
        {"bounds": (0, None)},
        {"bounds": [[0, 0, None, 0], INF]},
        {"bounds": np.array([0, INF])},
        {"bounds": Bounds(0, INF)},
        {"bounds": ({"x3": 0, "x1": 0}, None)},
        {"constraints": "x1 >= 0, 0 <= x3"},
        {"constraints": ["-3 * x1 ≤ 0", "x3 ≥ 0", "x3 >= -1"]},
        {"constraints": "0 <= x1 <= 7", "bounds": ({"x3": 0}, 9)},
        {"constraints": (np.eye(5)[[2, 4]], 0, [None, 4])},
    ],
)
def test_spellings_of_one_region_agree(options):
    X, y = problem()
    fit = perpend.ols(X, y, **options)
    assert len(fit.active) == 2
    assert not np.signbit(fit.coef[[2, 4]]).any() and not fit.coef[[2, 4]].any()
    assert_digits(fit.coef[[0, 1, 3]], perpend.ols(X[:, [0, 2]], y).coef)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"constraints": "x0 >= 1, x1 >= 0, x0 <= 0"}, "'x0 >= 1', 'x0 <= 0' cannot hold"),
        (
            {"constraints": "x2 <= 5, x0 + x1 = -1", "bounds": (0, INF)},
            "infeasible: 'x0 \\+ x1 = -1', 'x0 >= 0', 'x1 >= 0' cannot",
        ),
        ({"constraints": "x0 - x0 >= 1"}, "can never hold"),
        ({"constraints": "x0 > 0"}, "write >="),
        ({"bounds": (1, [2, 0, 2, 2])}, "lower bound of 'x1', 1, is above"),
        ({"bounds": (np.zeros(5), INF)}, "4 columns, without the intercept"),
        ({"bounds": (np.nan, 1)}, "lower bound is NaN"),
        ({"bounds": (0, [1, 1, 1, -INF])}, "upper bound is NaN or -inf"),
        ({"bounds": ({"x9": 0}, None)}, "x9"),
        ({"bounds": ([0, [1, 2], 0, 0], None)}, "lower bound"),
        ({"bounds": ("low", None)}, "lower bound"),
        ({"constraints": (np.eye(5), [0, 0], None)}, "5 rows"),
    ],
)
def test_a_bad_region_is_explained(options, message):
    with pytest.raises(InputError, match=message):
        perpend.ols(*problem(), **options)


@pytest.mark.parametrize("bounds", [0, "01", [(0, 1)] * 4])
def test_bounds_must_be_a_pair(bounds):
    with pytest.raises(TypeError, match="pair"):
        perpend.solve(*problem(), bounds=bounds)


@pytest.mark.parametrize("text", ["x0 >= 0", "x0 > 0"])
def test_a_hypothesis_cannot_be_an_inequality(text):
    with pytest.raises(InputError, match="only constraints"):
        perpend.ols(*problem()).test(text)
