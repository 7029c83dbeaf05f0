"""The walk over all members of a fit."""

import numpy as np

import perpend
from support.members import walk


def test_a_plain_fit_answers_for_every_member():
    X, y = np.split(np.random.default_rng(0).normal(size=(30, 3)), [2], axis=1)
    fit = perpend.ols(X, y[:, 0], cov="HC1")
    values, refusals = walk(fit, X, y[:, 0], skip=["report"])
    assert not refusals
    assert values["save"].names == fit.names
    assert repr(fit).startswith("<Fit y on 3 columns: least squares, 30 observations")
