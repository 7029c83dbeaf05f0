"""What is displayed is short and plain, and can be typed back."""

import numpy as np
import pandas as pd
import pytest

import perpend

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(RNG.normal(size=(60, 4)), columns=["y", "x", "z", "d"]).assign(
    day=np.tile(pd.date_range("2024-01-01", periods=3), 20),
    since=np.repeat([-2.0, -1.0, 0.0, 1.0], 15),
    dose=np.tile([0.5, 1.0], 30),
    err=0.5,
)
EVENT = "y ~ C(since, contr.treatment(base=-1))"


def rows_of(table):
    return dict(zip(table.index, zip(*(table[c] for c in table.columns), strict=True), strict=True))


@pytest.mark.parametrize(
    ("formula", "last"),
    [
        ("y ~ C(day)", "C(day)[T.2024-01-03]"),
        ("y ~ 0 + C(day):x", "C(day)[2024-01-03]:x"),
        (EVENT, "C(since)[T.1]"),
        (f"{EVENT} * C(day)", "C(since)[T.1]:C(day)[T.2024-01-03]"),
        ("y ~ C(dose)", "C(dose)[T.1.0]"),
        ("y ~ C(since, contr.sum)", "C(since, contr.sum)[S.0.0]"),
    ],
)
def test_short_names_stand_for_their_coefficients(formula, last):
    fit = perpend.ols(formula, DATA)
    shown = fit.summary().digest.coefficients.index
    assert shown[-1] == last
    assert [name for name in perpend.side_by_side([fit]).index if "[" in name][-1] == last
    assert [fit[name].se for name in shown] == fit.se.tolist()
    assert fit.coefficients().index == fit.names


def test_clock_times_stay_unless_all_are_midnight():
    data = DATA.assign(day=np.tile(pd.date_range("2024-01-01", periods=3, freq="12h"), 20))
    fit = perpend.ols("y ~ C(day)", data)
    assert fit.summary().digest.coefficients.index == fit.names
    assert fit.means("day").index[0] == "2024-01-01 00:00:00"


def test_dates_print_as_dates():
    fit = perpend.ols("y ~ C(day) * C(dose)", DATA)
    windows = perpend.ols_rolling("y ~ x", DATA, window=10, on="day")
    tables = fit.means("day"), fit.pairwise("day"), fit.pairwise("dose", by="day")
    for shown in fit.summary(), windows.coefficients(), fit.means("day:dose"), *tables:
        assert "2024-01-01" in str(shown) and "00:00" not in str(shown)
    assert "0.50000" not in str(fit.pairwise("day", by="dose"))


def test_a_table_names_the_baseline_that_short_names_omit():
    event, plain = perpend.ols(EVENT, DATA), perpend.ols("y ~ C(since)", DATA)
    table = perpend.side_by_side([event], rename={"since": "Year"})
    assert "Year: -2" in table.index and "Baseline: Year = -1." in table.notes
    both = perpend.side_by_side([event, plain])
    assert {*event.names, *plain.names} <= set(both.index)


def test_a_table_gives_the_first_stage_f_and_labels_the_instruments():
    fit = perpend.iv("y ~ [d ~ x + z]", DATA)
    fits = {"OLS": perpend.ols("y ~ d", DATA), "First": fit.first_stage["d"], "IV": fit}
    table = perpend.side_by_side(fits, rename={"d": "School", "z": "Distance"})
    assert rows_of(table)["First-stage F"] == ("", "", f"{fits['First'].f_test.statistic:.3f}")
    assert "Two-stage least squares: School instrumented by x, Distance (IV)." in table.notes
    assert "NaN" not in str(fit.instrument_tests())


def test_a_table_gives_chi_squared_in_place_of_a_sigma_of_one():
    known, plain = perpend.ols("y ~ x", DATA, sigma="err"), perpend.ols("y ~ x", DATA)
    rows = rows_of(perpend.side_by_side([known, plain]))
    assert rows["χ²/df"] == (f"{plain.rss / 0.25 / 58:.3f}", "")
    assert rows["Sigma"] == ("", f"{plain.sigma:.3f}")
    assert "known for each row, all 0.5" in known.summary()


@pytest.mark.parametrize("cov", ["classical", "HC1"])
def test_an_intercept_alone_has_no_overall_test(cov):
    assert "Overall test" not in str(perpend.ols("y ~ 1", DATA, cov=cov).summary())
    assert "F(1, 59)" in str(perpend.ols("y ~ 0 + x", DATA, cov=cov).summary())


@pytest.mark.parametrize(
    ("by", "shown"), [("day", "'2024-01-01'"), (["day", "dose"], r"\('2024-01-01', 0.5\)")]
)
def test_a_warning_shows_the_date_of_a_group_as_text(by, shown):
    with pytest.warns(perpend.CollinearityWarning, match=f"the first being {shown}"):
        perpend.ols_by("y ~ x + err", DATA, by=by)
