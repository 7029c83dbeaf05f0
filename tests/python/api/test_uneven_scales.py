"""Units and weights that span many orders of magnitude: the promised digits, or an error."""

import numpy as np
import pytest

import perpend
from support.exact import digits
from support.rational import minimum_norm, rational


def exact_least_norm(X, y):
    echelon, rank = rational(X).rref()
    kept = [next(j for j, value in enumerate(row) if value != 0) for row in echelon.tolist()[:rank]]
    return minimum_norm(X, y, kept)


def dependent_design(family, orders, rng):
    n_rows = rng.integers(2, 14)
    n_columns = n_rows + rng.integers(1, 30)
    units = 2.0 ** np.round(rng.uniform(-orders, orders, n_columns) * np.log2(10))
    X = rng.normal(size=(n_rows, n_columns))
    if family == "ascending":
        units.sort()
    elif family == "repeated":
        X = X[:, rng.integers(0, n_columns, n_columns)]
    elif family == "tall":
        X = rng.integers(-99, 99, (50, n_rows)) @ rng.integers(-3, 4, X.shape)
    return X * units


@pytest.mark.parametrize(
    ("family", "orders"),
    [("wide", 9), ("wide", 20), ("ascending", 9), ("ascending", 20), ("repeated", 9), ("tall", 9)],
)
def test_least_norm_keeps_the_promise_in_any_units(family, orders):
    for seed in range(4, 9):
        rng = np.random.default_rng(seed)
        X = dependent_design(family, orders, rng)
        y = rng.normal(size=len(X))
        assert digits(perpend.solve(X, y).coef, exact_least_norm(X, y)) >= 14
        roots = 2.0 ** rng.integers(-3, 4, len(X))
        fit = perpend.ols(X, y, weights=roots**2, collinear="min_norm")
        weighted = np.column_stack([roots, X * roots[:, None]])
        assert digits(fit.coef, exact_least_norm(weighted, y * roots)) >= 14


def weighted_chain(orders, seed, n_levels=300):
    """Its rows come in pairs that differ only in the sign of a planted residual."""
    rng = np.random.default_rng(seed)
    levels = np.repeat(np.arange(n_levels), 2)
    a, b = np.repeat(levels[1:], 2), np.repeat(levels[:-1], 2)
    w = 2.0 ** np.round(rng.uniform(-orders / 2, orders / 2, len(a)) * np.log2(10))
    x, first, second = rng.integers(-99, 99, (3, len(a))).astype(float)
    columns = {"a": a, "b": b, "w": w, "x": x, "y": 2 * x + first[a] + second[b]}
    data = {name: np.repeat(values, 2) for name, values in columns.items()}
    residuals = np.outer(rng.integers(1, 99, len(a)), [1, -1]).ravel()
    data["y"] += residuals
    return data, residuals


@pytest.mark.parametrize("orders", [12, 20, 24, 28, 32])
def test_light_rows_have_right_residuals_or_the_fit_is_refused(orders):
    for seed in range(3):
        data, residuals = weighted_chain(orders, seed)
        try:
            fit = perpend.ols("y ~ x | a + b", data, weights="w")
        except perpend.RankError:
            assert orders > 20
        else:
            assert np.abs(fit.residuals - residuals).max() <= 1e-10 * data["y"].std()


def test_light_rows_that_link_nothing_are_no_reason_to_refuse():
    rng = np.random.default_rng(0)
    data = {name: rng.normal(size=600) for name in "xy"}
    data |= {"a": rng.integers(0, 12, 600), "b": rng.integers(0, 5, 600)}
    weights = np.where(np.arange(600) < 100, 1e-60, 1.0)
    fit = perpend.ols("y ~ x | a + b", data, weights=weights)
    expected = perpend.ols("y ~ x | a + b", data, weights=np.floor(weights))
    np.testing.assert_allclose(fit.residuals, expected.residuals, atol=1e-12)


@pytest.mark.parametrize(("noise", "is_bound"), [(1e-2, False), (3e-6, True)])
def test_a_rank_that_rests_on_a_doubtful_pivot_is_called_a_bound(noise, is_bound):
    rng = np.random.default_rng(0)
    unit, period = np.divmod(np.arange(240), 8)
    data = {"unit": unit, "period": period, "t": period + noise * rng.normal(size=240)}
    data |= {name: rng.normal(size=240) for name in "xy"}
    fit = perpend.ols("y ~ x | unit[t] + period", data)
    assert fit.df_resid == 240 - 1 - (2 * 30 + 7)
    assert ("upper bound" in str(fit.summary())) == is_bound
