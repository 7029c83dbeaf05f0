"""Dask collections give the fit of the same rows in memory, with and without a cluster."""

import os
import sys
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster

import perpend
from perpend import InputError
from perpend._sources import progress
from support import hard_cases
from support.chunked_data import CASES, assert_same_fit, table
from support.exact import digits, exact_fit

DATA = table()
X, Y, W = DATA[["x", "z", "time"]].to_numpy(), DATA.y.to_numpy(), DATA.w.to_numpy()
UNEVEN = (0, 1, 2, 147, 0, 149, 1)


def frame(data=DATA):
    stops = np.cumsum(UNEVEN)
    parts = [data[stop - size : stop] for size, stop in zip(UNEVEN, stops, strict=True)]
    return dd.from_delayed(list(map(dask.delayed, parts)), meta=data[:0])


def unknown(values, chunks):
    """An array whose chunk sizes Dask does not know."""
    array = da.from_array(values, chunks=chunks)
    return array[da.ones(len(values), chunks=array.chunks[0], dtype=bool)]


DESIGNS = {
    "whole": lambda: da.from_array(X, chunks=-1),
    "uneven": lambda: da.from_array(X, chunks=(UNEVEN, -1)),
    "tiles": lambda: da.from_array(X, chunks=(4, 2)),
    "unknown": lambda: unknown(X, (100, 2)),
}
VECTORS = {
    "numpy": lambda values: values,
    "other chunks": lambda values: da.from_array(values, chunks=((0, 7, 200, 0, 93),)),
    "unknown": lambda values: unknown(values, 100),
    "unknown and unlike": lambda values: unknown(values, ((100, 150, 50),)),
}


@pytest.mark.parametrize("vector", VECTORS)
@pytest.mark.parametrize("design", DESIGNS)
def test_any_chunking_gives_the_fit_in_memory(design, vector):
    chunked, years = VECTORS[vector], DATA.year.to_numpy()
    fit = perpend.ols(
        DESIGNS[design](), chunked(Y), weights=chunked(W), cov=perpend.Cluster(chunked(years))
    )
    assert_same_fit(fit, perpend.ols(X, Y, weights=W, cov=perpend.Cluster(years)))


@pytest.mark.parametrize("case", CASES)
def test_a_data_frame_gives_the_fit_in_memory(case):
    formula, options = CASES[case]
    fit = perpend.ols(formula, frame(), **options)
    assert_same_fit(fit, perpend.ols(formula, DATA, **options), DATA[-5:])


def test_a_data_frame_serves_as_a_design():
    data, expected = frame(), perpend.ols(DATA[["x", "z"]], DATA.y, weights=W)
    assert_same_fit(perpend.ols(data[["x", "z"]], data.y, weights=data.w), expected, DATA[:3])
    assert_same_fit(perpend.ols(data[["x", "w", "z", "y"]], "y", weights="w"), expected)
    other = dd.from_pandas(DATA, npartitions=4)
    assert_same_fit(perpend.ols(data[["x", "z"]], other.y, weights=DATA.w), expected)
    assert_same_fit(perpend.ols(DATA[["x", "z"]], other.y, weights=da.from_array(W)), expected)
    assert_same_fit(perpend.ols(data.x, data.y), perpend.ols(DATA.x, DATA.y))


def test_labels_can_be_chosen_after_a_fit_of_parquet_partitions(tmp_path):
    dd.from_pandas(DATA, npartitions=9).to_parquet(tmp_path)
    data, expected = dd.read_parquet(tmp_path), perpend.ols("y ~ x", DATA)
    fit = perpend.ols("y ~ x", data)
    for labels in (("firm", "year"), (data.firm, data.year)):
        found = fit.with_cov(perpend.Cluster(*labels))
        assert_same_fit(found, expected.with_cov(perpend.Cluster("firm", "year")))


def test_a_shuffled_table_stays_paired_with_its_columns():
    data = dd.from_pandas(DATA, npartitions=5).shuffle("firm", shuffle_method="tasks")
    fit = perpend.ols(data[["x", "z"]], data.y, cov=perpend.Cluster(data.firm))
    assert_same_fit(fit, perpend.ols("y ~ x + z", DATA, cov=perpend.Cluster("firm")))


@pytest.mark.parametrize("shape", [(300, 4), (6, 6), (3, 8)])
def test_solve_finds_the_least_norm_for_several_responses(shape):
    rng = np.random.default_rng(1)
    design, responses = rng.normal(size=shape), rng.normal(size=(shape[0], 3))
    design[:, -1] = design[:, 0]
    expected = np.linalg.lstsq(design, responses)
    for chunked in (da.from_array(design, chunks=(50, 3)), unknown(design, 2)):
        found = perpend.solve(chunked, da.from_array(responses, chunks=(40, 2)))
        np.testing.assert_allclose(found.coef, expected[0], rtol=1e-10)
        np.testing.assert_allclose(found.singular_values, expected[3], atol=1e-12)
        assert found.rank == expected[2]
    with pytest.raises(InputError, match="residuals needs all the rows in memory"):
        _ = found.residuals


@pytest.mark.filterwarnings("ignore:.*nearly dependent, so their separate")
@pytest.mark.parametrize("family", hard_cases.FULL_RANK)
def test_chunks_keep_the_accuracy_promise(family):
    case = hard_cases.make(family, 3, 700)
    truth = exact_fit(case.X, case.y, case.weights)
    design = da.from_array(case.X[:, int(case.intercept) :], ((1, 2, 300, 397), -1))
    fit = perpend.ols(design, case.y, intercept=case.intercept, weights=case.weights)
    assert digits(fit.coef, truth.coef) >= 14
    assert digits(fit.se, truth.stderr) >= 11


@pytest.mark.parametrize("family", hard_cases.DEFICIENT)
def test_chunks_find_the_rank(family):
    case = hard_cases.make(family, 3, 700)
    found = perpend.solve(da.from_array(case.X, (37, -1)), case.y, weights=case.weights)
    assert found.rank == case.rank


def test_masked_entries_and_nan_drop_their_rows():
    masked = np.ma.masked_greater(Y, 2)
    design = DATA[["x", "gappy"]].to_numpy()
    fit = perpend.ols(da.from_array(design, 70), da.from_array(masked, 45), missing="drop")
    assert_same_fit(fit, perpend.ols(design, masked, missing="drop"))


@pytest.mark.parametrize("design", DESIGNS)
def test_errors_name_the_first_bad_row(design):
    bad = Y.copy()
    bad[[170, 299]] = np.nan
    with pytest.raises(InputError, match=r"'y' is missing .* in row 170:"):
        perpend.ols(DESIGNS[design](), da.from_array(bad, 100))
    for short in (Y[:-1], da.from_array(Y[:-1], 100), unknown(Y[:-1], 100)):
        with pytest.raises(InputError, match="y has 299 rows, but the Dask array has 300"):
            perpend.solve(DESIGNS[design](), short)


def test_errors_name_the_partition():
    with pytest.raises(InputError, match=r"in row 170 \(in partition 5\)"):
        perpend.ols("y ~ g", frame(DATA.assign(g=DATA.g.mask(DATA.index == 170))))


def test_an_array_that_differs_each_time_is_refused():
    rng = np.random.default_rng(0)
    noisy = da.from_array(X, 100).map_blocks(lambda block: block + rng.random(), dtype=float)
    with pytest.raises(InputError, match="changed between two passes over the Dask array"):
        perpend.ols(noisy, Y)


def test_each_block_is_computed_twice_and_the_first_a_little_more():
    calls = []

    def record(block, block_id=None):
        calls.append(block_id[0])
        return block

    design = da.from_array(X[:, :2], (50, 2)).map_blocks(record, meta=X[:0, :0])
    perpend.ols(design, da.from_array(Y, 50)).summary()
    assert np.bincount(calls).tolist() == [4, 2, 2, 2, 2, 2]


def assert_shows_a_bar(monkeypatch, capsys):
    monkeypatch.setattr(progress, "PATIENCE", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert_same_fit(perpend.ols(DESIGNS["uneven"](), Y), perpend.ols(X, Y))
    assert "factoring" in capsys.readouterr().err


def test_the_local_scheduler_shows_a_bar(monkeypatch, capsys):
    assert_shows_a_bar(monkeypatch, capsys)


def test_the_bar_leaves_the_users_callbacks_running(monkeypatch, capsys):
    tasks = []
    with dask.callbacks.Callback(posttask=lambda key, *_: tasks.append(key)):
        assert_shows_a_bar(monkeypatch, capsys)
    assert any(str(key[0]).startswith("perpend") for key in tasks)


class TestOnACluster:
    @pytest.fixture(scope="class")
    @staticmethod
    def client():
        options = {"n_workers": 2, "threads_per_worker": 1, "processes": True}
        with (
            LocalCluster(host="127.0.0.1", dashboard_address=None, **options) as cluster,
            Client(cluster) as client,
        ):
            yield client

    def test_a_formula_may_use_the_callers_function(self, client):
        def cube(x):
            return x**3

        options = {"weights": "w", "cov": perpend.Cluster("firm", "year")}
        fit = perpend.ols("y ~ cube(x) + center(z) + g", frame().persist(), **options)
        assert_same_fit(fit, perpend.ols("y ~ cube(x) + center(z) + g", DATA, **options))

    def test_an_error_comes_back_whole(self, client):
        with pytest.raises(InputError, match=r"'gappy' is missing .* row 0 \(in partition 1\)"):
            perpend.ols("y ~ gappy", frame())

    def test_it_shows_a_bar(self, client, monkeypatch, capsys):
        assert_shows_a_bar(monkeypatch, capsys)

    def test_rows_stay_on_their_workers(self, client):
        def received(dask_worker):
            return dask_worker.transfer_outgoing_bytes_total

        rows = da.random.default_rng(0).normal(size=(400_000, 6), chunks=(50_000, 6)).persist()
        before = sum(client.run(received).values())
        assert perpend.ols(rows[:, 1:], rows[:, 0], cov="HC1").nobs == 400_000
        assert sum(client.run(received).values()) - before < rows.nbytes / 4

    def test_killing_a_worker_changes_nothing(self, client, tmp_path):
        workers, marker = set(client.run(os.getpid).values()), str(tmp_path / "killed")

        def die_once(block, block_id=None):
            if block_id[0] == 7 and os.getpid() in workers and not os.path.exists(marker):
                Path(marker).write_text(str(os.getpid()))
                os._exit(1)
            return block

        design, response = da.from_array(X, (25, 3)), da.from_array(Y, 25)
        expected = perpend.ols(design, response, cov="HC1")
        fit = perpend.ols(design.map_blocks(die_once, meta=X[:0, :0]), response, cov="HC1")
        assert int(Path(marker).read_text()) in workers
        assert (fit.coef.tolist(), fit.se.tolist()) == (
            expected.coef.tolist(),
            expected.se.tolist(),
        )
