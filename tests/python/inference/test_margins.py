"""Adjusted means and their comparisons, against closed forms and brute-force grids."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import perpend

pytestmark = pytest.mark.filterwarnings("ignore::perpend.CollinearityWarning")
FORMULA = "y ~ g * h + g * x + I(x**2) + log(z)"


def experiment(n=90, seed=3):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "g": rng.choice(list("abcd"), n, p=[0.2, 0.35, 0.25, 0.2]),
            "h": rng.choice(list("pqr"), n),
            "x": rng.normal(size=n),
            "z": rng.uniform(1, 4, n),
            "w": rng.uniform(0.5, 3, n),
        }
    )
    data["y"] = data.x + 0.4 * data.x**2 + (data.g == "b") * 0.7 + rng.normal(size=n)
    return data.assign(firm=np.arange(n) % 9, dose=rng.choice([0, 5, 20], n), treated=data.z > 2)


DATA = experiment()
EMPTY_CELL = DATA[(DATA.g != "c") | (DATA.h != "q")]


def assert_same(found, expected, rtol=1e-10):
    assert found.index == expected.index
    for name in ("estimate", "se", "ci_lower"):
        assert_allclose(found[name], expected[name], rtol=rtol)


def test_one_way_means_are_the_weighted_cell_means():
    fit = perpend.ols("y ~ g", DATA, weights="w")
    totals = DATA.groupby("g").w.sum()
    table = fit.means("g")
    assert table.index == tuple("abcd")
    assert table.columns == ("estimate", "se", "ci_lower", "ci_upper")
    assert_allclose(table["estimate"], (DATA.y * DATA.w).groupby(DATA.g).sum() / totals, 1e-13)
    assert_allclose(table["se"], fit.sigma / np.sqrt(totals), 1e-13)


def test_other_categories_are_averaged_evenly():
    fit, cells = perpend.ols("y ~ g * h", DATA), DATA.groupby(["h", "g"]).y
    table = fit.means("g")
    assert_allclose(table["estimate"], cells.mean().groupby("g").mean(), 1e-13)
    assert_allclose(table["se"], fit.sigma * np.sqrt((1 / cells.size()).groupby("g").sum()) / 3)
    by = fit.means("g", by="h")
    assert list(zip(by["h"], by.index, strict=True)) == list(cells.mean().index)
    assert_allclose(by["estimate"], cells.mean(), 1e-12)
    assert fit.means("h:g").index[1] == "p:b"
    assert_allclose(fit.means(["h", "g"])["estimate"], cells.mean(), 1e-12)


@pytest.mark.parametrize(
    "formula",
    [
        FORMULA,
        "y ~ 0 + g:h + g:bs(x, df=4) + poly(z, 2):x",
        "y ~ C(g, Sum) * C(h, Helmert) + scale(x):C(g, Treatment('c')) + cr(z, df=3)",
        "y ~ g + I((h == 'p') * x) + C(dose) + I(dose * z)",
        "y ~ g * np.maximum(x, 0) + np.isin(h, ['p', 'r']) + treated",
    ],
)
def test_means_are_averages_of_predictions_on_the_grid(formula):
    fit = perpend.ols(formula, DATA)
    grid = pd.DataFrame(itertools.product("abcd", "pqr", [0, 5, 20]), columns=["g", "h", "dose"])
    grid = grid.assign(x=DATA.x.mean(), z=DATA.z.mean(), treated=DATA.treated.mean())
    assert_allclose(fit.means("g")["estimate"], fit.predict(grid).reshape(4, -1).mean(axis=1))
    moved = fit.predict(grid.assign(x=0.5)[grid.h != "q"]).reshape(4, -1).mean(axis=1)
    table = fit.means("g", at={"x": 0.5, "h": ["p", "r"], "g": ["d", "a"]})
    assert_allclose(table["estimate"], moved[[3, 0]])
    differences = fit.pairwise("g", at={"x": 0.5, "h": ["p", "r"]}, control="a")
    assert_allclose(differences["estimate"], moved[1:] - moved[0])


def test_weighted_comparisons_agree_with_emmeans_and_multcomp():
    # The numbers are from emmeans 1.8.4 and multcomp's glht, on R's lm.
    fit = perpend.ols(FORMULA, DATA, weights="w")
    assert_allclose(
        fit.means("g")["estimate"],
        [-0.088594671676, 0.86337200562, 0.16156728747, 0.28065484871],
        1e-10,
    )
    assert_allclose(
        fit.means("g")["se"], [0.27402793208, 0.2185947863, 0.20696805529, 0.2642978377], 1e-10
    )
    table = fit.pairwise("g")
    assert table.index == ("b - a", "c - a", "d - a", "c - b", "d - b", "d - c")
    assert_allclose(
        table["p"],
        [0.02755055765, 0.8706392843, 0.7451219533, 0.062603633625, 0.2743371898, 0.98172900686],
        atol=1e-8,
    )
    assert_allclose(
        table["ci_upper"],
        [1.8265721742, 1.1121166395, 1.3324567297, 0.025628430253, 0.2612308618, 0.95193283744],
        atol=1e-8,
    )
    assert_allclose(
        fit.pairwise("g", adjust="holm")["p"],
        [
            0.032985055713,
            0.95013983601,
            0.95013983601,
            0.066669802392,
            0.29415446127,
            0.95013983601,
        ],
        atol=1e-10,
    )
    assert_allclose(fit.pairwise("g", control="b")["p"], [0.01554, 0.03677, 0.18508], atol=1e-4)


def test_an_empty_cell_gives_nan_with_the_reason():
    fit = perpend.ols("y ~ g * h + x", EMPTY_CELL)
    means, pairs = fit.means("g"), fit.pairwise("g")
    assert np.isnan(means["estimate"]).tolist() == [False, False, True, False]
    assert "not estimable" in means.notes[-1]
    assert_allclose(
        pairs["p"],
        [0.044242250513, np.nan, 0.61219957179, np.nan, 0.55821687094, np.nan],
        atol=1e-8,
    )
    assert np.isnan(fit.means("g", by="h")["se"]).nonzero()[0].tolist() == [6]
    assert np.isnan(fit.pairwise("g", control="c")["p"]).all()
    assert np.isfinite(fit.means("g", at={"h": ["p", "r"]})["se"]).all()
    assert fit.test("g:h").p == pytest.approx(fit.anova()["p"][3])


@pytest.mark.parametrize("collinear", ["drop", "min_norm"])
def test_what_is_estimable_does_not_depend_on_redundant_columns(collinear):
    data = DATA.assign(copy=DATA.h)
    full = perpend.ols("y ~ g * x + h + poly(x, 2)", data, collinear=collinear)
    lean = perpend.ols("y ~ g * x + h + I(x**2)", data)
    assert_same(full.means("g"), lean.means("g"))
    assert_same(full.slopes("x", by="g"), lean.slopes("x", by="g"))
    twice = perpend.ols("y ~ g + h + copy", data, collinear=collinear)
    assert_same(twice.means("g"), perpend.ols("y ~ g + h", data).means("g"))
    assert np.isnan(twice.pairwise("h")["estimate"]).all()


@pytest.mark.parametrize(
    "cov", ["HC3", perpend.Cluster("firm"), perpend.Cluster("firm", kind="CR2")]
)
def test_comparisons_follow_the_covariance(cov):
    fit = perpend.ols("y ~ g + h + x", DATA, cov=cov)
    text = "g[T.b] - g[T.a], g[T.c] - g[T.a], g[T.d] - g[T.a]"
    for adjust in ("none", "holm", "bonferroni"):
        found = fit.pairwise("g", control="a", adjust=adjust)
        expected = fit.contrast(text, adjust=adjust)
        assert found.columns == expected.columns
        for name in found.columns:
            assert_allclose(found[name], expected[name], 1e-12)
    plain, bonferroni = fit.contrast(text), fit.contrast(text, adjust="bonferroni")
    for name in ("p", "ci_upper"):
        assert (plain[name] < fit.pairwise("g", control="a")[name]).all()
        assert (fit.pairwise("g", control="a")[name] <= bonferroni[name]).all()
        assert (plain[name] < fit.pairwise("g")[name][:3]).all()


def test_holm_steps_down():
    fit = perpend.ols("y ~ x + z + w", DATA)
    p = fit.contrast("x, z, w")["p"]
    low, middle, high = np.sort(p)
    expected = np.minimum([3 * low, max(3 * low, 2 * middle), max(3 * low, 2 * middle, high)], 1)
    assert_allclose(fit.contrast("x, z, w", adjust="holm")["p"][np.argsort(p)], expected)


def test_differences_keep_their_digits_beside_a_large_mean():
    data = DATA.assign(y=np.round(DATA.y * 1024) / 1024)
    shifted = data.assign(y=data.y + 2.0**40 * (data.g != "a"))
    found, expected = (perpend.ols("y ~ g + x", each).pairwise("g") for each in (shifted, data))
    assert_allclose(found["estimate"][3:], expected["estimate"][3:], 1e-11)


def test_frequencies_repeat_rows_and_weight_zero_removes_them():
    counts = np.arange(len(DATA)) % 3
    fit = perpend.ols(FORMULA, DATA, weights=counts, weight_kind="frequency")
    repeated = perpend.ols(FORMULA, DATA.loc[DATA.index.repeat(counts)])
    assert_same(fit.means("g"), repeated.means("g"))
    assert_same(fit.slopes("x", by="h"), repeated.slopes("x", by="h"))


UNBALANCED = DATA.assign(
    firm=np.minimum(DATA.firm, 5), year=np.random.default_rng(1).choice([0, 1, 1, 3], len(DATA))
)


@pytest.mark.parametrize("options", [{}, {"sigma": 2.0}, {"weights": "w"}])
@pytest.mark.parametrize(
    ("effects", "dummies"),
    [
        ("firm", "C(firm)"),
        ("firm + year", "C(firm) + C(year)"),
        ("firm[z] + year", "C(firm) * z + C(year)"),
        ("h[year] + year", "h + C(year) + h:year"),
        ("h:year", "h * C(year)"),
    ],
)
@pytest.mark.filterwarnings("ignore::perpend.CollinearityWarning")
def test_means_with_absorbed_effects_are_those_with_dummies(effects, dummies, options, tmp_path):
    expected = perpend.ols(f"y ~ g + x + {dummies}", UNBALANCED, **options).means("g")
    assert np.isfinite(expected["se"]).all()
    UNBALANCED.to_csv(tmp_path / "data.csv", index=False)
    for source, chunks in (UNBALANCED, {}), (tmp_path / "data.csv", {"chunk_rows": 16}):
        found = perpend.ols(f"y ~ g + x | {effects}", source, **options, **chunks).means("g")
        for column in "estimate", "se", "ci_lower":
            assert_allclose(found[column], expected[column], 1e-11)


@pytest.mark.parametrize("effects", ["firm + sector", "firm:sector"])
def test_an_average_of_effects_that_the_rows_do_not_determine_is_nan(effects):
    data = UNBALANCED.assign(sector=UNBALANCED.firm < 2)
    found = perpend.ols(f"y ~ g + x | {effects}", data).means("g")
    assert np.isnan([found["estimate"], found["se"]]).all()
    assert "do not determine the average" in found.notes[-1]


def test_means_with_absorbed_effects_say_what_they_lack(tmp_path):
    fit = perpend.ols("y ~ g + x | firm", DATA)
    robust = fit.with_cov(perpend.Cluster("firm")).means("g")
    assert_allclose(robust["estimate"], fit.means("g")["estimate"], 1e-14)
    assert np.isnan(robust["se"]).all() and "pairwise gives" in robust.notes[-1]
    explained = perpend.ols("y ~ g + x | firm", DATA.assign(g=list("abc") * 30))
    assert np.isnan(explained.means("g")["estimate"]).all()
    with pytest.raises(perpend.InputError, match="absorbed set"):
        perpend.ols("y ~ g + I(x**2) | firm[x]", DATA).means("g", at={"x": 1})
    fit.save(tmp_path / "model.json")
    with pytest.raises(perpend.InputError, match="a mean with absorbed effects"):
        perpend.load(tmp_path / "model.json").means("g")


def test_means_with_instruments_and_absorbed_effects_are_those_with_dummies():
    absorbed = perpend.iv("y ~ g + [x ~ z + w] | firm", DATA).means("g")
    assert_same(absorbed, perpend.iv("y ~ g + C(firm) + [x ~ z + w]", DATA).means("g"))


def test_absorbed_effects_cancel_in_differences_and_slopes():
    absorbed, dummies = (perpend.ols(f"{FORMULA} {tail}", DATA) for tail in ("| firm", "+ C(firm)"))
    assert_same(absorbed.pairwise("g", by="h"), dummies.pairwise("g", by="h"))
    assert_same(absorbed.slopes("x", by="g"), dummies.slopes("x", by="g"))
    with pytest.raises(perpend.InputError, match="absorbed set"):
        absorbed.pairwise("firm")
    with pytest.raises(perpend.InputError, match="absorbed set"):
        perpend.ols("y ~ I(x**2) | firm[x]", DATA).slopes("x")
    explained = perpend.ols("y ~ g + x | firm", DATA.assign(g=list("abc") * 30))
    assert np.isnan(explained.pairwise("g")["estimate"]).all()


def test_every_route_gives_the_same_answers():
    dask = pytest.importorskip("dask.dataframe")
    data = DATA.assign(x=DATA.x.mask(DATA.index == 4))
    formula = "y ~ g * x + I((h == 'p') * z) + x:z + log(z) + treated"
    expected = perpend.ols(formula, data.dropna())
    doubled = pd.concat([data.assign(part=0), experiment(seed=4).assign(part=1)])
    for fit in (
        perpend.ols(formula, data, missing="drop"),
        perpend.ols(formula, dask.from_pandas(data, npartitions=3), missing="drop"),
        pickle.loads(pickle.dumps(perpend.ols(formula, data, missing="drop"))),
        perpend.ols_by(formula, doubled, by="part", missing="drop")[0],
        perpend.ols_many(formula.replace("y", "w + y", 1), data, missing="drop")["y"],
    ):
        assert_same(fit.means("g", by="treated"), expected.means("g", by="treated"))
        assert_same(fit.slopes("z", by=["h", "g"]), expected.slopes("z", by=["h", "g"]))


@pytest.mark.parametrize("terms", ["x", "x + I(x**2)", "x + g:x"])
def test_a_fit_with_instruments_has_the_same_answers(terms, tmp_path):
    # Variables that are their own instruments give the ordinary fit.
    data = {name: DATA[name].to_numpy().copy() for name in "ygxz"} | {"u": DATA.x.to_numpy()}
    formula = f"y ~ g + z + [{terms} ~ {terms.replace('x', 'u')}]"
    fit, expected = perpend.iv(formula, data), perpend.ols(f"y ~ g + z + {terms}", data)
    assert_same(fit.slopes("x"), expected.slopes("x"))
    fit.save(tmp_path / "model.json")
    assert_same(perpend.load(tmp_path / "model.json").means("g"), expected.means("g"))
    edited = perpend.iv(formula, data)
    data["x"] += 1
    with pytest.raises(perpend.InputError, match="changed after the fit"):
        edited.means("g")


def test_a_loaded_model_answers_what_needs_no_rows(tmp_path):
    fit = perpend.ols(f"{FORMULA} + treated", DATA, cov="HC1")
    fit.save(tmp_path / "model.json")
    loaded = perpend.load(tmp_path / "model.json")
    assert_same(loaded.means("g", by="treated"), fit.means("g", by="treated"))
    assert_same(loaded.pairwise("g", by="h"), fit.pairwise("g", by="h"))
    assert_same(loaded.slopes("x", "g", {"x": 1}), fit.slopes("x", "g", {"x": 1}))
    with pytest.raises(perpend.InputError, match=r"without a value in at= for 'g' and 'x'.*loaded"):
        loaded.slopes("x")


def test_a_number_with_two_values_has_a_mean_at_each():
    columns = DATA[["treated", "x"]].astype(float)
    for fit in (perpend.ols("y ~ treated + x", DATA), perpend.ols(columns, DATA.y)):
        table = fit.means("treated")
        assert_allclose(table["estimate"], fit.predict({"treated": [0, 1], "x": DATA.x.mean()}))
        assert fit.pairwise("treated")["p"][0] == pytest.approx(fit["treated"].p)
    summed = perpend.Accumulator().update(columns, DATA.y).fit()
    assert_allclose(summed.pairwise("treated", at={"treated": [0, 1]})["se"], fit.se[1])
    with pytest.raises(perpend.InputError, match=r"without a value in at=, 'x' .* Accumulator"):
        summed.means("treated", at={"treated": [0, 1]})


def test_dates_are_held_at_their_mean_and_their_categories_averaged():
    data = DATA.assign(day=pd.date_range("2024-01-01", periods=len(DATA)))
    fit = perpend.ols("y ~ g + days(day) + C(weekday(day))", data)
    same = data.assign(t=data.index, weekday=data.day.dt.day_of_week)
    plain = perpend.ols("y ~ g + t + C(weekday)", same)
    assert_same(fit.means("g"), plain.means("g"))
    assert_same(fit.means("C( weekday(day) )"), plain.means("weekday"))
    found = fit.means("g", at={"day": "2024-01-10"})["estimate"]
    assert_allclose(found, fit.predict({"g": list("abcd"), "day": "2024-01-10"}))


@pytest.mark.parametrize("term", ["days(wait)", "C(wait)"])
def test_a_duration_in_nanoseconds_stays_a_duration(term):
    fit = perpend.ols(f"y ~ g + {term}", DATA.assign(wait=pd.to_timedelta(DATA.dose, unit="D")))
    found = fit.means("g", at={"wait": np.array([5], "m8[D]").astype("m8[ns]")})
    assert_same(found, fit.means("g", at={"wait": pd.Timedelta(days=5)}))


def test_variables_behind_code_are_found_or_refused():
    ranked = pd.Categorical(DATA.h, ["r", "p", "q"], ordered=True)
    data = DATA.assign(**{"my g": DATA.g}, h=ranked, start=2**61 + DATA.firm)
    data["end"] = data.start + data.dose
    fit = perpend.ols("y ~ Q('my g') + I(h >= 'p') + C(x > 0)", data)
    assert fit.means("my g").index == tuple("abcd")
    assert fit.means("h").index == tuple("rpq")
    assert_allclose(fit.pairwise("x", at={"x": [-1, 1]})["estimate"], fit.coef[-1])
    with pytest.raises(perpend.InputError, match="name that category"):
        fit.means("x")
    with pytest.raises(perpend.InputError, match="no level 's' in the fitted rows"):
        perpend.ols("y ~ g + I(h == 'p')", DATA).means("g", at={"h": "s"})
    with pytest.raises(perpend.InputError, match="round away"):
        perpend.ols("y ~ g + I(end - start)", data).means("g")


def test_many_additive_categories_make_no_large_grid():
    rng = np.random.default_rng(0)
    data = {f"f{k}": rng.choice(list("abcd"), 400) for k in range(40)}
    fit = perpend.ols("y ~ .", data | {"y": rng.normal(size=400)})
    assert_allclose(np.diff(fit.means("f0")["estimate"])[0], fit["f0[T.b]"].estimate)


@pytest.mark.parametrize("formula", ["y ~ g + x", "y ~ g + x:z"])
def test_edited_data_are_refused(formula):
    data = {name: DATA[name].to_numpy().copy() for name in "ygxz"}
    fit = perpend.ols(formula, data)
    data["x"] += 1
    with pytest.raises(perpend.InputError, match="changed after the fit"):
        fit.means("g")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.means("G"), "did you mean 'g'"),
        (lambda fit: fit.means("y"), "no variable of the model"),
        (lambda fit: fit.means("x"), "choose its values"),
        (lambda fit: fit.means("g", by="g"), "named twice"),
        (lambda fit: fit.means("g", at={"h": "s"}), "no level 's'"),
        (lambda fit: fit.means("g", at={"x": []}), "a list of values"),
        (lambda fit: fit.means("g", at={"x": np.nan}), "none missing"),
        (lambda fit: fit.means("g", at={"x": np.inf}), "not finite"),
        (lambda fit: fit.means("g", at={"x": "high"}), "'high'"),
        (lambda fit: fit.means("g", at={"x": 1e200}), "no value at x = 1e.200"),
        (lambda fit: fit.means("g", at={"z": -1}), "no value at z = -1"),
        (lambda fit: fit.means("g", level=95), "between 0 and 1"),
        (lambda fit: fit.pairwise("g", adjust="scheffe"), "must be one of"),
        (lambda fit: fit.pairwise("g", adjust="dunnett"), "control="),
        (lambda fit: fit.pairwise("g", control="e"), "the levels of 'g' are"),
        (lambda fit: fit.pairwise("g", at={"g": "a"}), "nothing can be compared"),
        (lambda fit: fit.pairwise("x", at={"x": range(2000)}), "too many"),
        (lambda fit: fit.contrast("x", adjust="tukey"), "must be one of"),
        (lambda fit: fit.slopes("g"), "use pairwise"),
    ],
)
def test_bad_requests_say_what_is_wrong(call, message):
    with pytest.raises(perpend.InputError, match=message):
        call(perpend.ols(FORMULA, DATA))


def test_families_of_intervals_cover_together():
    rng, draws = np.random.default_rng(7), 400
    g = np.repeat(list("abcd"), 4)
    noise = {f"y{k}": rng.normal(size=16) for k in range(draws)}
    fits = perpend.ols_many(f"{' + '.join(noise)} ~ g", noise | {"g": g})
    for options in ({}, {"control": "a"}):
        tables = [fits[name].pairwise("g", level=0.8, **options) for name in noise]
        covered = [((t["ci_lower"] < 0) & (t["ci_upper"] > 0)).all() for t in tables]
        assert covered == [(table["p"] > 0.2).all() for table in tables]
        assert abs(np.mean(covered) - 0.8) < 3 * np.sqrt(0.8 * 0.2 / draws)
