"""Files: the time of a fit beside that of reading, its growth with the rows, and its memory."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import statsmodels.formula.api as smf

import perpend
from harness import Result, best_time, names, problem, shape, versus
from perpend._sources.files.opening import open_source

LARGEST = 50_000_000
_MEMORY_LIMIT = 10**9
_PART_ROWS = 1_000_000

# A process of its own has a peak memory that owes nothing to this one's.
_FIT = """
import json, sys, time
import perpend, pyarrow.parquet, psutil, threading
from perpend._sources.file_chunks import FileChunks

passes, fold, peak = [], FileChunks.fold, [0]
FileChunks.fold = lambda *arguments: passes.append(1) or fold(*arguments)

def watch(process=psutil.Process()):
    while True:
        peak[0] = max(peak[0], process.memory_info().rss)
        time.sleep(0.02)

threading.Thread(target=watch, daemon=True).start()
times = []
for _ in range(2):
    passes.clear()
    start = time.perf_counter()
    perpend.ols("y ~ .", sys.argv[1], progress=False, chunk_rows=2**18).se
    times.append(time.perf_counter() - start)
print(json.dumps([min(times), len(passes), peak[0]]))
"""


class Run(NamedTuple):
    seconds: float
    passes: int
    peak_bytes: int


def measure(seed: int) -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        for n, p, target in ((1_000, 5, 1.5), (LARGEST // 50, 20, 3)):
            yield _loaded_csv(Path(folder, "table.csv"), n, p, target, seed)
        yield from _streamed(Path(folder, "table.parquet"), seed)


def _columns(n: int, p: int, seed: int) -> dict[str, np.ndarray]:
    X, y = problem(n, p, seed)
    return {"y": y, **dict(zip(names("x", p), X.T, strict=True))}


def _loaded_csv(path: Path, n: int, p: int, target: float, seed: int) -> Result:
    pl.DataFrame(_columns(n, p, seed)).write_csv(path)
    return versus(
        f"CSV file, {shape(n, p)}",
        lambda: perpend.ols("y ~ .", path, progress=False).se,
        "pandas and statsmodels",
        lambda: smf.ols(f"y ~ {' + '.join(names('x', p))}", pd.read_csv(path)).fit().bse,
        target,
    )


def _streamed(path: Path, seed: int) -> Iterator[Result]:
    runs = []
    for n in (LARGEST // 10, LARGEST):
        _write_parquet(path, n, seed)
        output = subprocess.run([sys.executable, "-c", _FIT, path], check=True, capture_output=True)
        runs.append(run := Run(*json.loads(output.stdout)))
        work = f"Parquet file, {shape(n, 10)}, in {run.peak_bytes / 1e6:.0f} MB"
        if run.peak_bytes >= _MEMORY_LIMIT:
            work += " (over the limit of 1 GB)"
        reading = run.passes * best_time(lambda: _read(path))
        yield Result(work, f"its {run.passes} reads alone", run.seconds, reading, 1 / 1.5)
    peer = "ten fits of a tenth of the rows"
    yield Result(
        f"Parquet file, {shape(LARGEST, 10)}", peer, runs[1].seconds, 10 * runs[0].seconds, 0.9
    )


def _write_parquet(path: Path, n: int, seed: int) -> None:
    part = pa.table(_columns(min(n, _PART_ROWS), 10, seed))
    with pq.ParquetWriter(path, part.schema) as writer:
        for _ in range(n // len(part)):
            writer.write_table(part)


def _read(path: Path) -> None:
    source = open_source(path)
    for _ in source.batches(source.columns):
        pass
