"""Absorbed effects keep the accuracy promise on hard graphs, and count their rank exactly."""

import numpy as np
import pytest
from flint import nmod_mat

import perpend
from support import panels
from support.exact import digits, exact_fit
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


def test_two_sets_of_trends_keep_the_promise_on_a_large_panel_with_gaps():
    rng = np.random.default_rng(20)
    labels = panels.movers(300_000, rng)
    kept = rng.random(300_000) < 0.4
    table, X, y = panels.planted({name: codes[kept] for name, codes in labels.items()}, 2, rng)
    trends = table["year"] * (table["worker"] % 97 + table["firm"] % 89)
    table |= {"x0": table["x0"] + 1024 * trends, "y": table["y"] - 512 * trends}
    weights = np.repeat(rng.lognormal(size=kept.sum()), 2)
    fit = perpend.ols("y ~ x0 + x1 | worker[year] + firm[year] + year", table, weights=weights)
    exact = exact_fit(X, y, weights)
    assert digits(fit.coef, exact.coef) >= PROMISE.slopes
    assert digits(fit.se, exact.stderr * np.sqrt((len(y) - 2) / fit.df_resid)) >= PROMISE.errors


# Each has a kernel of its own, or takes the one for any number of terms.
STRUCTURES = {
    "a + b + c + d": "C(a) + C(b) + C(c) + C(d)",
    "a + b + c + d + e": "C(a) + C(b) + C(c) + C(d) + C(e)",
    "a + b[t]": "C(a) + C(b)*t",
    "a + b[t] + c": "C(a) + C(b)*t + C(c)",
    "a + b[trend] + c": "C(a) + C(b)*trend + C(c)",
    "a + b[t] + c[t]": "C(a) + C(b)*t + C(c)*t",
    "a[t] + b": "C(a)*t + C(b)",
    "a[trend] + c": "C(a)*trend + C(c)",
    "a[t] + b[t]": "C(a)*t + C(b)*t",
    "a[t] + b + c + d": "C(a)*t + C(b) + C(c) + C(d)",
    "a[t, trend] + b": "C(a)*(t + trend) + C(b)",
}


@pytest.mark.filterwarnings("ignore::perpend.CollinearityWarning")
@pytest.mark.parametrize("slopes", [2, 18])
@pytest.mark.parametrize("absorbed", STRUCTURES)
def test_every_structure_is_the_fit_with_dummies(absorbed, slopes, instruction_set):
    rng = np.random.default_rng(5)
    sizes = {"a": 30, "b": 9, "c": 6, "d": 4, "e": 3}
    labels = {name: rng.integers(0, size, 500) for name, size in sizes.items()}
    table = panels.ordinary(labels, slopes, rng)
    table |= {"t": rng.normal(size=500), "trend": 0.1 * labels["c"]}
    model = panels.formula(labels, slopes).split(" | ")[0]
    for weights in (None, rng.exponential(size=500)):
        fit = perpend.ols(f"{model} | {absorbed}", table, weights=weights)
        truth = perpend.ols(f"{model} + {STRUCTURES[absorbed]}", table, weights=weights)
        own = [truth.names.index(name) for name in fit.names]
        assert fit.df_resid == truth.df_resid
        assert digits(fit.coef, truth.coef[own]) >= 14
        assert digits(fit.se, truth.se[own]) >= 11
