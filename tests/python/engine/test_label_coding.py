"""The core's coding of labels gives each row the label that the plain reader gives it."""

import datetime
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from perpend import InputError, _core
from perpend._data.label_columns import read_labels
from perpend._data.level_array import LevelArray
from perpend._engine.label_coding import code_labels, unite

RNG = np.random.default_rng(0)
PICKS = RNG.integers(0, 700, 3000)
WORDS = np.array([f"é{i}" * (i % 9) for i in range(695)] + [None, ".", " \t", "\u3000", "。"])
TEXT = WORDS[PICKS].tolist()
WHOLE = RNG.integers(-(2**63), 2**63 - 1, 700)[PICKS]
GAPPY = [
    None if pick % 7 == 0 else value for pick, value in zip(PICKS, WHOLE.tolist(), strict=True)
]
DAYS = np.where(PICKS % 7, PICKS.astype("M8[D]"), np.datetime64("NaT"))
SIZES = pd.Categorical.from_codes(PICKS % 4 - 1, ["small", "medium", "large", "unused"])

COLUMNS = {
    "compact": PICKS - 300,
    "with gaps": PICKS * 10,
    "scattered": WHOLE,
    "extremes": np.array([-(2**63), 2**63 - 1, 0, 2**63 - 1]),
    "top of the range": 2**63 - 1 - PICKS,
    "unsigned": WHOLE.view(np.uint64),
    "top of unsigned": np.array([2**64 - 1, 0, 2**64 - 2, 1], np.uint64),
    "uint32": (PICKS + 2**31 - 300).astype(np.uint32),
    "int8, strided": PICKS.astype(np.int8)[::-3],
    "big-endian": PICKS.astype(">i4"),
    "floats": np.array([0.0, -0.0, np.nan, np.inf, 0.1, 0.1], np.float32),
    "masked": np.ma.masked_less(PICKS, 100),
    "empty": PICKS[:0],
    "all missing": np.full(3, np.nan),
    "objects": WORDS[PICKS][::2],
    "mixed objects": np.array(["a", 1, 1.0, None, "1"], object),
    "surrogates": np.array(["a", "\udc80", "a"], object),
    "null characters": np.array(["a\0b", "a", "b", "a\0b"], object),
    "unicode": np.array(["b", "", "a", "b"]),
    "dates": DAYS,
    "pandas text": pd.Series(TEXT, dtype="string[pyarrow]")[5:],
    "pandas Python text": pd.Series(TEXT, dtype="string[python]"),
    "pandas nullable": pd.Series(GAPPY, dtype="Int64"),
    "pandas Arrow integers": pd.Series(GAPPY, dtype="int64[pyarrow]"),
    "pandas zoned": pd.Series(DAYS.astype("M8[s]")).dt.tz_localize("UTC"),
    "pandas categorical": pd.Series(SIZES),
    "pandas categorical with blanks": pd.Series(TEXT, dtype="category"),
    "pandas categorical integers": pd.Series(pd.Categorical([3, 1, 2], [3, 2, 1, 9])),
    "polars text": pl.concat([pl.Series(TEXT)[3:], pl.Series(TEXT)], rechunk=False),
    "polars categorical": pl.Series(TEXT, dtype=pl.Categorical),
    "polars enum": pl.Series(["b", None, "a"], dtype=pl.Enum(["c", "b", "a"])),
    "polars nullable": pl.Series(GAPPY),
    "polars dates": pl.Series(DAYS),
    "polars times": pl.Series([datetime.time(9), None, datetime.time(8)]),
    "Arrow text": pa.chunked_array([TEXT[:100], [], TEXT[100:]], pa.string())[13:],
    "Arrow views": pa.array(TEXT, pa.string_view())[13:],
    "Arrow empty texts": pa.array(["", ""]),
    "Arrow nullable": pa.array(GAPPY)[3:],
    "Arrow dictionary": pa.chunked_array(
        [pa.array(SIZES), pa.array(["x"]).dictionary_encode().cast(pa.array(SIZES).type)]
    ),
}


def by_row(labels):
    levels = [*labels.levels, None]
    return [levels[code] for code in labels.codes.tolist()]


@pytest.mark.parametrize("name", COLUMNS)
def test_each_row_keeps_its_label_and_each_label_has_one_code(name):
    found, expected = code_labels(COLUMNS[name], name), read_labels(COLUMNS[name], name)
    assert found.codes.dtype == np.int32 and found.codes.flags.c_contiguous
    assert by_row(pickle.loads(pickle.dumps(found))) == by_row(expected)
    assert len(set(found.levels)) == len(found.levels) <= 2 * len(expected.levels)
    assert [found.levels[i] for i in range(len(found.levels))] == list(found.levels)
    if expected.ordered:
        assert found.ordered and list(found.levels) == list(expected.levels)


def test_a_table_of_many_levels_grows_without_losing_any():
    identifiers = np.random.default_rng(1).integers(0, 2**62, 200_000).repeat(2)
    for values in (identifiers, pa.array(identifiers).cast(pa.string())):
        labels = code_labels(values, "id")
        assert len(labels.levels) == 200_000
        assert np.array_equal(labels.levels.take(labels.codes).astype(np.int64), identifiers)


def test_levels_of_chunks_are_united_whatever_their_types():
    parts = [LevelArray.of(each) for each in ([3, 1], [], [1.0, 2.5], ["1"])]
    levels, codes = unite(parts)
    assert list(levels) == [3, 1, 2.5, "1"]
    assert [each.tolist() for each in codes] == [[0, 1], [], [1, 2], [3]]


def test_the_core_refuses_columns_of_another_type():
    with pytest.raises(InputError, match="must hold text"):
        _core.code_arrow_text(pa.chunked_array([[1]]))
    with pytest.raises(InputError, match="vector of objects"):
        _core.code_strings(np.arange(3))


def test_a_category_from_arrow_is_read_without_pandas(tmp_path):
    path = str(tmp_path / "labels.arrow")
    with pa.ipc.new_file(path, pa.schema({"g": pa.string()})) as file:
        file.write(pa.table({"g": ["a", None, "b"]}))
    script = (
        "import sys, pyarrow.ipc; from perpend._data.label_columns import read_labels\n"
        "labels = read_labels(pyarrow.ipc.open_file(sys.argv[1]).read_all()['g'], 'g')\n"
        "print(labels.codes.tolist(), 'pandas' in sys.modules)"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", script, path]).strip() == b"[0, -1, 1] False"
    )
