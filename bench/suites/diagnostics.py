"""Influence, variance inflation and the tests of assumptions, beside statsmodels."""

from collections.abc import Iterator

import numpy as np
import statsmodels.api as sm
from statsmodels.stats import diagnostic, stattools
from statsmodels.stats.outliers_influence import variance_inflation_factor

import perpend
from harness import Result, problem, shape, versus
from perpend import diagnostics

#: Each of ours, with what statsmodels does for it after its fit.
_PEERS = {
    perpend.Fit.influence: ("Cook's distance", lambda fit: fit.get_influence().cooks_distance),
    perpend.Fit.diagnose: ("summary", lambda fit: fit.summary()),
    diagnostics.jarque_bera: ("Jarque-Bera", lambda fit: stattools.jarque_bera(fit.resid)),
    diagnostics.durbin_watson: ("DW, no p-value", lambda fit: stattools.durbin_watson(fit.resid)),
}


def measure(seed: int) -> Iterator[Result]:
    for n, p in ((100, 5), (1_000_000, 20)):
        yield from _with_fits(n, p, seed)
    for n, p in ((100, 5), (200_000, 10)):
        yield from _after_fits(n, p, seed)
    yield _panel(1_000_000, 10, seed)


def _panel(n: int, p: int, seed: int) -> Result:
    X, y = problem(n, p, seed)
    columns = {f"x{j}": X[:, j] for j in range(p)}
    formula, design = f"y ~ {' + '.join(columns)}", sm.add_constant(X)
    firm, year = np.divmod(np.arange(n), 10)
    table = columns | {"y": y, "firm": firm, "year": year, "state": firm % 50}
    return versus(
        f"Fit and diagnose with 3 categories, {shape(n, p)}",
        lambda: perpend.ols(formula, table).diagnose(),
        "statsmodels, summary",
        lambda: sm.OLS(y, design).fit().summary(),
    )


def _with_fits(n: int, p: int, seed: int) -> Iterator[Result]:
    X, y = problem(n, p, seed)
    design = sm.add_constant(X)
    for ours, (name, theirs) in _PEERS.items():
        yield versus(
            f"Fit and {ours.__name__}, {shape(n, p)}",
            lambda ours=ours: ours(perpend.ols(X, y)),
            f"statsmodels, {name}",
            lambda theirs=theirs: theirs(sm.OLS(y, design).fit()),
            12 if ours is perpend.Fit.influence and n > 100 else 1,
        )


def _after_fits(n: int, p: int, seed: int) -> Iterator[Result]:
    X, y = problem(n, p, seed)
    design = sm.add_constant(X)
    fit, peer = perpend.ols(X, y), sm.OLS(y, design).fit()
    jobs = {
        diagnostics.breusch_pagan: lambda: diagnostic.het_breuschpagan(peer.resid, design),
        diagnostics.white: lambda: diagnostic.het_white(peer.resid, design),
        diagnostics.breusch_godfrey: lambda: diagnostic.acorr_breusch_godfrey(peer, nlags=1),
        diagnostics.reset: lambda: diagnostic.linear_reset(peer, use_f=True),
        perpend.Fit.vif: lambda: [variance_inflation_factor(design, j + 1) for j in range(p)],
    }
    for ours, theirs in jobs.items():
        work = f"{ours.__name__}, {shape(n, p)}"
        yield versus(work, lambda ours=ours: ours(fit), "statsmodels", theirs)
