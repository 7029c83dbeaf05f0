"""The linear model with instruments."""

from functools import partial
from typing import Any, Literal

from perpend._api.instrumented_fit import InstrumentedFit
from perpend._api.pipeline import solve_rows, specify
from perpend._base.checks import choice
from perpend._base.errors import InputError
from perpend._engine.reading import with_rows
from perpend._engine.rows import Rows
from perpend._engine.settings import MethodName, Missing, Settings, WeightKind, read_settings
from perpend._formula.bracket import EXAMPLE, find_bracket
from perpend._inference.collinearity import report_collinearity
from perpend._inference.covariance.classical import CovarianceKind
from perpend._inference.covariance.kinds import Cov, read_cov
from perpend._inference.instruments.estimate import InstrumentedEstimate, check_covariance
from perpend._inference.instruments.stages import Stages


def iv(
    formula: str,
    data: Any,
    *,
    absorb: Any = None,
    weights: Any = None,
    weight_kind: WeightKind = "precision",
    cov: Cov = "classical",
    missing: Missing = "raise",
    collinear: Literal["drop", "raise"] = "drop",
    method: MethodName = "auto",
    rank_tol: float | None = None,
    threads: int | None = None,
    progress: bool = True,
    chunk_rows: int | None = None,
) -> InstrumentedFit:
    """Fit a linear model with endogenous terms by two-stage least squares.

    Parameters
    ----------
    formula
        As for `ols`, with one bracket of endogenous terms and their instruments:
        ``"y ~ x + [d1 + d2 ~ z1 + z2 + z3] | firm"``. The terms outside it are their own
        instruments. A formula runs Python, so it must be trusted.
    data
        A table or files, as for `ols`.
    cov
        ``"classical"``, ``"HC0"``, ``"HC1"``, a `Cluster` of the kind CR1, or a `HAC`.
    collinear
        For an exogenous column that depends on earlier ones: ``"drop"`` gives it NaN and warns,
        and ``"raise"`` is a `RankError`.
    absorb, weights, weight_kind, missing, method, rank_tol, threads, progress, chunk_rows
        As for `ols`.

    Raises
    ------
    InputError
        If there are fewer instruments than endogenous columns.
    RankError
        If other columns explain an instrument, or the instruments do not identify a coefficient.

    Examples
    --------
    >>> import perpend
    >>> data = {"y": [1, 2, 2, 5, 4, 6], "d": [0, 1, 1, 2, 1, 3], "z": [0, 0, 0, 1, 1, 1]}
    >>> round(perpend.iv("y ~ [d ~ z]", data)["d"].estimate, 4)
    2.5
    """
    if not isinstance(formula, str):
        raise TypeError(
            f"iv takes a formula such as {EXAMPLE} and a table, not {type(formula).__name__}"
        )
    choice("collinear", collinear, ("drop", "raise"))
    settings = read_settings(method, rank_tol, threads, collinear, weight_kind)
    check_covariance(kind := read_cov(cov, None))
    specification = specify(
        formula,
        data,
        weights,
        kind,
        progress=progress,
        missing=missing,
        chunk_rows=chunk_rows,
        absorb=absorb,
    )
    if find_bracket(specification.formula or "") is None:
        raise InputError(
            "iv needs a bracket of the endogenous terms and their instruments, as in "
            f"{EXAMPLE}. Only absorbed effects follow a bar. Without instruments, use perpend.ols"
        )
    return with_rows(specification._replace(instrumented=True), settings, partial(_fit_rows, kind))


def _fit_rows(kind: CovarianceKind, rows: Rows, settings: Settings) -> InstrumentedFit:
    stages = Stages.solve(rows, solve_rows(rows, settings), settings)
    if stages.design.system.accurate and not stages.second.system.accurate:
        rows.report_inaccuracy(stages.second.system)
    if rows.groupings:
        kind = kind.with_groupings(rows.groupings)
    estimate, covariance = InstrumentedEstimate.of(stages, kind)
    report_collinearity(estimate)
    return InstrumentedFit(estimate, covariance)
