"""Accumulators and estimators that between them use every part of a pickle, and their answers."""

import warnings

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import perpend
from perpend.sklearn import LinearRegression
from support.saved_cases import table

DATA = pd.DataFrame(table())
FULL, DEPENDENT = ["x", "z", "year"], ["x", "z", "total", "k"]


def _accumulated(columns, *, arrays=False, weights=None, **options):
    accumulator = perpend.Accumulator(**options)
    for start in range(0, 40, 8):
        chunk = DATA[start : start + 8]
        X, y = chunk[columns], chunk["y"]
        X, y = (X.to_numpy(), y.to_numpy()) if arrays else (X, y)
        accumulator.update(X, y, None if weights is None else chunk[weights].to_numpy())
    return accumulator


def _fitted(columns, *, arrays=False, y="y", weights=None, rows=60, **options):
    X, y = DATA[columns][:rows], DATA[y][:rows]
    X, y = (X.to_numpy(), y.to_numpy()) if arrays else (X, y)
    return LinearRegression(**options).fit(X, y, None if weights is None else DATA[weights])


#: Each gives the columns of the data, whether they come as arrays, and the object to pickle.
ACCUMULATORS = {
    "empty": (FULL, True, lambda: perpend.Accumulator(names=["a", "b", "c"], threads=1)),
    "arrays": (FULL, True, lambda: _accumulated(FULL, arrays=True)),
    "named": (FULL, True, lambda: _accumulated(FULL, arrays=True, names=["a", "b", "c"])),
    "no_intercept": (FULL, False, lambda: _accumulated(FULL, intercept=False, weights="w")),
    "counts": (FULL, False, lambda: _accumulated(FULL, weights="w", weight_kind="frequency")),
    "gaps": (["x", "gappy"], False, lambda: _accumulated(["x", "gappy"], missing="drop")),
    "dependent": (DEPENDENT, False, lambda: _accumulated(DEPENDENT)),
}
ESTIMATORS = {
    "arrays": (FULL, True, lambda: _fitted(FULL, arrays=True)),
    "table": (FULL, False, lambda: _fitted(FULL, weights="w", n_jobs=1, rank_tol=1e-12)),
    "no_intercept": (FULL, False, lambda: _fitted(FULL, fit_intercept=False)),
    "outputs": (FULL, False, lambda: _fitted(FULL, y=["y", "k"])),
    "dependent": (DEPENDENT, False, lambda: _fitted(DEPENDENT)),
    "wide": ([*DEPENDENT, "w"], True, lambda: _fitted([*DEPENDENT, "w"], arrays=True, rows=3)),
    "pipeline": (
        FULL,
        False,
        lambda: make_pipeline(StandardScaler(), LinearRegression()).fit(DATA[FULL], DATA["y"]),
    ),
}


def _of_fit(fit):
    numbers = [*fit.coef, *fit.se, fit.r2, fit.sigma, fit.loglik, fit.nobs, fit.rank]
    return {"names": list(fit.names), "numbers": numbers, "summary": str(fit.summary())}


def accumulator_answers(name, accumulator):
    """The fit as the accumulator stands, if it has rows, and the fit after more rows."""
    columns, arrays, _ = ACCUMULATORS[name]
    X, y = DATA[columns][40:], DATA["y"][40:]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", perpend.CollinearityWarning)
        fits = [] if name == "empty" else [accumulator.fit()]
        fits.append(accumulator.update(X.to_numpy() if arrays else X, y.to_numpy()).fit())
    return [_of_fit(fit) for fit in fits]


def estimator_answers(name, model):
    """The estimator's attributes and predictions, and then each of its fits."""
    columns, arrays, _ = ESTIMATORS[name]
    predictions = model.predict(DATA[columns].to_numpy() if arrays else DATA[columns])
    last = model[-1] if name == "pipeline" else model
    parts = (predictions, last.coef_, last.intercept_, last.rank_, last.singular_)
    own = {
        "names": list(getattr(last, "feature_names_in_", ())),
        "numbers": np.concatenate([np.ravel(part) for part in parts]).tolist(),
        "summary": repr(last),
    }
    fits = last.result_ if isinstance(last.result_, tuple) else [last.result_]
    return [own, *map(_of_fit, fits)]
