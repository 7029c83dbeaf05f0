"""``perpend rolling`` writes what `ols_rolling` gives."""

from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import perpend
from perpend._cli.main import main


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, y = np.random.default_rng(0).normal(size=(2, 40))
    day = pd.date_range("2024-01-01", periods=40)[::-1]
    frame = pd.DataFrame({"day": day, "status": ["=a", "b"] * 20, "x": x, "y": y})
    frame.to_csv("data.csv", index=False)
    return frame


@pytest.mark.parametrize(("text", "window"), [("5", 5), ("2w", timedelta(14)), ("all", None)])
def test_a_line_for_each_row(data, capfd, text, window):
    words = ["rolling", "data.csv", "y ~ x", "--window", text, "--on", "day", "--by", "status"]
    assert main(words) == 0
    printed = capfd.readouterr().out
    written = pl.read_csv(printed.encode())
    fits = perpend.ols_rolling("y ~ x", data, window=window, on="day", by="status")
    assert printed.startswith("row,status_,day,status,nobs,r2,sigma,coef_Intercept,coef_x,se_")
    assert printed.splitlines()[1].startswith("0,'=a,2024-02-09,ok,")
    np.testing.assert_array_equal(written[["coef_Intercept", "coef_x"]], fits.coef)
    np.testing.assert_array_equal(written["se_x"], fits.se[:, 1])
    assert main([*words, "-o", "out.csv"]) == 0
    assert Path("out.csv").read_bytes() == printed.encode()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "--window"),
        (["--window", "3m"], "the units are"),
        (["--window", "3d"], "add --on COLUMN"),
        (["--window", "3", "--on", "dya"], "no column 'dya'"),
        (["--window", "3", "-o", "data.csv"], "would overwrite the input"),
    ],
)
def test_bad_flags(capfd, flags, message):
    assert main(["rolling", "data.csv", "y ~ x", *flags]) != 0
    printed, error = capfd.readouterr()
    assert printed == "" and message in error
