"""`ols_by` and `ols_many` take every source that `ols` takes."""

import itertools

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

import perpend
from perpend._base import limits

RANDOM = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        **{name: RANDOM.normal(size=60) for name in ("a", "b", "x")},
        "w": RANDOM.uniform(1, 2, 60),
        "g": RANDOM.choice(["north", "south", "west"], 60),
        "k": np.arange(60) % 2,
        "firm": np.arange(60) % 7,
    }
)
DATA.loc[3, "a"] = np.nan
OPTIONS = {"weights": "w", "cov": perpend.Cluster("firm"), "missing": "drop"}


@pytest.fixture(params=["csv", "File", "parquet", "lazy", "dask"])
def source(request, tmp_path):
    DATA.to_csv(tmp_path / "data.csv", index=False)
    DATA.to_parquet(tmp_path / "data.parquet")
    return {
        "csv": tmp_path / "data.csv",
        "File": perpend.File(str(tmp_path / "*.csv")),
        "parquet": str(tmp_path / "data.parquet"),
        "lazy": pl.scan_parquet(tmp_path / "data.parquet"),
        "dask": dd.from_pandas(DATA, npartitions=3),
    }[request.param]


def assert_same(found, expected):
    assert (found.keys, found.names) == (expected.keys, expected.names)
    np.testing.assert_array_equal(found.coef, expected.coef)
    np.testing.assert_array_equal(found.se, expected.se)
    key = expected.keys[0]
    np.testing.assert_array_equal(found[key].residuals, expected[key].residuals)


@pytest.mark.parametrize("by", ["g", ["g", "k"], DATA["g"].tolist()], ids=["name", "two", "labels"])
def test_groups_of_a_source_are_those_of_its_table(source, by):
    fits = [perpend.ols_by("a ~ x", data, by=by, **OPTIONS) for data in (source, DATA)]
    assert_same(*fits)


def test_responses_of_a_source_are_those_of_its_table(source):
    assert_same(*(perpend.ols_many("a + b ~ x + g", data, **OPTIONS) for data in (source, DATA)))


def test_errors_name_the_file(tmp_path):
    DATA.to_csv(path := tmp_path / "data.csv", index=False)
    with pytest.raises(perpend.InputError, match=r"data row 3 of .*data\.csv"):
        perpend.ols_many("a + b ~ x", path)
    with pytest.raises(perpend.InputError, match=r"data\.csv has no column 'frim'.*'firm'"):
        perpend.ols_by("b ~ x", path, by=["g", "frim"])


def test_files_too_large_to_load_are_refused_before_they_are_read(tmp_path, monkeypatch):
    DATA.to_parquet(path := tmp_path / "data.parquet")
    monkeypatch.setattr(limits, "usable_memory", lambda: 1000)
    with pytest.raises(MemoryError, match=r"loading .*data\.parquet"):
        perpend.ols_by("b ~ x", path, by="g")


def test_a_missing_value_in_any_source_is_placed(source):
    with pytest.raises(perpend.InputError, match=r"'a' is missing .* row 3\b"):
        perpend.ols_by("a ~ x", source, by="g")
    with pytest.raises(perpend.InputError, match=r"'a' is missing .* row 3\b"):
        perpend.ols_many("a + b ~ x", source)


def test_dask_arrays_whose_row_order_varies_stay_paired():
    x, seeds = DATA["x"].to_numpy(), itertools.count()
    table = np.column_stack([x, 1 + 2 * x, 3 - x])
    shuffle = dask.delayed(lambda: np.random.default_rng(next(seeds)).permutation(table))
    rows = da.from_delayed(shuffle(), table.shape, float)
    fits = perpend.ols_many(rows[:, :1], rows[:, 1:], weights=np.ones(len(x)))
    np.testing.assert_allclose(fits.coef, [[1, 2], [3, -1]], rtol=1e-14)
