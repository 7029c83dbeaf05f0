"""Ill-conditioned designs shaped like real ones. Each gives X, with no intercept, and y."""

import numpy as np


def _with_response(columns, rng):
    X = np.column_stack(columns)
    signal = (X - X.mean(axis=0)) / X.std(axis=0) @ rng.normal(size=X.shape[1])
    return X, signal + rng.normal(size=len(X))


def _age_and_year(n, rng):
    return rng.integers(18, 80, n).astype(float), rng.integers(1990, 2025, n).astype(float)


def quartic_in_age(n, rng):
    age, year = _age_and_year(n, rng)
    controls = rng.normal(size=(4, n))
    return _with_response([age, age**2, age**3, age**4, year, year**2, *controls], rng)


def cubics_in_age_and_year(n, rng):
    age, year = _age_and_year(n, rng)
    return _with_response([age, age**2, age**3, year, year**2, year**3, age * year], rng)


def lags_of_a_price(n, rng, lags=30):
    price = 100 * np.exp(np.cumsum(rng.normal(0, 5e-4, n + lags)))
    windows = np.lib.stride_tricks.sliding_window_view(price, lags + 1)
    return windows[:, :-1].copy(), windows[:, -1].copy()


def sensors_of_three_sources(n, rng, sensors=40, noise=1e-3):
    readings = 20 + rng.normal(size=(n, 3)) @ rng.normal(size=(3, sensors))
    return _with_response([readings + rng.normal(0, noise, (n, sensors))], rng)
