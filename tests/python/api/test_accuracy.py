"""The accuracy promise, against the exact solution for the float64 inputs."""

import numpy as np
import pytest

import perpend
from support import hard_cases
from support.exact import digits, exact_fit, read_nist
from support.rational import minimum_norm

pytestmark = pytest.mark.filterwarnings("ignore:.*nearly dependent, so their separate")

METHODS = ["auto", "qr", "svd"]
NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
NIST += [f"Wampler{k}" for k in range(1, 6)]


def fit_case(case, **options):
    design = case.X[:, 1:] if case.intercept else case.X
    return perpend.ols(design, case.y, intercept=case.intercept, **options)


@pytest.mark.parametrize("family", hard_cases.FULL_RANK)
@pytest.mark.parametrize(("seed", "n"), [(0, 45), (1, 700), (2, 3001)])
def test_hard_families_keep_the_promise(family, seed, n, instruction_set):
    case = hard_cases.make(family, seed, n)
    truth = exact_fit(case.X, case.y, case.weights)
    for method in METHODS:
        fit = fit_case(case, weights=case.weights, method=method)
        assert digits(fit.coef, truth.coef) >= 14
        assert digits(fit.se, truth.stderr) >= 11
        assert np.isfinite(fit.p).all()
        bare = perpend.solve(case.X, case.y, weights=case.weights, method=method)
        assert digits(bare.coef, truth.coef) >= 14


@pytest.mark.parametrize("name", NIST)
@pytest.mark.parametrize("mode", ["pow", "multiply"])
def test_nist_regressions(name, mode, reference_dir, instruction_set):
    case = read_nist(reference_dir / "nist" / f"{name}.dat", mode)
    truth = exact_fit(case.X, case.y)
    for method in METHODS:
        for fit in (
            fit_case(case, method=method),
            perpend.ols(case.X, case.y, intercept=False, method=method),
        ):
            assert digits(fit.coef, truth.coef) >= 14
            assert digits(fit.se, truth.stderr) >= 13
            # Rounding Filip's decimals to float64 already costs half of the digits.
            assert digits(fit.coef, case.certified.coef) >= 7
            assert fit.r2 == pytest.approx(case.r_squared, rel=1e-9)


@pytest.mark.parametrize("family", hard_cases.DEFICIENT)
@pytest.mark.parametrize("n", [30, 2000, 1_000_000])
def test_deficient_families_get_their_rank(family, n):
    if family == "combination_csv15" and n > 2000:
        # Printing a million numbers is slow, so the rounded rows are repeated.
        short = hard_cases.make(family, 3, 10_000)
        case = hard_cases.Case(np.tile(short.X, (100, 1)), np.tile(short.y, 100), short.rank)
    else:
        case = hard_cases.make(family, 3, n)
    for method in METHODS:
        assert perpend.solve(case.X, case.y, method=method).rank == case.rank
        with pytest.warns(perpend.CollinearityWarning):
            fit = fit_case(case, method=method)
        assert fit.rank == case.rank
    if n <= 2000:
        kept = ~np.isnan(fit.coef)
        assert digits(fit.coef[kept], exact_fit(case.X[:, kept], case.y).coef) >= 14


@pytest.mark.parametrize("odd_rows", [slice(0, 2000), slice(-2000, None), slice(0, None, 10)])
@pytest.mark.parametrize("tame", [True, False])
def test_unlike_rows_do_not_fool_the_route(odd_rows, tame):
    rng = np.random.default_rng(5)
    a, b = rng.normal(size=(2, 20_000))
    X = np.column_stack([a, a + 1e-3 * b]) * 1e5
    X[odd_rows] = rng.normal(size=(2000, 2)) * (1 if tame else [1e150, 1e-3])
    y = X @ [1e-5, 2e-5] / (1 if tame else 1e145) + rng.normal(size=len(X))
    truth = exact_fit(np.column_stack([np.ones(len(X)), X]), y)
    fit = perpend.ols(X, y)
    assert digits(fit.coef, truth.coef) >= 14
    assert digits(fit.se, truth.stderr) >= 11


@pytest.mark.parametrize("condition", [10, 100, 200, 400, 3e3, 1e5, 1e6])
def test_promise_holds_on_both_sides_of_each_change_of_route(condition):
    rng = np.random.default_rng(int(condition))
    turn = np.linalg.qr(rng.normal(size=(14, 14))).Q
    X = rng.normal(size=(6000, 14)) * np.geomspace(1, 1 / condition, 14) @ turn
    y = X @ rng.normal(size=14) + rng.normal(size=len(X))
    truth = exact_fit(np.column_stack([np.ones(len(X)), X]), y)
    fit = perpend.ols(X, y)
    assert digits(fit.coef, truth.coef) >= 14
    assert digits(fit.se, truth.stderr) >= 11


def test_route_follows_the_conditioning():
    easy, hard = (hard_cases.make(name) for name in ("near_perfect", "cond_1e8_small"))
    assert perpend.solve(easy.X, easy.y).method == "cholesky"
    assert perpend.solve(hard.X, hard.y).method == "qr"
    assert perpend.solve(easy.X, easy.y, method="svd").method == "svd"


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("n", "rank", "p"), [(40, 5, 6), (40, 3, 12), (9, 9, 30), (9, 4, 30)])
def test_minimum_norm_is_the_pseudoinverse(n, rank, p, method):
    rng = np.random.default_rng([n, rank, p])
    basis = rng.integers(-99, 100, (n, rank))
    X = np.column_stack([basis, basis @ rng.integers(-3, 4, (rank, p - rank))]).astype(float)
    X *= 2.0 ** rng.integers(-3, 4, p)
    y = rng.normal(size=n)
    solution = perpend.solve(X, y, method=method)
    assert solution.rank == rank
    assert digits(solution.coef, minimum_norm(X, y, range(rank))) >= 14


@pytest.mark.parametrize("exponent", [-200, -40, 40, 200])
def test_minimum_norm_of_one_column_in_two_units(exponent):
    a, b, y = np.random.default_rng(0).normal(size=(3, 30))
    X = np.column_stack([a, b, a * 2.0**exponent])
    found, exact = perpend.solve(X, y).coef, minimum_norm(X, y, [0, 1])
    np.testing.assert_allclose(found, exact, rtol=1e-14, atol=1e-30 * (abs(exponent) > 100))
    np.testing.assert_allclose(X @ found, X @ exact, rtol=1e-13)


def test_minimum_norm_ignores_noise_on_a_column_of_tiny_units():
    rng = np.random.default_rng(1)
    a, b, c = rng.normal(size=(3, 200))
    y = a + c + rng.normal(size=200)
    tiny = perpend.solve(np.column_stack([c * 1e-14, a, b, a + b]), y).coef
    plain = perpend.solve(np.column_stack([c, a, b, a + b]), y).coef
    np.testing.assert_allclose(tiny[1:], plain[1:], rtol=1e-12)


def test_several_responses_are_each_exact(instruction_set):
    rng = np.random.default_rng(2)
    X, weights = rng.normal(3, 1, (300, 7)), rng.uniform(0, 2, 300)
    Y = rng.normal(size=(300, 11)) * np.logspace(-150, 150, 11)
    for method in METHODS:
        solution = perpend.solve(X, Y, weights=weights, method=method)
        for k in range(11):
            truth = exact_fit(X, Y[:, k], weights)
            assert digits(solution.coef[:, k], truth.coef) >= 14
            assert solution.rss[k] == pytest.approx(truth.rss, rel=1e-14, abs=0)


def test_singular_values_keep_their_relative_accuracy_across_units():
    rng = np.random.default_rng(3)
    turn = np.linalg.qr(rng.normal(size=(50, 6))).Q
    sizes = np.logspace(-60, 60, 6)
    found = perpend.solve(turn * sizes, np.ones(50), weights=np.full(50, 4.0)).singular_values
    np.testing.assert_allclose(found, 2 * sizes[::-1], rtol=1e-14)


@pytest.mark.parametrize("shape", [(80, 13), (5, 9)])
def test_singular_values_match_lapack(shape):
    rng = np.random.default_rng(4)
    X = rng.normal(2, 1, shape)
    X[:, 3] = X[:, 0] - X[:, 1]
    found = perpend.solve(X, np.ones(len(X))).singular_values
    np.testing.assert_allclose(found, np.linalg.svdvals(X), rtol=1e-13, atol=1e-13)
