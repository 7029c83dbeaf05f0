"""Absorbed effects keep the accuracy promise on hard graphs, and count their rank exactly."""

import numpy as np
import pytest
from flint import nmod_mat

import perpend
from support import panels
from support.planted_digits import PROMISE, planted_digits


@pytest.mark.parametrize("awkward", [False, True])
@pytest.mark.parametrize("family", panels.FAMILIES)
def test_planted_problems_keep_the_promise(family, awkward):
    found = planted_digits(family, 20_000, seed=len(family), awkward=awkward)
    assert np.all(np.array(found) >= PROMISE), found


@pytest.mark.parametrize("family", panels.FAMILIES)
def test_the_rank_is_that_of_the_dummies(family):
    rng = np.random.default_rng(5)
    labels = panels.FAMILIES[family](1200, rng)
    dummies = np.hstack([codes[:, None] == np.unique(codes) for codes in labels.values()]) * 1.0
    rank = nmod_mat((dummies.T @ dummies).astype(int).tolist(), 2**61 - 1).rank()
    fit = perpend.ols(panels.formula(labels, 1), panels.planted(labels, 1, rng).table)
    assert fit.df_resid == fit.nobs - 1 - rank
    assert (fit.absorbed["levels"] - fit.absorbed["redundant"]).sum() == rank
    assert not fit.absorbed.notes


@pytest.mark.parametrize("family", panels.FAMILIES)
def test_results_do_not_depend_on_the_threads(family):
    rng = np.random.default_rng(6)
    labels = panels.FAMILIES[family](60_000, rng)
    table, formula = panels.planted(labels, 2, rng).table, panels.formula(labels, 2)
    table["y"] += rng.normal(size=len(table["y"]))
    one, several = (perpend.ols(formula, table, cov="HC1", threads=n) for n in (1, 3))
    for member in ("coef", "se", "residuals"):
        assert np.array_equal(getattr(one, member), getattr(several, member))
