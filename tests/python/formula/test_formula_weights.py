"""Levels and transforms learn from the rows that count."""

import numpy as np
import pandas as pd
import pytest
from formulaic.utils.stateful_transforms import stateful_transform
from numpy.testing import assert_allclose

import perpend

STREAMABLE = ["center(x) * z", "scale(x) + standardize(z) * g", "scale(center(x) * z) + C(g)"]
BASES = [
    "poly(x, 3) + g",
    "bs(x, df=5)",
    "bs(x, df=6, degree=1, lower_bound=-1, upper_bound=1, extrapolation='clip')",
    "bs(center(x), knots=[0])",
    "cr(x, df=4)",
    "cr(x, df=4, constraints='center')",
    "cc(x, df=4, constraints='center')",
    "less_median(x) * z",
]


@stateful_transform
def less_median(x, _state=None):
    return x - _state.setdefault("median", np.median(x))


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, z, y = rng.normal(size=(3, 120))
    columns = {"g": rng.choice(list("bcd"), 120), "w": rng.integers(0, 5, 120)}
    table = pd.DataFrame({"x": x, "z": z, "y": y, **columns})
    # Whole chunks are removed, and with them the first level and the extremes.
    table.loc[:29, ["w", "g", "x"]] = 0, "a secret", 98765.25
    return table


def equivalent(data, kind):
    """The table and options of a fit that needs no weight of 0 and no frequency."""
    if kind == "frequency":
        return {"data": data.loc[data.index.repeat(data["w"])]}
    return {"data": data[data["w"] > 0], "weights": "w"}


def assert_same(fit, expected):
    assert fit.names == expected.names and fit.nobs == expected.nobs
    assert_allclose(fit.coef, expected.coef, rtol=1e-10)
    assert_allclose(fit.se, expected.se, rtol=1e-10)


@pytest.mark.parametrize("kind", ["frequency", "precision"])
@pytest.mark.parametrize("terms", STREAMABLE + BASES)
def test_weights_repeat_and_remove_rows(data, terms, kind):
    fit = perpend.ols(f"y ~ {terms}", data, weights="w", weight_kind=kind)
    expected = perpend.ols(f"y ~ {terms}", **equivalent(data, kind))
    assert_same(fit, expected)
    counted = data[data["w"] > 0]
    assert_allclose(fit.predict(counted), expected.predict(counted), rtol=1e-9)


@pytest.mark.parametrize("kind", ["frequency", "precision"])
@pytest.mark.parametrize("terms", STREAMABLE)
def test_in_chunks_and_for_many_responses(data, terms, kind, tmp_path):
    data.to_parquet(path := tmp_path / "rows.parquet")
    options = {"weights": "w", "weight_kind": kind}
    expected = perpend.ols(f"y ~ {terms}", **equivalent(data, kind))
    assert_same(perpend.ols(f"y ~ {terms}", path, chunk_rows=15, **options), expected)
    assert_same(perpend.ols_many(f"y + I(2 * y) ~ {terms}", data, **options)["y"], expected)


def test_large_frequencies_are_not_written_out(data):
    options = {"weights": data["w"] * 10**12, "weight_kind": "frequency"}
    fit = perpend.ols("y ~ bs(x, df=5) + poly(z, 2)", data, **options)
    assert fit.nobs == data["w"].sum() * 10**12 and np.isfinite(fit.coef).all()


@pytest.mark.parametrize("terms", ["bs(x, df=5) + g", "cr(x, df=4) | g", "x | g:v + g[z]"])
def test_a_saved_model_holds_nothing_of_a_removed_row(data, terms, tmp_path):
    data = data.assign(v=data["z"] > 0)
    fit = perpend.ols(f"y ~ {terms}", data, weights="w")
    fit.save(path := tmp_path / "model.json")
    assert "secret" not in path.read_text() and "98765" not in path.read_text()
    counted = data["w"] > 0
    assert_allclose(perpend.load(path).predict(data[counted]), fit.fitted[counted], rtol=1e-10)


def test_a_removed_row_has_a_fitted_value_unless_its_level_is_gone(data):
    gaps = data.assign(z=data["z"].mask(data.index.isin([3, 50])))
    fit = perpend.ols("y ~ z + g", gaps, weights="w", missing="drop")
    assert np.flatnonzero(np.isnan(fit.fitted)).tolist() == [*range(30), 50]
    assert fit.dropped_rows.tolist() == [3, 50] and "2 rows with missing" in str(fit.summary())
    extended = perpend.ols("y ~ bs(x, df=5, extrapolation='extend')", data, weights="w")
    assert_allclose(perpend.ols("y ~ bs(x, df=5)", data, weights="w").fitted, extended.fitted)


def test_a_counted_row_beyond_given_bounds_is_still_refused(data):
    with pytest.raises(perpend.InputError, match="beyond upper and/or lower"):
        perpend.ols("y ~ bs(x, df=5, upper_bound=1)", data, weights="w")


@pytest.mark.parametrize("terms", ["bs(x, df=5) + g", "center(x):z"])
def test_folds_learn_from_the_rows_that_count(data, terms):
    found = perpend.ols(f"y ~ {terms}", data, weights="w").cross_validate(4, seed=1)
    remaining = perpend.ols(f"y ~ {terms}", **equivalent(data, "precision"))
    assert_allclose(found, remaining.cross_validate(4, seed=1), rtol=1e-10)


@pytest.mark.parametrize(
    ("weight", "message"), [(0, "positive weight"), (-1, "negative"), (np.inf, "infinite")]
)
def test_bad_weights_are_named(data, weight, message, tmp_path):
    bad = data.assign(w=weight)
    bad.to_parquet(path := tmp_path / "rows.parquet")
    for source in ({"data": bad}, {"data": path, "chunk_rows": 50}):
        with pytest.raises(perpend.InputError, match=message):
            perpend.ols("y ~ scale(x) + g", weights="w", weight_kind="frequency", **source)
