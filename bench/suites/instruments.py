"""Two-stage least squares, from a pandas frame, beside fereg."""

from collections.abc import Iterator

import fereg
import numpy as np
import pandas as pd

import perpend
from harness import Result, count, names, versus

EXOGENOUS = list(names("x", 9))
SLOPES = "y ~ " + " + ".join(EXOGENOUS)


def table(n: int, seed: int) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({name: random.normal(size=n) for name in (*EXOGENOUS, "z1", "z2", "u")})
    frame["firm"], frame["year"] = random.integers(n // 100, size=n), random.integers(20, size=n)
    frame["d"] = frame.z1 + frame.z2 / 2 + frame.u + random.normal(size=n)
    frame["y"] = frame[EXOGENOUS].sum(axis=1) + frame.d + frame.u
    return frame


def race(work: str, frame: pd.DataFrame, bar: str = "", cluster: str = "") -> Result:
    cov = perpend.Cluster(cluster) if cluster else "classical"
    vcov = {"CRV1": cluster} if cluster else "iid"
    return versus(
        f"iv, {work}, {count(len(frame))} × 10",
        lambda: perpend.iv(f"{SLOPES} + [d ~ z1 + z2]{bar}", frame, cov=cov).se,
        "fereg",
        lambda: fereg.feols(f"{SLOPES}{bar} | d ~ z1 + z2", frame, vcov).se(),
        target=2 if len(frame) == 10**6 and not cluster else 1,
    )


def measure(seed: int) -> Iterator[Result]:
    large = table(10**6, seed)
    yield race("no effects", large)
    yield race("two sets of effects", large, " | firm + year")
    yield race("two sets of effects, clustered", large, " | firm + year", "firm")
    small = table(1000, seed)
    yield race("no effects", small)
    yield race("no effects, clustered", small, cluster="firm")
    yield race("two sets of effects", small, " | firm + year")
    yield race("two sets of effects, clustered", small, " | firm + year", "firm")
