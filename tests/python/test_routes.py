"""Random tables give the same model, or the same error, by every route that reads them."""

import csv
import datetime
import json
import re
import warnings
from typing import NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import perpend
from perpend._cli.main import main

N_ROWS = 48
START = datetime.date(2023, 12, 20)


def numbers(rng):
    return np.round(rng.normal(size=N_ROWS) * 10.0 ** rng.integers(0, 4), 3).tolist()


def choices(*levels):
    return lambda rng: [levels[i] for i in rng.permutation(N_ROWS) % len(levels)]


def dates(rng):
    return [START + datetime.timedelta(int(day) * 9) for day in rng.permutation(N_ROWS) % 5]


def instants(rng):
    midnight = datetime.datetime.combine(START, datetime.time())
    return [midnight + datetime.timedelta(hours=int(hour)) for hour in rng.integers(1, 999, N_ROWS)]


def spelled(make, pattern):
    return lambda rng: [format(value, pattern) for value in make(rng)]


def with_stray(value):
    def make(rng):
        column = list(map(str, numbers(rng)))
        column[rng.integers(N_ROWS)] = value
        return column

    return make


#: For each kind of column: how to make one, the terms that fit it, and those that are an error.
KINDS = {
    "number": (numbers, ["{}", "I({}**2)", "center({})"], []),
    "count": (choices(1, 2, 10, 30), ["{}", "C({})", "I({} == '10')"], []),
    "spelt": (spelled(numbers, ""), ["{}"], []),
    "flag": (choices(True, False), ["{}"], []),
    "word": (choices("north", "south", "Île", "a, b"), ["{}", "C({})", "I({} == 'south')"], []),
    "code": (choices("02134", "10001", "00501"), ["C({})"], []),
    "kids": (choices("1", "2", "3+"), ["C({})"], ["{}"]),
    "dose": (choices("5 mg", "10 mg", "20 mg"), ["{}", "C({})"], []),
    "date": (dates, ["days({})", "C({})", "weekday({})", "I({} >= '2024-01-01')"], ["{}"]),
    "iso": (spelled(dates, "%Y-%m-%d"), ["days({})", "C({})", "C(year({}))"], ["{}"]),
    "instant": (instants, ["days({})", "month({})"], ["{}"]),
    "swappable": (choices("01/02/2024", "03/04/2024", "05/06/2024"), [], ["days({})"]),
    "price": (lambda rng: [f"{100 + i} USD" for i in rng.permutation(N_ROWS)], [], ["{}"]),
    "share": (choices("12%", "15%", "20%"), ["C({})"], ["{}"]),
    "stray": (with_stray("see note"), [], ["{}"]),
}


class Case(NamedTuple):
    columns: dict
    formula: str
    missing: str
    #: The column that an error must name, or None if the fit must succeed.
    culprit: str | None


def draw(seed):
    rng = np.random.default_rng(seed)
    fine = [name for name, (_, terms, _) in KINDS.items() if terms]
    picks = {name: rng.choice(KINDS[name][1]) for name in rng.choice(fine, 3, replace=False)}
    culprit, missing = None, "drop"
    if seed % 3 == 1:
        culprit = rng.choice([name for name, (*_, terms) in KINDS.items() if terms])
        picks[culprit] = rng.choice(KINDS[culprit][2])
    elif seed % 9 == 2:
        culprit, missing = next(iter(picks)), "raise"
    columns = {"y": numbers(rng), **{str(name): KINDS[name][0](rng) for name in picks}}
    gappy = [culprit] if missing == "raise" else [name for name in picks if rng.random() < 0.5]
    for name in gappy:
        column = columns[name]
        blanks = [None, "", "."] if isinstance(column[0], str) else [None]
        for row in rng.choice(N_ROWS, 2, replace=False):
            if column[row] != "see note":
                column[row] = blanks[rng.integers(len(blanks))]
    formula = "y ~ " + " + ".join(term.format(name) for name, term in picks.items())
    return Case(columns, formula, missing, culprit)


def routes(case, folder):
    """Each route's data, with the options that it adds."""
    rows = [list(case.columns), *zip(*case.columns.values(), strict=True)]
    with open(folder / "t.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save(folder / "t.xlsx")
    arrow = pa.table(case.columns)
    pq.write_table(arrow, folder / "t.parquet", row_group_size=10)
    frame, in_chunks = arrow.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get), 7
    nullable = frame.astype({"flag": "boolean"}) if "flag" in frame else frame
    with dask.config.set({"dataframe.convert-string": False}):
        partitions = dd.from_pandas(nullable, npartitions=3)
    return {
        "dict": (case.columns, None),
        "pandas": (frame, None),
        "polars": (pl.from_arrow(arrow), None),
        "Arrow": (arrow, None),
        "LazyFrame": (pl.from_arrow(arrow).lazy(), None),
        "LazyFrame in chunks": (pl.scan_parquet(folder / "t.parquet"), in_chunks),
        "Dask": (partitions, None),
        "CSV": (folder / "t.csv", None),
        "CSV in chunks": (folder / "t.csv", in_chunks),
        "Parquet": (folder / "t.parquet", None),
        "Parquet in chunks": (folder / "t.parquet", in_chunks),
        "Excel": (folder / "t.xlsx", None),
    }


def cause_of(message):
    """What an error blames, apart from the place and the remedy, which a file words its own way."""
    causes = {
        "missing": r"is missing",
        "ambiguous": r"day and month|day or month|either order",
        "time": r"days\(\w+\)",
        "not a number": r"not a (plain )?number|amounts",
    }
    return next(cause for cause, pattern in causes.items() if re.search(pattern, message))


@pytest.mark.parametrize("seed", range(45))
def test_every_route_gives_the_same_model_or_the_same_error(seed, tmp_path, capfd):
    case, fits, errors = draw(seed), {}, {}
    for route, (data, chunk_rows) in routes(case, tmp_path).items():
        try:
            with warnings.catch_warnings(action="ignore", category=perpend.CollinearityWarning):
                fit = perpend.ols(case.formula, data, missing=case.missing, chunk_rows=chunk_rows)
            fits[route] = fit.to_dict()
        except perpend.InputError as error:
            errors[route] = str(error)
    status = main(
        ["fit", str(tmp_path / "t.csv"), case.formula, "--json", "--missing", case.missing]
    )
    output = capfd.readouterr()
    if status:
        errors["command line"] = output.err
    else:
        fits["command line"] = json.loads(output.out)

    if case.culprit is not None:
        assert not fits, case.formula
        assert all(case.culprit in message for message in errors.values()), errors
        assert len(set(map(cause_of, errors.values()))) == 1, errors
        return
    assert not errors, case.formula
    expected = fits["dict"]
    for route, found in fits.items():
        assert (found["names"], found["nobs"]) == (expected["names"], expected["nobs"]), route
        for member in ("coef", "se"):
            own, wanted = (np.array(each[member], float) for each in (found, expected))
            np.testing.assert_allclose(own, wanted, rtol=1e-11, err_msg=route)
