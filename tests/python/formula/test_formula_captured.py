"""A later change to the caller's functions and variables is harmless, or is refused."""

import pickle
import threading
from types import SimpleNamespace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import perpend

X = np.linspace(0, 10, 1000)
DATA = pd.DataFrame({"x": X, "y": np.sin(X), "g": ["a"] * 500 + ["rare"] + ["b"] * 499})
NEW = {"x": [1.0, 9.5], "g": ["a", "b"]}
CHANGED = "the formula uses '.*', which has changed since the fit"
KNOT = 8.0


def hinge(x):
    return np.maximum(x - KNOT, 0)


@pytest.mark.parametrize("term", ["hinge(x)", "center(hinge(x))", "C(hinge(x) > 0)"])
@pytest.mark.parametrize("chunks", [0, 9])
def test_a_changed_global_is_refused_until_it_is_restored(term, chunks, monkeypatch):
    # The hinge is zero on all of the first chunks.
    fit = perpend.ols(f"y ~ {term}", dd.from_pandas(DATA, chunks) if chunks else DATA)
    expected, pickled = fit.predict(NEW), pickle.dumps(fit)
    with monkeypatch.context() as patch:
        patch.setitem(globals(), "KNOT", 9.0)
        for each in (fit, pickle.loads(pickled)):
            with pytest.raises(perpend.InputError, match=CHANGED):
                each.predict(NEW)
    for each in (fit, pickle.loads(pickled)):
        np.testing.assert_array_equal(each.predict(NEW), expected)


@pytest.mark.parametrize("term", ["shifted(x)", "center(shifted(x))", "I(x + settings.shift)"])
@pytest.mark.parametrize("later", [2.0, np.nan, "text"])
def test_a_changed_closure_or_attribute_is_refused(term, later):
    def shifted(x):
        return x + shift

    shift, settings = 1.0, SimpleNamespace(shift=1.0)
    fit = perpend.ols(f"y ~ {term}", DATA)
    shift = settings.shift = later
    with pytest.raises(perpend.InputError, match=CHANGED):
        fit.predict(NEW)


def test_a_change_for_one_rare_level_is_refused():
    def rate(g):
        return np.array([rates[level] for level in g])

    rates = {"a": 1.0, "b": 2.0, "rare": 4.0}
    fit = perpend.ols("y ~ rate(g)", DATA)
    rates["rare"] = 5.0
    with pytest.raises(perpend.InputError, match=CHANGED):
        fit.predict({"g": "rare"})


def test_cross_validation_refuses_a_changed_function(monkeypatch):
    fit = perpend.ols("y ~ bs(x + hinge(x), df=4)", DATA)
    fit.cross_validate(3)
    monkeypatch.setitem(globals(), "KNOT", 9.0)
    with pytest.raises(perpend.InputError, match=CHANGED):
        fit.cross_validate(4)


def test_edited_data_and_a_redefined_name_leave_predictions_alone():
    bend, knots, powers = np.cos, [3.0, 6.0], {"x": np.array([0.5])}
    fit = perpend.ols("y ~ bend(x) + bs(x, knots=knots) + I(x ** powers['x'][0])", DATA)
    expected = fit.predict(NEW)
    bend, knots[0], powers["x"][0] = np.tan, 1.0, 3.0  # noqa: F841
    np.testing.assert_array_equal(fit.predict(NEW), expected)


def test_a_fit_loads_without_a_function_that_cannot_be_pickled():
    def locked(x):
        with lock:
            return x**2

    lock = threading.Lock()
    fit = perpend.ols("y ~ locked(x)", DATA)
    loaded = pickle.loads(pickle.dumps(fit))
    np.testing.assert_array_equal(loaded.coef, fit.coef)
    with pytest.raises(perpend.InputError, match="'locked', which did not survive pickling"):
        loaded.predict(NEW)
