"""An option of the wrong kind gets an error of perpend's own, and never another library's."""

import inspect
import traceback
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import perpend

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(12, 2)), RNG.normal(size=12)
DATA = {"x": X[:, 0], "z": X[:, 1], "y": Y, "g": list("abc") * 4}
FIT, FITS = perpend.ols("y ~ x + g", DATA), perpend.ols_by("y ~ x", DATA, "g")
ODD = [
    *(pl.LazyFrame({"a": [1.0, 2]}), pl.col("x"), pl.DataFrame({"a": [1.0, 2]})),
    *(pd.Series([1.0, 2]), pd.NA, np.array(1.0), np.timedelta64(1, "D"), sparse.eye_array(2)),
    *(object(), {1, 2}, [[1], [1, 2]], 10**400),
]
CALLS = {
    "ols": (perpend.ols, {"X": X, "y": Y}),
    "formula": (perpend.ols, {"X": "y ~ x", "data": DATA}),
    "iv": (perpend.iv, {"formula": "y ~ [x ~ z]", "data": DATA}),
    "ols_by": (perpend.ols_by, {"formula": "y ~ x", "data": DATA, "by": "g"}),
    "ols_many": (perpend.ols_many, {"X": X, "Y": X**2}),
    "ols_rolling": (perpend.ols_rolling, {"X": X, "y": Y, "window": 6}),
    "solve": (perpend.solve, {"X": X, "y": Y}),
    "bound": (lambda lower: perpend.ols(X, Y, bounds=(lower, None)), {}),
    "named bound": (lambda lower: perpend.ols(X, Y, bounds=({"x0": lower}, None)), {}),
    "at": (lambda value: FIT.means("g", at={"x": value}), {}),
    "File": (perpend.File, {"path": "a.csv"}),
    "Accumulator": (perpend.Accumulator, {}),
    "side_by_side": (perpend.side_by_side, {"fits": [FIT]}),
    "pairwise": (FIT.pairwise, {"variable": "g"}),
    "test": (FIT.test, {"hypothesis": "x = 0"}),
    "simulate": (FIT.simulate, {"draws": 2}),
    "save": (FIT.save, {"path": None}),
    "to_latex": (FIT.coefficients().to_latex, {}),
    "predict": (FITS.predict, {"new": DATA}),
    **{each.__name__: (each, {}) for each in (perpend.load, FIT.influence, FIT.anova)},
}


def error_of(call, arguments):
    try:
        call(**arguments)
    except Exception as error:
        return error
    return None


@pytest.mark.filterwarnings("ignore::perpend.PerpendWarning")
@pytest.mark.parametrize("name", CALLS)
def test_only_errors_of_our_own_come_out(name):
    call, arguments = CALLS[name]
    for option in inspect.signature(call).parameters:
        for value in ODD:
            error = error_of(call, arguments | {option: value})
            if error is None or isinstance(error, perpend.PerpendError):
                continue
            last = traceback.extract_tb(error.__traceback__)[-1]
            is_ours = Path(last.filename).is_relative_to(Path(perpend.__file__).parent)
            assert is_ours and last.line.startswith("raise TypeError"), (option, value, error)


@pytest.mark.parametrize("design", [(X, Y), ("y ~ x", DATA)], ids=["arrays", "formula"])
def test_a_choice_and_a_flag_are_named(design):
    with pytest.raises(perpend.InputError, match="missing must be one of 'raise', 'drop'"):
        perpend.ols(*design, missing="skip")
    with pytest.raises(TypeError, match="intercept must be True or False"):
        perpend.ols(*design, intercept="no")
