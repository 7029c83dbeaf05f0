import os
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from perpend._base.errors import InputError
from perpend._sources.files.opening import open_source


def write(path, **columns):
    path.parent.mkdir(exist_ok=True)
    (pq.write_table if path.suffix == ".parquet" else pa.csv.write_csv)(pa.table(columns), path)
    return path


@pytest.fixture(params=[".csv", ".parquet"])
def suffix(request):
    return request.param


def test_batches_keep_file_order_on_every_pass(tmp_path, suffix):
    rows = np.arange(300_000)
    source = open_source(write(tmp_path / f"a{suffix}", x=rows, y=rows + 0.5, g=["a"] * len(rows)))
    assert len(rows) / 2 < source.estimated_rows < len(rows) * 2
    for first, second in zip(source.batches(["y", "x"]), source.batches(["y", "x"]), strict=True):
        assert first.equals(second)
        assert len(first) <= 2**18
    table = source.read(["y", "x"])
    assert table.equals(pa.Table.from_batches(source.batches(["y", "x"])))
    assert (table.column_names, table["x"].num_chunks) == (["y", "x"], 1)
    assert np.array_equal(table["x"], rows)


@pytest.mark.parametrize("name", ["a[1]", "a*", "a?", "it's", 'a"b', "x=5/a", "a\\[1]"])
def test_paths_are_literal(tmp_path, suffix, name):
    if os.name == "nt" and set(name) & set('*?"'):
        pytest.skip("Windows has no such file names")
    write(tmp_path / f"a1{suffix}", x=[0])
    path = write(tmp_path / f"{name}{suffix}", x=[1])
    assert open_source(path).read(["x"]).to_pydict() == {"x": [1]}


def test_a_change_between_or_during_passes_is_named(tmp_path, suffix):
    path = write(tmp_path / f"a{suffix}", x=np.arange(300_000))
    source = open_source(path)
    batches = source.batches(["x"])
    next(batches)
    write(path, x=np.arange(300_000)[::-1])
    for next_pass in (lambda: batches, lambda: source.batches(["x"]), lambda: source.read(["x"])):
        with pytest.raises(InputError, match=f"a{suffix} changed"):
            list(next_pass())


def test_files_with_different_columns_are_named(tmp_path, suffix):
    paths = [write(tmp_path / f"a{suffix}", x=[1]), write(tmp_path / f"b{suffix}", x=[1], z=[2])]
    with pytest.raises(InputError, match=f"b{suffix}.*'z'"):
        open_source(paths)


def test_bad_paths_and_columns(tmp_path):
    path = write(tmp_path / "a.csv", income=[1])
    (tmp_path / "empty").mkdir()
    for paths, message in [
        (tmp_path / "b.csv", r"no file matches .*b\.csv"),
        (tmp_path / "empty", "is a folder with no data"),
        ([path, tmp_path / "*.csv"], "twice"),
        ([path, write(tmp_path / "a.parquet", income=[1])], "different formats"),
        (path.as_uri(), "only local files"),
    ]:
        with pytest.raises(InputError, match=message):
            open_source(paths)
    with pytest.raises(InputError, match="did you mean 'income'"):
        open_source(path).batches(["incme"])
    with pytest.raises(TypeError, match="path"):
        open_source(3)


def test_parquet_files_share_types(tmp_path):
    write(tmp_path / "a.parquet", x=[2**24 + 1], g=[None], odd=[1])
    write(tmp_path / "b.parquet", odd=["a", "b"], g=["u", "v"], x=np.float32([0.5, 1]))
    source = open_source(tmp_path / "*.parquet")
    expected = {"x": [2**24 + 1, 0.5, 1], "g": [None, "u", "v"]}
    assert source.read(["x", "g"]).to_pydict() == expected
    assert str(source.locate(2)) == f"data row 1 of {tmp_path / 'b.parquet'}"
    with pytest.raises(InputError, match=r"'odd'.*string in .*b\.parquet"):
        source.read(["odd"])


def test_parquet_categories_keep_their_order(tmp_path):
    levels = pa.DictionaryArray.from_arrays(pa.array([1, 0], pa.int8()), ["low", "high"])
    column = open_source(write(tmp_path / "a.parquet", g=levels)).read(["g"])["g"].chunk(0)
    assert (column.to_pylist(), column.dictionary.to_pylist()) == (["high", "low"], ["low", "high"])


def test_parquet_names_are_kept_exactly(tmp_path):
    columns = {"x": [1], "X": [2], 'a"; --': [3]}
    source = open_source(write(tmp_path / "a.parquet", __index_level_0__=[9], **columns))
    assert source.read(source.columns).to_pydict() == {"__index_level_0__": [9], **columns}
    pq.write_table(pa.table([[1], [2]], names=["x", "x"]), tmp_path / "b.parquet")
    with pytest.raises(InputError, match="2 columns named 'x'"):
        open_source(tmp_path / "b.parquet")


@pytest.mark.parametrize("damage", [lambda b: b[:-20], lambda b: b[:4] + b"\xff" * 60 + b[64:]])
def test_damaged_parquet_is_named(tmp_path, damage):
    path = write(tmp_path / "a.parquet", x=np.arange(1000.0))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=r"a\.parquet is damaged"):
        open_source(path).read(["x"])


def test_reading_does_not_import_pandas(tmp_path, suffix):
    code = (
        "import sys; from perpend._sources.files.opening import open_source;"
        "assert 'pyarrow' not in sys.modules;"
        "open_source(sys.argv[1]).read(['x', 'g']); assert 'pandas' not in sys.modules"
    )
    path = write(tmp_path / f"a{suffix}", x=[1.5], g=["a"])
    subprocess.run([sys.executable, "-c", code, path], check=True)
