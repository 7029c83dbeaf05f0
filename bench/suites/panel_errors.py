"""Newey-West and Driscoll-Kraay errors on panels, from a pandas frame."""

from collections.abc import Iterator

import fereg
import numpy as np
import pandas as pd

import perpend
from harness import Result, count, names, problem, versus

COLUMNS = list(names("x", 10))
SLOPES = "y ~ " + " + ".join(COLUMNS)
LAGS = 4


def panel(n: int, n_periods: int, seed: int) -> pd.DataFrame:
    X, y = problem(n, len(COLUMNS), seed)
    unit, time = np.divmod(np.arange(n), n_periods)
    return pd.DataFrame(dict(zip(COLUMNS, X.T, strict=True)) | {"y": y, "unit": unit, "time": time})


def races(work: str, formula: str, frame: pd.DataFrame) -> Iterator[Result]:
    settings = {"time_id": "time", "panel_id": "unit", "lag": LAGS}
    for name, cov, their_name in (
        ("Newey-West", perpend.HAC(LAGS, time="time", unit="unit"), "NW"),
        ("Driscoll-Kraay", perpend.DriscollKraay("time", LAGS), "DK"),
    ):
        yield versus(
            f"{name}, {work}, {count(len(frame))} rows",
            lambda cov=cov: perpend.ols(formula, frame, cov=cov).se,
            "fereg",
            lambda vcov=their_name: fereg.feols(formula, frame, vcov, settings).se(),
        )


def measure(seed: int) -> Iterator[Result]:
    large = panel(10**6, 100, seed)
    yield from races("sorted panel", SLOPES, large)
    shuffled = large.sample(frac=1, random_state=seed, ignore_index=True)
    yield from races("shuffled panel", SLOPES, shuffled)
    yield from races("two sets of effects", SLOPES + " | unit + time", large)
    yield from races("unit effects", SLOPES + " | unit", panel(1000, 20, seed))
