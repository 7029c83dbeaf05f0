"""The shortcuts on small matrices agree with full decompositions."""

import numpy as np
import pytest

from perpend._engine import linalg
from perpend._engine.spectral_norm import spectral_norm
from perpend._inference.covariance.sandwich import GRAM_RANGE, gram_factor


def with_eigenvalues(values):
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(len(values),) * 2)).Q
    return axes * values @ axes.T


@pytest.mark.parametrize("least", [0.5, 1e-3, 2e-4, 5e-5, 1e-9])
def test_a_gram_factor_never_understates_the_spread(least):
    gram = with_eigenvalues(np.geomspace(least, 1, 12))
    factor, spread = gram_factor(np.triu(gram))
    np.testing.assert_allclose(factor.T @ factor, gram, rtol=0, atol=1e-14)
    assert (spread > GRAM_RANGE) == (1 / least > GRAM_RANGE)
    assert linalg.exceeds(np.triu(gram), 0.99 * least)
    assert not linalg.exceeds(np.triu(gram), 1.01 * least)


@pytest.mark.parametrize("gap", [0, 1e-9, 1e-6, 1e-2])
def test_the_spectral_norm_tells_close_singular_values_apart(gap):
    values = np.r_[np.linspace(0, 0.98, 1099), 1 - gap, 1]
    shuffled = np.diag(values)[np.random.default_rng(0).permutation(len(values))]
    assert spectral_norm(shuffled) == pytest.approx(1, rel=1e-10)


def test_the_spectral_norm_of_a_dense_triangle():
    triangle = np.triu(np.random.default_rng(0).normal(size=(1010, 1010)))
    assert spectral_norm(triangle) == pytest.approx(np.linalg.norm(triangle, 2), rel=1e-10)


def test_row_norms_neither_overflow_nor_warn():
    rows = np.array([[3e200, 4e200], [3e-200, 4e-200], [3, 4], [0, 0], [np.nan, 1]])
    with np.errstate(all="raise"):
        norms = linalg.row_norms(rows)
    np.testing.assert_allclose(norms, [5e200, 5e-200, 5, 0, np.nan], rtol=1e-15)
