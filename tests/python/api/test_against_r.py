"""Agreement with R's lm, sandwich and car."""

import warnings

import numpy as np
import pytest

import perpend
from support.r_cases import NAMES, READERS, RCase, assert_agrees


@pytest.fixture(scope="module", params=[(n, lib) for n in NAMES for lib in READERS], ids="-".join)
def case(request, reference_dir):
    return RCase(reference_dir, *request.param)


def test_names_and_sizes(case):
    fit, expected = case.fit, case.expected
    assert list(fit.names) == [column["name"] for column in expected["columns"]]
    assert list(fit.aliased) == expected["aliased"]
    assert fit.dropped_rows.tolist() == expected["rows_missing"]
    for member in ("nobs", "rank", "df_resid"):
        assert getattr(fit, member) == expected[member]


def test_coefficients(case):
    for member in ("coef", "se", "t", "p"):
        assert_agrees(getattr(case.fit, member), case.expected[member])
    assert_agrees(case.fit.conf_int(), case.expected["conf_int"])
    assert_agrees(np.sqrt(np.diag(case.fit.vcov)), case.expected["se"])


def test_quality(case):
    for member in ("sigma", "rss", "r2", "adj_r2", "loglik", "aic", "bic", "press"):
        assert_agrees(getattr(case.fit, member), case.expected[member])
    assert_f(case.fit.f_test, case.expected["f_test"])
    assert case.fit.df_model == case.expected["f_test"]["df_num"]


def assert_f(test, expected):
    assert test.df == (expected["df_num"], expected["df_den"])
    assert_agrees(test.statistic, expected["f"])
    assert_agrees(test.p, expected["p"])


def test_per_row(case):
    assert_agrees(case.fit.fitted, case.expected["fitted"])
    assert_agrees(case.fit.residuals, case.expected["residuals"])
    leverage = case.fit.leverage.copy()
    leverage[case.expected["rows_zero_weight"]] = np.nan
    assert_agrees(leverage, case.expected["hatvalues"])


def test_predictions(case):
    expected = dict(case.expected["predict"])
    estimable = expected.pop("estimable")
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert_agrees(case.fit.predict(case.new), expected["fit"])
        table = case.fit.predict_interval(case.new, weights=case.expected["weights"])
    assert len(caught) == (0 if all(estimable) else 2)
    for column, values in expected.items():
        assert_agrees(table[column], values)


def test_robust_errors(case):
    for name, errors in case.expected["se_hc"].items():
        found = case.fit.with_cov(name).se
        if errors is None or all(value is None for value in errors.values()):
            assert np.isnan(found).all()
        else:
            assert_agrees(found, errors)
    if one_way := case.expected["cluster_oneway"]:
        fit = case.refit(case.expected["formula"], cov=perpend.Cluster(one_way["by"]))
        assert_agrees(fit.se, one_way["se"])
        assert_agrees(fit.p, one_way["p"])
    if two_way := case.expected["cluster_twoway"]:
        assert_agrees(case.fit.with_cov(perpend.Cluster(*two_way["by"])).se, two_way["se"])
    if serial := case.expected["newey_west"]:
        assert_agrees(case.fit.with_cov(perpend.HAC(serial["lag"])).se, serial["se"])
        assert_agrees(case.fit.with_cov(perpend.HAC()).se, serial["se"])


@pytest.mark.parametrize(("kind", "key"), [(1, "anova1"), (2, "anova2"), (3, "anova3_sum")])
def test_anova(case, kind, key):
    table, expected = case.fit.anova(type=kind), case.expected[key]
    if expected is None and case.fit.aliased:
        assert 0 in table["df"]
        return
    expected = expected or case.expected["anova3_treatment"]
    assert list(table.index) == [row["term"] for row in expected]
    for column in table.columns:
        for found, row in zip(table[column], expected, strict=True):
            assert_agrees(found, row[column])


def test_nested_model(case):
    expected = case.expected["nested"]
    complete = np.setdiff1d(np.arange(case.expected["n_rows"]), case.expected["rows_missing"])
    assert_f(perpend.compare(case.refit(expected["formula"], complete), case.fit), expected)


def test_linear_hypothesis(case):
    expected = case.expected["linear_hypothesis"]
    matrix = [[row.get(name, 0) for name in case.fit.names] for row in expected["rows"]]
    text = ", ".join(
        " + ".join(f"{weight} * {name}" for name, weight in row.items()) + f" = {value}"
        for row, value in zip(expected["rows"], expected["rhs"], strict=True)
    )
    assert_f(case.fit.test(matrix, expected["rhs"]), expected)
    assert_f(case.fit.test(text), expected)
    if expected["f_hc3"] is not None:
        robust = expected | {"f": expected["f_hc3"], "p": expected["p_hc3"]}
        assert_f(case.fit.with_cov("HC3").test(text), robust)
