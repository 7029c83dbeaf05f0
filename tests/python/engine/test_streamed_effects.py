"""Files, LazyFrames and Dask give the absorbed fit of the same table in memory."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

import perpend
from perpend import InputError
from perpend._engine import cell_scan
from support.chunked_data import N_ROWS, assert_same_fit, table

RNG = np.random.default_rng(1)
DAYS = ["03/04/2024", "2024-04-03", "05/04/2024"]
DATA = table().assign(
    worker=np.append(RNG.integers(0, 40, N_ROWS - 3), [40, 41, 42]),
    identifier=RNG.integers(0, 2**62, 30)[RNG.integers(0, 30, N_ROWS)],
    patchy=RNG.choice(np.array(["p", "q", "r", None]), N_ROWS),
    # Only the last row shows that days come first.
    day=[*RNG.choice([DAYS[0], DAYS[2]], N_ROWS - 2), DAYS[1], "25/04/2024"],
)
CASES = {
    "one set": ("y ~ x + z | worker", {}),
    "three sets": ("y ~ center(x) + C(count) | worker + firm + year", {"cov": "HC1"}),
    "no slopes": ("y ~ 1 | identifier + firm", {}),
    "dates": ("y ~ x | day", {}),
    "interaction": ("y ~ x | g:year + identifier", {"cov": "HC3"}),
    "slopes": ("y ~ x | firm[time, year] + year", {"weights": "w", "cov": "HC2"}),
    "repeated slopes": ("y ~ x | g[year]", {"weights": "w", "cov": perpend.Cluster("firm")}),
    "frequencies": (
        "y ~ x | worker + firm",
        {"weights": "count", "weight_kind": "frequency", "cov": "HC1"},
    ),
    "missing": (
        "y ~ gappy | patchy:g + worker",
        {"missing": "drop", "weights": "w", "cov": perpend.Cluster("firm", "patchy")},
    ),
    "missing slopes": ("y ~ x | g[gappy]", {"missing": "drop"}),
    "keyword": ("y ~ x | year", {"absorb": DATA["firm"]}),
}


@pytest.fixture(scope="module", params=["parquet", "csv", "lazy", "dask"])
def source(request, tmp_path_factory):
    """A source, and the options that make it come in chunks."""
    if request.param == "dask":
        return dd.from_pandas(DATA, npartitions=7), {}
    suffix = "csv" if request.param == "csv" else "parquet"
    path = tmp_path_factory.mktemp("panel") / f"panel.{suffix}"
    getattr(DATA, f"to_{suffix}")(path, index=False)
    return pl.scan_parquet(path) if request.param == "lazy" else path, {"chunk_rows": 17}


def assert_same_effects(fit, expected):
    assert str(fit.absorbed) == str(expected.absorbed)
    assert fit.r2_within == pytest.approx(expected.r2_within, abs=1e-12)
    for ours, theirs in zip(fit.effects().values(), expected.effects().values(), strict=True):
        assert list(ours.index) == list(theirs.index)
        np.testing.assert_allclose(ours["estimate"], theirs["estimate"], rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("case", CASES)
def test_a_source_gives_the_fit_in_memory(source, case):
    (formula, options), (data, chunking) = CASES[case], source
    fit = perpend.ols(formula, data, **chunking, **options)
    expected = perpend.ols(formula, DATA, **options)
    new = DATA.dropna().query("w > 0 and count > 0")[:5]
    # Intervals need a classical covariance.
    assert_same_fit(fit, expected, None if "cov" in options else new)
    assert str(fit.summary()) == str(expected.summary())
    np.testing.assert_allclose(fit.predict(new), expected.predict(new), rtol=1e-10)
    assert_same_effects(fit, expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit)).predict(new), fit.predict(new))


def test_dask_arrays_take_vectors_of_labels():
    X, y, worker = DATA[["x", "z"]].to_numpy(), DATA["y"].to_numpy(), DATA["worker"].to_numpy()
    absorb = [da.from_array(worker, 70), DATA["firm"].to_numpy()]
    fit = perpend.ols(da.from_array(X, (40, 2)), y, absorb=absorb, cov="HC3")
    assert_same_fit(fit, perpend.ols(X, y, absorb=[worker, absorb[1]], cov="HC3"))


def test_clusters_can_be_chosen_after_the_fit(source):
    data, chunking = source
    cov = perpend.Cluster("identifier", "year")
    fit = perpend.ols("y ~ x | worker + firm", data, **chunking).with_cov(cov)
    assert_same_fit(fit, perpend.ols("y ~ x | worker + firm", DATA, cov=cov))


def test_a_declared_order_of_levels_is_kept():
    data = DATA.assign(year=pd.Categorical(DATA["year"], range(2015, 1995, -1)))
    fit = perpend.ols("y ~ x | year", dd.from_pandas(data, npartitions=5))
    assert_same_effects(fit, perpend.ols("y ~ x | year", data))


def test_codes_in_a_text_file_keep_their_spelling(tmp_path):
    data = DATA.assign(code=RNG.choice(["07", "7", "007"], N_ROWS))
    data.to_csv(tmp_path / "codes.csv", index=False)
    for chunk_rows in (None, 50):
        fit = perpend.ols("y ~ x | code", tmp_path / "codes.csv", chunk_rows=chunk_rows)
        assert_same_fit(fit, perpend.ols("y ~ x | code", data))


def test_cells_whose_keys_pass_64_bits_stay_apart():
    data = DATA.assign(**{f"t{k}": RNG.normal(size=N_ROWS) for k in range(9)})
    formula = f"y ~ x | patchy[{', '.join(f't{k}' for k in range(9))}]"
    fit = perpend.ols(formula, dd.from_pandas(data, npartitions=3), missing="drop")
    assert_same_fit(fit, perpend.ols(formula, data, missing="drop"))


def test_the_scan_holds_a_few_times_the_cells_however_many_rows_there_are(monkeypatch):
    lengths, distinct = [], cell_scan._CellTable.distinct

    def measured(cells):
        lengths.append(len(cells.totals[0]))
        return distinct(cells)

    monkeypatch.setattr(cell_scan._CellTable, "distinct", measured)
    rows = np.arange(5000)
    data = pl.LazyFrame({"y": np.sin(rows), "x": np.cos(rows), "a": rows % 5, "b": rows % 4})
    assert perpend.ols("y ~ x | a + b", data, chunk_rows=50).df_resid == 5000 - 9
    assert 20 < max(lengths) <= 8 * 20


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"w": np.where(np.arange(N_ROWS) == 200, -1.0, 1)}, {"weights": "w"}, "negative.*row 200"),
        ({"firm": [*"a" * 200, None, *"b" * 99]}, {}, "'firm' is missing .* row 200"),
        ({"firm": " "}, {"missing": "drop"}, "all 300 rows have a missing value"),
    ],
)
def test_bad_rows_are_named(changes, options, message):
    data = pl.from_pandas(DATA.assign(**changes)).lazy()
    with pytest.raises(InputError, match=message):
        perpend.ols("y ~ x | firm", data, chunk_rows=64, **options)


def test_intervals_do_not_depend_on_the_scale_of_the_weights():
    data, new = DATA.assign(w=1000 * DATA["w"]), DATA[-9:-4]
    ours, dummies = (
        perpend.ols(formula, data, weights="w").predict_interval(new, weights=1)["se_fit"]
        for formula in ("y ~ x | firm", "y ~ x + firm")
    )
    np.testing.assert_allclose(ours, dummies, rtol=1e-10)
