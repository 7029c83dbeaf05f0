import bz2
import csv
import gzip
import pickle
import re
import signal
import subprocess
import sys
import threading
from unittest.mock import create_autospec

import numpy as np
import pyarrow as pa
import pytest

import perpend
from perpend._base.errors import InputError
from perpend._sources.files import csv_file
from perpend._sources.files.engine import map_ahead
from perpend._sources.files.opening import open_source
from perpend._sources.files.options import File

CLEAN = "y,x,g\n1.5,1,a\n-2.25,NA,é b\n3,7,a\n"
EXPECTED = {"y": [1.5, -2.25, 3.0], "x": [1, None, 7], "g": ["a", "é b", "a"]}
#: More rows than the sample, and than a block of `small_blocks`.
MANY = 2000


@pytest.fixture(autouse=True, params=[997, 1 << 20])
def small_blocks(request, monkeypatch):
    monkeypatch.setattr(csv_file, "BLOCK_CHARACTERS", request.param)


@pytest.fixture
def save(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture(params=["read", "batches"])
def load(request, save):
    def load(content, **options):
        source = open_source(File(save(content), **options))
        if request.param == "read":
            return source.read(source.columns)
        return pa.Table.from_batches(source.batches(source.columns))

    return load


@pytest.fixture(params=[None, 700])
def fit(request, save):
    def fit(content, formula="y ~ x", **options):
        return perpend.ols(formula, File(save(content), **options), chunk_rows=request.param)

    return fit


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\n", 2),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", "\n,,\n"),
        CLEAN.replace("\n", "\n  \n"),
        CLEAN.replace("-", "−"),
        '"y","x","g"\n"1.5","1","a"\n"-2.25","","é b"\n"3","7","a"\n',
        'y,  "x" ,g\n1.5,1,  "a" \n-2.25, NA ,"é b"\n3,7,a\n',
        "Survey\n" + CLEAN,
        "Survey,,\n,,\nSource:,ONS,\n" + CLEAN,
        "Sales, by region, 2024\n" + CLEAN,
        '5" pipes\n\n' + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "# by hand, in 2024\n# checked\n" + CLEAN,
        "Source:,ONS,2024\n\n" + CLEAN,
        CLEAN.replace("NA", "."),
        'y x g\n1.5 1 a\n-2.25 NA "é b"\n3 7 a\n',
        '#  y   x\tg\n  1.5   1 a \n-2.25  NA "é b"\n3 7\ta\n',
        gzip.compress(CLEAN.encode(), mtime=0),
        pa.compress(CLEAN.encode(), "zstd", asbytes=True),
        bz2.compress(CLEAN.encode()),
    ],
)
def test_files_as_people_save_them(load, content):
    table = load(content)
    assert table.to_pydict() == EXPECTED
    assert table.schema.types == [pa.float64(), pa.int64(), pa.string()]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "mac-roman"])
def test_other_encodings_need_the_option(load, encoding):
    with pytest.raises(InputError, match=r"data\.csv.*encoding=.*--encoding"):
        load(CLEAN.encode(encoding))
    assert load(CLEAN.encode(encoding), encoding=encoding).to_pydict() == EXPECTED


@pytest.mark.parametrize(
    ("value", "advice", "options", "number"),
    [
        ("2,5", "--decimal ,", {"decimal": ","}, 2.5),
        ("1,234", "--decimal ,.*--thousands ,", {"decimal": ","}, 1.234),
        ("1,234", "--decimal ,.*--thousands ,", {"thousands": ","}, 1234),
        ("-1,234,567.5", "--thousands ,", {"thousands": ","}, -1234567.5),
        ("1.234,5", r"--thousands \.", {"thousands": "."}, 1234.5),
        ("1\u202f234,5", "--thousands ' '", {"thousands": " ", "decimal": ","}, 1234.5),
        ("1'234", 'thousands="\'"', {"thousands": "'"}, 1234),
        ("?", r"na='\?'", {"na": "?"}, None),
        ("1_2", "text='x'", {"text": "x"}, "1_2"),
        ("12%", "without units", {"text": ["x"]}, "12%"),
    ],
)
def test_other_notations_name_their_option(load, fit, value, advice, options, number):
    content = f"y;x\n1;4\n2;{value}\n"
    with pytest.raises(InputError, match=f"'x'.*data row 1 of .*data.csv.*{advice}"):
        fit(content)
    assert load(content, **options)["x"][1].as_py() == number


@pytest.mark.parametrize(
    ("value", "options"), [("2,5", {"thousands": ","}), ("1.5", {"decimal": ","})]
)
def test_a_wrong_notation_is_not_forced_on_a_value(fit, value, options):
    with pytest.raises(InputError, match=value):
        fit(f"y;x\n1;{value}\n", **options)


def test_points_beside_decimal_commas_are_ambiguous(save):
    source = open_source(save("y;x\n1,5;1.234\n2,5;987\n"))
    with pytest.raises(InputError, match=r"'1\.234'.*--thousands \."):
        source.read(["x"])


@pytest.mark.parametrize(
    ("early", "late", "expected"),
    [("1", "2.5", 2.5), ("", "3", 3), ("a", "7", "7"), ("1", "9" * 25, int("9" * 25))],
)
def test_the_last_row_has_a_say_in_the_type(load, early, late, expected):
    table = load("y,x\n" + f"0,{early}\n" * MANY + f"1,{late}\n")
    assert len(table) == MANY + 1
    assert table["x"][-1].as_py() == expected


@pytest.mark.parametrize("early", ["1", "1.5"])
@pytest.mark.parametrize("stray", ["oops", "1_2", "0x1F", "+-1.5", "nan(1)"])
def test_a_stray_word_far_down_is_named(fit, early, stray):
    with pytest.raises(InputError, match=re.escape(f"'{stray}' in data row {MANY} ")):
        fit("y,x\n" + f"0,{early}\n" * MANY + f"1,{stray}\n")


def test_numbers_below_many_placeholders_do_not_become_text(fit):
    with pytest.raises(InputError, match="na='unknown'"):
        fit("y,x\n" + "0,unknown\n" * 5000 + "1,1.5\n1,2.5\n1,4\n")


@pytest.mark.parametrize("row", ['1,  "a"', "1,a\r", "1,a\n  ", " 1 ,\u00a0a,"])
@pytest.mark.parametrize("text", [(), ("y", "g")])
def test_an_untidy_row_far_down_is_read(load, row, text):
    table = load("y,g\n" + "1,a\n" * 500 + row + "\n1,a\n", text=text)
    assert table["g"].to_pylist() == ["a"] * 502


def test_a_number_can_mean_missing(load):
    assert load("y,x\n1.5,-999\n-999,2\n", na="-999").to_pydict() == {
        "y": [1.5, None],
        "x": [None, 2],
    }


def test_booleans_identifiers_and_dates(load):
    table = load(f"b,id,day\nTRUE,{2**53 + 1},01.02.2024\nfalse,{2**53},2024-02-01\n")
    assert table.to_pydict() == {
        "b": [True, False],
        "id": [2**53 + 1, 2**53],
        "day": ["01.02.2024", "2024-02-01"],
    }


@pytest.mark.parametrize("line", ["7", "7,8,9", '7,"8'])
@pytest.mark.parametrize("before", [0, 1, 5000])
def test_a_broken_row_is_never_skipped(load, line, before):
    with pytest.raises(InputError, match=rf"line {before + 2} of .*data\.csv"):
        load("y,x\n" + "1,2\n" * before + line + "\n" + "3,4\n" * 5)


def test_a_row_of_words_is_not_taken_for_the_header(load):
    assert load("g,h\na,b\nc,d\n").to_pydict() == {"g": ["a", "c"], "h": ["b", "d"]}
    assert load(",g\na,b\n").to_pydict() == {"column0": ["a"], "g": ["b"]}


def test_a_row_is_kept_when_only_the_chosen_columns_are_empty(save):
    assert open_source(save("y,x\n,1\n,\n2,3\n")).read(["y"])["y"].to_pylist() == [None, 2]


@pytest.mark.parametrize("gap", ["", '""', "  "])
@pytest.mark.parametrize("before", [0, 1, 5000])
def test_an_empty_row_above_a_value_of_the_only_column_is_missing(load, gap, before):
    table = load("x\n" + "1\n" * before + f"{gap}\n2\n{gap}\n\n")
    assert table["x"].to_pylist() == [1] * before + [None, 2]


@pytest.mark.parametrize("text", [(), "année"])
def test_accents_are_composed(load, text):
    table = load("y,anne\u0301e\n1,cafe\u0301s\n2,cafés\n3,cafe\u0301\n", text=text)
    assert table["année"].to_pylist() == ["cafés", "cafés", "café"]
    assert load("y,x\n1,ne\u0301ant\n2,néant\n3,4\n", na="néant")["x"].null_count == 2


def test_passes_do_not_grow_with_the_columns(load, monkeypatch):
    passes = create_autospec(csv_file.CsvFile.fields, side_effect=csv_file.CsvFile.fields)
    monkeypatch.setattr(csv_file.CsvFile, "fields", passes)
    late = [["2.5" if j == k else "1" for j in range(12)] for k in range(12) for _ in range(50)]
    rows = [[f"x{j}" for j in range(12)], *[["1"] * 12] * 300, *late]
    table = load("".join(",".join(row) + "\n" for row in rows))
    assert table.schema.types == [pa.float64()] * 12
    assert 0 < passes.call_count <= 3


def test_numeric_names_need_skip(load):
    with pytest.raises(InputError, match=r"no header.*--skip 0"):
        load("2019,2020\n1,2\n")
    assert load("2019,2020\n1,2\n", skip=0).to_pydict() == {"2019": [1], "2020": [2]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header"),
        ("y,x\n", "no data rows"),
        ("y,x, x\n1,2,3\n", "2 columns named 'x'"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-10], "cut short"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-8] + bytes(8), "damaged"),
        (b"y,g\n" + b"1,a\n" * 9000 + b"1,\xe9\n", "encoding"),
        (b"y,g\n1,a\0b\n", "a zero byte"),
    ],
    ids=range(7),
)
def test_unusable_files_are_named(save, content, message):
    with pytest.raises(InputError, match=rf"data\.csv.*{message}"):
        open_source(save(content)).read(["y"])


def test_files_of_a_glob_share_types_and_match_by_name(save, tmp_path):
    save("x;y\n2.5;20\n\n3;30\n", "b.csv")
    save("y,x\n10,1\n", "a.csv")
    source = open_source(tmp_path / "*.csv")
    batches = list(source.batches(["x", "y"]))
    assert [batch.schema.types for batch in batches] == [[pa.float64(), pa.int64()]] * 2
    assert pa.Table.from_batches(batches).to_pydict() == {"x": [1, 2.5, 3], "y": [10, 20, 30]}
    assert source.locate(2) == (str(tmp_path / "b.csv"), 1)


@pytest.mark.parametrize("seed", range(12))
def test_what_python_writes_is_read_back_exactly(tmp_path, seed):
    rng = np.random.default_rng(seed)
    labels = ["a,b", "c;d", 'e"f', "g\nh", "'; DROP", "#x", "名", "a\\"]
    columns = {
        'x"; --': (rng.normal(size=300) * 10.0 ** rng.integers(-300, 300, 300)).tolist(),
        "X": rng.integers(-(2**62), 2**62, 300).tolist(),
        "x": rng.choice(labels, 300).tolist(),
    }
    with open(tmp_path / "t.csv", "w", encoding="utf-8", newline="") as file:
        file.write("Title\r\n" * (seed % 2))
        writer = csv.writer(file, delimiter=",;\t"[seed % 3], quoting=seed // 6)
        writer.writerows([list(columns), *zip(*columns.values(), strict=True)])
    assert open_source(tmp_path / "t.csv").read(list(columns)).to_pydict() == columns


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"decimal": ";"}, InputError),
        ({"decimal": ",", "thousands": ","}, InputError),
        ({"delimiter": ", "}, InputError),
        ({"encoding": "hex"}, InputError),
        ({"skip": -1}, InputError),
        ({"skip": "1"}, TypeError),
        ({"na": [-999]}, TypeError),
    ],
)
def test_bad_options_are_named(options, error):
    with pytest.raises(error, match=next(iter(options))):
        File("a.csv", **options)


def test_options_are_a_value():
    file = File(["a.csv", "b.csv"], na=["."])
    assert {file} == {pickle.loads(pickle.dumps(file))}


@pytest.mark.parametrize("chunk_rows", [None, 50_000])
def test_one_thread_starts_no_other(save, monkeypatch, chunk_rows):
    path = save("y,x\n" + "1.25,2.125\n2.5,3.0625\n" * 150_000)
    start = create_autospec(threading.Thread.start, side_effect=threading.Thread.start)
    monkeypatch.setattr(threading.Thread, "start", start)
    perpend.ols("y ~ x", path, threads=1, chunk_rows=chunk_rows)
    assert not start.called
    perpend.ols("y ~ x", path, threads=2, chunk_rows=chunk_rows)
    assert start.called


def test_reading_stays_a_few_blocks_ahead():
    blocks = iter(range(100))
    assert next(map_ahead(abs, blocks, 2)) == 0
    assert next(blocks) < 10


def test_a_plain_fit_and_untidy_rows_do_not_import_pandas(save):
    path = save('y;x;g;b;k\n1,5;1;"é";true;1\n;;;;\n2;NA;b;false;2\n3;4;  "b";true;2\n')
    code = (
        "import sys, perpend; file = perpend.File(sys.argv[1], decimal=',');"
        "perpend.ols('y ~ x', file, missing='drop');"
        "from perpend._sources.files.opening import open_source;"
        "source = open_source(file); source.use_as_labels(['k']); source.read(source.columns);"
        "assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, path], check=True)


@pytest.mark.parametrize("chunk_rows", [None, 50_000])
def test_ctrl_c_as_a_thread_starts_is_an_interrupt(save, monkeypatch, chunk_rows):
    path, start = save("y,x\n" + "1.25,2.125\n2.5,3.0625\n" * 150_000), threading.Thread.start
    started = []

    def interrupted(thread):
        start(thread)
        started.append(thread)
        if len(started) == 1:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(threading.Thread, "start", interrupted)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            perpend.ols("y ~ x", path, threads=2, chunk_rows=chunk_rows)
    finally:
        assert signal.signal(signal.SIGINT, handler) is signal.default_int_handler
    assert not any(thread.is_alive() for thread in started)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"], ids=["LF", "CRLF", "CR"])
@pytest.mark.parametrize("late", ["a", "é", '"b,\nc"'], ids=["plain", "accent", "quoted"])
def test_undecoded_blocks_give_way_to_text(tmp_path, monkeypatch, ending, late):
    monkeypatch.setattr(csv_file, "BLOCK_CHARACTERS", 50)
    lines = ["\ufeffn,g", *(f"{n % 2}.5,{late if n == 300 else 'a'}" for n in range(400))]
    (path := tmp_path / "a.csv").write_bytes(ending.join(lines).encode())
    assert open_source(path).read(["n", "g"]).to_pydict() == {
        "n": [0.5, 1.5] * 200,
        "g": [*"a" * 300, late.strip('"'), *"a" * 99],
    }
    path.write_bytes(ending.join([*lines[:380], "1,2,3", *lines[380:]]).encode())
    with pytest.raises(InputError, match=f"line {381 + late.count(chr(10))} of .* has 3 fields"):
        open_source(path).read(["n"])
