"""Extrapolation is judged on the variables, whatever basis a formula makes of them."""

import numpy as np
import pandas as pd
import pytest

import perpend

RNG = np.random.default_rng(4)
X = np.r_[1:2:10j, 4:5:10j]
DATA = pd.DataFrame({"x": X, "z": RNG.permutation(X), "y": RNG.normal(size=20)})


def flags(fit: perpend.Fit, **new) -> list[bool]:
    return fit.predict_interval(new, weights=1.0)["extrapolated"].tolist()


def reloaded(fit: perpend.Fit, folder) -> perpend.Fit:
    fit.save(folder / "model.json")
    return perpend.load(folder / "model.json")


@pytest.mark.parametrize(
    "terms",
    [
        "poly(x, 2)",
        "x + I(x**2)",
        "center(x) + I(center(x)**2)",
        "bs(x, degree=2, extrapolation='extend')",
        "cr(x, df=3, constraints='center')",
    ],
)
def test_a_gap_is_inside_in_every_basis(terms, tmp_path):
    data = {"x": [1, 2, 4, 5], "y": [1, 3, 2, 7]} if "cr" not in terms else DATA
    fit, new = perpend.ols(f"y ~ {terms}", data), [2.1, 1, 5, 0.99, 5.01]
    assert flags(fit, x=new) == [False, False, False, True, True]
    assert flags(reloaded(fit, tmp_path), x=new) == flags(fit, x=new)


def test_a_variable_is_outside_even_if_its_transform_is_not():
    fit = perpend.ols("y ~ np.sin(x)", DATA)
    assert flags(fit, x=[3, 3 + 2 * np.pi, np.nan]) == [False, True, False]


def test_both_variables_of_a_product_are_judged():
    fit = perpend.ols("y ~ x:z", DATA)
    assert flags(fit, x=[3, 6, 3], z=[3, 1.5, 0.9]) == [False, True, True]


def test_times_are_judged_unless_they_only_make_a_category(tmp_path):
    data = DATA.assign(date=pd.Timestamp("2024-01-01") + pd.to_timedelta(10 * X, "D").round("D"))
    new = ["2024-01-23", "2024-03-01", "2024-01-10"]
    fit = reloaded(perpend.ols("y ~ poly(days(date), 2)", data), tmp_path)
    assert flags(fit, date=new) == [False, True, True]
    assert flags(perpend.ols("y ~ C(month(date))", data), date=["2025-01-15"]) == [False]


@pytest.mark.parametrize("chunk_rows", [None, 3])
def test_rows_that_do_not_count_widen_no_range(chunk_rows, tmp_path):
    others = pd.DataFrame({"x": [20.0, -20.0], "y": [0, np.nan], "w": [0.0, 1.0]})
    pd.concat([DATA.assign(w=2.0), others]).to_parquet(path := tmp_path / "a.parquet", index=False)
    fit = perpend.ols("y ~ np.sin(x)", path, weights="w", missing="drop", chunk_rows=chunk_rows)
    assert flags(fit, x=[1, 5, 3 + 2 * np.pi, 3 - 2 * np.pi]) == [False, False, True, True]


def test_a_group_has_its_own_range():
    fits = perpend.ols_by("y ~ np.sin(x)", DATA.assign(g=X > 3), by="g")
    assert flags(fits[False], x=[1.4, np.pi - 1.05]) == [False, True]


def test_a_later_edit_of_a_transformed_variable_changes_nothing():
    x = X.copy()
    fit = perpend.ols("y ~ log(x)", {"x": x, "y": DATA.y})
    x += 100
    assert flags(fit, x=[3]) == [False]


def test_a_model_saved_without_the_ranges_is_judged_on_its_columns(tmp_path):
    def without_ranges(terms):
        fit = perpend.ols(f"y ~ {terms}", DATA)
        older = perpend.Fit(fit._estimate, fit._covariance, fit._fitted_range._replace(hidden={}))
        return reloaded(older, tmp_path)

    assert flags(without_ranges("poly(x, 2)"), x=[2.1, 5.01]) == [False, True]
    assert flags(without_ranges("log(x)"), x=[2.1, 5.01]) == [False, True]
