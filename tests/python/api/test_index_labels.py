"""A pandas index labels the rows of results, and its levels serve as columns."""

import datetime
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_index_equal

import perpend
from support.event_panel import event_panel

FLAT = event_panel().sample(frac=1, random_state=0)
FLAT.loc[FLAT.index[3], "x"] = np.nan
PANEL = FLAT.set_index(["state", "year"])
DROP = {"missing": "drop"}


@pytest.mark.parametrize(
    "data",
    [
        FLAT,
        PANEL,
        FLAT.set_index("date"),
        FLAT.set_index("date").tz_localize("Europe/Paris"),
        FLAT.set_index("date").to_period("Q"),
        FLAT.set_index(FLAT["region"].astype("category")),
    ],
)
def test_tables_of_rows_keep_the_index(data):
    for fit, new in (
        (perpend.ols("y ~ x", data, **DROP), data),
        (perpend.ols(data["x"], data["y"], **DROP), data["x"]),
    ):
        for table in (fit.influence(dfbetas=True), fit.predict_interval(new)):
            frame = pickle.loads(pickle.dumps(table)).to_pandas()
            assert_index_equal(frame.index, data.index, exact=True)
            assert list(table.index) == list(data.index)
            assert_array_equal(frame.iloc[:, 0].isna(), data["x"].isna())
            assert len(table.to_polars()) == table.to_csv().count("\n") - 1 == len(data)
        assert_array_equal(fit.influence(dfbetas=True)["dfbetas_x"], fit.dfbetas()[:, 1])


def test_each_level_is_a_column_of_the_exports_and_dates_are_dates():
    data = event_panel().set_index(["state", "date"])
    table = perpend.ols("y ~ x", data).influence()
    data.index.names = ["renamed", "later"]
    heading, _, first = str(table).splitlines()[1:4]
    assert heading.split()[:3] == ["state", "date", "leverage"]
    assert first.split()[:3] == ["s00", "2000-03-01", f"{table['leverage'][0]:.6g}"]
    assert table.to_csv().splitlines()[1].startswith("s00,2000-03-01,0.")
    assert table.to_polars().row(0)[:2] == ("s00", datetime.date(2000, 3, 1))
    assert table.to_dict()["index"][0] == ["s00", "2000-03-01"]


def test_times_of_day_are_kept():
    data = event_panel().set_index(pd.date_range("2024-01-01", periods=432, freq="h"))
    assert "\n2024-01-01 00:00:00 " in str(perpend.ols("y ~ x", data).influence())


@pytest.mark.parametrize(
    ("formula", "cov"),
    [
        ("y ~ x | state + year", perpend.Cluster("state")),
        ("y ~ x | state[year]", perpend.Cluster("state", "year")),
        ("y ~ x + C(year)", perpend.HAC(2, time="year", unit="state")),
        ("y ~ x + I(year - 2000)", perpend.DriscollKraay("year")),
    ],
)
def test_a_level_serves_as_a_column_does(formula, cov):
    ours, flat = (perpend.ols(formula, data, cov=cov, **DROP) for data in (PANEL, FLAT))
    assert_array_equal([ours.coef, ours.se], [flat.coef, flat.se])
    assert_array_equal(ours.predict(PANEL[:9]), flat.predict(FLAT[:9]))


def test_a_level_serves_after_the_fit_and_beside_arrays():
    cov, complete = perpend.Cluster("state"), PANEL.dropna()
    expected = perpend.ols("y ~ x", FLAT, cov=cov, **DROP)
    fit = perpend.ols("y ~ x", PANEL, **DROP)
    for each in (
        fit.with_cov(cov),
        pickle.loads(pickle.dumps(fit)).with_cov(cov),
        perpend.ols(complete["x"], complete["y"], cov=cov),
        perpend.ols(complete[["x"]], complete["y"], cov=cov),
    ):
        assert_allclose(each.se, expected.se, rtol=1e-12)
    assert fit.cross_validate(by="state") == expected.cross_validate()
    absorbed = perpend.ols(complete[["x"]], complete["y"], absorb="state")
    assert_allclose(absorbed.coef, perpend.ols("y ~ x | state", FLAT, **DROP).coef, rtol=1e-12)


def test_a_level_serves_for_many_fits():
    ours, flat = (perpend.ols_by("y ~ x", data, by="year", **DROP) for data in (PANEL, FLAT))
    assert ours.keys == flat.keys
    assert_array_equal(ours.coef, flat.coef)
    own = ours[2003].with_cov(perpend.Cluster("state"))
    assert_array_equal(own.se, flat[2003].with_cov(perpend.Cluster("state")).se)
    assert_index_equal(own.influence().to_pandas().index, PANEL.index[ours.rows(2003)])
    many = [perpend.ols_many("x + y ~ law | state", data, **DROP) for data in (PANEL, FLAT)]
    assert_array_equal(many[0].coef, many[1].coef)


def test_the_index_of_a_dask_frame_serves_too():
    data = dd.from_pandas(FLAT[["state", "x", "y"]].set_index("state"), npartitions=2)
    for formula in ("y ~ . | state", "y ~ x + C(state)", "y ~ ."):
        ours, truth = (
            perpend.ols(formula, each, cov=perpend.Cluster("state"), **DROP)
            for each in (data, FLAT[["state", "x", "y"]])
        )
        assert ours.names == truth.names
        assert_allclose(ours.se, truth.se, rtol=1e-10)


def test_columns_and_the_callers_variables_come_before_a_level():
    data = PANEL.dropna()[["x", "y"]]
    assert perpend.ols("y ~ .", data).names == ("Intercept", "x")
    year = 2.0
    assert_allclose(
        perpend.ols("y ~ I(x * year)", data).coef[1] * year, perpend.ols("y ~ x", data).coef[1]
    )
    assert len(perpend.ols("y ~ C(year)", data).names) == 12
    assert len(perpend.ols_by("y ~ x", data.assign(year=data["x"] > 0), by="year")) == 2


def test_a_mistyped_or_repeated_level_is_refused():
    with pytest.raises(perpend.InputError, match="did you mean 'state'"):
        perpend.ols("y ~ law | stat", PANEL)
    with pytest.raises(perpend.InputError, match="2 levels named 'g'"):
        perpend.ols("y ~ law | g", PANEL.rename_axis(["g", "g"]))
