"""A term that one category explains in full is aliased, wherever it stands."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import perpend

pytestmark = pytest.mark.filterwarnings("ignore::perpend.CollinearityWarning")


@pytest.fixture(scope="module")
def panel():
    rng = np.random.default_rng(0)
    person, year = np.divmod(np.arange(240), 6)
    x, z, y, v = rng.normal(size=(4, 240))
    educ = rng.uniform(8, 20, 40)[person]
    columns = {"person": person, "year": year, "x": x, "z": z, "y": y, "v": v, "educ": educ}
    return pd.DataFrame(columns).assign(
        black=person % 3 // 2,
        post=year // 3,
        town=(person + 3) % 4,
        twin=39 - person,
        born=1.7e18 + 1e12 * educ,
        tiny=1e-150 * educ,
        rest=educ - x,
        half=person // 20,
        w=10.0 ** rng.uniform(-5, 5, 240),
    )


def assert_is_fit_without(fit, smaller):
    kept = [fit.names.index(name) for name in smaller.names]
    assert fit.aliased == tuple(name for name in fit.names if name not in smaller.names)
    assert np.isnan(np.delete(fit.coef, kept)).all() and np.isnan(np.delete(fit.se, kept)).all()
    assert_allclose(fit.coef[kept], smaller.coef, rtol=1e-13)
    assert_allclose(fit.se[kept], smaller.se, rtol=1e-10)
    assert fit.df_resid == smaller.df_resid


@pytest.mark.parametrize(
    "options", [{}, {"method": "qr"}, {"method": "svd"}, {"weights": "w"}, {"cov": "HC1"}]
)
@pytest.mark.parametrize(
    ("terms", "without"),
    [
        ("educ + black + C(person)", "C(person)"),
        ("post + x + C(year)", "x + C(year)"),
        ("educ + post + x + C(person) + C(year) + z", "x + C(person) + C(year) + z"),
        ("born + tiny + x + C(person, contr.sum)", "x + C(person, contr.sum)"),
        ("poly(educ, 3) + I(2 * educ) + C(person) + black", "C(person)"),
        ("C(town) + x + C(person)", "x + C(person)"),
        ("C(person) + C(twin)", "C(person)"),
        ("0 + educ + x + C(person)", "0 + x + C(person)"),
        ("0 + C(year) + educ + C(person)", "0 + C(year) + C(person)"),
        ("I(post * black) + C(post) * C(black)", "C(post) * C(black)"),
        ("educ + x + C(person) | year", "x + C(person) | year"),
    ],
)
def test_the_fit_is_that_of_the_formula_without_the_term(panel, terms, without, options):
    fit = perpend.ols(f"y ~ {terms}", panel, **options)
    assert_is_fit_without(fit, perpend.ols(f"y ~ {without}", panel, **options))


def test_other_dependencies_cost_the_later_column(panel):
    assert perpend.ols("y ~ x + rest + C(person)", panel).aliased == ("C(person)[T.39]",)
    fit = perpend.ols("y ~ I(educ + year) + C(person) + C(year)", panel)
    assert fit.aliased == ("C(year)[T.5]",)
    fit = perpend.ols("y ~ educ + x + z + I(x - z) + C(person)", panel)
    assert fit.aliased == ("educ", "I(x - z)")


def test_a_term_that_is_nearly_explained_is_kept(panel):
    fit = perpend.ols("y ~ I(educ + 1e-9 * x) + black + C(person)", panel)
    assert fit.aliased == ("black",)


def test_a_category_in_place_of_the_intercept_keeps_one_column(panel):
    fit = perpend.ols("y ~ 0 + C(town) + C(person)", panel)
    assert fit.aliased == ("C(town)[0]", "C(town)[1]", "C(town)[2]")
    assert_allclose(fit.fitted, panel.groupby("person")["y"].transform("mean"), rtol=1e-12)


def test_more_columns_than_rows(panel):
    fit = perpend.ols("y ~ educ + black + C(person)", panel[panel["year"] == 0])
    assert fit.aliased == ("educ", "black")


def test_the_warning_names_the_term(panel):
    with pytest.warns(perpend.CollinearityWarning, match=r"post = C\(year\).* leaves out 'post',"):
        perpend.ols("y ~ post + C(year)", panel)


def test_anova_prediction_and_saved_models(panel, tmp_path):
    fit = perpend.ols("y ~ educ + x + C(person)", panel)
    smaller = perpend.ols("y ~ x + C(person)", panel)
    assert_allclose(fit.anova(1)["ss"], smaller.anova(1)["ss"], rtol=1e-10)
    assert fit.anova(2)["df"][0] == 0
    fit.save(tmp_path / "model.json")
    for model in (fit, perpend.load(tmp_path / "model.json")):
        assert_is_fit_without(model, smaller)
        assert_allclose(model.predict(panel), smaller.fitted, rtol=1e-12)
        with warnings.catch_warnings(action="ignore", category=perpend.EstimabilityWarning):
            assert np.isnan(model.predict(panel.assign(educ=panel["educ"] + 1))).all()


def test_chunks_groups_and_responses(panel, tmp_path):
    terms = "educ + x + C(person)"
    smaller = perpend.ols("y ~ x + C(person)", panel)
    panel.to_parquet(tmp_path / "panel.parquet")
    chunked = perpend.ols(f"y ~ {terms}", tmp_path / "panel.parquet", chunk_rows=70)
    assert_is_fit_without(chunked, smaller)
    many = perpend.ols_many(f"y + v ~ {terms}", panel)
    assert_allclose(many.coef[0], np.insert(smaller.coef, 1, np.nan), rtol=1e-13)
    assert_is_fit_without(many["y"], smaller)
    groups = perpend.ols_by("y ~ post + x + C(year)", panel, by="half")
    for half in groups:
        smaller = perpend.ols("y ~ x + C(year)", panel[panel["half"] == half])
        assert_allclose(groups.coef[half], np.insert(smaller.coef, 1, np.nan), rtol=1e-13)
        assert_is_fit_without(groups[half], smaller)
