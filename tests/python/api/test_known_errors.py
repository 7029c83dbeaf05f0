"""An error for each row, and the χ² test of known errors, on every route."""

import json

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import perpend
from perpend._cli.main import main
from support import members
from support.correlated import ExactGls
from support.exact import digits

N = 40
RNG = np.random.default_rng(0)
X, ERRORS = RNG.uniform(0, 10, N), RNG.uniform(0.1, 2, N)
Y = 1 + 2 * X + ERRORS * RNG.standard_normal(N)
TABLE = pd.DataFrame({"x": X, "y": Y, "err": ERRORS, "g": np.arange(N) % 2, "z": Y[::-1]})
TRUTH = ExactGls(np.column_stack([np.ones(N), X]), Y, np.diag(ERRORS**2))


def check(fit, truth=TRUTH):
    assert digits(fit.coef, truth.coef) >= 13
    assert digits(fit.se, truth.se / truth.sigma) >= 12
    test = fit.goodness_of_fit
    assert (test.df, test.distribution) == ((fit.nobs - 2,), "chi2")
    assert_allclose(
        [test.statistic, test.p], [truth.rss, stats.chi2.sf(truth.rss, test.df[0])], 1e-11
    )


def test_every_route_gives_the_exact_fit(tmp_path):
    TABLE.to_csv(path := tmp_path / "rows.csv", index=False)
    for sigma in (ERRORS, ERRORS.tolist(), TABLE["err"], pl.Series(ERRORS), ERRORS[:, None]):
        check(perpend.ols(X[:, None], Y, sigma=sigma))
    for data in (TABLE, path, pl.from_pandas(TABLE).lazy(), dd.from_pandas(TABLE, npartitions=3)):
        check(perpend.ols("y ~ x", data, sigma="err"))
        check(perpend.ols_many("z + y ~ x", data, sigma="err")["y"])
    check(perpend.ols("y ~ x", path, sigma="err", chunk_rows=7))
    check(perpend.ols("y ~ .", TABLE[["x", "y", "err"]], sigma="err"))
    check(perpend.ols(TABLE[["x", "y", "err"]], "y", sigma="err"))
    design, response, errors = (da.from_array(v, 9) for v in (X[:, None], Y, ERRORS))
    check(perpend.ols(design, response, sigma=errors))
    for missing in ("raise", "drop"):
        fits = perpend.ols_many(X, np.column_stack([Y, Y]), sigma=ERRORS, missing=missing)
        check(fits[1])
        assert_allclose(fits.se[1], fits[1].se, 1e-13)


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ center(x)"])
def test_each_group_is_its_own_fit(formula):
    fits = perpend.ols_by(formula, TABLE, by="g", sigma="err")
    for key, rows in TABLE.groupby("g"):
        alone = perpend.ols(formula, rows, weights=rows["err"] ** -2, sigma=1)
        assert_allclose([fits.se[key], fits.p[key]], [alone.se, alone.p], 1e-10)
        assert_allclose(fits[key].goodness_of_fit.statistic, alone.rss, 1e-13)


def test_every_member_is_that_of_the_weighted_fit():
    fit = perpend.ols("y ~ x", TABLE, sigma="err")
    weighted = perpend.ols("y ~ x", TABLE, weights=1 / ERRORS**2, sigma=1)
    values, refusals = members.walk(fit, TABLE)
    expected, refused = members.walk(weighted, TABLE, skip=["report"])
    assert set(refusals) == set(refused)
    for name, value in expected.items():
        if isinstance(value, float | np.ndarray):
            assert_array_equal(values[name], value, name)
    assert_allclose(fit.loglik, stats.norm.logpdf(Y, fit.fitted, ERRORS).sum(), 1e-13)
    assert values["save"].to_dict() == values["to_dict"]
    assert values["to_dict"]["goodness_of_fit"]["p"] == fit.goodness_of_fit.p
    for text in (values["summary"], values["report"]):
        assert "χ²/df" in text and f"{TRUTH.rss / (N - 2):.4f}"[:-1] in text
        assert "known for each row" in text and "Goodness of fit" in text


def test_goodness_of_fit_with_one_noise_level():
    fit = perpend.ols(X, Y, sigma=2)
    assert_allclose(fit.goodness_of_fit.statistic, (fit.residuals**2).sum() / 4, 1e-13)
    constrained = perpend.ols(X, Y, sigma=2, constraints="x0 = 2").goodness_of_fit
    assert constrained.df == (N - 1,)
    assert_allclose(constrained.statistic, np.var(Y - 2 * X) * N / 4, 1e-13)
    absorbed, dummies = (perpend.ols(f, TABLE, sigma="err") for f in ("y ~ x | g", "y ~ x + C(g)"))
    assert_allclose(absorbed.goodness_of_fit.p, dummies.goodness_of_fit.p, 1e-12)
    unknown = perpend.ols(X, Y)
    assert np.isnan(unknown.goodness_of_fit.p) and "sigma" in unknown.goodness_of_fit.reason
    assert "χ²" not in unknown.summary()


@pytest.mark.parametrize("unit", [1e-140, 1e140])
def test_units_do_not_matter(unit):
    fit = perpend.ols(X, Y * unit, sigma=ERRORS * unit)
    assert_allclose(fit.se / unit, TRUTH.se / TRUTH.sigma, 1e-12)
    assert_allclose(fit.goodness_of_fit.statistic, TRUTH.rss, 1e-12)


def test_prediction_intervals_take_the_new_errors():
    fit = perpend.ols("y ~ x", TABLE, sigma="err")
    table = fit.predict_interval(TABLE, sigma="err")
    width = stats.norm.ppf(0.975) * np.hypot(table["se_fit"], ERRORS)
    assert_allclose(table["pi_upper"], fit.fitted + width, 1e-13)
    for options in ({}, {"sigma": 0}, {"sigma": 1, "weights": 1}, {"sigma": [1, 2]}):
        with pytest.raises(perpend.InputError, match="sigma"):
            fit.predict_interval(TABLE, **options)
    with pytest.raises(perpend.InputError, match="estimates the noise"):
        perpend.ols("y ~ x", TABLE).predict_interval(TABLE, sigma=1)


@pytest.mark.parametrize("value", [0, -1, np.inf, 1e-200, np.nan])
def test_a_bad_error_is_named_unless_its_row_is_dropped(value, tmp_path):
    table = TABLE.copy()
    table.loc[23, "err"] = value
    table.to_parquet(path := tmp_path / "rows.parquet")
    for call in (
        lambda: perpend.ols(X[:, None], Y, sigma=table["err"].to_numpy()),
        lambda: perpend.ols("y ~ x", path, sigma="err", chunk_rows=7),
        lambda: perpend.ols_by("y ~ x", table, by="g", sigma="err"),
        lambda: perpend.ols_many("y + z ~ x", table, sigma="err"),
    ):
        with pytest.raises(perpend.InputError, match=r"(sigma|'err') is .* row 2[34]"):
            call()
    if not np.isnan(value):
        table.loc[23, "x"] = np.nan
    expected = perpend.ols("y ~ x", TABLE.drop(23), sigma="err").se
    assert_allclose(perpend.ols("y ~ x", table, sigma="err", missing="drop").se, expected, 1e-13)
    many = perpend.ols_many(table[["x"]], table[["y"]], sigma=table["err"], missing="drop")
    assert_allclose(many.se[0], expected, 1e-13)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sigma": ERRORS, "weights": ERRORS}, "leave weights out"),
        ({"sigma": ERRORS, "weight_kind": "frequency"}, "frequency"),
        ({"sigma": ERRORS, "cov": "HC1"}, "only one"),
        ({"sigma": ERRORS[1:]}, "sigma has 39 rows"),
        ({"sigma": np.diag(ERRORS)}, "noise_cov"),
        ({"sigma": "err"}, "sigma is the name 'err'"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(perpend.InputError, match=message):
        perpend.ols(X, Y, **options)


def bars(fit, kind):
    """The centres and half-lengths of a plot's error bars."""
    containers = fit.plot(kind, ax=Figure().subplots()).containers
    ends = np.array([s for c in containers for s in c.lines[2][0].get_segments()]).reshape(-1, 2, 2)
    return ends[:, :, 1].mean(axis=1), np.diff(ends[:, :, 1])[:, 0] / 2


def test_plots_of_the_data_have_error_bars():
    assert_allclose(bars(perpend.ols(X, Y, sigma=ERRORS), "fit"), [Y, ERRORS], 1e-12)
    for options in (
        {"sigma": ERRORS},
        {"sigma": 2, "weights": 4 / ERRORS**2},
        {"sigma": 1, "noise_cov": np.outer(ERRORS, ERRORS) * (np.eye(N) + 1) / 2},
    ):
        for kind in ("fit", "added_variable"):
            assert_allclose(bars(perpend.ols(X, Y, **options), kind)[1], ERRORS, 1e-12)
    assert not len(bars(perpend.ols(X, Y, weights=ERRORS), "fit")[0])


def test_command_line(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("rows.csv", index=False)
    assert main(["fit", "rows.csv", "y ~ x", "--sigma", "err", "--json", "--save", "m.json"]) == 0
    found = json.loads(capfd.readouterr().out)["goodness_of_fit"]
    assert_allclose(found["statistic"], TRUTH.rss, 1e-12)
    predict = ["predict", "m.json", "rows.csv", "--intervals", "-o", "out.csv"]
    assert main(predict) != 0 and "--sigma" in capfd.readouterr().err
    assert main([*predict, "--sigma", "err"]) == 0
    expected = perpend.load("m.json").predict_interval(TABLE, sigma="err")["pi_upper"]
    assert_allclose(pd.read_csv("out.csv")["pi_upper"], expected, 1e-13)
