"""Inference with few clusters, from a pandas frame. Each time includes the fit, unless it says."""

from collections.abc import Iterator

import fereg
import numpy as np
import pandas as pd
import pyfixest

import perpend
from harness import Result, names, problem, shape, versus

_ROWS, _SLOPES, _CLUSTERS, _DRAWS = 10**6, 10, 50, 9999


def clustered(seed: int) -> tuple[str, pd.DataFrame]:
    """Units are nested in the clusters, and periods cross them."""
    X, y = problem(_ROWS, _SLOPES, seed)
    rng = np.random.default_rng([seed, 1])
    unit, period = rng.integers(10_000, size=_ROWS), rng.integers(100, size=_ROWS)
    frame = pd.DataFrame(X, columns=names("x", _SLOPES))
    formula = "y ~ " + " + ".join(frame.columns)
    return formula, frame.assign(y=y, unit=unit, period=period, g=unit % _CLUSTERS)


def jackknife_race(work: str, formula: str, frame: pd.DataFrame, kind: str, target: int) -> Result:
    return versus(
        f"{kind}, {work}",
        lambda: perpend.ols(formula, frame, cov=perpend.Cluster("g", kind=kind)).p,
        "fereg, CR3",
        lambda: fereg.feols(formula, frame, vcov={"CRV3": "g"}).pvalue(),
        target,
    )


def many_levels(seed: int) -> Iterator[Result]:
    """The levels of a category cross the clusters, and each has a column."""
    formula, frame = clustered(seed)
    formula, frame = f"{formula} + C(level)", frame.assign(level=frame.unit % 1000)[:100_000]
    for count in (50, 1000):
        labels = np.random.default_rng([seed, 2]).integers(count, size=len(frame))
        cr1, cr3 = (perpend.Cluster(labels, kind=kind) for kind in ("CR1", "CR3"))
        yield versus(
            f"CR3, {shape(len(frame), _SLOPES)} and 1,000 levels, {count:,} clusters",
            lambda cr3=cr3: perpend.ols(formula, frame, cov=cr3).se,
            "its own CR1",
            lambda cr1=cr1: perpend.ols(formula, frame, cov=cr1).se,
            0.1,
        )


def measure(seed: int) -> Iterator[Result]:
    yield from many_levels(seed)
    formula, frame = clustered(seed)
    work = f"{shape(_ROWS, _SLOPES)}, {_CLUSTERS} clusters"
    yield jackknife_race(work, formula, frame, "CR3", 5)
    yield jackknife_race(work, formula, frame, "CR2", 3)
    absorbed = f"{formula} | unit + period"
    yield jackknife_race(f"{work}, two sets of effects", absorbed, frame, "CR3", 20)
    ours = perpend.ols(formula, frame, cov=perpend.Cluster("g"))
    theirs = pyfixest.feols(formula, frame, vcov={"CRV1": "g"})
    yield versus(
        f"Bootstrap of a finished fit, with its interval, {work}",
        lambda: ours.bootstrap("x0 = 0", draws=_DRAWS, seed=seed),
        "pyfixest, p-value only",
        lambda: theirs.wildboottest(param="x0", reps=_DRAWS, seed=seed),
        5,
    )
