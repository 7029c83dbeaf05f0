"""Formulas give the columns that formulaic and R give."""

import json
import pickle
import random

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from formulaic import FactorValues
from formulaic.transforms import TRANSFORMS

from perpend._base.errors import InputError
from perpend._data.column_groups import Coded
from perpend._formula.saved import load as load_encoding
from support.design_matrix import dense, used_rows
from support.observing import observe

RANDOM = np.random.default_rng(3)
N = 90
DATA = pd.DataFrame(
    {
        "y": RANDOM.normal(size=N),
        "x": RANDOM.uniform(1, 2, N),
        "z": RANDOM.normal(size=N),
        "a b": RANDOM.normal(size=N),
        "k": RANDOM.integers(2, 5, N),
        "flag": RANDOM.random(N) < 0.5,
        "g": RANDOM.choice(["b", "a", "c"], N),
        "h": pd.Categorical(RANDOM.choice(["lo", "hi"], N), ["lo", "hi"]),
    }
)
NUMBERS = [
    *("x", "z", "`a b`", "log(x)", "I(x**2)", "{x + z}", "center(z)", "scale(x)", "poly(z, 2)"),
    *("standardize(z)", "bs(x, df=4)", "cr(z, df=3)", "cc(x, df=3)", "poly(x, 2, raw=True)"),
    *("bs(z, df=4, include_intercept=True)", "np.sin(`a b`)", "Q('a b')", "scale(log(x), ddof=0)"),
    *("cr(x, df=3, constraints='center')", "scale(z, center=False)"),
]
CATEGORIES = ["g", "h", "C(k)", "C(flag)", "C(z > 0)", "C(k % 2)"]
CODED = [
    *("C(g, contr.sum)", "C(g, contr.treatment(base='b'))", "C(k, contr.poly)", "C(k, Helmert)"),
    *("C(g, contr.diff)", "C(h, contr.SAS)", "C(g, levels=['c', 'a', 'b'])"),
]


def random_formula(seed, atoms):
    chance = random.Random(seed)
    atoms = chance.sample(atoms, 4)

    def part(depth):
        if depth == 0 or chance.random() < 0.15:
            return chance.choice(atoms)
        operator = chance.choice(["+", "+", ":", ":", "*", "/", "-", "**"])
        if operator == "**":
            return f"({part(depth - 1)} + {part(0)})**2"
        if operator == "-":
            kept, removed = part(depth - 1), part(0)
            return f"({kept} + k + {removed} - {removed})"
        return f"({part(depth - 1)} {operator} {part(depth - 1)})"

    return f"y ~ {chance.choice(['', '', '0 + '])}{part(2)} + {part(1)}"


FORMULAS = [random_formula(seed, NUMBERS + 3 * CATEGORIES + CODED) for seed in range(120)] + [
    *("y ~ .", "log(x) ~ . - g", "y ~ 1", "y ~ x - 1", "y ~ flag", "y ~ g:h:C(k)", "y ~ x %in% g"),
    *("y ~ 0 + g:h:C(k)", "y ~ C(g, [[1, 0], [0, 2], [3, 1]]) * x", "y ~ h:bs(x, df=4):g"),
]


def spanning_a_constant(name):
    """formulaic's cubic spline, marked as its `bs` is when the columns add up to 1."""

    def spline(x, **options):
        basis = dict(TRANSFORMS[name](x, _state={}, **options))
        spans = "constraints" not in options
        return FactorValues(basis, kind="numerical", spans_intercept=spans, drop_field=1)

    return spline


@pytest.mark.parametrize("formula", FORMULAS)
def test_columns_equal_those_of_formulaic(formula):
    splines = {name: spanning_a_constant(name) for name in ("cr", "cc")}
    expected = formulaic.model_matrix(formula, DATA, context=splines)
    observed = observe(formula, DATA)
    encoding = observed.encoding
    assert encoding.names == tuple(expected.rhs.columns)
    spec = expected.rhs.model_spec
    terms = [(str(term), list(found)) for term, found in spec.term_indices.items() if term != "1"]
    assert [(term.name, list(term.columns)) for term in encoding.terms] == terms
    np.testing.assert_allclose(dense(observed), expected.rhs.to_numpy(float), atol=1e-13)
    np.testing.assert_array_equal(observed.response, expected.lhs.iloc[:, 0])

    saved = json.loads(json.dumps(encoding.to_dict(), allow_nan=False))
    new = pl.from_pandas(DATA[5:8])
    for copy in (load_encoding(saved), pickle.loads(pickle.dumps(encoding))):
        assert (copy.names, copy.terms) == (encoding.names, encoding.terms)
        np.testing.assert_array_equal(dense(copy.encode(new)), dense(encoding.encode(new)))
        np.testing.assert_allclose(dense(copy.encode(new)), dense(observed)[5:8], atol=1e-13)


@pytest.mark.parametrize("seed", range(40))
def test_sum_coding_gives_the_design_under_sum_contrasts(seed):
    atoms = ["x", "poly(z, 2)", "bs(x, df=4, include_intercept=True)"]
    atoms += ["C(g, A)", "C(h, B)", "C(k, A)"]
    formula = random_formula(seed, atoms).replace("A)", "{0})").replace("B)", "{1})")
    own = observe(formula.format("Treatment", "Helmert") + " + C(flag, Diff)", DATA)
    wanted = observe(formula.format("Sum", "Sum") + " + C(flag, Sum)", DATA)
    recoded = dense(own)
    for columns, matrix in own.encoding.sum_coding():
        recoded[:, columns] = recoded[:, columns] @ matrix
    np.testing.assert_allclose(recoded, dense(wanted), atol=1e-12)


def test_sum_coding_is_absent_or_refused_where_it_has_no_meaning():
    assert observe("y ~ x * z", DATA).encoding.sum_coding() == []
    for coding in ("[[1], [2], [4]]", "[[1, 2], [2, 4], [4, 8]]"):
        with pytest.raises(InputError, match="type III"):
            observe(f"y ~ C(g, {coding})", DATA).encoding.sum_coding()


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table, lambda d: d.to_dict("list")])
def test_every_kind_of_table_gives_the_same_design(convert):
    formula = "y ~ x * g + C(k) + flag + C(flag):z"
    observed, expected = observe(formula, convert(DATA)), observe(formula, DATA)
    assert observed.encoding.names == expected.encoding.names
    np.testing.assert_array_equal(dense(observed), dense(expected))


@pytest.mark.parametrize("convert", [lambda d: d, pl.from_pandas, pa.table])
def test_plain_columns_are_not_copied_and_categories_not_expanded(convert):
    table = convert(DATA)
    plain, crossed = observe("y ~ x + z:g", table).column_groups
    assert np.shares_memory(plain, table["x"].to_numpy())
    assert isinstance(crossed, Coded)
    assert np.shares_memory(crossed.factor, table["z"].to_numpy())


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
def test_names_terms_and_rows_agree_with_r(reference_dir, read):
    cases = sorted((reference_dir / "r_cases").glob("*/expected.json"))
    assert cases
    for case in cases:
        expected = json.loads(case.read_text())
        data = read(case.with_name("data.csv"))
        observed = observe(expected["formula"], data, weights=expected["weights"], missing="drop")
        encoding = observed.encoding
        assert list(encoding.names) == [column["name"] for column in expected["columns"]]
        terms = [term.name for term in encoding.terms for _ in term.columns]
        assert terms == [column["term"] for column in expected["columns"]][encoding.intercept :]
        dropped = np.setdiff1d(np.arange(observed.n_rows), used_rows(observed))
        assert dropped.tolist() == expected["rows_missing"]
        assert len(dense(encoding.encode(read(case.with_name("new.csv")))))
