"""The interface of `iv`: its formulas, its errors, the members of its result, and its routes."""

import json
import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import perpend
from perpend._cli.main import main
from support import members
from support.formula_routes import ROUTES, source
from support.instrumented import ExactIV, dummies, table

FORMULA = "y ~ x + [d1 + d2 ~ z1 + z2 + z3]"
ANSWERED = {
    *("names", "coef", "se", "t", "p", "vcov", "aliased", "null_space", "condition_number"),
    *("nobs", "rank", "df_model", "df_resid", "dropped_rows", "absorbed", "f_test"),
    *("sigma", "sigma_mle", "rss", "ess", "tss", "r2", "adj_r2", "r2_within"),
    *("loglik", "aic", "bic", "fitted", "residuals", "conf_int", "coefficients", "effects"),
    *("summary", "to_dict", "contrast", "test", "with_cov", "simulate", "predict", "score"),
    *("plot", "report", "save", "goodness_of_fit", "means", "pairwise", "slopes", "delta"),
    "active",
}


@pytest.fixture(scope="module")
def data():
    return table()


def assert_same(fit, expected, rtol=1e-11):
    assert (fit.names, fit.nobs, fit.df_resid) == (expected.names, expected.nobs, expected.df_resid)
    for name in ("coef", "se", "r2"):
        assert_allclose(getattr(fit, name), getattr(expected, name), rtol)


def assert_same_tests(fit, expected):
    found = (each.instrument_tests()["statistic"] for each in (fit, expected))
    assert_allclose(*found, 1e-9)


def test_every_member_is_right_or_refused(data):
    fit = perpend.iv(FORMULA, data)
    new = data[["x", "d1", "d2"]]
    values, refusals = members.walk(fit, new, data.y)
    assert set(values) == ANSWERED
    assert all("instruments" in message for message in refusals.values())

    W, D = np.column_stack([np.ones(len(data)), data.x]), data[["d1", "d2"]]
    truth, X = ExactIV(W, D, data[["z1", "z2", "z3"]], data.y), np.column_stack([W, D])
    tss, se = ((data.y - data.y.mean()) ** 2).sum(), truth.errors()
    instruments = np.column_stack([W, data[["z1", "z2", "z3"]]])
    fits = instruments @ np.linalg.lstsq(instruments, X)[0]
    expected = {
        **dict.fromkeys(["fitted", "predict"], X @ truth.coef),
        "residuals": data.y - X @ truth.coef,
        "t": truth.coef / se,
        "vcov": np.linalg.inv(fits.T @ fits) * truth.rss / 86,
        "condition_number": np.linalg.cond(fits / np.linalg.norm(fits, axis=0)),
        "sigma": (truth.rss / 86) ** 0.5,
        "sigma_mle": (truth.rss / 90) ** 0.5,
        "tss": tss,
        "ess": tss - truth.rss,
        "r2": 1 - truth.rss / tss,
        "adj_r2": 1 - truth.rss / 86 / (tss / 89),
        **dict.fromkeys(["loglik", "aic", "bic", "r2_within"], np.nan),
    }
    for name, value in expected.items():
        assert_allclose(values[name], value, 1e-10, err_msg=name)
    assert (values["rank"], values["df_model"], values["df_resid"]) == (4, 3, 86)
    assert_allclose(values["contrast"]["se"], se[-1], 1e-12)
    assert_allclose(values["test"].statistic, truth.f(1), 1e-12)
    assert_allclose(values["score"].rmse, (truth.rss / 90) ** 0.5, 1e-12)
    assert_allclose(fit.simulate(20_000, seed=0).std(axis=0), se, 0.03)
    assert "Two-stage least squares" in values["summary"]
    assert "Log-likelihood" not in values["summary"]
    assert "overidentification" in values["report"]
    assert "Type II" not in values["report"]
    assert values["to_dict"]["instruments"] == ["z1", "z2", "z3"]


@pytest.mark.parametrize(
    "call",
    [
        lambda fit: fit.with_cov("HC2"),
        lambda fit: fit.with_cov("HC3"),
        lambda fit: fit.with_cov(perpend.Cluster("firm", kind="CR2")),
        lambda fit: fit.with_cov(perpend.Cluster("firm", kind="CR3")),
        lambda fit: fit.with_cov(perpend.DriscollKraay("year")),
        lambda fit: fit.with_cov("HC1").bootstrap("d1 = 0"),
        lambda fit: perpend.compare(fit, fit),
        lambda fit: perpend.diagnostics.durbin_watson(fit),
        *(
            lambda fit, kind=kind: fit.plot(kind, ax=Figure().subplots())
            for kind in ("qq", "scale_location", "leverage", "added_variable", "fit", "projection")
        ),
    ],
)
def test_what_assumes_least_squares_is_refused(data, call):
    with pytest.raises(perpend.InputError, match="with instruments"):
        call(perpend.iv(FORMULA, data))


def test_absorbed_effects_give_the_members_of_the_model_with_dummies(data):
    data = data.drop(index=range(1, 6))  # The first firm is left with a singleton.
    fit = perpend.iv(FORMULA + " | firm", data, weights="w")
    full = perpend.iv(FORMULA + " + C(firm)", data, weights="w")
    for name in ("r2", "adj_r2", "sigma", "df_resid", "fitted"):
        assert_allclose(getattr(fit, name), getattr(full, name), 1e-11, err_msg=name)
    assert_same_tests(fit, full)
    assert_allclose(fit.r2_within, 1 - fit.rss / perpend.ols("y ~ 1 | firm", data, weights="w").rss)
    effects = fit.effects()["firm"]["estimate"]
    assert_allclose(effects[data.firm] + data[list(fit.names)] @ fit.coef, fit.fitted, 1e-10)
    assert_allclose(fit.predict(data[["firm", *fit.names]]), fit.fitted, 1e-12)
    assert_same(perpend.iv(FORMULA, data, weights="w", absorb="firm"), fit)


def test_categories_and_transforms_work_in_every_part(data):
    data = data.assign(h=np.where(data.d1 + data.z1 > 0, "high", "low"))
    formula = "exp(y / 9) ~ C(year) + x + [h + h:x + center(d2) ~ g + poly(z3, 2) + z1 + z1:x]"
    fit, low = perpend.iv(formula, data), (data.h == "low") * 1.0
    assert fit.names[-3:] == ("h[T.low]", "center(d2)", "h[T.low]:x")
    W = np.column_stack([dummies(data.year), data.x])
    D = np.column_stack([low, data.d2, low * data.x])
    Z = np.column_stack([dummies(data.g)[:, 1:], data.z3, data.z3**2, data.z1, data.z1 * data.x])
    truth = ExactIV(W, D, Z, np.exp(data.y / 9))
    assert_allclose(fit.coef[-4:], truth.coef[-4:], 1e-10)
    assert_allclose(fit.se[-4:], truth.errors()[-4:], 1e-10)
    assert_allclose(fit.predict(data[["year", "x", "h", "d2"]][:7]), fit.fitted[:7], 1e-12)
    first = fit.first_stage["h[T.low]:x"]
    assert_allclose(first.fitted + first.residuals, D[:, 2], atol=1e-13)
    assert_allclose(first.predict(data[:7]), first.fitted[:7], 1e-12)


@pytest.mark.parametrize("bar", ["", " | year"])
def test_a_first_stage_is_the_fit_that_ols_gives(data, bar):
    options = {"weights": "w", "cov": perpend.Cluster("firm")}
    data = data.assign(region=data.firm % 3)
    fit = perpend.iv("y ~ x + [d1 + d2 ~ z1 + z3 + C(region)]" + bar, data, **options)
    first = fit.first_stage["d2"]
    expected = perpend.ols("d2 ~ x + z1 + z3 + C(region)" + bar, data, **options)
    assert str(first.summary()) == str(expected.summary())
    skip = ("report", "plot")
    found, wanted = (members.walk(each, data[:5], skip=skip) for each in (first, expected))
    assert found[1] == wanted[1]
    for name in ("vcov", "leverage", "residuals", "press", "predict"):
        assert_allclose(found[0][name], wanted[0][name], 1e-9, err_msg=name)
    # The regions lie within the clusters, but are no effects of the model itself.
    by_hand = data.assign(r1=(data.region == 1) * 1.0, r2=(data.region == 2) * 1.0)
    formula = "y ~ x + [d1 + d2 ~ z1 + z3 + r1 + r2]" + bar
    assert_same(fit, perpend.iv(formula, by_hand, **options))


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ [d1+d2~z1+z2+z3] + x",
        "y ~ 1 + x + [d1 + d2 ~ 1 + x + z1 + z2 + z3]",
        "y ~ . + [d1 + d2 ~ z1 + z2 + z3] - u - g - w - firm - year",
        "y ~ x + [`d1` + d2 ~ z1 + (z2 + z3)]",
    ],
)
def test_spellings_of_one_model(data, formula):
    assert_same(perpend.iv(formula, data), perpend.iv(FORMULA, data))


def test_without_an_intercept_r2_is_centred_only_if_the_model_spans_a_constant(data):
    spanning, expected = (perpend.iv(f"y ~ {c} + g + [d1 ~ z1 + z2]", data) for c in (0, 1))
    assert_allclose([spanning.r2, spanning.f_test.p], [expected.r2, expected.f_test.p], 1e-9)
    fit = perpend.iv("y ~ 0 + x + [d1 ~ z1 + g]", data)
    assert_allclose(fit.r2, 1 - fit.rss / (data.y**2).sum(), 1e-12)
    assert_allclose(fit.f_test.statistic, fit.test("x = 0, d1 = 0").statistic, 1e-11)


def test_a_row_that_lacks_anything_is_dropped(data):
    holed = data.copy()
    for row, name in enumerate(["y", "x", "d2", "z3", "w", "firm"]):
        holed[name] = holed[name].where(holed.index != 10 * row)
    options = {"weights": "w", "cov": perpend.Cluster("firm")}
    with pytest.raises(perpend.InputError, match=r"'d2' is missing.* row 20"):
        perpend.iv(FORMULA, data.assign(d2=holed.d2))
    fit = perpend.iv(FORMULA, holed, missing="drop", **options)
    expected = perpend.iv(FORMULA, holed.dropna(), **options)
    assert_same(fit, expected)
    assert_same_tests(fit, expected)
    assert_array_equal(fit.dropped_rows, range(0, 60, 10))
    assert_array_equal(np.flatnonzero(np.isnan(fit.residuals)), range(0, 60, 10))


@pytest.mark.parametrize("cov", ["classical", "HC1", perpend.Cluster("firm")])
def test_frequency_weights_repeat_rows(data, cov):
    counts, formula = np.arange(len(data)) % 4, "y ~ x + [d1 ~ z1 + z2] | year"
    fit = perpend.iv(formula, data, weights=counts, weight_kind="frequency", cov=cov)
    expected = perpend.iv(formula, data.loc[data.index.repeat(counts)], cov=cov)
    assert_same(fit, expected)
    assert_same_tests(fit, expected)
    assert_allclose(fit.anderson_rubin()["ci_lower"], expected.anderson_rubin()["ci_lower"])


@pytest.mark.parametrize("bar", ["", " | year"])
def test_an_aliased_exogenous_column_is_dropped(data, bar, tmp_path):
    data = data.assign(size=data.firm**2)
    with pytest.warns(perpend.CollinearityWarning, match="leaves out 'size'"):
        fit = perpend.iv("y ~ size + C(firm) + [d1 ~ z1 + g]" + bar, data, cov="HC1")
    expected = perpend.iv("y ~ C(firm) + [d1 ~ z1 + g]" + bar, data, cov="HC1")
    assert fit.aliased == ("size",)
    assert_allclose(fit.se[~np.isnan(fit.coef)], expected.se, 1e-11)
    assert_same_tests(fit, expected)
    fit.save(tmp_path / "model.json")
    assert_allclose(perpend.load(tmp_path / "model.json").predict(data), expected.fitted, 1e-10)
    with pytest.raises(perpend.RankError, match="not estimable"):
        fit.contrast("size")
    with pytest.raises(perpend.RankError, match="size = "):
        perpend.iv("y ~ size + C(firm) + [d1 ~ z1]" + bar, data, collinear="raise")


def test_a_category_of_instruments_may_lose_levels_to_the_effects(data):
    data = data.assign(court=data.firm // 5)
    with pytest.warns(perpend.CollinearityWarning, match=r"explain the instruments 'C\(firm\)"):
        fit = perpend.iv("y ~ x + [d1 ~ C(firm)] | court", data)
    Z = np.delete(dummies(data.firm), [0, 5, 10], axis=1)
    truth = ExactIV(np.column_stack([dummies(data.court), data.x]), data.d1, Z, data.y)
    assert_allclose(fit.se, truth.errors()[-2:], 1e-12)
    assert list(fit.instrument_tests()["df1"]) == [12, 1, 11]


def test_first_stages_with_dependent_or_no_residuals(data):
    # Experience is age less schooling, so the two have the same residuals.
    data = data.assign(school=data.d1.round(), age=data.year + 30.0)
    fit = perpend.iv("y ~ [school + I(age - school) ~ z1 + age]", data)
    expected = perpend.iv("y ~ age + [school ~ z1]", data)
    assert_allclose(*(each.instrument_tests()["p"][-2] for each in (fit, expected)), 1e-10)
    exact = perpend.iv("y ~ x + [I(0.1 * z1 + z2) ~ z1 + z2]", data)
    assert_same(exact, perpend.ols("y ~ x + I(0.1 * z1 + z2)", data))
    assert np.isnan(exact.instrument_tests()["p"][:2]).all()
    perfect = perpend.iv("I(1 + 0.3 * d1 - x) ~ x + [d1 ~ z1 + z2]", data)
    assert_allclose(perfect.coef, [1, -1, 0.3], 1e-14)
    assert np.isnan([*perfect.p, *perfect.instrument_tests()["p"][1:]]).all()
    with pytest.raises(perpend.InputError, match="the fit is perfect"):
        perfect.anderson_rubin()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + [d1 + d2 ~ z1]", r"too few instruments: 2 .*'d1', 'd2'.* 1 instrument \('z1'"),
        ("y ~ x + [g ~ z1]", r"too few instruments: 2 .*'g\[T.b\]'"),
        ("y ~ x + [d1 ~ z1 + z2 + I(z1 - 2 * z2)]", r"explain the instrument 'I\(z1 - 2 \* z2\)'"),
        ("y ~ x + [d1 ~ I(3 * x)]", r"I\(3 \* x\) = 3 ?\*? ?x"),
        ("y ~ x + [d1 ~ z1 + I(firm**2)] | firm", "effects of 'firm'"),
        ("y ~ x + [d1 ~ x]", "instrument 'x' is also an exogenous term"),
        ("y ~ x + [d1 + I(d1 * 0.1) ~ z1 + z2]", r"do not identify 'I\(d1 \* 0.1\)'.*'d1'"),
        ("y ~ x + [I(firm / 7) ~ z1] | firm", r"do not identify 'I\(firm / 7\)'.*absorbed effects"),
        ("y ~ [I(year % 2) ~ firm]", "do not identify"),
        ("y ~ x + [I(0 * d1) ~ z1]", "do not identify"),
        ("y ~ d1 + [d1 ~ z1]", "both endogenous and exogenous"),
        ("y ~ x + d1:x + [d1 ~ z1]", "'d1:x' is made from the endogenous 'd1'"),
        ("y ~ [d1 ~ d1 + z1]", "its own instrument"),
        ("y ~ [d1 ~ y]", "the response 'y'"),
        ("y ~ x * [d1 ~ z1]", "a term of its own"),
        ("y ~ x - [d1 ~ z1]", "a term of its own"),
        ("y ~ [d1 ~ z1] + [d2 ~ z2]", "several brackets"),
        ("y ~ x + [d1 ~ ]", "the bracket needs"),
        ("y ~ x + [d1 ~ .]", "a dot cannot"),
        ("y ~ x + [d1 ~ 0 + z1]", "the intercept has no place"),
        ("[d1 ~ z1]", "must follow the response"),
        ("y + u ~ [d1 ~ z1]", "several responses"),
        ("y ~ x + [d1 ~ zz1]", "zz1"),
        ("y ~ x + d1 | x + z1", "iv needs a bracket"),
        ("y ~ x | d1 ~ z1", r"'y ~ x \+ \[d1 ~ z1\]'"),
        ("y ~ x | firm | d1 + d2 ~ z1 + z2", r"'y ~ x \+ \[d1 \+ d2 ~ z1 \+ z2\] \| firm'"),
        ("y ~ x | 0 | (d1 ~ z1)", r"'y ~ x \+ \[d1 ~ z1\]'"),
    ],
)
def test_errors_name_the_fault(data, formula, message):
    with pytest.raises((perpend.InputError, perpend.RankError), match=message):
        perpend.iv(formula, data)


def test_least_squares_points_to_iv(data):
    for function, options in (
        (perpend.ols, {}),
        (perpend.ols_many, {}),
        (perpend.ols_by, {"by": "g"}),
    ):
        for formula in (FORMULA, "y ~ x | firm | d1 ~ z1"):
            with pytest.raises(perpend.InputError, match=r"perpend\.iv"):
                function(formula, data, **options)
    with pytest.raises(TypeError, match="iv takes a formula"):
        perpend.iv(np.eye(3), np.ones(3))


def test_edited_instruments_are_noticed(data):
    columns = {name: data[name].to_numpy().copy() for name in ("y", "d1", "z1")}
    fit = perpend.iv("y ~ [d1 ~ z1]", columns)
    columns["z1"][3] += 1
    assert "First stage" in fit.summary()
    for name in ("instrument_tests", "anderson_rubin", "first_stage", "residuals"):
        with pytest.raises(perpend.InputError, match="the data changed"):
            getattr(fit, name)()


@pytest.mark.parametrize("route", ROUTES)
def test_every_source_gives_the_same_fit(route, tmp_path):
    data = table(36)
    data.loc[:5, "z1"] = np.nan
    formula = "y ~ scale(x) + [d1 ~ z1 + g] | year"
    options = {"weights": "w", "cov": perpend.Cluster("firm"), "missing": "drop"}
    rows, chunks = source(route, data, tmp_path)
    chunks = dict.fromkeys(chunks, 6)
    fit, expected = (
        perpend.iv(formula, rows, **options, **chunks),
        perpend.iv(formula, data, **options),
    )
    assert_same(fit, expected)
    assert str(pickle.loads(pickle.dumps(fit)).summary()) == str(expected.summary())
    assert_same_tests(fit, expected)
    assert_same(*(each.first_stage["d1"].with_cov("HC1") for each in (fit, expected)))


def test_a_loaded_file_can_be_clustered_later(data, tmp_path):
    data.to_csv(tmp_path / "rows.csv", index=False)
    formula, cov = "y ~ x + [d1 ~ z1 + g]", perpend.Cluster("firm")
    fit = perpend.iv(formula, tmp_path / "rows.csv")
    expected = perpend.iv(formula, data, cov=cov)
    assert_same_tests(fit.with_cov(cov), expected)
    assert_same(fit.first_stage["d1"].with_cov(cov), expected.first_stage["d1"])


@pytest.mark.parametrize("cov", ["classical", perpend.Cluster("firm")])
@pytest.mark.parametrize("formula", [FORMULA, "y ~ g + [exp(d2) ~ z1 + z2] | year"])
def test_pickles_and_saved_models_answer_as_before(data, formula, cov, tmp_path):
    fit = perpend.iv(formula, data).with_cov(cov)
    pickled = pickle.loads(pickle.dumps(fit))
    fit.save(tmp_path / "model.json")
    loaded = perpend.load(tmp_path / "model.json")
    loaded.save(tmp_path / "again.json")
    new = data.drop(columns=["y", "z1", "z2", "z3"])
    for copy in (pickled, loaded, perpend.load(tmp_path / "again.json")):
        assert copy.to_dict() == fit.to_dict()
        assert str(copy.instrument_tests()) == str(fit.instrument_tests())
        assert_array_equal(copy.predict(new), fit.predict(new))
        if formula != FORMULA:
            assert str(copy.anderson_rubin(0.8)) == str(fit.anderson_rubin(0.8))
    assert_array_equal(pickled.residuals, fit.residuals)
    values, _ = members.walk(loaded, new, data.y, skip=("means", "slopes"))
    assert ANSWERED - set(values) == {"fitted", "residuals", "with_cov", "plot", "means", "slopes"}
    with pytest.raises(perpend.InputError, match="first_stage needs the fitted rows"):
        _ = loaded.first_stage


def test_side_by_side_says_which_fit_has_instruments(data):
    fits = {"OLS": perpend.ols("y ~ x + d1", data), "IV": perpend.iv("y ~ x + [d1 ~ z1]", data)}
    table = perpend.side_by_side(fits)
    assert "Two-stage least squares: d1 instrumented by z1 (IV)." in table.notes
    assert table.index[-1] == "First-stage F"
    assert float(table["IV"][-1]) == round(fits["IV"].instrument_tests()["statistic"][0], 2)


def test_the_command_line(data, tmp_path, capfd):
    rows, new, model = (str(tmp_path / name) for name in ("rows.csv", "new.csv", "model.json"))
    data.to_csv(rows, index=False)
    data[["x", "d1", "d2"]].to_csv(new, index=False)
    expected = perpend.iv(FORMULA, data, cov=perpend.Cluster("firm"))
    assert main(["fit", rows, FORMULA, "--cluster", "firm", "--save", model]) == 0
    assert capfd.readouterr().out == f"{expected.summary()}\n\n{expected.instrument_tests()}\n"
    assert main(["fit", rows, FORMULA, "--cluster", "firm", "--json"]) == 0
    tests = json.loads(capfd.readouterr().out)["instrument_tests"]
    assert_allclose([each["p"] for each in tests.values()], expected.instrument_tests()["p"])
    assert main(["predict", model, new]) == 0
    predicted = np.loadtxt(capfd.readouterr().out.splitlines(), delimiter=",", skiprows=1)
    assert_allclose(predicted[:, 1], expected.fitted, 1e-12)
    assert main(["fit", rows, FORMULA, "--sigma", "1"]) == 1
    assert "--sigma does not apply" in capfd.readouterr().err
