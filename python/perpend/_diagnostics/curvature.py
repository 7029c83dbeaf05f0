"""Finds terms that the mean lacks: a constant, powers of a variable, or an interaction."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from perpend._base.arrays import Floats
from perpend._diagnostics.finding import Finding, Severity
from perpend._diagnostics.refit import extend, rows_of, unit_residuals
from perpend._diagnostics.screening import Sample, column_at, columns_at, draw_sample, trend
from perpend._diagnostics.shape import fitted_less, is_flat, response_mean, standardize
from perpend._diagnostics.thresholds import LEVEL, p_text
from perpend._engine import linalg
from perpend._inference.covariance.classical import Covariance, CovarianceKind
from perpend._inference.covariance.clustered import Cluster
from perpend._inference.covariance.heteroskedastic import Heteroskedastic
from perpend._inference.distributions import f_test
from perpend._inference.estimate import Estimate
from perpend._inference.hypothesis import Hypothesis

#: Added terms matter if they explain this share of the residual sum of squares.
_LEAST_SHARE = 0.005
_MOST_BENDS = 3
#: Correlated noise is taken to be independent between this many runs of rows.
_RUNS = 25
#: Interactions are sought among no more columns than this.
_MOST_PAIRED = 50


class Addition(NamedTuple):
    """Columns that improve a fit, with the fit that has them."""

    #: One column for its powers, two for their product, none for the fitted values or a constant.
    columns: tuple[int, ...]
    values: list[Floats]
    fit: Estimate
    share: float
    p: float


class Curvature(NamedTuple):
    """All that the mean of a fit was found to lack."""

    constant: Addition | None
    bends: list[Addition]

    @property
    def values(self) -> list[Floats]:
        """The columns to add."""
        additions = self.bends if self.constant is None else [self.constant, *self.bends]
        return [values for addition in additions for values in addition.values]

    @property
    def share(self) -> float:
        """How much of the residual sum of squares the bends explain."""
        return 1 - float(np.prod([1 - bend.share for bend in self.bends]))

    @property
    def hides_noise(self) -> bool:
        """Whether what the added columns miss of the true mean could pass for a noise pattern."""
        return self.share > (0.5 if all(bend.columns for bend in self.bends) else 0.1)


def find_curvature(estimate: Estimate) -> Curvature:
    """Add terms one step at a time, so that a column is not blamed for its neighbour's bend."""
    fit, constant, sample = estimate, None, draw_sample(estimate)
    if not estimate.variation.centred and not estimate.rows.encoding.intercept:
        ones = np.broadcast_to(1.0, rows_of(estimate).observations.n_rows)
        constant = _confirm(estimate, (), [ones], LEVEL / 2)
        fit = estimate if constant is None else constant.fit
    bends: list[Addition] = []
    while len(bends) < _MOST_BENDS and not Covariance(fit).untestable:
        found = [_confirm(fit, *each) for each in _candidates(estimate, fit, sample)]
        # With one predictor the fitted values tie with it, and the column has the better name.
        best = max(filter(None, found), key=lambda bend: round(bend.share, 6), default=None)
        if best is None:
            break
        bends.append(best)
        fit = best.fit
    return Curvature(constant, bends)


def _candidates(
    model: Estimate, fit: Estimate, sample: Sample
) -> Iterator[tuple[tuple[int, ...], list[Floats], float]]:
    """The column and the pair of `model` that best explain the residuals of `fit`; then its fit.

    Each comes with the terms to add and its test's level, unless the sample shows too little.
    """
    residuals = fit.at_rows("residuals", sample.positions, "a test") / fit.sigma
    least = max(4 / len(residuals), _LEAST_SHARE / 2)
    shares, paired = {}, {}
    for column, values in columns_at(model, sample.positions):
        if ((values > values.min()) & (values < values.max())).any():
            shares[column] = _cubic_share(values, residuals, sample)
        if len(model.names) <= _MOST_PAIRED + 1:
            paired[column] = _unit(values)
    if shares and max(shares.values()) > least:
        column = max(shares, key=shares.__getitem__)
        values = column_at(model, column, slice(None))
        yield (column,), _powers(model, values), LEVEL / 2 / len(shares)
    share, pair = _best_pair(paired, residuals, sample)
    if share > least:
        first, second = (standardize(model, column_at(model, j, slice(None))) for j in pair)
        with np.errstate(over="ignore", invalid="ignore"):
            first *= second
        yield pair, [first], LEVEL / 4 / math.comb(len(paired), 2)
    origin = response_mean(model)
    if _cubic_share(fitted_less(model, origin, sample.positions), residuals, sample) > least:
        fitted = fitted_less(model, origin)
        if not is_flat(model, fitted):
            yield (), _powers(model, fitted), LEVEL / 2


def _unit(values: Floats) -> Floats:
    unit: Floats = (values - values.mean()) / (np.ptp(values) or 1.0)
    return unit


def _best_pair(
    columns: dict[int, Floats], residuals: Floats, sample: Sample
) -> tuple[float, tuple[int, ...]]:
    """The greatest share of the residuals' squares that a product explains, and its columns."""
    if len(columns) < 2 or not residuals.any():
        return 0.0, ()
    units = np.array(list(columns.values()))
    if sample.weights is not None:
        residuals = residuals * np.sqrt(sample.weights)
        units *= (sample.weights / sample.weights.max()) ** 0.25
    products = np.triu((units * residuals) @ units.T, 1)
    units *= units
    shares = products * products / np.maximum(units @ units.T, 1e-300) / (residuals @ residuals)
    first, second = divmod(int(shares.argmax()), len(columns))
    return float(shares[first, second]), (list(columns)[first], list(columns)[second])


def _cubic_share(values: Floats, residuals: Floats, sample: Sample) -> float:
    unit = _unit(values)
    square = unit * unit
    system = trend((unit, square, square * unit), residuals, sample.weights)
    explained = system.explained_norm
    return explained and (explained / float(np.hypot(explained, system.residual_norm))) ** 2


def _powers(estimate: Estimate, values: Floats) -> list[Floats]:
    unit = standardize(estimate, values)
    with np.errstate(over="ignore"):
        square = unit * unit
        return [square, np.multiply(square, unit, out=unit)]


def _confirm(
    fit: Estimate, columns: tuple[int, ...], values: list[Floats], level: float
) -> Addition | None:
    """Test added columns on all rows, allowing for noise that is uneven or correlated."""
    larger, hypothesis = extend(fit, values)
    share = (linalg.norm(hypothesis.discrepancies) / fit.residual_norm) ** 2
    if share < _LEAST_SHARE or larger.df_resid <= 0:
        return None
    p = 0.0 if larger.perfect else _cautious_p(larger, hypothesis, values[0], level)
    return Addition(columns, values, larger, share, p) if p < level else None


def _cautious_p(larger: Estimate, hypothesis: Hypothesis, added: Floats, level: float) -> float:
    classical = Covariance(larger).test(hypothesis)
    if not classical.p < level:
        return classical.p
    rows = rows_of(larger)
    drift = 0.0
    if not larger.settings.frequency:
        # Noise that drifts looks like a bend along any column that drifts too.
        drift = max(autocorrelation(unit_residuals(larger)) * autocorrelation(rows.take(added)), 0)
    groups, n_rows = rows.groupings.get("clusters"), rows.observations.n_rows
    cov: CovarianceKind = Cluster(*groups) if groups else Heteroskedastic("HC3")
    if not groups and drift > 0.1 and rows.n_used > max(20 * _RUNS, n_rows / 2):
        cov = Cluster(np.arange(n_rows) * _RUNS // n_rows)
    robust = cov.estimate(larger).test(hypothesis)
    # With few rows the robust test has too little power to be held to the full level.
    if robust.p > (level if larger.df_resid > 100 else 2 * LEVEL):
        return robust.p
    statistic = classical.statistic * (1 - drift) / (1 + drift)
    return f_test(statistic, len(hypothesis.discrepancies), larger.df_resid).p


def autocorrelation(values: Floats) -> float:
    """The correlation of each entry with the next. That of a constant is 1."""
    centred = values - values.mean()
    total = float(centred @ centred)
    return float(centred[1:] @ centred[:-1]) / total if total else 1.0


def describe(curvature: Curvature, estimate: Estimate) -> Iterator[Finding]:
    """Report the missing constant and the bends."""
    constant, bends = curvature
    if constant is not None:
        yield Finding(
            "missing_intercept",
            _severity(constant.share),
            "The model needs an intercept",
            f"A constant explains {constant.share:.1%} of the residual variance "
            f"({p_text(constant.p)}).",
            "Fit with an intercept. If the mean must pass through the origin, it is not linear.",
        )
    if not bends:
        return
    named = [[estimate.names[column] for column in bend.columns] for bend in bends]
    terms = " and ".join(_wording(names)[1] for names in named)
    title, _, remedy = _wording(named[0])
    yield Finding(
        "nonlinearity",
        _severity(curvature.share),
        f"The relation is nonlinear: {title}",
        f"Adding {terms} explains {curvature.share:.1%} of the residual variance "
        f"({p_text(bends[0].p)}).",
        remedy,
        columns=tuple(dict.fromkeys(name for names in named for name in names)),
    )


def _wording(names: list[str]) -> tuple[str, str, str]:
    """The pattern, the terms that were added, and the remedy."""
    if len(names) == 2:
        both = " and ".join(names)
        return f"{both} interact", f"the product of {both}", f"Add the interaction of {both}."
    variable = names[0] if names else "the fitted values"
    remedy = "Transform the response, as by its logarithm, or add interactions or powers."
    if names:
        remedy = f"Add a power or a spline of {variable}, or transform it or the response."
    return f"the residuals curve along {variable}", f"the square and cube of {variable}", remedy


def _severity(share: float) -> Severity:
    return "serious" if share > 0.1 else "warning"
