"""Natural and cyclic splines span a constant, as a category does."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import perpend


@pytest.fixture(scope="module")
def data():
    x, z, y = np.random.default_rng(0).normal(size=(3, 90))
    return pd.DataFrame({"x": x, "z": z, "y": y, "g": list("abc") * 30})


@pytest.mark.parametrize("spline", ["cr(x, df=4)", "cc(x, df=4)", "cs(x, knots=[-0.5, 0.5])"])
@pytest.mark.parametrize(
    "model", ["{}", "{} + z | g", "0 + g + {}", "{} * g", "{} * z", "0 + {} + cr(z, df=3)"]
)
def test_no_column_is_aliased_and_the_span_is_whole(data, spline, model):
    fit = perpend.ols(f"y ~ {model.format(spline)}", data)
    # Clipping to zero changes no fitted row, but keeps every column.
    whole = model.format(spline.replace(")", ", extrapolation='zero')"))
    expected = perpend.ols(f"y ~ {whole}", data, collinear="min_norm")
    assert not fit.aliased and fit.rank == expected.rank
    assert_allclose(fit.fitted, expected.fitted, atol=1e-11)


def test_the_first_column_goes_only_beside_a_constant(data):
    names = tuple(f"cr(x, df=3)[{k}]" for k in (1, 2, 3))
    assert perpend.ols("y ~ 0 + cr(x, df=3)", data).names == names
    assert perpend.ols("y ~ cr(x, df=3)", data).names == ("Intercept", *names[1:])
    assert len(perpend.ols("y ~ cr(x, df=3, constraints='center')", data).names) == 4


def test_a_saved_model_predicts_as_the_fit(data, tmp_path):
    fit = perpend.ols("y ~ cr(x, df=4) * g", data)
    fit.save(tmp_path / "model.json")
    assert_allclose(perpend.load(tmp_path / "model.json").predict(data), fit.fitted, rtol=1e-11)


def test_knots_may_come_by_position_and_in_any_order(data):
    fit = perpend.ols("y ~ bs(x, None, [0.5, -0.5], 2)", data)
    assert_allclose(fit.coef, perpend.ols("y ~ bs(x, knots=[-0.5, 0.5], degree=2)", data).coef)
