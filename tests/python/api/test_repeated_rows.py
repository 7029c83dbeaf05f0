"""Rows that repeat, as in a designed experiment, repeat their rounding errors too."""

import numpy as np
import pytest

import perpend
from support.exact import digits, exact_fit

REPEATS = 2**15


def repeated(values, seed):
    return np.repeat(values, REPEATS, axis=0) if seed % 2 else np.concatenate([values] * REPEATS)


@pytest.mark.parametrize("closeness", [0.05, 0.02, 0.007, 3e-4])
def test_standard_errors_keep_their_digits(closeness, instruction_set):
    for seed in range(8):
        a, b, y = np.random.default_rng(seed).normal(size=(3, 8))
        X = np.column_stack([a, a + closeness * b])
        fit = perpend.ols(repeated(X, seed), repeated(y, seed))
        truth = exact_fit(np.column_stack([np.ones(8), X]), y, np.full(8, REPEATS))
        assert digits(fit.coef, truth.coef) >= 14
        assert digits(fit.se, truth.stderr * np.sqrt(5 / fit.df_resid)) >= 11


def test_a_dependency_is_still_found(instruction_set):
    for seed in range(8):
        a, y = np.random.default_rng(seed).normal(size=(2, 4))
        X = np.column_stack([a, 0.7 * a])
        assert perpend.solve(repeated(X, seed), repeated(y, seed)).rank == 1
