"""Times keep their instants, zones and nanoseconds, from every library and from text."""

import datetime
import operator
from fractions import Fraction
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import perpend
from perpend import InputError
from perpend._data.columns import read_typed
from perpend._data.label_columns import read_labels
from perpend._data.refusals import Subject
from perpend._data.spelt_times import spelt_times
from perpend._data.times import Times

NIGHT = pd.Series(pd.date_range("2024-10-27", periods=5, freq="h", tz="Europe/Paris"))
NANOSECONDS = pd.Series(pd.date_range("2024-03-04 10:00", periods=5, freq="ns"))
ZONED_NANOSECONDS = NIGHT.dt.as_unit("ns") + pd.to_timedelta([1, 0, 2, 0, 1], "ns")
FORMS = {
    "pandas": lambda s: s,
    "objects": lambda s: s.astype(object),
    "pandas arrow": lambda s: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(s))),
    "polars": pl.from_pandas,
    "arrow": pa.array,
    "dictionary": lambda s: pa.array(s).dictionary_encode(),
    "text": lambda s: list(map(str, s)),
}
forms = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
instants = pytest.mark.parametrize("times", [NIGHT, NANOSECONDS, ZONED_NANOSECONDS])
Y = np.array([0.0, 10, 20, 30, 40, 2, 12, 22, 32, 42])


def twice(series):
    return pd.concat([series, series], ignore_index=True)


def read(values):
    column = read_typed(values, Subject("t"))
    return column if isinstance(column, Times) else spelt_times(column, Subject("t"))


@pytest.mark.parametrize(
    "text",
    [
        *("2024-03-24", "2024/3/24", "2024.03.24", "24.03.2024", "3/24/2024", "24 March 2024"),
        *("March 24th, 2024", "24-MAR-2024", "24Mar2024", "Sun, 24 Mar 2024", " 2024-Mar-24 "),
        *("2024-03-24T00:00:00.000", "20240324T000000", "3/24/2024 12:00 AM", "Mar. 24, 2024"),
        *("2024-03-24 01:30+01:30", "2024-03-23T19:00:00-0500", "2024-03-24 00:00:00 UTC"),
    ],
)
def test_common_spellings_give_the_same_day(text):
    days = (datetime.date(2024, 3, 24) - datetime.date(1970, 1, 1)).days
    np.testing.assert_array_equal(read([text, None]).days(), [days, np.nan])


@pytest.mark.parametrize(
    ("unit", "per_day"), [("s", 86400), ("us", 864 * 10**8), ("ns", 864 * 10**11)]
)
def test_days_are_correctly_rounded(unit, per_day):
    limit = min(2**63 - 1, 700_000 * per_day)
    ticks = np.random.default_rng(1).integers(-limit, limit, 2000) >> np.arange(2000) % 30
    expected = [float(Fraction(tick, per_day)) for tick in ticks.tolist()]
    assert read(ticks.view(f"M8[{unit}]")).days().tolist() == expected


def test_differences_are_exact_over_all_years():
    gap = read(["9999-12-31 00:00:00.000000001"]).minus(read([datetime.date.min]))
    days = (datetime.date.max - datetime.date.min).days
    assert (gap.is_duration, gap.seconds[0], gap.nanoseconds[0]) == (True, 86400 * days, 1)


@pytest.mark.parametrize("zone", [None, "America/Sao_Paulo", "Australia/Lord_Howe", "+05:45"])
@pytest.mark.parametrize("form", [FORMS[name] for name in ("pandas", "objects", "arrow", "text")])
def test_calendar_fields_are_those_of_the_zone(zone, form):
    seconds = np.random.default_rng(2).integers(-(10**8), 2 * 10**9, 500)
    series = pd.Series(pd.to_datetime(seconds, unit="s", utc=True)).dt.tz_convert(zone)
    times = read(form(series))
    np.testing.assert_array_equal(times.weekday(), series.dt.day_of_week)
    for field in ("year", "quarter", "month"):
        np.testing.assert_array_equal(getattr(times, field)(), getattr(series.dt, field))


def test_text_is_compared_in_the_zone_of_the_column():
    times = read(NIGHT)
    assert times.compare(operator.ge, "2024-10-27 01:00").tolist() == [0, 1, 1, 1, 1]
    assert times.compare(operator.eq, "2024-10-27 02:00+01:00").tolist() == [0, 0, 0, 1, 0]
    for text, message in [("2024-10-27 02:00", "repeat"), ("03/04/2024", "not a clear date")]:
        with pytest.raises(InputError, match=message):
            times.compare(operator.ge, text)


@forms
@instants
def test_each_instant_is_a_level_that_any_library_can_predict(form, times, tmp_path):
    fit = perpend.ols("y ~ 0 + C(t)", {"t": form(twice(times)), "y": Y})
    assert fit.names == tuple(f"C(t)[{time}]" for time in times)
    fit.save(tmp_path / "model")
    moved = times if times.dt.tz is None else times.dt.tz_convert("Asia/Tokyo")
    for model in (fit, perpend.load(tmp_path / "model")):
        for other in FORMS.values():
            assert model.predict({"t": other(moved[::-1])}) == pytest.approx([41, 31, 21, 11, 1])


@forms
@instants
def test_a_group_is_found_by_any_equal_time(form, times):
    data = {"t": form(twice(times)), "g": ["a"] * 10, "y": Y}
    fits, pairs = perpend.ols_by("y ~ 1", data, "t"), perpend.ols_by("y ~ 1", data, ["g", "t"])
    for position, time in enumerate(times):
        keys = [
            fits.keys[position],
            time,
            str(time),
            time.tz_convert("UTC") if time.tz else time.asm8,
        ]
        if time.tz and not time.nanosecond:
            keys.append(datetime.datetime.fromtimestamp(time.timestamp(), ZoneInfo("Europe/Paris")))
        for key in keys:
            assert fits[key].coef[0] == pairs["a", key].coef[0] == 10 * position + 1
    assert "2020-01-01" not in fits


def test_python_datetimes_of_a_repeated_hour_do_not_merge():
    hours = [
        datetime.datetime(2024, 10, 27, 2, tzinfo=ZoneInfo("Europe/Paris"), fold=f) for f in (1, 0)
    ]
    for values in (hours, pd.Series(hours, dtype=object)):
        assert read_labels(values, "t").codes.tolist() == [1, 0]


@instants
def test_instants_stay_apart_in_chunks_of_parquet(times, tmp_path):
    pq.write_table(pa.table({"t": twice(times), "y": Y}), path := tmp_path / "a.parquet")
    fit = perpend.ols("y ~ 0 + C(t)", path, chunk_rows=3)
    assert fit.coef == pytest.approx([1, 11, 21, 31, 41])
    found = perpend.ols("y ~ 1", path, chunk_rows=3, cov=perpend.Cluster("t"))
    expected = perpend.ols("y ~ 1", {"y": Y}, cov=perpend.Cluster([*range(5)] * 2))
    assert found.se == pytest.approx(expected.se)


@pytest.mark.parametrize("chunk_rows", [1, 100])
def test_text_dates_are_levels_and_clusters_by_instant(chunk_rows):
    texts = ["01/02/2024", "13/01/2024", "2 Feb 2024", "2024-02-02", "2024-2-2"]
    data = pl.LazyFrame({"t": texts * 2, "y": Y})
    fit = perpend.ols("y ~ 0 + C(t)", data, chunk_rows=chunk_rows)
    assert fit.names == ("C(t)[2024-01-13]", "C(t)[2024-02-01]", "C(t)[2024-02-02]")
    assert fit.predict({"t": ["01/02/2024"]}) == pytest.approx([1])
    found = perpend.ols("y ~ 1", data, chunk_rows=chunk_rows, cov=perpend.Cluster("t"))
    expected = perpend.ols("y ~ 1", {"y": Y}, cov=perpend.Cluster([0, 1, 2, 2, 2] * 2))
    assert found.se == pytest.approx(expected.se)


@pytest.mark.parametrize(
    "form", [list, lambda texts: pd.to_datetime(texts), lambda t: pl.Series(t).str.to_date()]
)
@pytest.mark.parametrize(
    "option",
    [
        "Treatment('2024-03-02')",
        "Treatment(1)",
        "contr.treatment(base='2024-03-02')",
        "levels=['2024-03-02', '2024-03-01']",
    ],
)
def test_a_baseline_can_be_written_as_text(form, option):
    data = {"t": form(["2024-03-01", "2024-03-02"] * 2), "y": [1.0, 5, 3, 7]}
    assert perpend.ols(f"y ~ C(t, {option})", data).coef == pytest.approx([6, -4])


@pytest.mark.parametrize("frequency", ["M", "Q", "Q-MAR", "Y", "W", "D", "h"])
def test_periods_are_times_from_every_library(frequency, tmp_path):
    periods = pd.Series(pd.period_range("2024-01-01", periods=5, freq=frequency))
    frame = pd.DataFrame({"t": twice(periods), "y": Y})
    frame.to_parquet(path := tmp_path / "a.parquet")
    extension = {
        "ARROW:extension:name": "pandas.period",
        "ARROW:extension:metadata": f'{{"freq": "{frequency}"}}',
    }
    schema = pa.schema([pa.field("t", pa.int64(), metadata=extension), ("y", pa.float64())])
    tagged = pa.table({"t": frame["t"].array.asi8, "y": Y}, schema)
    for data in (frame, pa.table(frame), tagged, pl.read_parquet(path), path):
        with pytest.raises(InputError, match=r"days\(t\)"):
            perpend.ols("y ~ t", data)
        fit = perpend.ols("y ~ 0 + C(t)", data)
        assert fit.names == tuple(f"C(t)[{period}]" for period in periods)
    fit.save(tmp_path / "model")
    for new in (periods, periods.dt.start_time):
        assert perpend.load(tmp_path / "model").predict({"t": new}) == pytest.approx(Y[:5] + 1)
    np.testing.assert_array_equal(read(periods).days(), read(periods.dt.start_time).days())


@pytest.mark.parametrize("kind", [pa.time64("ns"), pa.duration("ns")])
@pytest.mark.parametrize("form", [pa.array, pl.from_arrow, pd.arrays.ArrowExtensionArray])
def test_clock_times_and_durations_keep_their_nanoseconds(kind, form, tmp_path):
    values = pa.array([0, 1, 2, 1000, 1001] * 2).cast(kind)
    perpend.ols("y ~ 0 + C(t)", {"t": form(values), "y": Y}).save(tmp_path / "model")
    model = perpend.load(tmp_path / "model")
    assert model.coef == pytest.approx(Y[:5] + 1)
    assert model.predict({"t": values[:5]}) == pytest.approx(Y[:5] + 1)


@pytest.mark.parametrize("form", [form for name, form in FORMS.items() if name != "dictionary"])
def test_a_bare_time_is_one_error(form):
    data, messages = {"t": form(twice(NIGHT)), "y": Y}, set()
    for arguments in [("y ~ t", data), ("t ~ y", data), (data, "y"), (data, "t")]:
        with pytest.raises(InputError, match=r"days\(t\).*C\(t\)") as caught:
            perpend.ols(*arguments)
        messages.add(str(caught.value))
    assert len(messages) == 1


@pytest.mark.parametrize("form", [FORMS["pandas"], FORMS["polars"]])
def test_new_times_are_read_in_the_zone_of_the_fit(form, tmp_path):
    times = pd.Series(pd.date_range("2024-01-01", periods=6, freq="MS", tz="Asia/Tokyo"))
    data = {"t": form(times), "y": times.dt.month.to_numpy()}
    perpend.ols("y ~ month(t)", data).save(tmp_path / "model")
    model = perpend.load(tmp_path / "model")
    for new in (
        times.dt.tz_convert("UTC"),
        pa.array(times.dt.as_unit("s")),
        times.dt.strftime("%F"),
    ):
        assert model.predict({"t": new}) == pytest.approx(data["y"])
    with pytest.raises(InputError, match="held times in the fit"):
        model.predict({"t": [1.0]})


def test_the_order_of_day_and_month_is_kept_for_new_rows(tmp_path):
    data = {"t": ["13/01/2024", "01/02/2024", "02/03/2024"], "y": [1.0, 2, 3]}
    perpend.ols("y ~ month(t)", pl.LazyFrame(data), chunk_rows=1).save(tmp_path / "model")
    model = perpend.load(tmp_path / "model")
    assert model.predict({"t": ["04/05/2024"]}) == pytest.approx([5])
    with pytest.raises(InputError, match="day first"):
        model.predict({"t": ["04/15/2024"]})
    with pytest.raises(InputError, match="no time zone in the fit"):
        model.predict({"t": NIGHT})
