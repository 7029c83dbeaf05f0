"""`solve` by a sparse factor, against exact and planted solutions."""

import pickle
import signal
import time
from fractions import Fraction
from itertools import accumulate

import numpy as np
import pytest
from scipy import sparse

import perpend
from perpend._engine import sparse_factor
from support.exact import digits, exact_fit
from support.rational import independent_columns, minimum_norm


@pytest.fixture
def no_dense_route(monkeypatch):
    """Treats every design as one past the limit, so that exact arithmetic can judge it."""
    monkeypatch.setattr(sparse_factor, "MAX_COLUMNS", 0)


def differences(n):
    return sparse.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(n - 1, n), format="csr")


def chain(n):
    return anchored(differences(n))


def grid(side):
    step, same = differences(side), sparse.eye_array(side)
    return sparse.vstack([sparse.kron(step, same), sparse.kron(same, step)], format="csr")


def anchored(X):
    return sparse.vstack([sparse.eye_array(1, X.shape[1]), X], format="csr")


def circulation(side, rng):
    """Whole flows round the cells of a grid, which are orthogonal to its differences."""
    step, loops = differences(side), rng.integers(-1000, 1000, (side - 1, side - 1))
    return np.concatenate([(loops @ step).ravel(), -(step.T @ loops).ravel()])


def exact_least_norm(X, y):
    kept = independent_columns(X)
    return minimum_norm(X, y, kept), len(kept)


@pytest.mark.parametrize("spread", [0, 400])
def test_a_weighted_grid_in_any_units_gives_the_planted_answers(spread):
    rng, side = np.random.default_rng(spread), 150
    X = anchored(grid(side))
    coef = rng.integers(1, 2**30, (side**2, 2)) * rng.choice([-1.0, 1.0], (side**2, 2))
    coef[::7] = 1
    weights = 2.0 ** rng.integers(-6, 6, X.shape[0])
    flows = np.column_stack([np.r_[0, circulation(side, rng)] for _ in range(2)])
    residuals = flows / weights[:, None]
    units = 2.0 ** rng.integers(-spread, spread + 1, side**2)
    found = perpend.solve(X * units, X @ coef + residuals, weights=weights)
    assert (found.method, found.rank) == ("sparse_cholesky", side**2)
    assert digits(found.coef, coef / units[:, None]) >= 15
    assert digits(found.residuals, residuals) >= 14
    assert digits(found.rss, weights @ residuals**2) >= 14


def test_a_long_chain_gives_the_exact_running_sums():
    y = np.random.default_rng(0).normal(size=100_000)
    found = perpend.solve(chain(len(y)), y)
    assert digits(found.coef, [float(v) for v in accumulate(map(Fraction, y))]) >= 15
    assert found.rss == 0


def test_second_differences_keep_their_digits_where_one_float_has_no_factor():
    y = np.random.default_rng(0).normal(size=30_000)
    exact = accumulate(accumulate(map(Fraction, y)))
    found = perpend.solve(chain(len(y)) @ chain(len(y)), y)
    assert digits(found.coef, [float(v) for v in exact]) >= 15


@pytest.mark.usefixtures("no_dense_route")
@pytest.mark.parametrize("gap", [1e-6, 1e-13])
def test_a_tiny_term_keeps_its_digits_beside_nearly_dependent_columns(gap):
    X = np.random.default_rng(0).normal(size=(12, 4))
    X[:, 2] = X[:, 0] + X[:, 1] + gap * X[:, 2]
    y = X[:, 3] / 3
    assert digits(perpend.solve(sparse.csr_array(X), y).coef, exact_fit(X, y).coef) >= 15


def test_below_the_limit_the_dense_rule_judges_a_rounded_dependency():
    X = chain(500)
    X = sparse.hstack([X, X[:, :3] @ sparse.csr_array([[0.1], [0.7], [0.013]])])
    X = sparse.vstack([X, X * 0.3])
    found = perpend.solve(X, np.ones(1000))
    assert found.rank == 500
    assert found.method != "sparse_cholesky"


def test_zeros_are_exact():
    X, coef = anchored(grid(40)), np.arange(1600.0) % 3
    found = perpend.solve(X, np.column_stack([X @ coef, np.zeros(X.shape[0])]))
    assert found.method == "sparse_cholesky"
    assert np.array_equal(found.coef.T, [coef, 0 * coef])
    assert not found.rss.any()
    assert not found.residuals.any()


@pytest.mark.usefixtures("no_dense_route")
@pytest.mark.parametrize("seed", range(60))
def test_random_designs_match_exact_arithmetic(seed):
    rng = np.random.default_rng(seed)
    p = rng.integers(2, 25)
    n = 2 * p + rng.integers(2, 40)
    X = rng.normal(size=(n, p)) * (rng.random((n, p)) < 0.15) + np.eye(n, p) + np.eye(n, p, -p)
    X[:, 1] = X[:, 0] + X[:, 1] * 10.0 ** -rng.integers(0, 12)
    y = X @ rng.normal(size=p) + rng.normal(size=n) * 10.0 ** -rng.integers(0, 14)
    X *= 10.0 ** (rng.uniform(-1, 1, p) * rng.choice([0, 10, 150]))
    weights = 10.0 ** rng.uniform(-2, 2, n) * 10.0 ** rng.choice([-200, 0, 200])
    weights[-1] = 0
    found, exact = perpend.solve(sparse.coo_array(X), y, weights=weights), exact_fit(X, y, weights)
    assert digits(found.coef, exact.coef) >= 15
    assert digits(found.rss, exact.rss) >= 14


@pytest.mark.usefixtures("no_dense_route")
@pytest.mark.parametrize("seed", range(60))
def test_random_dependencies_give_the_exact_least_norm(seed):
    rng = np.random.default_rng(seed)
    n, p, extra = rng.integers(5, 40), rng.integers(2, 15), rng.integers(1, 8)
    X = rng.integers(-9, 10, (n, p)) * (rng.random((n, p)) < 0.3)
    X = np.c_[X, X @ (rng.integers(-3, 4, (p, extra)) * (rng.random((p, extra)) < 0.3))]
    X = rng.permutation(X, axis=1) * 1.0
    X *= 2.0 ** (rng.integers(-4, 5, p + extra) * rng.integers(0, 4))
    y = rng.normal(size=n)
    found, (coef, rank) = perpend.solve(sparse.csc_array(X), y), exact_least_norm(X, y)
    assert found.rank == rank
    assert digits(found.coef, coef) >= 14


def test_grids_without_an_anchor_get_a_mean_of_zero_each():
    rng, side = np.random.default_rng(0), 90
    X = sparse.block_diag([grid(side)] * 3 + [sparse.csr_array((1, 50))], format="csr")
    heights = rng.integers(0, 1000, (3, side**2))
    y = X @ np.r_[heights.ravel(), np.zeros(50)] + np.r_[np.tile(circulation(side, rng), 3), 1]
    found = perpend.solve(X, y)
    centred = (heights * side**2 - heights.sum(axis=1, keepdims=True)) / side**2
    assert found.rank == heights.size - 3
    assert digits(found.coef[:-50], centred.ravel()) >= 15
    assert not found.coef[-50:].any()


def test_any_number_of_islands_is_centred():
    X = sparse.block_diag([differences(15)] * 2000)
    weights = 10.0 ** np.random.default_rng(0).uniform(-6, 6, 28_000)
    found = perpend.solve(X, np.ones(28_000), weights=weights)
    assert found.rank == 28_000
    assert np.array_equal(found.coef, np.tile(np.arange(-7, 8), 2000))


@pytest.mark.usefixtures("no_dense_route")
def test_an_island_may_have_more_dependencies_than_its_constant():
    X, y = differences(29) @ differences(30), np.random.default_rng(0).normal(size=28)
    found, (coef, rank) = perpend.solve(X, y), exact_least_norm(X.toarray(), y)
    assert found.rank == rank == 28
    assert digits(found.coef, coef) >= 15


@pytest.mark.usefixtures("no_dense_route")
@pytest.mark.parametrize("weight", [1e-24, 1e-12, 1e30])
def test_an_anchor_holds_whatever_its_weight(weight):
    found = perpend.solve(chain(50), np.ones(50), weights=np.r_[weight, np.ones(49)])
    assert found.rank == 50
    assert digits(found.coef, np.arange(1, 51)) >= 15


@pytest.mark.usefixtures("no_dense_route")
def test_an_anchor_too_light_to_see_is_no_dependency():
    with pytest.raises(perpend.RankError, match="narrow the weights"):
        perpend.solve(chain(50), np.ones(50), weights=np.r_[1e-60, np.ones(49)])


@pytest.mark.usefixtures("no_dense_route")
def test_a_rounded_dependency_is_lost_rank_as_in_a_dense_design():
    X, y = np.random.default_rng(0).normal(size=(30, 4)), np.arange(30.0)
    X[:, 3] = 0.1 * X[:, 0] + 0.7 * X[:, 1]
    found, dense = perpend.solve(sparse.csr_array(X), y), perpend.solve(X, y)
    assert found.rank == dense.rank == 3
    assert digits(found.coef, dense.coef) >= 12


@pytest.mark.usefixtures("no_dense_route")
def test_rank_tol_is_heeded():
    X = sparse.csr_array([[1, 1], [1, 1 + 1e-6], [1, 1]])
    assert perpend.solve(X, [1, 2, 3], rank_tol=1e-8).rank == 2
    with pytest.raises(perpend.RankError, match="lower rank_tol"):
        perpend.solve(X, [1, 2, 3], rank_tol=1e-5)


def test_many_dependencies_are_an_error_past_the_limit_and_the_least_norm_below():
    X = sparse.block_diag([sparse.vstack([abs(differences(600))] * 2)] * 40)
    with pytest.raises(perpend.RankError, match=r"column 'x\d+' depends.*add rows"):
        perpend.solve(X, np.ones(X.shape[0]))
    X = sparse.block_diag([sparse.vstack([abs(differences(16))] * 2)] * 40)
    found = perpend.solve(X, np.ones(X.shape[0]))
    assert found.rank == 600
    assert np.abs(found.coef - 0.5).max() < 1e-14


def test_a_factor_too_large_is_refused_before_it_is_made(monkeypatch):
    monkeypatch.setattr(sparse_factor, "usable_memory", lambda: 2**28)
    p = 21_000
    scattered = sparse.random_array(
        (2 * p, p), density=3 / p, random_state=np.random.default_rng(0)
    )
    for extra in (scattered, np.ones((1, p))):
        X = sparse.vstack([chain(p), sparse.csr_array(extra)])
        with pytest.raises(MemoryError, match=r"21,000 columns needs at least .* GiB"):
            perpend.solve(X, np.ones(X.shape[0]))


def test_a_factor_too_slow_is_refused(monkeypatch):
    monkeypatch.setattr(sparse_factor, "MAX_PRODUCTS", 1e6)
    X = grid(150)
    with pytest.raises(perpend.InputError, match=r"more than the limit.*lsmr"):
        perpend.solve(X, np.ones(X.shape[0]))


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs timers")
def test_a_signal_stops_a_factorization_that_would_take_minutes():
    X = sparse.vstack(
        [
            chain(21_000),
            sparse.random_array(
                (40_000, 21_000), density=2e-4, random_state=np.random.default_rng(0)
            ),
        ]
    )
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    start = time.process_time()
    signal.setitimer(signal.ITIMER_VIRTUAL, 1.5)
    try:
        with pytest.raises(KeyboardInterrupt):
            perpend.solve(X, np.ones(X.shape[0]))
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    assert time.process_time() - start < 20


def test_threads_change_no_bit():
    X = grid(60)
    y = np.random.default_rng(0).normal(size=(X.shape[0], 5))
    one, four = (perpend.solve(X, y, threads=threads) for threads in (1, 4))
    assert one.method == "sparse_cholesky"
    assert np.array_equal(one.coef, four.coef)
    assert np.array_equal(one.coef[:, 3], perpend.solve(X, y[:, 3]).coef)


def test_members_match_the_dense_ones_after_edits_and_a_pickle():
    rng, X = np.random.default_rng(0), chain(400)[np.r_[:400, 5:50]]
    y, weights = rng.normal(size=445), rng.uniform(1, 2, 445)
    dense = perpend.solve(X.toarray(), y.copy(), weights=weights.copy())
    found = perpend.solve(X, y, weights=weights)
    X.data[:] = y[:] = weights[:] = 1
    for each in (found, pickle.loads(pickle.dumps(found))):
        assert "sparse_cholesky" in repr(each)
        assert each.rank == dense.rank
        assert digits(each.coef, dense.coef) >= 14
        assert digits(each.rss, dense.rss) >= 14
        assert digits(each.singular_values, dense.singular_values) >= 9
        assert np.abs(each.residuals - dense.residuals).max() < 1e-14


def test_what_needs_a_dense_factor_says_so():
    X, y = chain(20_001), np.ones(20_001)
    with pytest.raises(perpend.InputError, match="svds"):
        _ = perpend.solve(X, y).singular_values
    with pytest.raises(perpend.InputError, match="leave method out"):
        perpend.solve(X, y, method="qr")
    assert perpend.solve(chain(400), y[:400], method="qr").method == "qr"


def test_bad_input_is_named():
    X, ones = chain(20_001), np.ones(20_001)
    spoilt = X.copy()
    spoilt[7, 6] = np.nan
    for message, arguments in {
        "'x6' is missing .* row 7": {"X": spoilt},
        "'y' is infinite in row 0": {"y": np.r_[np.inf, ones[1:]]},
        "negative .* row 0": {"weights": -ones},
        "weight": {"weights": 0 * ones},
        "20,?000": {"y": ones[1:]},
        "beyond the range": {"X": X * 1e-300, "y": ones * 1e300},
    }.items():
        with pytest.raises(perpend.InputError, match=message):
            perpend.solve(**{"X": X, "y": ones} | arguments)
