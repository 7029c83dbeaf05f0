"""Random problems, against exact arithmetic and against themselves rearranged."""

import numpy as np
import pytest

import perpend
from support.exact import digits, exact_fit
from support.random_cases import draw


def test_residuals_far_below_the_rounding_of_the_data_keep_their_digits(instruction_set):
    rng = np.random.default_rng(0)
    X = rng.integers(-99, 100, (40, 3)).astype(float)
    X[0] = 0
    y = X @ [3, 5, 7]
    y[0] = 1e-23
    fit = perpend.ols(X * 3, y)
    truth = exact_fit(np.column_stack([np.ones(40), X * 3]), y)
    assert digits(fit.se, truth.stderr) >= 11


def assert_same(fit, other, units=1):
    kept = ~np.isnan(fit.coef)
    assert fit.aliased == other.aliased
    assert digits((other.coef * units)[kept], fit.coef[kept]) >= 14
    assert digits((other.se * units)[kept], fit.se[kept]) >= 11


@pytest.mark.parametrize("seed", range(40))
def test_row_order_changes_nothing(seed):
    case = draw(seed)
    order = np.random.default_rng(seed).permutation(len(case.y))
    weights = None if case.weights is None else case.weights[order]
    shuffled = case._replace(X=case.X[order], y=case.y[order], weights=weights)
    assert_same(case.fit(), shuffled.fit())


@pytest.mark.parametrize("seed", range(40))
def test_units_change_nothing(seed):
    case = draw(seed)
    units = 2.0 ** np.random.default_rng(seed).integers(-200, 200, case.X.shape[1])
    rescaled = case._replace(X=case.X * units).fit()
    assert_same(case.fit(), rescaled, np.r_[[1] * case.intercept, units])


@pytest.mark.parametrize("seed", range(5))
def test_the_fit_is_the_minimum_and_has_the_moments_of_a_projection(seed):
    rng = np.random.default_rng(seed)
    X, y, move = rng.normal(size=(25, 3)), rng.normal(size=25), rng.normal(size=4)
    fit, design = perpend.ols(X, y), np.c_[np.ones(25), X]
    rise = np.sum((design @ move) ** 2)
    assert np.sum((y - design @ (fit.coef + move)) ** 2) == pytest.approx(fit.rss + rise)
    assert fit.fitted.mean() == pytest.approx(y.mean())

    hat = fit.hat.toarray()
    assert np.linalg.eigvalsh(hat) == pytest.approx([0] * 21 + [1] * 4, abs=1e-13)
    assert design @ fit.vcov @ design.T == pytest.approx(fit.sigma**2 * hat)

    likelihoods = [perpend.ols(X, y, sigma=fit.sigma_mle * k).loglik for k in (0.99, 1, 1.01)]
    assert likelihoods[0] < likelihoods[1] > likelihoods[2]
    assert likelihoods[1] == pytest.approx(fit.loglik)
