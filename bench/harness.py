"""Times contenders side by side, and reports each as a ratio to its peer in the same run."""

import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

Job = Callable[[], Any]

#: BLAS and OpenMP threads keep spinning for about this long after their work is done.
PAUSE = 0.25
_BUDGET = 1.0
_ROUNDS = 3


class Result(NamedTuple):
    work: str
    peer: str
    ours: float
    theirs: float
    target: float

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours

    def row(self) -> str:
        verdict = "" if self.ratio >= self.target else " missed"
        return (
            f"| {self.work} | {self.peer} | {duration(self.ours)} | {duration(self.theirs)} "
            f"| {self.ratio:.2f} | {self.target:.3g}{verdict} |"
        )


HEADER = "| Work | Peer | perpend | Peer's time | Ratio | Target |\n|---|---|--:|--:|--:|--:|"


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def best_time(job: Job, budget: float = _BUDGET) -> float:
    """The least time of a call, over about `budget` seconds and at least two calls."""
    time.sleep(PAUSE)
    first = _time(job, 1)
    second = _time(job, 1)
    batch = max(1, int(0.002 / second))
    runs = min(int(budget / (second * batch)), 100)
    return min([first, second, *(_time(job, batch) for _ in range(runs))])


def fastest(jobs: dict[str, Job]) -> tuple[str, float]:
    """The name and the time of the fastest of several peers."""
    return min(((name, best_time(job)) for name, job in jobs.items()), key=lambda pair: pair[1])


def versus(work: str, ours: Job, peer: str, theirs: Job, target: float = 1) -> Result:
    """Quick contenders take turns, so that a slow spell of the machine does not fall on one."""
    times = [[best_time(job, _BUDGET / _ROUNDS) for job in (ours, theirs)]]
    for _ in range(_ROUNDS - 1 if sum(times[0]) < _BUDGET else 0):
        times.append([best_time(job, _BUDGET / _ROUNDS) for job in (ours, theirs)])
    return Result(work, peer, *np.min(times, axis=0).tolist(), target)


def extra_memory(job: Job) -> int:
    """The peak of resident memory during one call, beyond what was held before. Needs Linux."""
    Path("/proc/self/clear_refs").write_text("5")
    before = _resident("VmRSS")
    job()
    return _resident("VmHWM") - before


def problem(n: int, p: int, seed: int, *, correlated: bool = False) -> tuple[Any, Any]:
    """A C-order design and a response. Correlated columns are also uncentred and of mixed scale."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    y = X @ rng.standard_normal(p) + rng.standard_normal(n)
    if correlated:
        X += 1.5 * rng.standard_normal((n, 1))
        X += rng.uniform(-50, 50, p)
        X *= 10 ** rng.uniform(-2, 2, p)
    return X, y


def shape(n: int, p: int) -> str:
    return f"{count(n)} × {count(p)}"


def count(n: int) -> str:
    for suffix, size in (("M", 10**6), ("k", 10**3)):
        if n >= 10 * size or (size == 10**6 and n >= size):
            return f"{n / size:.3g}{suffix}"
    return str(n)


def names(stem: str, p: int) -> Sequence[str]:
    return [f"{stem}{j}" for j in range(p)]


def _resident(name: str) -> int:
    return 1024 * int(re.findall(name + r":\s*(\d+)", Path("/proc/self/status").read_text())[0])


def _time(job: Job, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        job()
    return (time.perf_counter() - start) / calls
