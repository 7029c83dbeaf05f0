"""A fit with absorbed effects is the fit with dummies."""

import json
import math
import warnings
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import perpend

#: Each bar, with the same effects as dummies.
SPELLINGS = {
    "a": "C(a)",
    "a + b": "C(a) + C(b)",
    "a + b + c": "C(a) + C(b) + C(c)",
    "a:c + b": "C(ac) + C(b)",
    "a[t]": "C(a) + at",
    "a[t] + b": "C(a) + C(b) + at",
}


def close(found, expected, tolerance=1e-9):
    scale = np.abs(np.nan_to_num(expected)).max(initial=1e-3)
    assert_allclose(found, expected, rtol=tolerance, atol=tolerance * scale)


def quietly(function, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", perpend.CollinearityWarning)
        warnings.simplefilter("ignore", perpend.EstimabilityWarning)
        return function(*arguments, **options)


def draw(rng, n):
    """A sparse graph, often with several components and singletons."""
    a = rng.integers(0, rng.integers(3, n // 5), n)
    b = (
        (a // 2 + rng.integers(0, 2, n) * (a % 5 < 3))
        if rng.random() < 0.6
        else rng.integers(0, 9, n)
    )
    a[:2], b[1:3] = [100, 101], [50, 50]
    return with_values(rng, a, b, rng.integers(0, 3, n), rng.integers(0, 6, n))


def draw_survey(rng, n):
    """Many rows in each of a few cells, and a singleton."""
    a, b, c = rng.integers(0, 2, (3, 9 * n))
    a[0] = 100
    return with_values(rng, a, b, c, c * (1 + a))


def draw_panel(rng, n):
    """Units over 4 periods, of which many have the same levels of the other sets."""
    a, t = np.divmod(np.arange(n), 4)
    paths = rng.integers(0, 6, (5, 4))
    return with_values(rng, a, paths[a % 5, t], t % 3, t)


def with_values(rng, a, b, c, t):
    n, table = len(a), {"a": a, "b": b, "c": c, "t": t * 1.0}
    table |= {"x": rng.normal(size=n) + a % 3, "z": rng.normal(size=n) + b, "of_a": np.sin(a)}
    return table | {"y": table["x"] + np.cos(a) + b / 4 + rng.normal(size=n)}


def dummy_design(bar, slopes, table, fitted):
    """The dummies of the fitted levels, and then the slopes' columns."""
    labels = [{**each, "ac": each["a"] * 3 + each["c"]} for each in (table, fitted)]
    columns = []
    for term in SPELLINGS[bar].split(" + "):
        name = term[2:-1] if term != "at" else "a"
        dummies = labels[0][name][:, None] == np.unique(labels[1][name])
        columns.append(dummies * (table["t"][:, None] if term == "at" else 1.0))
    return np.column_stack([*columns, *(table[name] for name in slopes)])


def both_fits(bar, slopes, table, **options):
    absorbed = quietly(perpend.ols, f"y ~ {' + '.join(slopes)} | {bar}", table, **options)
    X = dummy_design(bar, slopes, table, table)
    names = [*(f"d{j}" for j in range(X.shape[1] - len(slopes))), *slopes]
    return absorbed, quietly(perpend.ols, X, table["y"], intercept=False, names=names, **options)


def random_case(seed, draw=draw):
    rng = np.random.default_rng(seed)
    table = draw(rng, int(rng.integers(70, 130)))
    n = len(table["y"])
    bar, slopes = list(SPELLINGS)[seed % 6], ["x", "of_a", "z"] if seed % 5 < 2 else ["x", "z"]
    options = [
        {},
        {"weights": rng.uniform(0.1, 5, n)},
        {"weights": rng.integers(1, 4, n), "weight_kind": "frequency"},
    ][seed // 6 % 3]
    if seed % 7 == 0:
        options["constraints"] = ["x + z = 1", "x = z"][seed % 2]
    return rng, table, bar, slopes, *both_fits(bar, slopes, table, **options)


@pytest.mark.parametrize(
    ("seed", "draw"), [*product(range(72), [draw]), *product(range(18), [draw_survey, draw_panel])]
)
def test_statistics_equal_those_of_the_dummies(seed, draw):
    rng, table, _, slopes, fit, dummies = random_case(seed, draw)
    own = slice(-len(slopes), None)
    assert fit.names == tuple(slopes)
    assert fit.aliased == tuple(name for name in dummies.aliased if name in slopes)
    for member in ("nobs", "rank", "df_model", "df_resid"):
        assert getattr(fit, member) == getattr(dummies, member), member
    scalars = ("rss", "ess", "tss", "r2", "adj_r2", "sigma", "loglik", "aic", "bic", "press")
    for member in (*scalars, "fitted", "residuals", "leverage"):
        close(getattr(fit, member), getattr(dummies, member))
    close(fit.coef, dummies.coef[own])
    close(fit.vcov, dummies.vcov[own, own])
    serial = perpend.HAC(2, time=np.arange(len(table["y"])))
    for cov in ("HC0", "HC2", "HC3", serial)[: 4 - (seed // 6 % 3 == 2)]:
        close(fit.with_cov(cov).se, dummies.with_cov(cov).se[own])
    close(fit.hat.toarray(), dummies.hat.toarray())
    vector = rng.normal(size=len(table["y"]))
    close(vector @ fit.hat, vector @ dummies.hat)
    assert "FAILS" not in list(fit.verify()["status"])


@pytest.mark.parametrize("seed", range(72))
def test_predictions_equal_those_of_the_dummies(seed):
    rng, table, bar, slopes, fit, dummies = random_case(seed)
    n = len(table["y"])
    # The first rows are fitted ones. The others pair levels anew, or break the tie of of_a.
    new = {name: np.tile(values, 3) for name, values in table.items()}
    for name in ("b", "t", "x"):
        new[name][n:] = rng.permutation(new[name][n:])
    new["of_a"][2 * n :: 2] += 0.5
    X = dummy_design(bar, slopes, new, table)
    close(quietly(fit.predict, new), quietly(dummies.predict, X))
    found = quietly(fit.predict_interval, new, weights=2.0)
    expected = quietly(dummies.predict_interval, X, weights=2.0)
    for column in ("fit", "se_fit", "pi_lower"):
        close(found[column], expected[column])
    assert not found["extrapolated"][:n].any()
    assert fit.predict_interval(table | {"x": table["x"] + 50}, weights=2.0)["extrapolated"].all()


@pytest.mark.parametrize("seed", range(36))
def test_effects_add_up_to_the_fit(seed):
    _, table, _, slopes, fit, _ = random_case(seed)
    total = np.column_stack([table[name] for name in slopes]) @ np.nan_to_num(fit.coef)
    for position, (name, effects) in enumerate(fit.effects().items()):
        labels = map("{}:{}".format, table["a"], table["c"]) if ":" in name else table[name[0]]
        rows = [list(effects.index).index(label) for label in labels]
        total += effects["estimate"][rows]
        if "[" in name:
            total += effects["slope_t"][rows] * table["t"]
        firsts = np.unique(effects["component"], return_index=True)[1]
        assert position == 0 or not effects["estimate"][firsts].any()
    close(total, fit.fitted)


@pytest.fixture
def table():
    return draw(np.random.default_rng(3), 150)


def test_the_f_test_and_within_r2_are_against_the_effects_alone(table):
    fit, alone = perpend.ols("y ~ x + z | a + b", table), perpend.ols("y ~ 1 | a + b", table)
    assert alone.names == ()
    close(alone.rss, quietly(perpend.ols, "y ~ C(a) + C(b)", table).rss)
    close(fit.r2_within, 1 - fit.rss / alone.rss)
    close(fit.f_test.statistic, (alone.rss - fit.rss) / 2 / fit.sigma**2)
    close(perpend.compare(alone, fit).statistic, fit.f_test.statistic)
    assert math.isnan(perpend.ols("y ~ x", table).r2_within)


@pytest.mark.parametrize("smaller", ["y ~ x", "y ~ x | a", "y ~ C(b)"])
def test_compare_tests_the_effects(table, smaller):
    small, large = perpend.ols(smaller, table), perpend.ols("y ~ x + z | a + b", table)
    count = small.df_resid - large.df_resid
    close(perpend.compare(small, large).statistic, (small.rss - large.rss) / count / large.sigma**2)
    with pytest.raises(perpend.InputError, match="with_cov"):
        perpend.compare(small, large.with_cov("HC1"))


def test_compare_refuses_other_effects(table):
    with pytest.raises(perpend.InputError, match="not nested"):
        perpend.compare(perpend.ols("y ~ x | c", table), perpend.ols("y ~ x + z | a", table))


@pytest.mark.parametrize("kind", [1, 2, 3])
def test_anova_tests_the_slopes_terms(table, kind):
    found = perpend.ols("y ~ C(c) * x + z | a", table).anova(kind)
    expected = perpend.ols("y ~ C(a) + C(c) * x + z", table).anova(kind)
    rows = [list(expected.index).index(name) for name in found.index]
    assert len(rows) == 5
    for column in ("df", "ss", "f"):
        close(found[column], expected[column][rows])


@pytest.mark.parametrize("cov", ["HC1", perpend.Cluster("a"), perpend.Cluster("a", "b")])
def test_singletons_do_not_change_robust_errors(table, cov):
    fit = perpend.ols("y ~ x + z | a + b", table, cov=cov)
    rest = {name: values[3:] for name, values in table.items()}
    assert (fit.nobs, fit.absorbed["singletons"].sum()) == (150, 3)
    without = perpend.ols("y ~ x + z | a + b", rest, cov=cov)
    close(fit.se, without.se)
    close(fit.p, without.p)


@pytest.mark.parametrize("unit", [1e-30, 1.0, 1e30])
@pytest.mark.parametrize(
    ("column", "relation"),
    [
        (lambda d: np.sin(d["a"]), "effects of 'a'"),
        (lambda d: 1e9 + d["c"], "effects of 'c'"),
        (lambda d: np.sin(d["a"]) + d["c"], "effects of 'a'(,| and) 'c'"),
        (lambda d: d["x"] + d["c"], r".*x \+ effects of 'c'"),
        (lambda d: 3 * d["x"], r"[^']*x"),
    ],
)
def test_the_warning_names_the_set_that_explains_a_column(table, column, relation, unit):
    with pytest.warns(perpend.CollinearityWarning, match=rf"v = {relation}\. "):
        fit = perpend.ols("y ~ x + v | a + c", table | {"v": column(table) * unit})
    assert fit.aliased == ("v",)


def test_a_constraint_identifies_a_column_that_the_effects_explain(table):
    fit = perpend.ols("y ~ x + of_a | a", table, constraints="of_a = 2")
    shifted = perpend.ols("I(y - 2 * of_a) ~ x | a", table)
    close(fit.effects()["a"]["estimate"], shifted.effects()["a"]["estimate"])
    new = table | {"of_a": table["of_a"] + 1}
    close(fit.predict(new), fit.fitted + 2)


@pytest.mark.parametrize("bar", ["day", "word", "flag", "day:word"])
def test_tables_of_effects_export(table, bar):
    day, word = np.datetime64("2020-01-01") + table["c"], np.array(["p", "q"])[table["a"] % 2]
    labels = {"day": day, "word": word, "flag": table["c"] > 0}
    effects = perpend.ols(f"y ~ x | {bar}", table | labels).effects()[bar]
    count = len(effects.index)
    assert len(effects.to_pandas()) == len(effects.to_polars()) == count
    assert len(effects.to_csv().splitlines()) == count + 1
    assert json.dumps(effects.to_dict()).count("2020-01-01") >= ("day" in bar)
    assert ("2020-01-01" in str(effects)) == ("day" in bar)


@pytest.mark.parametrize("chunk_rows", [None, 40])
def test_levels_that_look_alike_give_one_warning(table, tmp_path, chunk_rows):
    place = np.array(["North", "north", "South"])[table["c"]]
    pd.DataFrame(table | {"place": place}).to_csv(tmp_path / "rows.csv", index=False)
    with pytest.warns(perpend.LevelWarning, match="orth' and '.orth' in 'place'") as caught:
        fit = perpend.ols("y ~ x | place", tmp_path / "rows.csv", chunk_rows=chunk_rows)
    assert (len(caught), fit.absorbed["levels"].tolist()) == (1, [3])


@pytest.mark.parametrize(
    ("values", "remedy"),
    [(np.datetime64("2020-01-01") + np.arange(150), "number of days"), (["p", "q"] * 75, "colon")],
)
def test_a_slope_that_is_no_number_gets_advice_for_the_bar(table, values, remedy):
    with pytest.raises(perpend.InputError, match=remedy) as caught:
        perpend.ols("y ~ x | a[t]", table | {"t": values})
    assert "C(t)" not in str(caught.value)


def test_too_few_clusters_may_be_due_to_singletons():
    table = {"y": [1, 2, 4, 3, 5, 9.0], "x": [0, 1, 3, 1, 2, 7.0], "a": [0, 0, 0, 0, 1, 2]}
    with pytest.raises(perpend.InputError, match="'a' has 1 besides singleton rows"):
        perpend.ols("y ~ x | a", table, cov=perpend.Cluster("a"))


def test_levels_without_fitted_rows_are_refused(table):
    weights = np.where(table["a"] == 1, 0.0, 1.0)
    fit = perpend.ols("y ~ x | a", table, weights=weights)
    assert np.array_equal(np.isnan(fit.fitted), weights == 0)
    assert 1 not in list(fit.effects()["a"].index)
    for level in (1, 99, 1000):
        with pytest.raises(perpend.InputError, match=f"'a' has the level {level} in row 1"):
            fit.predict({"x": [0.0, 0.0], "a": [0, level]})


def test_unlinked_levels_give_nan_and_a_warning(table):
    a, b = np.arange(150) % 6, np.arange(150) % 4
    fit = perpend.ols("y ~ x | a + b", table | {"a": a, "b": b})
    with pytest.warns(perpend.EstimabilityWarning, match="first in row 1, .* absorbed effects"):
        found = fit.predict({"x": [0.0, 0.0], "a": [0, 0], "b": [2, 1]})
    assert np.isnan(found).tolist() == [False, True]
    assert fit.effects()["b"]["component"].tolist() == [0, 1, 0, 1]


def test_cross_validation_refits_the_effects(table):
    fit, dummies = both_fits("a + b", ["x", "z"], table)
    for folds in (5, 150):
        close(quietly(fit.cross_validate, folds), quietly(dummies.cross_validate, folds))


def test_results_that_need_too_much_are_errors():
    rng = np.random.default_rng(0)
    table = {name: rng.integers(0, 6000, 60_000) for name in "ab"}
    table |= {"x": rng.normal(size=60_000), "y": rng.normal(size=60_000)}
    fit = perpend.ols("y ~ x | a + b", table, cov="HC1")
    for read in (lambda: fit.leverage, lambda: fit.press, lambda: fit.with_cov("HC3")):
        with pytest.raises(perpend.InputError, match="at most 5000"):
            read()
    with pytest.raises(perpend.InputError, match="with_cov"):
        fit.predict_interval(table)
    assert list(fit.verify()["applies"]).count(False) == 1
