"""Fits that are small enough to do by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import perpend


def test_line_through_a_symmetric_dip():
    fit = perpend.ols([-1, 0, 1], [1, 0, 1])
    assert fit.coef.tolist() == [2 / 3, 0]
    assert_allclose(fit.fitted, [2 / 3] * 3, rtol=1e-15)
    assert_allclose(fit.residuals, [1 / 3, -2 / 3, 1 / 3], rtol=1e-15)
    assert fit.df_resid == 1
    assert (fit.rss, fit.sigma**2) == pytest.approx((2 / 3, 2 / 3), rel=1e-15)
    assert_allclose(fit.vcov, np.diag([2 / 9, 1 / 3]), atol=1e-16)


def test_slope_is_the_ratio_of_centred_sums():
    fit = perpend.ols([1, 2, 3, 4, 5, 6], [2.2, 3.8, 5.1, 5.6, 7.4, 8.3])
    assert_allclose(fit.coef, [1.22, 20.9 / 17.5], rtol=1e-14)


def test_projection_on_a_plane():
    X, y = [[1, 0], [1, 1], [0, 1]], [3, 1, 2]
    solution = perpend.solve(X, y)
    assert solution.coef.tolist() == [5 / 3, 2 / 3]
    assert solution.residuals.tolist() == [4 / 3, -4 / 3, 4 / 3]
    assert perpend.ols(X, y, intercept=False).fitted.tolist() == [5 / 3, 7 / 3, 2 / 3]
