"""Clustering cannot measure effects of single clusters, and the results say which those are."""

import re

import numpy as np
import pytest

import perpend
from support.exact import digits
from support.rational import RationalFit

CAVEAT = "Do not use the standard errors or tests of "


def panel(firms):
    rng, n = np.random.default_rng(firms), 12 * firms
    data = dict(zip("yxabcde", rng.normal(size=(7, n)), strict=True))
    g, t = np.divmod(np.arange(n), 12)
    return data | {"g": g, "t": t, "w": rng.integers(1, 5, n), "treated": (g == 1) * (t > 5) * 1.0}


def named(model):
    notes = [note for note in model.summary().digest.notes if note.startswith(CAVEAT)]
    return re.findall("'(.*?)'", "".join(notes))


@pytest.mark.parametrize("others", ["x", "x + a + b + c + d + e", "x + C(t)"])
@pytest.mark.parametrize("firms", [3, 6])
@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"constraints": "x = 0.5"}])
def test_the_dummies_are_named_and_the_slopes_are_not(others, firms, options, tmp_path):
    formula = f"y ~ C(g) + I(x**2) + {others}"
    fit = perpend.ols(formula, panel(firms), cov=perpend.Cluster("g"), **options)
    assert named(fit) == list(fit.names[:firms])
    fit.save(tmp_path / "fit.json")
    assert named(perpend.load(tmp_path / "fit.json")) == named(fit)
    assert CAVEAT in "".join(fit.contrast("C(g)[T.1] - C(g)[T.2]").notes)
    assert not fit.contrast("I(x ** 2)").notes


def test_the_numbers_are_still_those_of_the_sandwich():
    data = panel(5)
    X = np.column_stack([np.ones(60), np.eye(5)[data["g"], 1:], data["x"]])
    truth = RationalFit(X, data["y"])
    exact = truth.sandwich(truth.residuals, np.equal.outer(data["g"], data["g"]))
    fit = perpend.ols("y ~ C(g) + x", data, cov=perpend.Cluster("g"))
    assert digits(fit.se, truth.errors(np.eye(6), exact) * (5 / 4 * 59 / 58) ** 0.5) >= 10


@pytest.mark.parametrize("ways", [["g"], ["g", "t"], ["t", "g"]])
def test_a_treatment_of_one_cluster_is_named(ways):
    fit = perpend.ols("y ~ x + treated", panel(20), cov=perpend.Cluster(*ways))
    assert named(fit) == ["treated"]


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + a + b + c + d + e", "y ~ x + C(t)"])
@pytest.mark.parametrize("firms", [2, 4, 30])
def test_few_clusters_alone_give_no_caveat(formula, firms):
    assert not named(perpend.ols(formula, panel(firms), cov=perpend.Cluster("g")))


def test_errors_that_would_be_rounding_noise_are_nan_with_the_reason():
    fit = perpend.ols("y ~ t + C(g)", panel(5), cov=perpend.Cluster("g"))
    assert np.isnan(fit.se).tolist() == [False] * 2 + [True] * 4
    assert "'C(g)[T.4]': the model fits effects of single clusters" in fit.summary()
    assert named(fit) == ["Intercept"]


def test_anova_names_the_term():
    fit = perpend.ols("y ~ x + a + b + c + C(g)", panel(3), cov=perpend.Cluster("g"))
    assert [note[:27] for note in fit.anova().notes[:-1]] == ["Do not use the test of C(g)"]


def test_a_table_of_fits_names_the_dummies_under_their_fit():
    plain = perpend.ols("y ~ x + C(g)", panel(3))
    table = perpend.side_by_side([plain, plain.with_cov(perpend.Cluster("g"))])
    (note,) = [note for note in table.notes if note.startswith(CAVEAT)]
    assert "'C(g)[T.2]'" in note and note.endswith("(Model 2).")
