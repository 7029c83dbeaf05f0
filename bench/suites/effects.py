"""Absorbed effects, from a pandas frame, beside the faster of fereg and fixest.

fixest is timed if an `Rscript` on the path can load it.
"""

import functools
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import fereg
import numpy as np
import pandas as pd

import perpend
from harness import Result, count, versus
from perpend import _core

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests" / "python"))
from support import panels

_FIXEST = Path(__file__).with_name("fixest.R")
_STRUCTURES = (
    "worker + firm + year + job",
    "worker + state^year",
    "worker + state^year + industry^year",
    "worker + firm^year",
    "worker[t] + year",
    "worker + state[t] + year",
    "worker + firm[t]",
    "worker[t] + firm[t]",
    "state + year",
    "state + cohort + age + year",
)


@functools.cache
def has_fixest() -> bool:
    command = ["Rscript", "-e", "library(fixest)"]
    found = shutil.which("Rscript") and not subprocess.run(command, capture_output=True).returncode
    if not found:
        print("fixest was not found, so fereg is the only peer", file=sys.stderr)
    return bool(found)


def fixest_time(formula: str, frame: pd.DataFrame, weights: str, cluster: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        for name, column in frame.items():
            if column.dtype.kind == "f":
                column.to_numpy().tofile(Path(folder, f"{name}.double"))
            elif column.dtype.kind == "i" and column.abs().max() < 2**31:
                column.to_numpy(np.int32).tofile(Path(folder, f"{name}.integer"))
            else:  # R has no 64-bit integers, so its users hold such labels as text.
                Path(folder, f"{name}.text").write_text("\n".join(map(str, column)) + "\n")
        arguments = [folder, formula, str(_core.default_threads()), weights, cluster]
        return float(subprocess.check_output(["Rscript", _FIXEST, *arguments]))


def race(
    work: str,
    formula: str,
    frame: pd.DataFrame,
    target: float,
    weights: str = "",
    cluster: str = "",
) -> Result:
    cov = perpend.Cluster(cluster) if cluster else "classical"
    vcov = {"CRV1": cluster} if cluster else "iid"
    result = versus(
        f"{work}, {count(len(frame))} rows",
        lambda: perpend.ols(formula, frame, weights=weights or None, cov=cov).se,
        "fereg",
        lambda: fereg.feols(formula, frame, vcov=vcov, weights=weights or None).se(),
        target,
    )
    if has_fixest() and (time := fixest_time(formula, frame, weights, cluster)) < result.theirs:
        return result._replace(peer="fixest", theirs=time)
    return result


def panel(family: str, rows: int, slopes: int, seed: int) -> tuple[str, pd.DataFrame]:
    rng = np.random.default_rng(seed)
    labels = panels.FAMILIES[family](rows, rng)
    return panels.formula(labels, slopes), pd.DataFrame(panels.ordinary(labels, slopes, rng))


def as_users_have_them(family: str, seed: int) -> Iterator[Result]:
    formula, frame = panel(family, 10**6, 2, seed)
    sets, rng = formula.split(" | ")[1].split(" + "), np.random.default_rng(seed)
    text = {name: name + frame[name].astype(str) for name in sets}
    scattered = {name: rng.integers(2**63, size=len(frame))[frame[name]] for name in sets}
    shuffled = frame.sample(frac=1, random_state=seed, ignore_index=True)
    weighted = frame.assign(w=rng.uniform(0.5, 2, len(frame)))
    yield race(f"`{family}`, text labels", formula, frame.assign(**text), 1)
    yield race(f"`{family}`, 64-bit identifiers", formula, frame.assign(**scattered), 1)
    yield race(f"`{family}`, shuffled", formula, shuffled, 1)
    yield race(f"`{family}`, weights", formula, weighted, 1, weights="w")
    yield race(f"`{family}`, clustered", formula, frame, 1, cluster=sets[0])
    yield race(f"`{family}`", *panel(family, 1000, 2, seed), 1)


def other_structures(seed: int) -> Iterator[Result]:
    """The workers and firms of `movers`, with the other effects that such a study would try."""
    formula, frame = panel("movers", 10**6, 2, seed)
    frame = frame.assign(
        state=frame.firm % 50,
        industry=frame.firm % 37,
        job=np.random.default_rng(seed).integers(0, 300, len(frame)),
        cohort=frame.worker % 40,
        age=frame.worker % 40 + frame.year,
        t=1.0 * frame.year,
        since=np.where(frame.worker % 3 == 0, -1, frame.year - frame.worker % 7),
    )
    for absorbed in _STRUCTURES:
        yield race(f"`{absorbed}`", f"y ~ x0 + x1 | {absorbed}", frame, 1)
    # Gaps leave fewer workers alike.
    gaps = frame.sample(frac=0.8, random_state=seed).sort_index(ignore_index=True)
    for absorbed in ("worker + firm + year", "worker + state^year + industry^year"):
        yield race(f"`{absorbed}`, with gaps", f"y ~ x0 + x1 | {absorbed}", gaps, 1)
    study = "y ~ C(since) + x0 | worker + year"
    yield race("An event study of 16 periods, clustered", study, frame, 1, cluster="state")
    two_way, vcov = perpend.Cluster("worker", "firm"), {"CRV1": "worker+firm"}
    yield versus(
        "`movers`, two-way clusters, 1M rows",
        lambda: perpend.ols(formula, frame, cov=two_way).se,
        "fereg",
        lambda: fereg.feols(formula, frame, vcov=vcov).se(),
    )
    ours, theirs = perpend.ols(formula, frame), fereg.feols(formula, frame)
    work = "`predict` for `movers`, 1M rows"
    yield versus(work, lambda: ours.predict(frame), "fereg", lambda: theirs.predict(frame))
    yield race("`clumps`", *panel("clumps", 10**6, 2, seed), 1)


def measure(seed: int) -> Iterator[Result]:
    for slopes in (2, 10):
        results = []
        for family in panels.USUAL:
            work = f"`{family}`, {slopes} slopes"
            results.append(race(work, *panel(family, 10**6, slopes, seed), 1.2))
            yield results[-1]
        ours, theirs = np.exp(np.log([(r.ours, r.theirs) for r in results]).mean(axis=0))
        yield Result(f"Geometric mean, {slopes} slopes", "the faster", ours, theirs, 2)
    for family in ("one_way", "movers"):
        yield from as_users_have_them(family, seed)
    yield from other_structures(seed)
