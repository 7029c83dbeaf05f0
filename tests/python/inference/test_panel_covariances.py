"""HAC by time and unit, and Driscoll-Kraay, against sums over every pair of rows."""

import datetime
import pickle
from decimal import Decimal

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import perpend
from perpend import HAC, DriscollKraay, InputError
from support import hard_cases
from support.exact import digits
from support.formula_routes import ROUTES, source
from support.rational import RationalFit

pytestmark = pytest.mark.filterwarnings("ignore:.*nearly dependent, so their separate")

YEARS = np.array([1990, 1991, 1992, 1994, 1995, 1996, 1997, 2003, 2004, 2006, 2007, 2008])
BY_FIRM, BY_YEAR = HAC(3, time="t", unit="firm"), DriscollKraay("t", 3)
BOTH = pytest.mark.parametrize("cov", [BY_FIRM, BY_YEAR], ids=["HAC", "DriscollKraay"])


def panel(seed=0, n=60):
    """Unbalanced and shuffled, with gaps in the years."""
    rng = np.random.default_rng(seed)
    firm, period = np.divmod(rng.permutation(6 * len(YEARS))[:n], len(YEARS))
    x, z, noise = rng.normal(size=(3, n))
    return pd.DataFrame(
        {
            "y": x + np.sin(period) + firm + noise,
            "x": x,
            "z": z,
            "gappy": np.where(rng.random(n) < 0.1, np.nan, z),
            "w": rng.integers(0, 4, n),
            "firm": [f"f{number}" for number in firm],
            "t": YEARS[period],
        }
    )


def kernel(lags, time, unit=None):
    weights = np.maximum(0, 1 - np.abs(np.subtract.outer(time, time)) / (lags + 1))
    return weights if unit is None else weights * np.equal.outer(unit, unit)


def by_pairs(data, cov, columns=("x", "z"), weights=None):
    """The covariance matrix, from the kernel between each two rows."""
    X = np.column_stack([np.ones(len(data)), data[list(columns)]])
    weighted = X * (1 if weights is None else data[[weights]].to_numpy())
    bread = np.linalg.inv(X.T @ weighted)
    scores = weighted * (data["y"].to_numpy() - X @ bread @ (weighted.T @ data["y"]))[:, None]
    unit = pd.factorize(data["firm"])[0] if getattr(cov, "unit", None) else None
    return bread @ scores.T @ kernel(cov.lags, data["t"].to_numpy(), unit) @ scores @ bread


@pytest.mark.parametrize(
    ("formula", "newey_west", "driscoll_kraay"),
    [
        (
            "y ~ x + z",
            [0.14517533628387, 0.19436984052511, 0.15748609047143],
            [0.082420364640377, 0.154452602695429, 0.136752025314666],
        ),
        (
            "y ~ x + z | firm",
            [0.19038497375253, 0.16177452437889],
            [0.10401341568292, 0.1432589280276],
        ),
    ],
)
def test_agreement_with_plm(formula, newey_west, driscoll_kraay):
    """The figures are those of vcovNW and vcovSCC with maxlag=3, for "pooling" and "within"."""
    k = np.flatnonzero(np.arange(120) % 11 != 3)
    data = {"firm": k // 15, "t": 2000 + k % 15, "x": np.sin(k * k), "z": np.cos(3 * k)}
    fit = perpend.ols(formula, data | {"y": np.sin(k / 3) + k * k % 7})
    assert_allclose(fit.with_cov(BY_FIRM).se, newey_west, rtol=1e-12)
    assert_allclose(fit.with_cov(BY_YEAR).se, driscoll_kraay, rtol=1e-12)


@BOTH
@pytest.mark.parametrize("route", ROUTES)
def test_weights_and_missing_rows_on_every_route(cov, route, tmp_path):
    data = panel()
    data["t"] = data["t"].where(data.index != 7)
    expected = by_pairs(data.dropna(), cov, ("x", "gappy"), "w")
    table, options = source(route, data, tmp_path)
    fit = perpend.ols("y ~ x + gappy", table, weights="w", missing="drop", cov=cov, **options)
    assert_allclose(fit.vcov, expected, rtol=1e-11)
    assert_allclose(fit.with_cov("HC0").with_cov(cov).vcov, expected, rtol=1e-11)


@BOTH
@pytest.mark.parametrize("options", [{}, {"chunk_rows": 16}])
def test_columns_of_a_file_can_be_chosen_after_the_fit(cov, options, tmp_path):
    data = panel()
    data.to_csv(tmp_path / "panel.csv", index=False)
    fit = perpend.ols("y ~ x + z", tmp_path / "panel.csv", **options)
    assert_allclose(fit.with_cov(cov).vcov, by_pairs(data, cov), rtol=1e-11)


@pytest.mark.parametrize("array", [np.asarray, lambda values: da.from_array(values, 25)])
def test_vectors_beside_arrays(array):
    data = panel()
    X, y, t = (array(data[names].to_numpy()) for names in (["x", "z"], "y", "t"))
    fit = perpend.ols(X, y, cov=HAC(3, time=t, unit=list(data["firm"])))
    assert_allclose(fit.vcov, by_pairs(data, BY_FIRM), rtol=1e-11)
    assert "3 lags of time within unit" in str(fit.summary())
    assert_allclose(fit.with_cov(DriscollKraay(t, 3)).vcov, by_pairs(data, BY_YEAR), rtol=1e-11)


@pytest.mark.parametrize("lags", [0, 1, 7, 300])
def test_a_long_series_with_gaps_across_blocks_and_threads(lags):
    rng = np.random.default_rng(lags)
    time = rng.permutation(45_000)[:20_000]
    X, y = rng.normal(size=(len(time), 2)), rng.normal(size=len(time))
    fit = perpend.ols(X, y, intercept=False, cov=HAC(lags, time=time))
    scores = np.zeros((45_000, 2))
    scores[time] = X * fit.residuals[:, None]
    half = sum((1 - k / (lags + 1)) * scores[k:].T @ scores[:-k] for k in range(1, lags + 1))
    bread = np.linalg.inv(X.T @ X)
    expected = bread @ (scores.T @ scores + half + np.transpose(half)) @ bread
    assert_allclose(fit.vcov, expected, rtol=1e-10)
    assert_allclose(fit.with_cov(DriscollKraay(time, lags)).vcov, expected, rtol=1e-10)
    alone = perpend.ols(X, y, intercept=False, cov=HAC(lags, time=time), threads=1)
    assert np.array_equal(alone.vcov, fit.vcov)


def days(t):
    return pd.Timestamp("2020-01-01") + pd.to_timedelta((t - 1990) * 7, unit="D")


SPACED = {
    "floats": lambda t: t.astype(float),
    "text": lambda t: (t - 1985).astype(str),
    "category": lambda t: pd.Categorical(t, YEARS[::-1]),
    "decimals": lambda t: t.map(Decimal),
    "least int64": lambda t: t - 1990 + np.iinfo(np.int64).min,
    "uint64": lambda t: t.astype(np.uint64) + np.uint64(2**63 - 2000),
    "long integers": lambda t: t.astype(object) + 10**30,
}
RANKED = {
    "fractions": lambda t: t / 4,
    "timestamps": days,
    "zoned": lambda t: days(t).dt.tz_localize("Europe/Paris"),
    "nanoseconds": lambda t: pd.to_datetime(t, unit="ns"),
    "dates": lambda t: days(t).dt.date,
    "durations": lambda t: pd.to_timedelta(t, unit="h"),
    "periods": lambda t: days(t).dt.to_period("W"),
    "iso text": lambda t: days(t).dt.strftime("%Y-%m-%d"),
    "day first": lambda t: days(t).dt.strftime("%d/%m/%Y"),
    "quarters": lambda t: t.map(lambda year: f"{year // 4 + 1500}Q{year % 4 + 1}"),
}


@BOTH
@pytest.mark.parametrize("spelling", [*SPACED, *RANKED])
def test_gaps_count_between_whole_numbers_and_other_times_are_ranked(cov, spelling):
    data = panel()
    numbered = data if spelling in SPACED else data.assign(t=data["t"].rank(method="dense"))
    spelt = data.assign(t=(SPACED | RANKED)[spelling](data["t"]))
    fit = perpend.ols("y ~ x + z", spelt, cov=cov)
    assert_allclose(fit.vcov, by_pairs(numbered, cov), rtol=1e-11)


@BOTH
@pytest.mark.parametrize("spelling", ["timestamps", "periods", "day first", "nanoseconds"])
def test_dates_in_chunks_are_ranked_among_the_rows_that_count(cov, spelling, tmp_path):
    data = panel()
    data.loc[data["t"] == 1995, "w"] = 0
    counted = data[data["w"] > 0]
    expected = by_pairs(counted.assign(t=counted["t"].rank(method="dense")), cov, weights="w")
    path, options = source("parquet", data.assign(t=RANKED[spelling](data["t"])), tmp_path)
    fit = perpend.ols("y ~ x + z", path, weights="w", cov=cov, **options)
    assert_allclose(fit.vcov, expected, rtol=1e-11)


def test_the_widest_gaps_cost_nothing_and_the_summary_shows_them():
    data, limits = panel(), np.iinfo(np.int64)
    fit = perpend.ols("y ~ x", data)
    time = np.array([limits.min, limits.max, *np.arange(58) * 10**17])
    apart = fit.with_cov(HAC(10_000, time=time))
    assert_allclose(apart.se, fit.with_cov("HC0").se, rtol=1e-13)
    assert "no two times are that close" in " ".join(str(apart.summary()).split())


def test_default_lags_and_degrees_of_freedom_follow_the_periods():
    data = panel()
    fit = perpend.ols("y ~ x", data, cov=DriscollKraay("t"))
    assert np.array_equal(fit.se, fit.with_cov(DriscollKraay("t", 2)).se)
    assert_allclose(fit.p, 2 * stats.t.sf(np.abs(fit.t), len(YEARS) - 1))
    assert np.array_equal(*(fit.with_cov(HAC(k, time="t", unit="firm")).se for k in (None, 2)))
    assert_allclose(fit.with_cov(HAC(time=np.arange(60))).p, fit.with_cov(HAC()).p, rtol=1e-11)


@BOTH
@pytest.mark.parametrize("route", ["pandas", "parquet"])
def test_absorbed_effects_agree_with_dummies_though_a_period_is_a_singleton(cov, route, tmp_path):
    data = panel()
    data.loc[0, "t"] = 2000
    data["t"] = days(data["t"])
    table, options = source(route, data, tmp_path)
    absorbed = perpend.ols("y ~ x + z | firm + t", table, cov=cov, **options)
    dummies = perpend.ols("y ~ x + z + C(firm) + C(t)", data, cov=cov)
    assert_allclose(absorbed.se, [dummies[name].se for name in "xz"], rtol=1e-10)


@pytest.mark.parametrize("route", ["pandas", "parquet"])
@pytest.mark.parametrize("effects", ["+ C(firm) + C(t)", "| firm + t", "+ C(t) | firm", "| t"])
def test_what_one_period_determines_has_no_driscoll_kraay_error(effects, route, tmp_path):
    data = panel(n=72)
    treated = data["firm"] < "f3"
    data = data.assign(
        once=1.0 * treated * (data["t"] == 1995), since=1.0 * treated * (data["t"] > 1995)
    )
    table, options = source(route, data, tmp_path)
    fit = perpend.ols(f"y ~ x + once + since {effects}", table, cov=BY_YEAR, **options)
    lacking = {name for name in fit.names if np.isnan(fit[name].se)}
    assert lacking == {n for n in fit.names if n.startswith(("once", "Intercept", "C(t)"))}
    assert "without one of the periods" in fit.test("once").reason
    assert np.isfinite(fit.with_cov(BY_FIRM).se).all()


@BOTH
def test_a_constrained_fit_is_the_fit_of_the_substituted_model(cov):
    fit = perpend.ols("y ~ x + z", panel(), constraints="x + z = 1", cov=cov)
    substituted = perpend.ols("I(y - z) ~ I(x - z)", panel(), cov=cov)
    assert_allclose(fit.se, substituted.se[[0, 1, 1]], rtol=1e-11)


def test_frequency_weights_repeat_rows_within_their_period():
    data = panel()
    fit = perpend.ols("y ~ x", data, weights="w", weight_kind="frequency", cov=BY_YEAR)
    repeated = perpend.ols("y ~ x", data.loc[data.index.repeat(data["w"])], cov=BY_YEAR)
    assert_allclose([fit.se, fit.p], [repeated.se, repeated.p], rtol=1e-11)
    with pytest.raises(InputError, match="frequency weights"):
        fit.with_cov(BY_FIRM)


@BOTH
@pytest.mark.parametrize("spell", [lambda t: t, days], ids=["years", "dates"])
def test_each_of_many_fits_is_the_fit_alone(cov, spell):
    data = panel()
    data = data.assign(half=data["firm"] < "f3", t=spell(data["t"]).where(data.index != 7))
    options = {"missing": "drop", "cov": cov}
    fits = perpend.ols_by("y ~ gappy", data, by="half", **options)
    for position, (key, rows) in enumerate(data.groupby("half")):
        alone = perpend.ols("y ~ gappy", rows, **options)
        for se in (fits.se[position], fits[key].se, fits[key].with_cov(cov).se):
            assert_allclose(se, alone.se, rtol=1e-11)
    many = perpend.ols_many("y + gappy ~ x", data, **options)
    for position, response in enumerate(["y", "gappy"]):
        alone = perpend.ols(f"{response} ~ x", data, **options)
        assert_allclose([many.se[position], many.p[position]], [alone.se, alone.p], rtol=1e-11)


@BOTH
def test_saved_and_pickled_fits_keep_their_errors(cov, tmp_path):
    fit = perpend.ols("y ~ x + C(t)", panel(), cov=cov)
    fit.save(tmp_path / "model.json")
    for copy in (perpend.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert_allclose([copy.se, copy.p], [fit.se, fit.p], rtol=1e-13)
        assert str(copy.summary()) == str(fit.summary())
    with pytest.raises(InputError, match="needs the fitted rows"):
        perpend.load(tmp_path / "model.json").with_cov(cov)


@pytest.mark.parametrize("family", ["time_s_minute", "year_quintic"])
def test_ten_digits_where_the_covariance_matrix_cancels(family):
    case = hard_cases.make(family, 1, 90)
    unit, time = np.divmod(np.random.default_rng(0).permutation(120)[:90], 30)
    truth, fit = RationalFit(case.X, case.y), perpend.ols(case.X[:, 1:], case.y)
    functions = np.vstack([np.eye(case.X.shape[1]), case.X[:3]])
    for cov, units in ((HAC(3, time=time, unit=unit), unit), (DriscollKraay(time, 3), None)):
        exact = truth.errors(functions, truth.sandwich(truth.residuals, kernel(3, time, units)))
        assert digits(fit.with_cov(cov).contrast(functions)["se"], exact) >= 10


@pytest.mark.parametrize("quiet", [1e-3, 1e-9])
def test_errors_of_a_quiet_period_before_a_noisy_one(quiet):
    rng = np.random.default_rng(0)
    time = rng.permutation(60)
    periods = np.eye(3)[time // 20]
    response = rng.normal(size=60) * (periods @ [quiet, 1, quiet**0.5])
    truth, fit = RationalFit(periods, response), perpend.ols(periods, response, intercept=False)
    exact = truth.errors(np.eye(3), truth.sandwich(truth.residuals, kernel(3, time)))
    for cov in (HAC(3, time=time), DriscollKraay(time, 3)):
        assert digits(fit.with_cov(cov).se, exact) >= 10


@pytest.mark.parametrize("options", [{}, {"chunk_rows": 16}])
def test_a_repeated_time_is_named_unless_its_row_has_no_weight(options, tmp_path):
    data, path = panel(), tmp_path / "panel.csv"
    pd.concat([data.assign(w=1), data[:1].assign(w=0)]).to_csv(path, index=False)
    with pytest.raises(InputError, match=f"t = {data['t'][0]} and firm = '{data['firm'][0]}'"):
        perpend.ols("y ~ x + z", path, cov=BY_FIRM, **options)
    fit = perpend.ols("y ~ x + z", path, weights="w", cov=BY_FIRM, **options)
    assert_allclose(fit.vcov, by_pairs(data, BY_FIRM), rtol=1e-11)


@pytest.mark.parametrize(
    ("time", "message"),
    [
        (["May", "June", "July"], "order in time is not clear"),
        (["01/02/2020", "02/03/2020", "03/01/2020"], "order in time is not clear"),
        ([1, 2, datetime.date(2020, 1, 1)], "order in time is not clear"),
        (["2020-01-01", "2020-01-02", "2020-01-03T00:00Z"], "have no order"),
        (["1", "01", "2"], "spells one time as both"),
        ([1, 2, np.inf], "infinite"),
        ([1, 2, np.nan], "missing"),
    ],
)
def test_times_without_a_clear_order_are_refused(time, message):
    for cov in (HAC(time=time), DriscollKraay(time)):
        with pytest.raises(InputError, match=message):
            perpend.ols([1, 2, 4], [1, 3, 2], cov=cov)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: HAC(2, unit="firm"), "add time="),
        (lambda: DriscollKraay(2), "takes the time first"),
        (lambda: DriscollKraay("t", -1), "lags"),
        (lambda: perpend.ols("y ~ x | firm", panel(), cov=HAC(2)), "add time="),
        (lambda: perpend.ols("y ~ x", panel(), cov=HAC(2, time="t")), "add unit="),
        (lambda: perpend.ols("y ~ x", panel().assign(t=1), cov=BY_YEAR), "at least 2 periods"),
    ],
)
def test_bad_choices_are_explained(call, message):
    with pytest.raises(InputError, match=message):
        call()


@BOTH
def test_edited_rows_are_refused(cov):
    data = {name: np.array(column) for name, column in panel().items()}
    fit = perpend.ols("y ~ x", data)
    data["x"][0] += 1
    with pytest.raises(InputError, match="changed after the fit"):
        fit.with_cov(cov)


@pytest.mark.parametrize("formula", ["y ~ x + C(k)", "y ~ x + C(k) | unit", "y ~ C(k) + [x ~ z]"])
@pytest.mark.parametrize("lags", [0, 3])
def test_hac_of_a_wide_design_is_the_same_in_runs(formula, lags, monkeypatch):
    rng, n = np.random.default_rng(8), 2000
    unit, time = np.divmod(rng.permutation(3000)[:n], 300)
    x, y, z = rng.normal(size=(3, n))
    y[::17] = np.nan
    data = {"x": x + z, "y": y, "z": z, "k": rng.integers(0, 40, n), "unit": unit, "time": time}
    fit = perpend.iv if "[" in formula else perpend.ols
    options = {"weights": rng.integers(0, 5, n), "missing": "drop"}
    options["cov"] = perpend.HAC(lags, time="time", unit="unit")
    expected = fit(formula, data, **options).se
    monkeypatch.setattr("perpend._inference.covariance.hac._CELLS_AT_ONCE", 4000)
    np.testing.assert_allclose(fit(formula, data, **options).se, expected, rtol=1e-13)
