"""Files and LazyFrames give the fit of the same table in memory, however they are chunked."""

import io
import pickle
import subprocess
import sys
import threading
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest

import perpend
from perpend import InputError
from perpend._sources import file_chunks as files
from perpend._sources import lazy, progress
from perpend._sources.files.source import Source
from support.chunked_data import CASES, N_ROWS, assert_same_fit, table

DATA = table()
CUTS = [0, 0, 1, 3, 150, 150, N_ROWS - 1, N_ROWS]


def write_parts(folder, suffix, data=DATA):
    for number, (start, stop) in enumerate(pairwise(CUTS)):
        path = folder / f"part{number}.{suffix}"
        getattr(data[start:stop], f"to_{suffix}")(path, index=False)
    return str(folder / f"*.{suffix}")


@pytest.fixture(scope="module", params=["parquet", "csv", "lazy"])
def source(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    if request.param == "lazy":
        # pandas 2 would give the text of an empty part no type, which polars refuses.
        typed = DATA.astype({"g": "string", "firm": "string"})
        return pl.scan_parquet(write_parts(folder, "parquet", typed))
    return write_parts(folder, request.param)


@pytest.fixture
def scans(monkeypatch):
    """The columns of each scan of files that ran to the end."""
    finished, scan = [], Source._scan

    def counted(self, names):
        yield from scan(self, names)
        finished.append(list(names))

    monkeypatch.setattr(Source, "_scan", counted)
    return finished


@pytest.mark.parametrize("chunk_rows", [None, 13])
@pytest.mark.parametrize("case", CASES)
def test_a_source_gives_the_fit_in_memory(source, case, chunk_rows):
    formula, options = CASES[case]
    fit = perpend.ols(formula, source, chunk_rows=chunk_rows, **options)
    assert_same_fit(fit, perpend.ols(formula, DATA, **options), DATA[-5:])


@pytest.mark.parametrize("case", ["late level", "serial", "two ways", "missing"])
@pytest.mark.parametrize("chunk_rows", [1, 2, 299, 10**9])
def test_the_size_of_a_chunk_does_not_matter(case, chunk_rows):
    formula, options = CASES[case]
    fit = perpend.ols(formula, pl.from_pandas(DATA).lazy(), chunk_rows=chunk_rows, **options)
    assert_same_fit(fit, perpend.ols(formula, DATA, **options))


def test_results_do_not_depend_on_threads(source):
    first, second = (perpend.ols("y ~ time + g", source, chunk_rows=7, threads=t) for t in (1, 3))
    assert (first.coef.tolist(), first.se.tolist()) == (second.coef.tolist(), second.se.tolist())


def test_an_aliased_column_is_found(source):
    with pytest.warns(perpend.CollinearityWarning, match="twice"):
        assert perpend.ols("y ~ x + twice + z", source, chunk_rows=50).aliased == ("twice",)


@pytest.mark.parametrize("chunk_rows", [None, 70])
def test_vectors_and_later_labels_are_paired_with_the_rows(source, chunk_rows):
    options = {"weights": DATA.w.to_numpy(), "cov": perpend.Cluster(DATA.firm)}
    fit = perpend.ols("y ~ x + g", source, chunk_rows=chunk_rows, **options)
    expected = perpend.ols("y ~ x + g", DATA, **options)
    assert_same_fit(fit, expected)
    cov = perpend.Cluster("year", DATA.firm.tolist())
    assert_same_fit(fit.with_cov(cov), expected.with_cov(cov))
    for length in (N_ROWS - 1, N_ROWS + 1):
        with pytest.raises(InputError, match=f"weights has {length} rows"):
            perpend.ols("y ~ x", source, chunk_rows=chunk_rows, weights=np.ones(length))


@pytest.mark.parametrize("chunk_rows", [None, 2])
def test_categories_keep_their_order_across_files(tmp_path, chunk_rows):
    for name, levels in (("a", ["z", "m"]), ("b", ["m", "c"])):
        part = pd.DataFrame({"y": [1.0, 2, 4, 8], "g": pd.Categorical(levels * 2, levels)})
        part.to_parquet(tmp_path / f"{name}.parquet")
    fit = perpend.ols("y ~ g", tmp_path / "*.parquet", chunk_rows=chunk_rows)
    assert fit.names == ("Intercept", "g[T.m]", "g[T.c]")
    query = pl.LazyFrame({"y": [1.0, 2, 4, 8, 9], "g": [*"zzmmc"]}).cast({"g": pl.Categorical})
    assert perpend.ols("y ~ g", query, chunk_rows=chunk_rows).names[1:] == ("g[T.m]", "g[T.z]")


def test_a_lazy_frame_serves_as_a_design():
    query = pl.from_pandas(DATA[["x", "z", "y"]]).rename({"z": "^z$"}).lazy()
    expected = perpend.ols(query.collect(), "y")
    assert_same_fit(perpend.ols(query, "y", chunk_rows=40), expected)
    np.testing.assert_array_equal(perpend.ols(query, "y").residuals, expected.residuals)


def test_only_a_small_source_has_per_row_results(source, monkeypatch):
    expected = perpend.ols("y ~ gappy", DATA, missing="drop")
    fit = pickle.loads(pickle.dumps(perpend.ols("y ~ gappy", source, missing="drop")))
    np.testing.assert_allclose(fit.residuals, expected.residuals, rtol=1e-12)
    monkeypatch.setattr(files, "LOADED_CELLS", 2 * N_ROWS - 1)
    monkeypatch.setattr(files, "_LOADED_TEXT_CELLS", N_ROWS)
    monkeypatch.setattr(lazy, "LOADED_CELLS", 2 * N_ROWS - 1)
    fit = perpend.ols("y ~ gappy", source, missing="drop")
    assert_same_fit(fit, expected)
    for member in ("fitted", "residuals", "leverage", "dropped_rows"):
        with pytest.raises(InputError, match=f"{member} needs all the rows .* read in chunks"):
            getattr(fit, member)


def test_a_pickle_keeps_the_statistics(source):
    fit = perpend.ols("y ~ x + g + gappy", source, chunk_rows=64, cov="HC1", missing="drop")
    copy = pickle.loads(pickle.dumps(fit))
    assert str(copy.summary()) == str(fit.summary())
    np.testing.assert_array_equal(copy.predict(DATA), fit.predict(DATA))
    with pytest.raises(InputError, match="pickle does not keep its source"):
        copy.with_cov("HC0")


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize(("chunk_rows", "passes"), [(None, 1), (100, 2)])
def test_no_pass_is_needless(tmp_path, scans, suffix, chunk_rows, passes):
    path = tmp_path / f"data.{suffix}"
    getattr(DATA, f"to_{suffix}")(path, index=False)
    perpend.ols("y ~ x + log(z)", path, chunk_rows=chunk_rows).summary()
    assert scans == [["y", "x", "z"]] * passes


def test_a_type_that_the_first_rows_hide_is_found(tmp_path):
    x = [*range(1000), 0.5]
    data = {"y": np.cos(x), "x": x}
    path = tmp_path / "late.csv"
    path.write_text("y,x\n" + "".join(f"{y},{x}\n" for y, x in zip(*data.values(), strict=True)))
    assert_same_fit(perpend.ols("y ~ x", path, chunk_rows=100), perpend.ols("y ~ x", data))


@pytest.mark.parametrize("chunk_rows", [None, 64])
@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize(
    ("column", "value", "formula", "options"),
    [
        ("x", np.nan, "y ~ x", {}),
        ("x", np.inf, "y ~ x", {"missing": "drop"}),
        ("x", -1.0, "y ~ log(x)", {}),
        ("g", None, "y ~ g", {}),
        ("w", -1.0, "y ~ x", {"weights": "w"}),
        ("twice", 0.5, "y ~ x", {"weights": "twice", "weight_kind": "frequency"}),
        ("firm", None, "y ~ x", {"cov": perpend.Cluster("firm")}),
    ],
)
def test_an_error_names_the_file_and_its_row(
    tmp_path, column, value, formula, options, suffix, chunk_rows
):
    data = DATA.assign(twice=2.0)
    data.loc[[250, 290], column] = value
    with pytest.raises(InputError, match=rf"data row 100 of \S*part5.{suffix}"):
        perpend.ols(formula, write_parts(tmp_path, suffix, data), chunk_rows=chunk_rows, **options)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("perpend")]


@pytest.mark.parametrize("chunk_rows", [None, 64])
def test_no_rows_and_no_complete_rows_are_errors(tmp_path, chunk_rows):
    DATA[:0].to_parquet(tmp_path / "none.parquet")
    with pytest.raises(InputError, match=r"no (data )?rows"):
        perpend.ols("y ~ x", tmp_path / "none.parquet", chunk_rows=chunk_rows)
    query = pl.from_pandas(DATA[:20]).lazy()
    with pytest.raises(InputError, match=r"all 20 rows have a missing value \('gappy' in 20\)"):
        perpend.ols("y ~ gappy", query, missing="drop", chunk_rows=chunk_rows)
    with pytest.raises(InputError, match="no row with a positive weight"):
        perpend.ols("y ~ x", query, weights="w", chunk_rows=chunk_rows)


@pytest.mark.parametrize("chunk_rows", [None, 64])
@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_truncated_file_is_named(tmp_path, suffix, chunk_rows):
    pattern, path = write_parts(tmp_path, suffix), tmp_path / f"part5.{suffix}"
    path.write_bytes(path.read_bytes()[:-60])
    with pytest.raises(InputError, match=f"part5.{suffix}"):
        perpend.ols("y ~ x", pattern, chunk_rows=chunk_rows)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_file_that_changes_between_passes_is_named(tmp_path, monkeypatch, suffix):
    pattern, scan = write_parts(tmp_path, suffix), Source._scan

    def then_rewrite(self, names):
        yield from scan(self, names)
        getattr(table(1)[:149], f"to_{suffix}")(tmp_path / f"part5.{suffix}", index=False)

    monkeypatch.setattr(Source, "_scan", then_rewrite)
    with pytest.raises(InputError, match=f"part5.{suffix} changed"):
        perpend.ols("y ~ x", pattern, chunk_rows=64)


def test_a_query_that_changes_in_one_cell_after_it_was_factored_is_noticed(monkeypatch):
    tables, finished = lazy.LazyChunks.tables, []

    def then_edit(self, columns):
        yield from tables(self, columns)
        finished.append(columns)
        self._query = pl.from_pandas(DATA.assign(x=DATA.x.mask(DATA.index == 77, 2))).lazy()

    monkeypatch.setattr(lazy.LazyChunks, "tables", then_edit)
    with pytest.raises(InputError, match="changed between two passes over the LazyFrame"):
        perpend.ols("y ~ x", pl.from_pandas(DATA).lazy(), chunk_rows=64)
    assert len(finished) == 2


def test_a_transform_that_needs_all_rows_is_refused_by_name(source):
    assert perpend.ols("y ~ poly(x, 2)", source).rank == 3
    with pytest.raises(InputError, match=r"'poly\(x, 2\)' cannot be computed in chunks"):
        perpend.ols("y ~ poly(x, 2)", source, chunk_rows=64)


def test_bad_options_are_refused(source):
    with pytest.raises(InputError, match="chunk_rows must be at least 1"):
        perpend.ols("y ~ x", source, chunk_rows=0)
    with pytest.raises(InputError, match="these rows are in memory"):
        perpend.ols("y ~ x", DATA, chunk_rows=5)
    with pytest.raises(InputError, match="intercept=False is for arrays"):
        perpend.ols("y ~ x", source, chunk_rows=5, intercept=False)
    with pytest.raises(InputError, match="no column 'frim': did you mean 'firm'"):
        perpend.ols("y ~ x", source, cov=perpend.Cluster("frim"))


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_plain_sum_on_a_file_imports_no_pandas(tmp_path, suffix):
    code = (
        "import sys, perpend\n"
        "for rows in (None, 100):\n"
        "    perpend.ols('y ~ year + gappy', sys.argv[1], missing='drop', chunk_rows=rows).se\n"
        "print(*{'pandas', 'formulaic', 'scipy', 'tqdm'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", code, write_parts(tmp_path, suffix)]
    assert subprocess.run(command, check=True, capture_output=True, text=True).stdout == "\n"


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "patience", "wanted", "shown"),
    [
        (Terminal, 0, True, True),
        (Terminal, 0, False, False),
        (Terminal, 600, True, False),
        (io.StringIO, 0, True, False),
    ],
)
def test_a_bar_shows_only_on_long_work_in_a_terminal(
    source, monkeypatch, stream, patience, wanted, shown
):
    monkeypatch.setattr(progress, "PATIENCE", patience)
    monkeypatch.setattr(sys, "stderr", output := stream())
    perpend.ols("y ~ x", source, chunk_rows=100, progress=wanted)
    assert "factoring" in output.getvalue() if shown else not output.getvalue()


@pytest.mark.parametrize("chunk_rows", [None, 40])
def test_a_damaged_file_behind_a_lazy_frame_is_given_as_a_cause(tmp_path, chunk_rows):
    path = tmp_path / "rows.parquet"
    DATA[["x", "y"]].to_parquet(path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match=r"damaged or cut short.*polars: parquet"):
        perpend.ols("y ~ x", pl.scan_parquet(path), chunk_rows=chunk_rows)


def test_a_query_that_polars_gives_up_loses_no_rows(monkeypatch):
    query = pl.from_pandas(DATA[["x", "y"]]).lazy()

    def panic(*_, **__):
        raise pl.exceptions.PanicException("unwrap")

    # After a panic, as some damaged IPC files cause, the batches just end.
    collect = pl.LazyFrame.collect
    monkeypatch.setattr(pl.LazyFrame, "collect_batches", lambda q, **_: [collect(q.head(80))])
    with pytest.raises(InputError, match="stopped before the last row"):
        perpend.ols("y ~ x", query, chunk_rows=40)
    monkeypatch.setattr(pl.LazyFrame, "collect", panic)
    with pytest.raises(InputError, match="failure in polars: unwrap"):
        perpend.ols("y ~ x", query)
