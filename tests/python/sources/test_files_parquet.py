"""Parquet folders, and the types that pandas and polars store in Parquet."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from perpend import InputError, ols


@pytest.fixture
def frame():
    rng = np.random.default_rng(1)
    columns = {"y": rng.normal(size=24), "x": rng.normal(size=24)}
    return pd.DataFrame(columns | {"year": [9, 10, 2024] * 8, "place": ["a/b", "c d"] * 12})


def assert_same(found, expected):
    assert found.names == expected.names
    assert_allclose(found.coef, expected.coef, rtol=1e-13)


@pytest.mark.parametrize("chunk_rows", [None, 5])
@pytest.mark.parametrize("pattern", ["", "*", "year=*", "**/*.parquet", "*/*/*"])
def test_partition_folders_become_columns(tmp_path, frame, pattern, chunk_rows):
    frame.to_parquet(tmp_path, partition_cols=["year", "place"])
    for marker in ("_SUCCESS", ".part.crc", "year=9/_SUCCESS"):
        (tmp_path / marker).write_text("")
    for formula in ("y ~ .", "y ~ x + C(year)"):
        assert_same(ols(formula, tmp_path / pattern, chunk_rows=chunk_rows), ols(formula, frame))


def test_a_partition_that_the_path_fixes_is_not_in_the_dot(tmp_path, frame):
    frame.to_parquet(tmp_path, partition_cols=["year"])
    one = frame[frame.year == 9]
    assert_same(ols("y ~ .", tmp_path / "year=9"), ols("y ~ x + place", one))
    assert_same(ols("y ~ 0 + year", tmp_path / "year=9"), ols("y ~ 0 + year", one))
    two = [tmp_path / "year=9", tmp_path / "year=10"]
    assert_same(ols("y ~ .", two), ols("y ~ x + place + year", frame[frame.year < 11]))


def test_a_null_partition_is_missing_and_a_stored_key_is_read_once(tmp_path, frame):
    frame["year"] = frame.year.astype("Int64").mask(frame.year == 9)
    expected = ols("y ~ x + year", frame, missing="drop")
    pl.from_pandas(frame).write_parquet(tmp_path / "polars", partition_by="year")
    frame.to_parquet(tmp_path / "pandas", partition_cols=["year"], index=False)
    for folder in ("polars", "pandas"):
        assert_same(ols("y ~ x + year", tmp_path / folder, missing="drop"), expected)


def test_a_folder_of_csv_parts(tmp_path, frame):
    frame[:9].to_csv(tmp_path / "part-0.csv", index=False)
    frame[9:].to_csv(tmp_path / "part-1.csv", index=False)
    (tmp_path / "_SUCCESS").write_text("")
    assert_same(ols("y ~ .", tmp_path), ols("y ~ .", frame))


@pytest.mark.parametrize("chunk_rows", [None, 5])
@pytest.mark.parametrize(
    "index",
    [
        pd.Index(np.arange(24) ** 2),
        pd.Index(np.arange(24) ** 2, name="id"),
        pd.RangeIndex(50, 2, -2, name="id"),
    ],
)
def test_a_pandas_index_is_not_in_the_dot_but_can_be_named(tmp_path, frame, index, chunk_rows):
    path, name = tmp_path / "a.parquet", index.name or "__index_level_0__"
    frame.set_axis(index).to_parquet(path)
    assert_same(ols("y ~ .", path, chunk_rows=chunk_rows), ols("y ~ .", frame))
    expected = ols(f"y ~ {name}", frame.assign(**{name: index}))
    assert_same(ols(f"y ~ {name}", path, chunk_rows=chunk_rows), expected)
    if index.name is None:
        lazy = pl.scan_parquet(path)
        assert_same(ols("y ~ .", lazy, chunk_rows=chunk_rows), ols("y ~ .", frame))


@pytest.mark.parametrize("chunk_rows", [None, 5])
@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        (["z", "a", "m"], pl.Categorical),
        (["3", "1", "2"], pl.Categorical),
        (["a", "m", "z"], pl.Enum(["z", "a", "m"])),
    ],
)
def test_polars_categories_are_as_in_the_frame(tmp_path, frame, values, dtype, chunk_rows):
    path = tmp_path / "a.parquet"
    table = pl.from_pandas(frame).with_columns(g=pl.Series(values * 8, dtype=dtype))
    table.write_parquet(path, row_group_size=2)
    for data in (path, pl.scan_parquet(path)):
        assert_same(ols("y ~ g", data, chunk_rows=chunk_rows), ols("y ~ g", table))


def test_a_pandas_categorical_keeps_its_order(tmp_path, frame):
    frame["g"] = pd.Categorical(["a", "m", "z"] * 8, ["z", "m", "a"])
    frame.to_parquet(tmp_path / "a.parquet")
    assert ols("y ~ g", tmp_path / "a.parquet").names == ("Intercept", "g[T.m]", "g[T.a]")


def test_huge_integers_beside_floats_become_floats(tmp_path):
    pd.DataFrame({"y": [1.0, 2], "x": [2**60 + 1, 2**61]}).to_parquet(tmp_path / "a.parquet")
    pd.DataFrame({"y": [4.0], "x": [0.5]}).to_parquet(tmp_path / "b.parquet")
    expected = ols("y ~ x", {"y": [1, 2, 4], "x": [2.0**60, 2.0**61, 0.5]})
    assert_same(ols("y ~ x", tmp_path), expected)
    pd.DataFrame({"y": [4.0], "x": np.uint64([2**63])}).to_parquet(tmp_path / "b.parquet")
    with pytest.raises(InputError, match="differs in type"):
        ols("y ~ x", tmp_path)


def test_periods_are_dates_whatever_was_imported(tmp_path, frame):
    path = tmp_path / "a.parquet"
    frame["p"] = pd.period_range("2020-01", periods=24, freq="M")
    frame.to_parquet(path)
    expected = ols("y ~ t", frame.assign(t=frame.p.dt.start_time.to_numpy("M8[D]").astype(int)))
    code = "import sys, perpend; print(perpend.ols('y ~ days(p)', sys.argv[1]).coef[1])"
    slopes = [float(subprocess.check_output([sys.executable, "-c", code, path]))]
    for data in (path, pl.scan_parquet(path)):
        slopes += [ols("y ~ days(p)", data, chunk_rows=rows).coef[1] for rows in (None, 5)]
    assert_allclose(slopes, expected.coef[1], rtol=1e-13)
