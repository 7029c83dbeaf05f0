"""Means, comparisons, slopes and the delta method, beside statsmodels and R.

R is timed if an `Rscript` on the path can load emmeans, multcomp and car.
"""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from statsmodels.stats.multicomp import pairwise_tukeyhsd

import perpend
from harness import Result, best_time, count, versus

_FORMULA = "y ~ g * h + x + I(x**2) + z"
#: Each of ours, under the name that answers.R prints for R's.
_CALLS = {
    "emmeans": ("means", lambda fit: fit.means("g")),
    "emmeans, pairs": ("pairwise", lambda fit: fit.pairwise("g")),
    "multcomp": ("pairwise with a control", lambda fit: fit.pairwise("g", control="g0")),
    "emtrends": ("slopes", lambda fit: fit.slopes("x", by="h")),
    "car": ("delta", lambda fit: fit.delta("-x / (2 * I(x**2))")),
}


def measure(seed: int) -> Iterator[Result]:
    for n, levels in ((100, 4), (1_000_000, 4), (20_000, 30)):
        frame = _experiment(n, levels, seed)
        size = f"{count(n)} rows, {levels} levels"
        yield from _beside_r(frame, size)
        if n < 1_000_000:
            yield from _beside_statsmodels(frame, size)


def _experiment(n: int, levels: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.standard_normal((n, 3)), columns=["x", "y", "z"])
    names = np.array([f"g{k}" for k in range(levels)])
    return frame.assign(g=rng.choice(names, n), h=rng.choice(["p", "q", "r"], n))


def _beside_statsmodels(frame: pd.DataFrame, size: str) -> Iterator[Result]:
    fit, peer = perpend.ols("y ~ g + x", frame), smf.ols("y ~ g + x", frame).fit()
    yield versus(
        f"Fit and Tukey's comparisons, {size}",
        lambda: perpend.ols("y ~ g", frame).pairwise("g"),
        "statsmodels",
        lambda: pairwise_tukeyhsd(frame.y, frame.g),
    )
    yield versus(
        f"Holm's comparisons, {size}",
        lambda: fit.pairwise("g", adjust="holm"),
        "statsmodels",
        lambda: peer.t_test_pairwise("g", method="holm"),
    )


def _beside_r(frame: pd.DataFrame, size: str) -> Iterator[Result]:
    fit = perpend.ols(_FORMULA, frame)

    def afresh() -> perpend.Fit:
        # A fit keeps its variables' means, and R's functions compute them on every call.
        fit._estimate.rows.typical = None
        return fit

    for peer, seconds in _r_times(frame).items():
        name, call = _CALLS[peer]
        ours = best_time(lambda call=call: call(afresh()))
        yield Result(f"{name}, {size}", peer, ours, seconds, 1)


def _r_times(frame: pd.DataFrame) -> dict[str, float]:
    probe = ["Rscript", "-e", "library(emmeans); library(multcomp); library(car)"]
    if not shutil.which("Rscript") or subprocess.run(probe, capture_output=True).returncode:
        print("emmeans, multcomp or car was not found, so R is not timed", file=sys.stderr)
        return {}
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder, "data.csv"), index=False, float_format="%.6f")
        script = Path(__file__).with_suffix(".R")
        lines = subprocess.check_output(["Rscript", script, path], text=True).splitlines()
    return {peer: float(seconds) for peer, seconds in (line.split("\t") for line in lines)}
