"""A row that adds up the rows above it is refused wherever it is, and ordinary rows are not."""

import numpy as np
import pandas as pd
import pytest

from perpend import File, InputError, ols
from perpend._sources.files import csv_file


def report(sizes, label, low=1):
    """Groups of rows, each with a subtotal below it."""
    rng, parts = np.random.default_rng(0), []
    for size in sizes:
        part = pd.DataFrame(rng.uniform(low, 50, (size, 2)).round(2), columns=["x", "y"])
        parts += [part.assign(shop="s"), part.sum().round(2).to_frame().T.assign(shop=label)]
    return pd.concat(parts, ignore_index=True)[["shop", "x", "y"]]


@pytest.mark.parametrize("low", [1, -50])
@pytest.mark.parametrize("label", ["Total", "Subtotal", "East total", "Zwischensumme", ""])
@pytest.mark.parametrize(
    ("sizes", "line"), [([2, 3, 9], 4), ([1, 5, 9], 9), ([30, 9], 32), ([5000, 9], 5002)]
)
def test_a_subtotal_is_named_by_its_line(tmp_path, monkeypatch, sizes, line, label, low):
    monkeypatch.setattr(csv_file, "BLOCK_CHARACTERS", 20_000)
    report(sizes, label, low)[:-1].to_csv(path := tmp_path / "a.csv", index=False)
    for chunk_rows in (None, 700):
        with pytest.raises(InputError, match=f"line {line} of .* holds a subtotal"):
            ols("y ~ x", path, chunk_rows=chunk_rows)


def test_sheets_later_files_and_other_notations_are_searched(tmp_path):
    table = report([150, 9], "Total")[:-1]
    table.to_excel(tmp_path / "a.xlsx", index=False)
    table[["x", "y"]].to_csv(tmp_path / "bare.txt", index=False, sep=";", decimal=",")
    table[:9].to_csv(tmp_path / "a.csv", index=False)
    table.to_csv(tmp_path / "b.csv", index=False)
    bare = File(tmp_path / "bare.txt", thousands=".")
    for file, name in (tmp_path / "a.xlsx", "a.xlsx"), (tmp_path / "*.csv", "b.csv"), (bare, "txt"):
        with pytest.raises(InputError, match=f" 152 of .*{name} holds a subtotal"):
            ols("y ~ x", file)


def test_columns_outside_the_model_are_evidence(tmp_path):
    table = report([6, 9], "Subtotal")[:-1]
    table.assign(rate=table.y / table.x, t=table.index).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(InputError, match="line 8 of"):
        ols("rate ~ t", tmp_path / "a.csv")


def test_only_the_full_number_of_rows_vouches_for_them(tmp_path):
    report([6, 9], "Total").to_csv(path := tmp_path / "a.csv", index=False)
    with pytest.raises(InputError, match=r"line 8 .* If they are data, .*rows=17"):
        ols("y ~ x", File(path, rows=16))
    assert [ols("y ~ x", File(path, rows=rows)).nobs for rows in (6, 17)] == [6, 17]


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, size: rng.normal(size=size).round(1),
        lambda rng, size: rng.integers(-3, 4, size),
        lambda rng, size: rng.poisson(0.7, size),
        lambda rng, size: rng.lognormal(0, 3, size).round(),
        lambda rng, size: rng.poisson(3, size).cumsum(axis=0),
    ],
    ids=["normal", "scores", "counts", "skewed", "cumulative"],
)
def test_ordinary_rows_are_not_subtotals(tmp_path, draw):
    rng, path = np.random.default_rng(0), tmp_path / "a.csv"
    for trial in range(30):
        table = pd.DataFrame(draw(rng, (150, 2 + trial % 4))).add_prefix("v")
        table.insert(0, "firm", rng.choice([*"abcdefgh", "", "Total SA", "All Saints"], 150))
        table.to_csv(path, index=False)
        assert ols("v0 ~ v1", path).nobs == 150
