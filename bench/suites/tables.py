"""Tables, formulas, robust errors and prediction."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
import polars_ds
import pyfixest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import perpend
from harness import Result, count, names, problem, shape, versus

COLUMNS = list(names("x", 20))
NUMERIC = "y ~ " + " + ".join(COLUMNS)


def table(n: int, seed: int, levels: int = 30) -> pl.DataFrame:
    X, y = problem(n, len(COLUMNS), seed)
    rng = np.random.default_rng(seed)
    labels = np.array(names("level", levels))[rng.integers(0, levels, n)]
    others = {"y": y, "g": labels, "firm": rng.integers(0, max(n // 100, 10), n)}
    return pl.DataFrame(dict(zip(COLUMNS, map(np.copy, X.T), strict=True)) | others)


def coefficient_tables(frame: pl.DataFrame) -> Iterator[Result]:
    for cov, their_name in (("classical", "se"), ("HC3", "hc3")):
        report = polars_ds.lin_reg_report(*COLUMNS, target="y", add_bias=True, std_err=their_name)
        yield versus(
            f"Coefficient table from polars, {cov}, {shape(len(frame), 20)}",
            lambda cov=cov: perpend.ols(NUMERIC, frame, cov=cov).coefficients(),
            "polars-ds",
            lambda report=report: frame.select(report),
            3 if len(frame) >= 10**6 else 1,
        )


def factors(frame: pl.DataFrame, levels: int, target: float) -> Iterator[Result]:
    theirs = frame.to_pandas()
    for library, ours in (("polars", frame), ("pandas", theirs)):
        yield versus(
            f"Formula from {library}, 20 numbers and {levels} levels, {count(len(frame))} rows",
            lambda ours=ours: perpend.ols(NUMERIC + " + g", ours).coefficients(),
            "pyfixest",
            lambda: pyfixest.feols(NUMERIC + " + C(g)", theirs, vcov="iid").tidy(),
            target,
        )


def inference(n: int, seed: int, cluster_target: float) -> Iterator[Result]:
    X, y = problem(n, 20, seed)
    design, size = sm.add_constant(X), shape(n, 20)
    firms, years = np.random.default_rng(seed).integers(0, [max(n // 100, 10), 20], (n, 2)).T
    choices: list[tuple[str, Any, str, dict[str, Any], float]] = [
        (
            f"{len(set(firms)):,} clusters",
            perpend.Cluster(firms),
            "cluster",
            {"groups": firms},
            cluster_target,
        ),
        (
            "Two-way clusters",
            perpend.Cluster(firms, years),
            "cluster",
            {"groups": np.c_[firms, years]},
            1,
        ),
        ("Newey-West, 10 lags", perpend.HAC(10), "HAC", {"maxlags": 10}, 1),
    ]
    for work, cov, kind, settings, target in choices:
        yield versus(
            f"{work}, {size}",
            lambda cov=cov: perpend.ols(X, y, cov=cov).se,
            "statsmodels",
            lambda kind=kind, settings=settings: (
                sm.OLS(y, design).fit(cov_type=kind, cov_kwds=settings).bse
            ),
            target,
        )
    ours, theirs = perpend.ols(X, y), sm.OLS(y, design).fit()
    yield versus(
        f"`predict`, {size}", lambda: ours.predict(X), "statsmodels", lambda: theirs.predict(design)
    )
    yield versus(
        f"`predict_interval`, {size}",
        lambda: ours.predict_interval(X),
        "statsmodels",
        lambda: theirs.get_prediction(design).summary_frame(),
    )


def small_formulas(seed: int) -> Iterator[Result]:
    formula, frame = "y ~ x0 * C(g) + x1 + I(x2 ** 2)", table(100, seed, levels=3)
    data = frame.to_pandas()
    for library, ours in (("polars", frame), ("pandas", data)):
        yield versus(
            f"Formula from {library}, 100 rows",
            lambda ours=ours: perpend.ols(formula, ours).p,
            "statsmodels",
            lambda: smf.ols(formula, data).fit().pvalues,
            2,
        )
    fit, theirs = perpend.ols(formula, data), smf.ols(formula, data).fit()
    for work, ours, peer in [
        ("`predict`", lambda: fit.predict(data), lambda: theirs.predict(data)),
        ("`anova`", fit.anova, lambda: sm.stats.anova_lm(theirs, typ=2)),
        ("`contrast`", lambda: fit.contrast("x0 - x1"), lambda: theirs.t_test("x0 - x1")),
        ("`test`", lambda: fit.test("x0 = x1"), lambda: theirs.f_test("x0 = x1")),
        ("`summary`", lambda: str(fit.summary()), lambda: str(theirs.summary())),
    ]:
        yield versus(f"{work} of a formula, 100 rows", ours, "statsmodels", peer)


def measure(seed: int) -> Iterator[Result]:
    large = table(10**6, seed)
    yield from coefficient_tables(large)
    yield from coefficient_tables(table(200, seed))
    yield from factors(large, 30, 6)
    yield from factors(table(100_000, seed, levels=500), 500, 1)
    yield from inference(10**6, seed, 20)
    yield from inference(200, seed, 1)
    yield from small_formulas(seed)
