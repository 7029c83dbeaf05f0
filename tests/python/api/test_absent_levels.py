"""A stacked column means one thing, whatever levels a group or a window lacks."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import perpend

pytestmark = pytest.mark.filterwarnings("ignore::perpend.CollinearityWarning")

FORMULAS = [
    "y ~ x + g",
    "y ~ x * g + h",
    "y ~ 0 + h + g + x",
    "y ~ g * h + x",
    "y ~ g:h",
    "y ~ x:h + x:g",
    "y ~ h + h:g + x",
    "y ~ x + C(g, Treatment('b'))",
    "y ~ x + C(g, Sum) + h",
    "y ~ poly(x, 2, raw=True) * g",
]
CELLS = [(g, h) for g in "abc" for h in "uv"]
#: The cells that each part lacks.
LACKED = [[], ["au", "av"], ["bu", "bv"], ["cu", "cv"], ["au", "bu", "cu"], ["av", "bv", "cv"]]
SIZE = 60


def table(formula):
    rng, parts = np.random.default_rng(0), []
    lacked = LACKED + [[g + h] for g, h in CELLS] * ("g * h" in formula or "h:g" in formula)
    for part, cells in enumerate(lacked):
        kept = [cell for cell in CELLS if "".join(cell) not in cells]
        parts.append(pd.DataFrame(kept * (SIZE // len(kept)), columns=["g", "h"]).assign(part=part))
    data = pd.concat(parts, ignore_index=True)
    return data.assign(x=rng.normal(size=len(data)), y=rng.normal(size=len(data)))


def estimable(formula, data):
    """Each part's coefficients on the whole table's design, with NaN where they are not unique."""
    whole = perpend.ols(formula, data)
    design = whole._estimate.rows.design(np.arange(len(data)))
    expected = []
    for rows in np.arange(len(data)).reshape(-1, SIZE):
        inverse = np.linalg.pinv(design[rows], 1e-10)
        is_unique = np.diag(inverse @ design[rows]) > 1 - 1e-8
        expected.append(np.where(is_unique, inverse @ data["y"].to_numpy()[rows], np.nan))
    return np.array(expected)


@pytest.mark.parametrize("cov", ["classical", "HC1"])
@pytest.mark.parametrize("formula", FORMULAS)
def test_groups_give_what_is_estimable_on_the_common_design(formula, cov):
    data = table(formula)
    fits, expected = perpend.ols_by(formula, data, by="part", cov=cov), estimable(formula, data)
    solved = fits.status != "undefined term"
    assert_allclose(fits.coef[solved], expected[solved], atol=1e-10)
    assert_array_equal(np.isnan(fits.se), np.isnan(fits.coef))
    assert_array_equal(fits.status == "ok", ~np.isnan(expected).any(axis=1))
    for part in np.flatnonzero(solved).tolist():
        own = data[data["part"] == part]
        alone = perpend.ols(formula, own, cov=cov)
        assert_allclose(fits[part].coef, alone.coef, atol=1e-12)
        assert_allclose(fits.residuals[own.index], alone.residuals, atol=1e-12)
        assert_allclose(fits.predict(own), alone.fitted, atol=1e-12)


@pytest.mark.parametrize("formula", FORMULAS)
def test_windows_give_what_is_estimable_on_the_common_design(formula):
    data = table(formula)
    shuffled = data.assign(t=data.index).sample(frac=1, random_state=0)
    fits = perpend.ols_rolling(formula, shuffled, window=SIZE, on="t")
    ends = np.argsort(shuffled.index)[SIZE - 1 :: SIZE]
    assert_allclose(fits.coef[ends], estimable(formula, data), atol=1e-9)
    assert_array_equal(np.isnan(fits.se), np.isnan(fits.coef))
    assert_allclose(fits.fitted[ends], [fits[end].fitted[-1] for end in ends], atol=1e-9)


@pytest.mark.parametrize("hidden", [{"w": 0.0}, {"x": np.nan}, {"g": None}], ids=["w", "x", "g"])
def test_a_baseline_in_rows_that_do_not_count_is_lacking(hidden):
    data = table("")[: 2 * SIZE].assign(w=1.0)
    for name, value in {"g": "a", **hidden}.items():
        data.loc[SIZE + 5, name] = value
    options = {"weights": "w", "missing": "drop"}
    groups = perpend.ols_by("y ~ g + x", data, by="part", **options)
    windows = perpend.ols_rolling("y ~ g + x", data, window=SIZE, min_rows=9, **options)
    for fits in groups, windows:
        assert np.isnan(fits.coef[-1]).tolist() == [True, True, True, False]
        assert fits.status[-1] == "rank deficient"


def test_absorbed_effects_and_least_norm_give_a_group_no_other_baseline():
    data = table("")[: 2 * SIZE]
    absorbed = perpend.ols_by("y ~ g + x | h", data, by="part")
    assert np.isnan(absorbed.coef[1]).tolist() == [True, True, False]
    least = perpend.ols_by("y ~ g + x", data, by="part", collinear="min_norm")
    assert np.isnan(least.coef[1]).tolist() == [True, True, True, False]
