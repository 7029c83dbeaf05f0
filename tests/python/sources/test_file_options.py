"""Each option of `File` takes effect, or is refused."""

from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

from perpend import File, InputError, ols
from perpend._sources.files.opening import open_source


@pytest.mark.parametrize(
    ("option", "value", "error"),
    [
        ("rows", 0, InputError),
        ("rows", 2.0, TypeError),
        ("rows", True, TypeError),
        ("skip_after_header", -1, InputError),
        ("skip_after_header", None, TypeError),
        ("sheet", -1, InputError),
        ("sheet", ["a"], TypeError),
        ("date_format", "dd/mm/yyyy", InputError),
        ("date_format", "%d/%m", InputError),
        ("date_format", "%d/%d/%Y", InputError),
        ("date_format", "%Y-%Q", InputError),
        ("date_format", 3, TypeError),
    ],
)
def test_a_bad_option_is_named(option, value, error):
    with pytest.raises(error, match=f"^{option} must be"):
        File("a.csv", **{option: value})


def test_numpy_integers_are_counts():
    assert File("a.csv", rows=np.int64(3), sheet=np.int8(0)) == File("a.csv", rows=3, sheet=0)


TABLE = pd.DataFrame(
    {"y": [1.5, -999, 2.5, 4, 8], "n": [7, 8, -999, 1, 2], "g": ["a", "b", "a", "?", "b"]}
)
WRITERS = {
    "csv": lambda path: TABLE.to_csv(path, index=False),
    "parquet": lambda path: TABLE.to_parquet(path),
    "xlsx": lambda path: TABLE.to_excel(path, index=False),
    "dta": lambda path: pyreadstat.write_dta(TABLE, str(path)),
    "sav": lambda path: pyreadstat.write_sav(TABLE, str(path)),
}
OF_TEXT = {"decimal": ".", "thousands": ",", "skip": 0, "skip_after_header": 1, "date_format": "%Y"}
REFUSED = {
    "csv": {"sheet": 0},
    "parquet": OF_TEXT | {"delimiter": ";", "encoding": "cp1252", "sheet": 0},
    "xlsx": {"delimiter": ";", "encoding": "cp1252"},
    **{suffix: OF_TEXT | {"delimiter": ";", "sheet": 0} for suffix in ("dta", "sav")},
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_each_option_takes_effect_or_is_refused(tmp_path, suffix):
    WRITERS[suffix](path := tmp_path / f"a.{suffix}")
    for code in "-999", "-999.00":
        assert open_source(File(path, na=[code, "?"], rows=4)).read(list(TABLE)).to_pydict() == {
            "y": [1.5, None, 2.5, 4],
            "n": [7, 8, None, 1],
            "g": ["a", "b", "a", None],
        }
    assert len(ols("y ~ n", File(path, text="n")).names) == 5
    for option, value in REFUSED[suffix].items():
        with pytest.raises(InputError, match=f"option {option} does not apply"):
            open_source(File(path, **{option: value}))


@pytest.mark.parametrize(
    ("values", "word"),
    [
        (pa.array([-99.9, 1], pa.float32()), "-99.9"),
        (pa.array(np.array([-99, 1], np.float16)), "-99"),
        (pa.array([255, 1], pa.uint8()), "255"),
        (pa.array([2**53 + 1, 2**53]), str(2**53 + 1)),
        (pa.array([Decimal("-9.00"), Decimal("1.25")]), "-9"),
        (pa.array([date(9999, 12, 31), date(2024, 1, 1)]), "9999-12-31"),
        (pa.array(["?", "a"]).dictionary_encode(), "?"),
        (pa.array(["?", "a"], pa.large_string()), "?"),
        (pa.array([False, True]), "false"),
    ],
    ids=range(9),
)
def test_na_applies_to_each_type_of_parquet(tmp_path, values, word):
    pq.write_table(pa.table({"v": values}), path := tmp_path / "a.parquet")
    found = open_source(File(path, na=["no such", "-1e9", word])).read(["v"])["v"]
    assert found.to_pylist() == [None, values[1].as_py()]


def test_na_applies_to_the_folders_of_parquet(tmp_path):
    TABLE.assign(year=["2023", "?", "2024", "2024", "?"]).to_parquet(
        tmp_path, partition_cols=["year"]
    )
    years = open_source(File(tmp_path, na="?")).read(["year"])["year"]
    assert (years.null_count, years.drop_null().to_pylist()) == (2, [2023, 2024, 2024])
