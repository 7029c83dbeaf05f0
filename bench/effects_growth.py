"""How absorbed fits grow from 1M rows to 10M, and one fit of 100M rows from a file. Needs Linux.

Usage: python bench/effects_growth.py [--seed 0] [family ...]
       python bench/effects_growth.py --parquet FILE    # writes 3 GB there, and removes it
"""

import argparse
import multiprocessing
import time
from functools import partial
from pathlib import Path

import fereg
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import perpend
from harness import duration, extra_memory
from suites.effects import panel, panels

FITS = {"perpend": perpend.ols, "fereg": fereg.feols}
WORKERS, FIRMS, WORKERS_IN_GROUP = 10**7, 10**5, 10**5


def measure(package: str, family: str, rows: int, seed: int) -> tuple[float, int]:
    FITS[package](*panel(family, 1000, 2, seed))  # The imports are not counted.
    job = partial(FITS[package], *panel(family, rows, 2, seed))
    extra, times = extra_memory(job), []
    while sum(times) < 0.5 and package == "perpend":
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times, default=np.nan), extra


def write_panel(path: Path, seed: int) -> None:
    """Ten years of each worker, who changes firm in a tenth of them. The true slopes are 1."""
    rng = np.random.default_rng(seed)
    firm_effects, shape = rng.normal(size=FIRMS), (WORKERS_IN_GROUP, panels.YEARS)
    names = [("worker", "int64"), ("firm", "int64"), *((name, "f8") for name in ("x0", "x1", "y"))]
    with pq.ParquetWriter(path, pa.schema(names), use_dictionary=False) as writer:
        for first in range(0, WORKERS, WORKERS_IN_GROUP):
            worker = np.repeat(np.arange(first, first + WORKERS_IN_GROUP), panels.YEARS)
            spell = np.cumsum(rng.random(shape) < 0.1, axis=1).clip(max=panels.YEARS - 1)
            firm = np.take_along_axis(rng.integers(0, FIRMS, shape), spell, axis=1).ravel()
            effects = np.sin(worker) + firm_effects[firm]
            x0, x1, rest = effects + rng.normal(size=(3, len(worker)))
            writer.write_table(pa.table([worker, firm, x0, x1, x0 + x1 + rest], writer.schema))


def fit_file(path: Path) -> None:
    start, fits = time.perf_counter(), []
    extra = extra_memory(lambda: fits.append(perpend.ols("y ~ x0 + x1 | worker + firm", path)))
    print(f"{duration(time.perf_counter() - start)}, {extra / 1e9:.1f} GB\n{fits[0].summary()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=list(panels.USUAL))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--parquet", type=Path)
    arguments = parser.parse_args()
    # A fresh process for each, since freed memory stays resident.
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        if arguments.parquet:
            write_panel(arguments.parquet, arguments.seed)
            pool.apply(fit_file, (arguments.parquet,))
            arguments.parquet.unlink()
            return
        print("| Family | 1M rows | 10M rows | Ratio | Extra memory at 10M | fereg's |")
        print("|---|--:|--:|--:|--:|--:|")
        for family in arguments.families:
            (small, _), (large, ours), (_, theirs) = (
                pool.apply(measure, (package, family, rows, arguments.seed))
                for package, rows in (("perpend", 10**6), ("perpend", 10**7), ("fereg", 10**7))
            )
            times = f"{duration(small)} | {duration(large)} | {large / small:.1f}"
            print(
                f"| `{family}` | {times} | {ours / 1e6:.0f} MB | {theirs / 1e6:.0f} MB |",
                flush=True,
            )


if __name__ == "__main__":
    main()
