"""Every member and output of an absorbed fit agrees with the fit with dummies, or is refused."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import perpend
from perpend._report.plot import prepare
from perpend._report.plot_data import PlotData
from support.absorbed_pairs import CASES, fit_pair, many_levels, panel, slope_positions
from support.pages import HOSTILE, Page

SAME = (
    *("nobs", "rank", "df_model", "df_resid", "dropped_rows", "sigma", "sigma_mle", "rss", "ess"),
    *("tss", "r2", "adj_r2", "loglik", "aic", "bic", "press", "fitted", "residuals", "leverage"),
)
BY_SLOPE = ("coef", "se", "t", "p")
#: The members that the walk compares one by one, and those that tests of their own compare.
OTHERS = (
    *("names", "aliased", "vcov", "conf_int", "coefficients", "contrast", "test", "f_test"),
    *("anova", "r2_within", "hat", "verify", "predict", "predict_interval", "score", "with_cov"),
    *("simulate", "null_space", "absorbed", "effects", "condition_number", "cross_validate"),
)
TESTED_APART = (
    *("influence", "dfbetas", "vif", "condition_indices", "diagnose"),
    *("summary", "plot", "report", "to_dict", "save", "bootstrap"),
    *("means", "pairwise", "slopes", "delta", "active", "goodness_of_fit"),
)


def close(ours, truth, name=""):
    assert_allclose(ours, truth, rtol=1e-9, atol=1e-10, err_msg=name)


def chart(fit, kind, column=None):
    return prepare(PlotData(fit._estimate, fit._covariance), kind, column)


def test_the_walk_knows_every_public_member():
    public = {name for name in dir(perpend.Fit) if not name.startswith("_")}
    assert public == {*SAME, *BY_SLOPE, *OTHERS, *TESTED_APART}


@pytest.mark.parametrize("case", CASES)
def test_every_member_is_that_of_the_dummies(case):
    data = panel()
    fit, dummies = fit_pair(case, data)
    _, _, sets, options = CASES[case]
    slopes = slope_positions(fit, dummies)
    is_classical = "cov" not in options
    if case == "clustered":
        # The factor for small samples leaves singletons out.
        with pytest.raises(perpend.InputError, match="robust covariance"):
            fit.predict_interval(data)
        fit, dummies, is_classical = fit.with_cov("HC0"), dummies.with_cov("HC0"), False
    for name in SAME:
        close(getattr(fit, name), getattr(dummies, name), name)
    for name in BY_SLOPE:
        close(getattr(fit, name), getattr(dummies, name)[slopes], name)
    assert fit.aliased == dummies.aliased
    assert fit.null_space.shape == (len(slopes), len(fit.aliased))
    close(fit.vcov, dummies.vcov[np.ix_(slopes, slopes)])
    close(fit.conf_int(0.9), dummies.conf_int(0.9)[slopes])
    close(fit.coefficients()["ci_lower"], dummies.coefficients()["ci_lower"][slopes])
    close(fit.hat.toarray(), dummies.hat.toarray())
    assert "FAILS" not in list(fit.verify()["status"])
    assert [len(table.index) for table in fit.effects().values()] == list(fit.absorbed["levels"])
    if fit.names:
        close(fit.condition_number, fit.condition_indices()["condition_index"][-1])
        close(fit.contrast("2 * x")["se"], dummies.contrast("2 * x")["se"])
        close(fit.test("x = 1").p, dummies.test("x = 1").p)
        spread = fit.simulate(4000, seed=0).std(axis=0)
        assert_allclose(spread, fit.se, rtol=0.06)

    plain = {name: value for name, value in options.items() if name != "constraints"}
    table = data | {"y": np.where(np.isnan(fit.fitted), np.nan, data["y"])}
    alone = perpend.ols(f"y ~ {sets}", table, **plain | {"missing": "drop"})
    close(fit.r2_within, 1 - dummies.rss / alone.rss)
    if case == "constraints":
        assert fit.f_test.reason
        with pytest.raises(perpend.InputError, match="constraints"):
            fit.anova()
    elif fit.names:
        estimable = [dummies.names.index(name) for name in fit.names if name not in fit.aliased]
        close(fit.f_test.statistic, dummies.test(np.eye(len(dummies.names))[estimable]).statistic)
        terms = list(dummies.anova().index)
        close(fit.anova()["p"], dummies.anova()["p"][[terms.index(t) for t in fit.anova().index]])

    new = data | {"x": data["x"] + 1}
    close(fit.predict(new), dummies.predict(new))
    close(fit.score(new).rmse, dummies.score(new).rmse)
    if is_classical:
        ours, truth = (each.predict_interval(new, weights=1.0) for each in (fit, dummies))
        close(ours["pi_upper"], truth["pi_upper"])
    outcomes = []
    for each in (fit, dummies):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", perpend.PerpendWarning)
            try:
                outcomes.append(each.cross_validate().rmse)
            except perpend.PerpendError:
                outcomes.append(np.nan)
    close(*outcomes)


@pytest.mark.parametrize("case", CASES)
def test_every_output_is_made(case):
    fit, dummies = fit_pair(case)
    summary, levels = fit.summary(), 39 if case == "missing" else 40
    for text in (" ".join(str(summary).split()), Page(summary._repr_html_()).text):
        assert f"worker ({levels} levels)" in text
        assert f"rank {dummies.rank}, {dummies.df_resid} residual df" in text
        assert "Within R²" in text
        assert ("the slopes, given the absorbed effects" in text) == bool(fit.names)
    assert json.loads(json.dumps(fit.to_dict()))["absorbed"]["worker"]["levels"] == levels
    assert fit.to_dict()["r2_within"] == fit.r2_within
    assert "absorbed" not in dummies.to_dict()
    assert len(fit.condition_indices().index) == len(fit.names)
    assert list(fit.vif().index) == [term.name for term in fit._estimate.rows.encoding.terms]
    assert (
        set(fit.diagnose().kinds) <= {"few_clusters" if case == "clustered" else "aliasing"}
        or case == "frequency"
        or "weights" in CASES[case][3]
    )


@pytest.mark.parametrize("case", ["one set", "no slopes", "aliased", "frequency", "clustered"])
def test_the_report_leaves_nothing_out(case, tmp_path):
    fit_pair(case)[0].report(tmp_path / "fit.html")
    text = Page((tmp_path / "fit.html").read_text()).text
    assert "Singletons" in text
    assert ("Left out" in text) == (case == "frequency")


def test_the_report_says_what_needs_the_leverage(tmp_path):
    many_levels().report(tmp_path / "fit.html")
    text = Page((tmp_path / "fit.html").read_text()).text
    assert "Influential rows, Plot 'qq', Plot 'scale_location', Plot 'leverage'" in text
    assert "Durbin-Watson" in text


def test_the_summary_counts_singletons_and_reads_no_rows():
    data = panel()
    fit = fit_pair("aliased", data)[0]
    before = str(fit.summary())
    data["worker"][:] = 0
    assert str(fit.summary()) == before
    assert "Singletons 8 rows" in fit.summary()
    assert "schooling = effects of" in fit.summary()


@pytest.mark.parametrize("name", HOSTILE)
def test_the_name_of_a_set_stays_text_and_levels_stay_private(name):
    data = panel()
    data[name] = np.char.add("secret", data["firm"].astype(str))
    fit = perpend.ols(data["x"], data["y"], absorb=[pd.Series(data[name], name=name)])
    table = perpend.side_by_side([fit])
    for html in (fit.summary()._repr_html_(), table._repr_html_()):
        page = Page(html)
        assert name in page.text
        assert not page.tags & {"script", "img"}
        assert "secret" not in html
    assert "a_$" not in table.to_latex()


def test_side_by_side_has_a_row_for_each_set():
    fits = [perpend.ols(f"y ~ x{bar}", panel()) for bar in ("", " | firm", " | worker + firm")]
    table = perpend.side_by_side(fits)
    rows = {
        label: [table[title][k] for title in table.columns] for k, label in enumerate(table.index)
    }
    assert rows["firm effects"] == ["no", "yes", "yes"]
    assert rows["worker effects"] == ["no", "no", "yes"]
    assert rows["Within R²"] == ["", *(f"{fit.r2_within:.3f}" for fit in fits[1:])]


@pytest.mark.parametrize("case", ["two sets", "zero weights", "missing"])
@pytest.mark.parametrize(
    "kind", ["residuals", "scale_location", "leverage", "added_variable", "fit"]
)
def test_a_plot_is_that_of_the_dummies_without_singletons(case, kind):
    fit, dummies = fit_pair(case)
    ours, truth = (
        chart(each, kind, "x" if kind in ("added_variable", "fit") else None)
        for each in (fit, dummies)
    )
    drawn = np.column_stack(ours.cloud.points[:2])
    expected = np.column_stack(truth.cloud.points[:2])
    assert len(drawn) == fit.nobs - fit.absorbed["singletons"].sum()
    assert np.abs(drawn[:, None] - expected).sum(axis=2).min(axis=1).max() < 1e-9
    assert "singleton rows are not drawn" in ours.notes[-1]
    for band, same in zip(ours.bands[-1:], truth.bands[-1:], strict=True):
        assert_allclose(band.upper, np.interp(band.x, same.x, same.upper), atol=1e-4)


def test_the_curve_of_a_transformed_variable_keeps_its_columns():
    fit = perpend.ols("y ~ z + x + I(x**2) | worker", panel())
    (line,) = chart(fit, "fit", "x").lines
    close(np.polyfit(line.x, line.y, 2)[:2], fit.coef[:0:-1])
    with pytest.raises(perpend.InputError, match="also in the absorbed set"):
        chart(perpend.ols("y ~ I(t**2) | firm[t]", panel()), "fit")


def test_the_projection_shows_the_within_r_squared():
    fit = fit_pair("two sets")[0]
    triangle = chart(fit, "projection")
    close((triangle.fit / triangle.response) ** 2, fit.r2_within)


@pytest.mark.parametrize("kind", ["coefficients", "added_variable", "fit"])
def test_a_plot_of_slopes_is_refused_without_any(kind):
    with pytest.raises(perpend.InputError, match="absorbed effects"):
        chart(fit_pair("no slopes")[0], kind)
