"""Times in a formula, checked against pandas."""

import datetime
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import perpend
from support.formula_routes import ROUTES, check_term

RNG = np.random.default_rng(8)
DAY = pd.Timedelta(days=1)
D = pd.Series(pd.Timestamp("2023-06-01") + pd.to_timedelta(RNG.integers(0, 600, 16), "D"))
D = D.astype("M8[ns]").mask(np.arange(16) == 6)
NANOSECONDS = RNG.integers(-90, 90, 16)
TIMES = pd.DataFrame({"d": D, "end": D + pd.to_timedelta(NANOSECONDS), "y": RNG.normal(size=16)})
DAYS = (D - pd.Timestamp(0)) / DAY
TERMS = {
    "days(d)": DAYS,
    "center(days(d))": DAYS - DAYS.mean(),
    "I(days(end - d) * 86400e9)": NANOSECONDS,
    "days(d - '2024-01-01')": (D - pd.Timestamp("2024-01-01")) / DAY,
    "days('2024-01-01' - d)": (pd.Timestamp("2024-01-01") - D) / DAY,
    "year(d)": D.dt.year,
    "quarter(d)": D.dt.quarter,
    "month(d)": D.dt.month,
    "weekday(d)": D.dt.day_of_week,
    "I(d >= '2024-03-04')": D.ge("2024-03-04"),
    "I('2024-03-04' > d)": D.lt("2024-03-04"),
    f"I(d == '{D[2].date()}')": D.eq(D[2]),
    "I(end > d)": NANOSECONDS > 0,
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("term", TERMS)
def test_a_term_of_times_agrees_with_pandas(term, route, tmp_path):
    check_term(term, np.where(D.isna(), np.nan, TERMS[term]), TIMES, tmp_path, route)


def test_a_date_and_the_calendar_are_read_in_the_zone_of_the_column(tmp_path):
    local = D.dt.tz_localize("Asia/Tokyo").dropna().reset_index(drop=True)
    frame = pd.DataFrame({"d": local})
    check_term("weekday(d)", local.dt.day_of_week, frame, tmp_path)
    check_term(f"I(d >= '{D[2].date()}')", local >= local[2], frame, tmp_path)


@pytest.mark.parametrize(
    ("term", "suffixes"),
    [
        ("C(year(d))", ["[T.2024]", "[T.2025]"]),
        ("C(year(d), Treatment(2024))", ["[T.2023]", "[T.2025]"]),
        ("C(month(d) % 3)", ["[T.1]", "[T.2]"]),
    ],
)
def test_parts_of_a_date_are_integer_levels(term, suffixes):
    dates = pd.to_datetime(["2023-01-05", "2024-02-05", "2025-03-05"] * 2)
    fit = perpend.ols(f"y ~ {term}", {"y": [1, 2, 3, 5, 7, 9], "d": dates})
    assert fit.names[1:] == tuple(term + suffix for suffix in suffixes)
    assert_allclose(fit.predict({"d": dates[:3]}), [3, 4.5, 6])


def test_a_column_can_have_the_name_of_a_function(tmp_path):
    frame = TIMES.assign(year=np.arange(16.0))
    check_term("I(year(d) + year)", D.dt.year + frame.year, frame, tmp_path)
    assert perpend.ols("y ~ year(d) + year", frame.dropna()).names[1:] == ("year(d)", "year")
    with pytest.raises(perpend.InputError, match="column 'month'"):
        perpend.ols("y ~ log(month)", frame)


def test_the_callers_names_come_first():
    data = TIMES.dropna().assign(k=np.arange(15))
    year, start = 2020, datetime.date(2024, 1, 1)

    def month(values):
        return values.astype("M8[W]" if values.dtype.kind == "M" else int).astype(float) % 5

    for term, column in (
        ("month(k)", data.k % 5),
        ("month(d)", month(data.d.to_numpy())),
        ("I(year(d) - year)", data.d.dt.year - year),
        ("days(d - start)", (data.d - pd.Timestamp(start)) / DAY),
    ):
        assert_allclose(perpend.ols(f"y ~ {term}", data).coef, np.polyfit(column, data.y, 1)[::-1])


@pytest.mark.parametrize("term", [term for term in TERMS if "end" not in term])
@pytest.mark.parametrize("route", ["pandas", "dask"])
def test_dates_in_text_give_the_same_terms(term, route, tmp_path):
    text = pd.DataFrame({"d": D.dt.strftime("%d %b %Y")})
    fit = check_term(term, np.where(D.isna(), np.nan, TERMS[term]), text, tmp_path, route)
    assert_allclose(fit.predict(TIMES), fit.predict(text))


@pytest.mark.parametrize("chunked", [False, True])
def test_the_callers_function_can_parse_dates_itself(chunked):
    def month(texts):
        return np.array([int(text[3:5]) for text in texts])

    data = {"y": [1, 2, 4], "d": ["01/02/2024", "01/03/2024", "01/07/2024"]}
    source, options = (pl.LazyFrame(data), {"chunk_rows": 2}) if chunked else (data, {})
    fit = perpend.ols("y ~ month(d)", source, **options)
    assert_allclose(fit.predict(data), np.polyval(np.polyfit([2, 3, 7], data["y"], 1), [2, 3, 7]))


def test_a_trend_is_plotted_against_its_days():
    axes = perpend.ols("y ~ days(d)", TIMES.dropna()).plot("fit", ax=Figure().subplots())
    assert axes.get_xlabel() == "d"


def test_folds_learn_from_times():
    data = TIMES.assign(t=DAYS).dropna()
    fits = [perpend.ols(f"y ~ bs({x}, df=4)", data) for x in ("days(d)", "t")]
    assert str(fits[0].cross_validate()) == str(fits[1].cross_validate())


@pytest.mark.parametrize(
    ("term", "advice"),
    [
        *((term, "days(d)") for term in ("I(d)", "I(d + 1)", "I(2 * d)", "I(-d)", "I(d - 1)")),
        *((term, "days(d)") for term in ("log(d)", "center(d)", "poly(d, 2)", "np.round(d)")),
        ("I(end - d)", "days(end - start)"),
        ("I((end - d) / np.timedelta64(1, 'D'))", "days(end - start)"),
        ("I(d >= '2024-01-01' & k > 0)", "each comparison in brackets"),
        ("I(d > 5)", "I(d >= '2024-03-04')"),
        ("I(d > '03/04/2024')", "'2024-03-04'"),
        ("I(d == 'Monday')", "'2024-03-04'"),
        ("year(end - d)", "use days()"),
        ("d.dt.year", "year()"),
        ("I((end - d).days)", "days()"),
        ("year(k)", "not numbers"),
        ("days(g)", "not text"),
    ],
)
def test_other_uses_of_times_are_refused(term, advice):
    with pytest.raises(perpend.InputError, match=re.escape(advice)):
        perpend.ols(f"y ~ {term}", TIMES.dropna().assign(k=20240304, g="a"))


def test_the_advice_for_dates_in_numbers_works(tmp_path):
    data = pd.DataFrame({"y": [1, 2, 4], "d": [20240104, 20240304, 20241104]})
    with pytest.raises(perpend.InputError) as caught:
        perpend.ols("y ~ month(d)", data)
    code = re.search(r"as in (.*\)) with", str(caught.value))[1]
    data["d"] = eval(code, {"pandas": pd, "data": data})
    check_term("month(d)", [1, 3, 11], data, tmp_path)
