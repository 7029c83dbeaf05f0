"""Cross-validation of a formula equals refits that never see the held-out rows."""

import pickle

import formulaic
import numpy as np
import pandas as pd
import pytest

import perpend
from perpend._formula import relearn

RANDOM = np.random.default_rng(11)
N = 48
DATA = pd.DataFrame(
    {
        "x": RANDOM.gamma(4, size=N),
        "z": RANDOM.normal(3, size=N),
        "g": np.resize(["a", "b"], N),
        "w": RANDOM.uniform(0.5, 2, N),
    }
)
DATA["y"] = np.sin(DATA["x"]) + DATA["z"] + RANDOM.normal(0, 0.3, N)
SPLINE = "y ~ bs(x, df=6) + z"


def refit_rmse(formula, data, folds):
    """By formulaic and NumPy alone."""
    formula = formula.replace("bs(x,", "bs(x, extrapolation='extend',")
    fold_of = np.random.default_rng(0).permutation(len(data)) % folds
    squares = 0
    for held in (fold_of == fold for fold in range(folds)):
        matrices = formulaic.model_matrix(formula, data[~held], context={})
        response, design = map(np.asarray, matrices)
        roots = np.sqrt(data[["w"]][~held].to_numpy())
        coef = np.linalg.lstsq(roots * design, roots * response)[0]
        response, design = map(np.asarray, matrices.model_spec.get_model_matrix(data[held]))
        squares += data["w"][held] @ (response - design @ coef)[:, 0] ** 2
    return np.sqrt(squares / data["w"].sum())


@pytest.mark.parametrize(
    ("formula", "folds"),
    [
        (SPLINE, 5),
        (SPLINE, N),
        ("y ~ bs(x, df=4) * g + center(z)", 3),
        ("y ~ cr(x, df=4, constraints='center'):z + g", 5),
        ("y ~ 0 + cc(x, df=4)", 5),
        ("y ~ bs(scale(x), knots=[0], extrapolation='extend')", 5),
        ("y ~ 0 + center(x)", 5),
        ("y ~ 0 + poly(x, 2)", 5),
        ("y ~ center(x):z", 5),
        ("y ~ center(x):g", 5),
        ("y ~ I(center(x)**2)", 5),
        ("y ~ C(scale(x) > 0)", 5),
        ("center(y) ~ 0 + center(z)", 5),
    ],
)
def test_transforms_learn_from_the_training_rows_alone(formula, folds):
    score = perpend.ols(formula, DATA, weights="w").cross_validate(folds)
    assert score.rmse == pytest.approx(refit_rmse(formula, DATA, folds), rel=1e-9)
    assert score.nobs == N


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ center(x) * scale(z) * g",
        "center(y) ~ poly(x, 3)",
        "y ~ 0 + g + standardize(log(x))",
        "y ~ bs(x, knots=[3, 4]) + z",
    ],
)
def test_a_span_that_no_fold_changes_is_not_learnt_again(formula, monkeypatch):
    monkeypatch.delattr(relearn, "relearn")
    score = perpend.ols(formula, DATA, weights="w").cross_validate(5)
    assert score.rmse == pytest.approx(refit_rmse(formula, DATA, 5), rel=1e-9)


def test_knots_computed_in_the_formula_are_computed_for_each_fold():
    fit = perpend.ols("y ~ bs(x, knots=[np.median(x)])", DATA, weights="w")
    assert fit.cross_validate(5).rmse == pytest.approx(refit_rmse("y ~ bs(x, df=4)", DATA, 5))


def test_constraints_bind_the_coefficients_of_each_fold():
    fit = perpend.ols("y ~ center(z)", DATA, weights="w", constraints="Intercept = 0")
    assert fit.cross_validate(5).rmse == pytest.approx(refit_rmse("y ~ 0 + center(z)", DATA, 5))


def test_a_scaled_response_keeps_one_unit():
    score = perpend.ols("scale(y) ~ 0 + center(z)", DATA, weights="w").cross_validate(5)
    expected = refit_rmse("center(y) ~ 0 + center(z)", DATA, 5) / DATA["y"].std()
    assert score.rmse == pytest.approx(expected)


def test_every_way_to_a_fit_in_memory_learns_again(tmp_path):
    gappy = DATA.assign(y=DATA["y"].where(DATA.index % 7 > 0))
    gappy.to_parquet(tmp_path / "rows.parquet")
    options = {"weights": "w", "missing": "drop"}
    both = pd.concat([DATA.assign(part=0), gappy.assign(part=1)])
    for fit in (
        perpend.ols(SPLINE, gappy, **options),
        perpend.ols(SPLINE, tmp_path / "rows.parquet", **options),
        perpend.ols_many("y + z ~ bs(x, df=6) + z", gappy, **options)["y"],
        perpend.ols_by(SPLINE, both, by="part", **options)[1],
    ):
        score = pickle.loads(pickle.dumps(fit)).cross_validate(4)
        assert score.rmse == pytest.approx(refit_rmse(SPLINE, gappy.dropna(), 4), rel=1e-9)


@pytest.mark.parametrize("name", ["x", "y", "z", "w"])
def test_an_edited_variable_is_noticed(name):
    data = {key: DATA[key].to_numpy(copy=True) for key in "xyzw"}
    fit = perpend.ols("center(y) ~ 0 + bs(x, df=4) + z:w", data)
    data[name][5] += 0.01
    with pytest.raises(perpend.InputError, match="data changed"):
        fit.cross_validate()


def test_a_fold_that_cannot_be_fitted_is_named():
    fit = perpend.ols("y ~ 0 + poly(x, 2)", DATA.assign(x=np.r_[5, np.arange(N - 1) % 2]))
    with pytest.raises(perpend.InputError, match=r"fold of row 0, because the term 'poly"):
        fit.cross_validate(5)


def test_leaving_out_one_of_many_rows_keeps_the_knots():
    fit = perpend.ols(SPLINE, pd.concat([DATA] * 25))
    assert fit.cross_validate(fit.nobs).rmse == pytest.approx(np.sqrt(fit.press / fit.nobs))
