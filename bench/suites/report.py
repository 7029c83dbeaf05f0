"""The summary, a plot and the whole report, beside statsmodels."""

import io
import tempfile
from collections.abc import Iterator
from pathlib import Path

import statsmodels.api as sm
from matplotlib.figure import Figure
from statsmodels.iolib.summary2 import summary_col

import perpend
from harness import Result, best_time, problem, shape, versus

_MOST_BYTES = 2_000_000


def measure(seed: int) -> Iterator[Result]:
    for n, p in ((100, 5), (1_000_000, 20)):
        yield from _at_size(n, p, seed)
    for count, n, p in ((3, 100, 5), (10, 5_000, 300)):
        yield from _paper_table(count, n, p, seed)


def _paper_table(count: int, n: int, p: int, seed: int) -> Iterator[Result]:
    """Only the table is timed, from fits that are already made."""
    X, y = problem(n, p, seed)
    designs = [X[:, : p - k] for k in range(count)]
    ours = [perpend.ols(design, y) for design in designs]
    theirs = [sm.OLS(y, sm.add_constant(design)).fit() for design in designs]
    yield versus(
        f"`side_by_side` in LaTeX, {count} fits of {shape(n, p)}",
        lambda: perpend.side_by_side(ours).to_latex(),
        "statsmodels `summary_col`",
        lambda: summary_col(theirs, stars=True).as_latex(),
        2,
    )


def _at_size(n: int, p: int, seed: int) -> Iterator[Result]:
    X, y = problem(n, p, seed)
    design = sm.add_constant(X)
    peer = "statsmodels, fit and summary"
    theirs = best_time(lambda: str(sm.OLS(y, design).fit().summary()))
    ours = best_time(lambda: str(perpend.ols(X, y).summary()))
    yield Result(f"Fit and `summary()`, {shape(n, p)}", peer, ours, theirs, 1)

    def our_plot() -> None:
        figure = Figure()
        perpend.ols(X, y).plot("qq", ax=figure.add_subplot())
        figure.savefig(io.BytesIO())

    def their_plot() -> None:
        figure = Figure()
        residuals = sm.OLS(y, design).fit().resid_pearson
        sm.qqplot(residuals, line="45", ax=figure.add_subplot())
        figure.savefig(io.BytesIO())

    yield versus(f"Fit and Q-Q plot, {shape(n, p)}", our_plot, "statsmodels `qqplot`", their_plot)
    # On a small fit the report's time is that of drawing, which no summary can be set against.
    if n < 1_000_000:
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "fit.html"
        ours = best_time(lambda: perpend.ols(X, y).report(path))
        size = path.stat().st_size
    if size >= _MOST_BYTES:
        raise RuntimeError(f"the report has {size:,} bytes, and the limit is {_MOST_BYTES:,}")
    yield Result(
        f"Fit and `report()` of {size / 1e6:.2f} MB, {shape(n, p)}", peer, ours, theirs, 0.5
    )
