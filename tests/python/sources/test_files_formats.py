"""A file's format is known by its contents, and one that is not read is named."""

import gzip
import lzma
import sys
import zipfile

import pandas as pd
import pytest

from perpend import File, InputError, ols

FRAME = pd.DataFrame({"y": [1.0, 3, 2], "x": [1.0, 2, 4]})
TEXT = FRAME.to_csv(index=False).encode()


def zipped(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.csv", TEXT)


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("a.feather", FRAME.to_feather, "Feather"),
        ("a", FRAME.to_feather, "Feather"),
        ("a.json.gz", FRAME.to_json, "JSON"),
        ("a.pkl", FRAME.to_pickle, "pickle"),
        ("a.xls", FRAME.to_html, "HTML"),
        ("a.xlsx", lambda path: path.touch(), "is empty"),
        ("a.csv", zipped, "archive"),
        ("a.csv", lambda path: path.write_bytes(lzma.compress(TEXT)), "xz"),
        ("a.dta.gz", lambda path: path.write_bytes(gzip.compress(b"<stata_dta>")), "decompress"),
    ],
)
def test_a_format_that_is_not_read_is_named(tmp_path, name, write, cause):
    write(tmp_path / name)
    with pytest.raises(InputError, match=cause):
        ols("y ~ x", tmp_path / name)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.parquet.gz", FRAME.to_parquet),
        ("a", lambda path: FRAME.to_stata(path, version=114)),
        ("a", lambda path: FRAME.to_stata(path, version=118)),
        ("a.xls", lambda path: FRAME.to_csv(path, sep="\t", index=False)),
    ],
)
def test_the_contents_count_for_more_than_the_name(tmp_path, name, write):
    write(tmp_path / name)
    assert list(ols("y ~ x", tmp_path / name).coef) == list(ols("y ~ x", FRAME).coef)


def test_a_text_file_has_no_sheet(tmp_path):
    (tmp_path / "a.csv").write_bytes(TEXT)
    with pytest.raises(InputError, match="sheet does not apply"):
        ols("y ~ x", File(tmp_path / "a.csv", sheet=0))


@pytest.mark.parametrize(
    ("name", "write", "module"),
    [("a.xlsx", FRAME.to_excel, "python_calamine"), ("a.dta", FRAME.to_stata, "pyreadstat")],
)
def test_a_missing_library_is_named(tmp_path, monkeypatch, name, write, module):
    write(tmp_path / name)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=f"{module}, which the extra 'files'"):
        ols("y ~ x", tmp_path / name)
