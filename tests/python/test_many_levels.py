"""A category of many levels takes the sparse passes, and combines as its dense dummies do."""

import numpy as np
import pandas as pd
import pytest

import perpend

N, LEVELS = 900, 150
COVARIANCES = {
    "classical": lambda table: "classical",
    "HC1": lambda table: "HC1",
    "HC3": lambda table: "HC3",
    "CR1": lambda table: perpend.Cluster(table["site"]),
    "CR2": lambda table: perpend.Cluster(table["site"], kind="CR2"),
    "CR3": lambda table: perpend.Cluster(table["site"], kind="CR3"),
    "HAC": lambda table: perpend.HAC(2, time=table["time"], unit=table["j"]),
    "DK": lambda table: perpend.DriscollKraay(table["time"], 1),
}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    time, j = np.divmod(rng.permutation(N), LEVELS)
    x, q, shock, noise = rng.normal(size=(4, N))
    d = q + shock + np.sin(j)
    columns = {"y": x - d + np.cos(j) + shock + noise, "x": x + 1000, "d": d, "q": q, "j": j}
    table = pd.DataFrame(columns).assign(time=time, site=rng.integers(0, 25, N))
    table = table.assign(w=rng.uniform(0.5, 2, N), shift=rng.integers(0, 7, N))
    table.loc[[3, 77], "x"], table.loc[[5, 500], "w"] = np.nan, 0
    dummies = pd.get_dummies(j, prefix="j", drop_first=True, dtype=float)
    return pd.concat([table, dummies], axis=1)


@pytest.mark.parametrize("effects", ["", " | shift"])
@pytest.mark.parametrize(
    ("function", "term", "options", "cov"),
    [
        *((perpend.ols, "d", {"constraints": "d >= 0"}, cov) for cov in COVARIANCES),
        *((perpend.iv, "[d ~ q]", {}, cov) for cov in ("classical", "HC1", "CR1", "HAC")),
    ],
)
def test_many_levels_are_their_dummies(function, term, options, cov, effects, table):
    options = options | {"cov": COVARIANCES[cov](table), "weights": "w", "missing": "drop"}
    dummies = " + ".join(f"j_{level}" for level in range(1, LEVELS))
    fit = function(f"y ~ x + C(j) + {term}{effects}", table, **options)
    dense = function(f"y ~ x + {dummies} + {term}{effects}", table, **options)
    for member in ("coef", "se", "p", "residuals", "df_resid"):
        found, expected = getattr(fit, member), getattr(dense, member)
        np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-11, err_msg=member)
    difference = fit.pairwise("j", control=0, adjust="none")["se"][0]
    assert difference == pytest.approx(dense["j_1"].se, rel=1e-9)


def test_instruments_beside_many_levels_are_two_dense_stages(table):
    rows = table.dropna()
    root = np.sqrt(rows[["w"]].to_numpy())
    exogenous = np.column_stack([np.ones(len(rows)), rows["x"] - 1000, rows.filter(like="j_")])
    design, instruments = (root * np.column_stack([exogenous, rows[name]]) for name in "dq")
    weights = np.linalg.pinv(instruments @ np.linalg.lstsq(instruments, design, rcond=None)[0])
    coef = weights @ (response := root[:, 0] * rows["y"].to_numpy())
    errors = np.linalg.norm(weights * (response - design @ coef), axis=1)
    fit = perpend.iv("y ~ x + C(j) + [d ~ q]", table, weights="w", cov="HC0", missing="drop")
    np.testing.assert_allclose([fit.coef[1:], fit.se[1:]], [coef[1:], errors[1:]], rtol=1e-9)
