"""A formula read in chunks gives the design that it gives in memory."""

import pickle
from functools import reduce
from itertools import pairwise

import numpy as np
import polars as pl
import pytest

from perpend._base.errors import InputError
from perpend._formula.builder import ScanResult, formula_columns, plan
from perpend._formula.parse import parse
from support.design_matrix import dense
from support.observing import observe, specify

RANDOM = np.random.default_rng(5)
DATA = pl.DataFrame(
    {
        "y": RANDOM.normal(size=40),
        "x": [None, *RANDOM.uniform(1, 2, 39)],
        "g": ["gone", *RANDOM.choice(["m", "n"], 38).tolist(), "a"],
        "text": [str(value) for value in range(40)],
        "stray": [*map(str, range(39)), "oops"],
        "k": np.arange(40) % 3,
    }
)
CHUNKS = [(start, DATA[start:stop]) for start, stop in pairwise([0, 0, 1, 2, 25, 25, 39, 40])]


def shipped(value):
    return pickle.loads(pickle.dumps(value))


def stream(formula, missing="drop", sample=0):
    builder, rounds = plan(specify(formula, DATA[:sample], missing=missing, context=globals())), 0
    chunks = [specify(formula, chunk, missing=missing, offset=start) for start, chunk in CHUNKS]
    while not builder.complete:
        scans = [shipped(shipped(builder).scan(chunk)) for chunk in chunks]
        builder, rounds = builder.learn(reduce(ScanResult.merge, reversed(scans))), rounds + 1
    encoding = shipped(builder.encoding())
    parts = [encoding.observe(chunk) for chunk in chunks]
    return encoding, np.vstack([dense(part) for part in parts]), rounds


def cube(x):
    return x**3


def demeaned(x):
    return x - x.mean()


@pytest.mark.parametrize("sample", [0, 10])
@pytest.mark.parametrize(
    ("formula", "most_rounds"),
    [
        ("y ~ x * k + log(x) + poly(x, 2, raw=True) + scale(x, center=1, scale=2)", 0),
        ("y ~ bs(x, knots=[1.5], lower_bound=1, upper_bound=2)", 0),
        ("y ~ cr(x, knots=[1.5], lower_bound=1, upper_bound=2)", 0),
        ("center(y) ~ standardize(x):C(k, Sum) + C(g) + cube(x)", 2),
        ("y ~ x * g + text", 2),
        ("y ~ scale(center(text) ** 2) + C(center(x) > 0)", 4),
    ],
)
def test_chunks_give_the_design_of_the_whole(formula, most_rounds, sample):
    whole = observe(formula, DATA, missing="drop", context=globals())
    encoding, design, rounds = stream(formula, sample=sample)
    assert encoding.names == whole.encoding.names
    np.testing.assert_allclose(design, dense(whole), rtol=1e-13, atol=1e-14)
    assert rounds <= most_rounds


@pytest.mark.parametrize(
    "term",
    [
        *("poly(x, 2)", "bs(x, df=4)", "bs(x, knots=[1.5])", "I(x - x.mean())", "demeaned(x)"),
        "bs(x, knots=[np.median(x)], lower_bound=1, upper_bound=2)",
    ],
)
def test_what_needs_all_rows_at_once_is_refused_by_name(term):
    with pytest.raises(InputError, match="cannot be computed in chunks") as refusal:
        stream(f"y ~ {term}")
    assert term in str(refusal.value)


def test_messages_count_rows_from_the_start_of_the_source():
    with pytest.raises(InputError, match="'oops' in row 39"):
        stream("y ~ stray")
    with pytest.raises(InputError, match="in row 39, where text = 39"):
        stream("y ~ log(39 - text)")


def test_only_the_columns_used_are_asked_for():
    assert formula_columns(specify("log(y) ~ C(k) + Q('x')", None), DATA.columns) == ["y", "x", "k"]
    assert formula_columns(specify("y ~ . - g", None, weights="w"), ["w", "x", "g", "y"]) == [
        "x",
        "y",
    ]


@pytest.mark.parametrize(
    "formula",
    ["y~x", " y ~ b+a + b ", "y ~ .", "y ~ y + x_1", "True ~ None + lambda + inf + in_ + C + e5"],
)
def test_a_plain_sum_is_read_as_formulaic_reads_it(formula):
    columns = ("a", "y", "b")
    assert parse(formula, columns) == parse(f"{formula} + 1", columns)
