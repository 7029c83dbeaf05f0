"""Tukey's and Dunnett's distributions, against closed forms, SciPy and simulation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from perpend._inference.margins.simultaneous import dunnett, tukey


@pytest.mark.parametrize("df", [1, 2.5, 30, 1e6, np.inf])
def test_the_range_of_two_is_student_s_t_far_into_the_tail(df):
    t = np.array([0, 0.01, 1, 4, 30])
    assert_allclose(tukey(2).p(t, df), 2 * special.stdtr(df, -t), 1e-11)


@pytest.mark.parametrize(("n_means", "df"), [(3, 1), (4, 12), (20, 3.5), (500, 200)])
def test_the_studentized_range_agrees_with_scipy(n_means, df):
    t, law = np.array([0.5, 3, 5]), tukey(n_means)
    assert_allclose(law.p(t, df), stats.studentized_range.sf(t * 2**0.5, n_means, df), atol=1e-10)
    assert_allclose(law.p(law.critical_value(0.99, df), df), 0.01, 1e-9)


def test_each_statistic_may_have_its_own_df():
    t, df, law = np.array([2, 3, np.nan, 2]), np.array([3, 40, 5, np.nan]), tukey(5)
    assert_allclose(law.p(t, df), [*law.p(t[:1], 3), *law.p(t[1:2], 40), np.nan, np.nan], 1e-12)
    assert_allclose(law.critical_value(0.9, df)[1], law.critical_value(0.9, 40), 1e-10)


def test_independent_and_identical_comparisons_have_closed_forms():
    t = np.array([0.3, 1, 2.5, 7])
    single = 2 * special.ndtr(-t)
    assert_allclose(dunnett(np.eye(6)).p(t, np.inf), -np.expm1(6 * np.log1p(-single)), 1e-6)
    assert_allclose(dunnett(np.ones((3, 3))).p(t, np.inf), single, atol=1e-3)


@pytest.mark.parametrize("rank", [3, 6, 30])
def test_any_correlation_agrees_with_simulation_and_never_varies(rank):
    rng = np.random.default_rng(rank)
    means = rng.normal(size=(6, rank))
    differences = means[1:] - means[0]
    units = differences / np.linalg.norm(differences, axis=1)[:, None]
    t, law = np.array([0.7, 2, 3]), dunnett(units @ units.T)
    triangle = np.linalg.qr(units.T).R
    normals = stats.qmc.MultivariateNormalQMC(np.zeros(len(triangle)), seed=1).random(2**18)
    noise = np.sqrt(rng.chisquare(40, len(normals)) / 40)
    largest = np.abs(normals @ triangle).max(axis=1) / noise
    assert_allclose(law.p(t, 40), (largest > t[:, None]).mean(axis=1), atol=1e-3)
    assert (law.p(t, 40) == dunnett(units @ units.T).p(t, 40)).all()
