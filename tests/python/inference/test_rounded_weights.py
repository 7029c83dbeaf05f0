"""Constraints whose weights are proportional but for rounding, in whole or in part."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import perpend
from support.constrained_cases import ConstrainedCase
from support.exact import digits
from support.exact_inequalities import ExactProblem


def partly_proportional(seed):
    """Rows that share tenths of three weights, beside terms that are far smaller than those."""
    rng = np.random.default_rng(seed)
    units = np.append(1, 10 ** rng.uniform(-6, 6, 6))
    X = np.column_stack([np.ones(40), rng.normal(5, size=(40, 6))]) * units
    coef = rng.normal(size=7) * [1, 1, 1, 1, 1e-7, 1e-7, 1e-7] / units
    shared = np.outer(rng.integers(1, 10, 2) / 10, rng.integers(1, 9, 3))
    C = np.hstack([np.zeros((2, 1)), shared, rng.normal(size=(2, 3))]) * units
    return X, X @ coef + 1e-9 * rng.normal(size=40), C, C @ coef + 1e-8


@pytest.mark.parametrize("seed", range(10))
def test_small_terms_beside_proportional_ones_keep_their_digits(seed):
    X, y, C, d = partly_proportional(seed)
    equal = perpend.ols(X[:, 1:], y, constraints=(C, d))
    assert digits(equal.coef, ConstrainedCase(X, y, None, C, d).exact()[0]) >= 14
    above = perpend.ols(X[:, 1:], y, constraints=(C, d, None))
    assert digits(above.coef, ExactProblem(X, y, C, d).best().coef) >= 14


def fitted(constraints):
    data = dict(zip("yabc", np.random.default_rng(0).normal(size=(4, 50)), strict=True))
    return perpend.ols("y ~ a + b + c", data, constraints=constraints)


@pytest.mark.parametrize("relation", ["=", ">="])
def test_one_constraint_that_is_typed_twice_counts_once(relation):
    twice = fitted(f"0.1 * a + 0.3 * b {relation} 0.7, a + 3 * b = 7")
    once = fitted("a + 3 * b = 7")
    assert twice.df_resid == once.df_resid
    assert_allclose([twice.coef, twice.se], [once.coef, once.se], rtol=1e-13)


def test_a_coefficient_that_equalities_hold_at_zero_but_for_rounding_is_zero():
    fit = fitted("0.1 * a + 0.3 * b + c = 0, a + 3 * b = 0")
    assert fit.coef[3] == fit.se[3] == 0


@pytest.mark.parametrize("gap", [2.0**-20, 2.0**-26])
@pytest.mark.parametrize("seed", range(3))
def test_a_coefficient_that_only_rounded_weights_move_keeps_its_digits(seed, gap):
    rng = np.random.default_rng(seed)
    X, y = np.column_stack([np.ones(25), rng.normal(size=(25, 4))]), rng.normal(size=25)
    C, d = np.array([[-1, 0, -2, 0, -3], [0, 0, 0, 0, 0], [2, -3, 2, 2, 1]]) / 3, np.zeros(3)
    C[1] = 3 * C[0] + gap * np.eye(5)[2]
    fit = perpend.ols(X[:, 1:], y, constraints=(C, d))
    assert digits(fit.coef, ConstrainedCase(X, y, None, C, d).exact()[0]) >= 14
