"""The scikit-learn estimator, saved models, and the command line as a whole process."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import statsmodels.api as sm
from sklearn import linear_model

import perpend
from harness import Result, names, problem, shape, versus
from perpend.sklearn import LinearRegression

_PEER_FIT = """
import sys, pandas, statsmodels.formula.api as smf
print(smf.ols(sys.argv[2], pandas.read_csv(sys.argv[1])).fit().summary())
"""
_PEER_PREDICT = """
import sys, pandas, statsmodels.api as sm
sm.load(sys.argv[1]).predict(pandas.read_csv(sys.argv[2])).to_csv(sys.stdout)
"""


def measure(seed: int) -> Iterator[Result]:
    yield from _estimator(seed)
    with tempfile.TemporaryDirectory() as folder:
        for n, p in ((100, 5), (5_000, 500)):
            yield _saving(n, p, seed, Path(folder))
        for n, p, target in ((100, 5, 1), (1_000_000, 20, 2)):
            yield from _commands(n, p, target, seed, Path(folder))


def _estimator(seed: int) -> Iterator[Result]:
    shapes = (100, 5, 1), (50, 2_000, 1), (400, 3_000, 1), (20_000, 500, 1), (1_000_000, 50, 10)
    for n, p, target in shapes:
        yield _fitting(f"Estimator, {shape(n, p)}", *problem(n, p, seed), target)
    X, y = problem(200_000, 50, seed, correlated=True)
    size = shape(*X.shape)
    yield _fitting(f"Estimator, pandas, {size}", pd.DataFrame(X, columns=names("x", 50)), y)
    yield _fitting(f"Estimator, 10 outputs, {size}", X, y[:, None] + X[:, :10])
    yield _fitting(f"Estimator, an aliased column, {size}", np.column_stack([X[:, 1:], X[:, 1]]), y)
    ours, theirs = LinearRegression().fit(X, y), linear_model.LinearRegression().fit(X, y)
    work = f"Estimator's predict, {size}"
    yield versus(work, lambda: ours.predict(X), "scikit-learn", lambda: theirs.predict(X))


def _fitting(work: str, X: Any, y: Any, target: float = 1) -> Result:
    ours, theirs = LinearRegression(), linear_model.LinearRegression()
    return versus(work, lambda: ours.fit(X, y), "scikit-learn", lambda: theirs.fit(X, y), target)


def _saving(n: int, p: int, seed: int, folder: Path) -> Result:
    X, y = problem(n, p, seed)

    def ours() -> Any:
        perpend.ols(X, y).save(folder / "model.json")
        return perpend.load(folder / "model.json").predict(X[:1])

    def theirs() -> Any:
        design = sm.add_constant(X)
        sm.OLS(y, design).fit().save(folder / "model.pickle", remove_data=True)
        return sm.load(folder / "model.pickle").predict(design[:1])

    return versus(f"Fit, save and load, {shape(n, p)}", ours, "statsmodels' pickle", theirs)


def _commands(n: int, p: int, target: float, seed: int, folder: Path) -> Iterator[Result]:
    X, y = problem(n, p, seed)
    table = pl.DataFrame({"y": y, **dict(zip(names("x", p), X.T, strict=True))})
    data, model, pickled = (str(folder / name) for name in ("data.csv", "m.json", "m.pickle"))
    table.write_csv(data, float_precision=6)
    formula, peer = "y ~ " + " + ".join(names("x", p)), "a pandas and statsmodels script"
    yield versus(
        f"`perpend fit`, CSV of {shape(n, p)}",
        partial(_python, "-m", "perpend", "fit", data, formula),
        peer,
        partial(_python, "-c", _PEER_FIT, data, formula),
        target,
    )
    perpend.ols(formula, table.head(100)).save(model)
    sm.OLS.from_formula(formula, table.head(100).to_pandas()).fit().save(pickled)
    yield versus(
        f"`perpend predict`, CSV of {shape(n, p)}",
        partial(_python, "-m", "perpend", "predict", model, data),
        peer,
        partial(_python, "-c", _PEER_PREDICT, pickled, data),
    )


def _python(*words: str) -> None:
    subprocess.run([sys.executable, *words], stdout=subprocess.DEVNULL, check=True)
