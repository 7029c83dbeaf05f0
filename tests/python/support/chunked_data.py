"""A table, and the fits of it that every source of chunks must reproduce."""

import numpy as np
import pandas as pd

import perpend

N_ROWS = 300


def table(seed=0):
    """Its last row has a level of its own, and its first rows have no weight."""
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(1, 3, (2, N_ROWS))
    first = np.arange(N_ROWS) < 20
    return pd.DataFrame(
        {
            "y": 1 + x - 2 * z + x * rng.normal(size=N_ROWS),
            "x": x,
            "z": z,
            "time": 1.7e9 + np.arange(N_ROWS, dtype=float),
            "twice": 2 * x,
            "gappy": np.where(first | (rng.random(N_ROWS) < 0.1), np.nan, rng.normal(size=N_ROWS)),
            "g": [*rng.choice(["m", "n", "o"], N_ROWS - 1), "a"],
            "firm": [f"f{number}" for number in rng.integers(0, 25, N_ROWS)],
            "year": rng.integers(2000, 2012, N_ROWS),
            "w": np.where(first, 0, rng.uniform(0.5, 2, N_ROWS)),
            "count": rng.integers(0, 4, N_ROWS),
        }
    )


CASES = {
    "plain": ("y ~ x + z", {}),
    "timestamps": ("y ~ time + x", {"method": "qr"}),
    "late level": ("y ~ x + g", {"cov": "HC1"}),
    "no intercept": ("y ~ 0 + g + x", {"method": "svd"}),
    "transforms": ("log(x) ~ center(z) * C(year) + scale(time)", {"cov": "HC3"}),
    "weights": ("y ~ x + z", {"weights": "w", "cov": "HC2"}),
    "frequencies": ("y ~ x + z", {"weights": "count", "weight_kind": "frequency", "cov": "HC0"}),
    "missing": ("y ~ center(x) + gappy", {"missing": "drop", "cov": perpend.Cluster("firm")}),
    "two ways": ("y ~ x + z", {"weights": "w", "cov": perpend.Cluster("firm", "year")}),
    "serial": ("y ~ x + z", {"weights": "w", "cov": perpend.HAC(9)}),
    "constraints": ("y ~ x + z", {"constraints": "x + z = -1", "cov": "HC1"}),
    "dot": ("y ~ . - twice - gappy - firm", {"weights": "w", "cov": perpend.Cluster("year")}),
}


def assert_same_fit(fit, expected, new=None):
    assert fit.names == expected.names
    assert (fit.nobs, fit.rank, fit.df_resid) == (expected.nobs, expected.rank, expected.df_resid)
    for member in ("coef", "se", "r2", "rss", "loglik", "press", "condition_number"):
        np.testing.assert_allclose(
            getattr(fit, member), getattr(expected, member), rtol=1e-10, err_msg=member
        )
    if new is not None:
        assert str(fit.summary()) == str(expected.summary())
        ours, theirs = (each.predict_interval(new, weights=1) for each in (fit, expected))
        for column in theirs.columns:
            np.testing.assert_allclose(ours[column], theirs[column], rtol=1e-10, err_msg=column)
