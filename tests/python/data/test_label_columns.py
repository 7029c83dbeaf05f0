"""Rows share a label if their values are equal, and only then, however a column stores them."""

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import perpend

X, Y = np.random.default_rng(0).normal(size=(2, 12))
PLAIN = [0, 0, 1, 2, 2, None] * 2
LARGE = 10**18


@pytest.mark.parametrize(
    "column",
    [
        [LARGE, LARGE, LARGE + 1, LARGE + 2, LARGE + 2, np.nan] * 2,
        pa.array([0.0, -0.0, 1.0, 2.0, 2.0, None] * 2),
        pa.DictionaryArray.from_arrays([0, 3, 1, 2, 2, None] * 2, ["c", "b", "a", "c"]),
        pa.DictionaryArray.from_arrays([0, 0, 2, 3, 3, 1] * 2, ["c", None, "b", "a"]),
    ],
)
@pytest.mark.parametrize("formula", ["y ~ x + C(g)", "y ~ x | g"])
def test_levels_groups_and_clusters_are_those_of_plain_integers(column, formula):
    tables = [{"y": Y, "x": X, "g": g} for g in (column, PLAIN)]
    fit, plain = (perpend.ols(formula, t, missing="drop", cov=perpend.Cluster("g")) for t in tables)
    assert_allclose([fit.coef, fit.se], [plain.coef, plain.se], rtol=1e-10)
    assert len(perpend.ols_by("y ~ 1", tables[0], by="g", missing="drop")) == 3


def test_hashes_in_a_list_stay_apart():
    fit = perpend.ols("y ~ C(g)", {"y": Y, "g": [5, 2**63 + 1, 2**63 + 2] * 4})
    assert fit.names[1:] == (f"C(g)[T.{2**63 + 1}]", f"C(g)[T.{2**63 + 2}]")
