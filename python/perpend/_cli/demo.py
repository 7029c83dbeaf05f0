"""Fits a small real data set, then times a large fit."""

import time
from importlib import resources

import numpy as np

from perpend._api.ols import ols

_ROWS, _COLUMNS = 1_000_000, 50


def show_stack_loss() -> None:
    """Print the summary of a fit to the data that ships with the package."""
    text = (resources.files(__package__) / "demo_data" / "stackloss.csv").read_text(
        encoding="utf-8"
    )
    header, *lines = text.splitlines()
    table = dict(zip(header.split(","), np.loadtxt(lines, delimiter=",").T, strict=True))
    print("Ammonia lost by a nitric acid plant on 21 days (Brownlee, 1965; public domain)\n")
    print(ols("stack_loss ~ air_flow + water_temp + acid_conc", table).summary())


def time_large_fit() -> None:
    """Print how long a fit to a generated design takes, standard errors included."""
    print(f"\nGenerating a design of {_ROWS:,} x {_COLUMNS} ...", flush=True)
    rng = np.random.default_rng(0)
    X = rng.random((_ROWS, _COLUMNS))
    # einsum avoids BLAS, whose threads would still be spinning while the fit is timed.
    y = np.einsum("ij,j->i", X, rng.standard_normal(_COLUMNS)) + rng.standard_normal(_ROWS)
    start = time.perf_counter()
    count = len(ols(X, y).se)
    elapsed = time.perf_counter() - start
    print(f"Fitted {count} coefficients, with standard errors, in {1e3 * elapsed:.0f} ms.")
