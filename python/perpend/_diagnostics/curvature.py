"""Finds terms that the mean lacks: a constant, powers of a variable, or an interaction."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from perpend._base.arrays import Floats
from perpend._data.labels import Grouping
from perpend._diagnostics.finding import ALPHA, Finding, Severity, p_text
from perpend._diagnostics.refit import extend, rows_of, unit_residuals
from perpend._diagnostics.screening import (
    WithinSample,
    column_at,
    columns_at,
    draw_within_sample,
    regress,
)
from perpend._diagnostics.shape import fitted_index, is_flat, standardize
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
#: To allow for serial correlation, the rows are split into this many consecutive clusters.
_SERIAL_CLUSTERS = 25
#: Interactions are sought among no more columns than this.
_MOST_PAIRED = 50


class Addition(NamedTuple):
    """Columns that improve a fit, with the fit that has them."""

    #: The model's columns that these are made from: one for powers, two for a product, and none
    #: for a constant or for powers of the fitted values.
    columns: tuple[int, ...]
    values: list[Floats]
    estimate: Estimate
    #: The share of the residual sum of squares that the added columns explain.
    share: float
    p: float


class Curvature(NamedTuple):
    """The terms that a fit lacks. A bend is a variable's square and cube, or an interaction."""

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
        """Whether the bends are so strong that the misfit left could look like faulty noise."""
        return self.share > (0.5 if all(bend.columns for bend in self.bends) else 0.1)


def find_curvature(original: Estimate, clusters: Sequence[Grouping]) -> Curvature:
    """Add the best term at each step, so that no column is blamed for a correlated one's bend.

    The tests allow for dependence within `clusters`.
    """
    corrected, constant, subsample = original, None, draw_within_sample(original)
    if not original.variation.centred and not original.rows.encoding.intercept:
        ones = np.broadcast_to(1.0, rows_of(original).observations.n_rows)
        constant = _test_addition(original, clusters, (), [ones], ALPHA / 2)
        corrected = original if constant is None else constant.estimate
    bends: list[Addition] = []
    while len(bends) < _MOST_BENDS and not Covariance(corrected).untestable:
        found = [
            _test_addition(corrected, clusters, *each)
            for each in _candidates(original, corrected, subsample)
        ]
        # A lone predictor ties with the fitted values. Rounding lets the predictor win.
        best = max(filter(None, found), key=lambda bend: round(bend.share, 6), default=None)
        if best is None:
            break
        bends.append(best)
        corrected = best.estimate
    return Curvature(constant, bends)


def _candidates(
    original: Estimate, corrected: Estimate, subsample: WithinSample
) -> Iterator[tuple[tuple[int, ...], list[Floats], float]]:
    """Propose the best column's powers, the best product, and powers of the fitted values.

    Each proposal is (columns of `original`, values to add, significance level). It is made only if
    it explains enough of the residuals of `corrected` in the subsample.
    """
    residuals = corrected.at_rows("residuals", subsample.positions, "a test") / corrected.sigma
    residuals = subsample.within(residuals[:, None])[:, 0]
    least = max(4 / len(residuals), _LEAST_SHARE / 2)
    shares, paired = {}, {}
    for column, values in columns_at(original, subsample.positions):
        if ((values > values.min()) & (values < values.max())).any():
            shares[column] = _cubic_share(values, residuals, subsample)
        if len(original.names) <= _MOST_PAIRED + 1:
            paired[column] = standardize(values)
    if shares and max(shares.values()) > least:
        column = max(shares, key=shares.__getitem__)
        values = column_at(original, column, slice(None))
        yield (column,), _powers(original, values), ALPHA / 2 / len(shares)
    share, pair = _best_pair(paired, residuals, subsample)
    if share > least:
        columns = (column_at(original, j, slice(None)) for j in pair)
        with np.errstate(over="ignore", invalid="ignore"):
            first, second = (standardize(values, original) for values in columns)
            first *= second
        yield pair, [first], ALPHA / 4 / math.comb(len(paired), 2)
    if _cubic_share(fitted_index(original, subsample.positions), residuals, subsample) > least:
        fitted = fitted_index(original, None)
        if not is_flat(original, fitted):
            yield (), _powers(original, fitted), ALPHA / 2


def _best_pair(
    columns: dict[int, Floats], residuals: Floats, subsample: WithinSample
) -> tuple[float, tuple[int, ...]]:
    """The greatest share of the residuals' squares that a product explains, and its columns."""
    if len(columns) < 2 or not residuals.any():
        return 0.0, ()
    units = np.array(list(columns.values()))
    within_squares = None if subsample.cells is None else _within_squares(units, subsample)
    if subsample.weights is not None:
        residuals = residuals * np.sqrt(subsample.weights)
        units *= (subsample.weights / subsample.weights.max()) ** 0.25
    products = np.triu((units * residuals) @ units.T, 1)
    units *= units
    squares = units @ units.T
    if within_squares is not None:
        # A product that the effects explain leaves only rounding, which must not count.
        squares = within_squares + 1e-16 * squares
    shares = products * products / np.maximum(squares, 1e-300) / (residuals @ residuals)
    first, second = divmod(int(shares.argmax()), len(columns))
    return float(shares[first, second]), (list(columns)[first], list(columns)[second])


def _within_squares(units: Floats, subsample: WithinSample) -> Floats:
    """The weighted sum of squares that absorbed effects leave of each product of two rows."""
    weights = np.ones(units.shape[1]) if subsample.weights is None else subsample.weights
    squares = np.zeros((len(units), len(units)))
    for j in range(len(units) - 1):
        products = subsample.within((units[j] * units[j + 1 :]).T)
        squares[j, j + 1 :] = (weights / weights.max()) @ (products * products)
    return squares


def _cubic_share(values: Floats, residuals: Floats, subsample: WithinSample) -> float:
    """The share of the residual sum of squares that a cubic in `values` explains."""
    unit = standardize(values)
    square = unit * unit
    powers = subsample.within(np.array([unit, square, square * unit]).T)
    system = regress((powers,), residuals, subsample.weights)
    explained = system.explained_norm
    return explained and (explained / float(np.hypot(explained, system.residual_norm))) ** 2


def _powers(estimate: Estimate, values: Floats) -> list[Floats]:
    with np.errstate(over="ignore"):
        unit = standardize(values, estimate)
        square = unit * unit
        return [square, np.multiply(square, unit, out=unit)]


def _test_addition(
    estimate: Estimate,
    clusters: Sequence[Grouping],
    columns: tuple[int, ...],
    values: list[Floats],
    alpha: float,
) -> Addition | None:
    """Test added columns on all rows, allowing for noise that is uneven or correlated."""
    larger, hypothesis = extend(estimate, values)
    share = (linalg.norm(hypothesis.discrepancies) / estimate.residual_norm) ** 2
    if share < _LEAST_SHARE or larger.df_resid <= 0:
        return None
    p = 0.0 if larger.perfect else _conservative_p(larger, clusters, hypothesis, values[0], alpha)
    return Addition(columns, values, larger, share, p) if p < alpha else None


def _conservative_p(
    larger: Estimate,
    clusters: Sequence[Grouping],
    hypothesis: Hypothesis,
    added: Floats,
    alpha: float,
) -> float:
    """The robust p-value if it is too large, or else the classical one under AR(1) noise."""
    classical = Covariance(larger).test(hypothesis)
    if not classical.p < alpha:
        return classical.p
    rows = rows_of(larger)
    rho = 0.0
    if not larger.settings.frequency:
        # Autocorrelated noise looks like a bend in any column that is autocorrelated too.
        rho = max(autocorrelation(unit_residuals(larger)) * autocorrelation(rows.take(added)), 0)
    n_rows = rows.observations.n_rows
    cov: CovarianceKind = Cluster(*clusters) if clusters else Heteroskedastic(robust_kind(larger))
    if not clusters and rho > 0.1 and rows.n_used > max(20 * _SERIAL_CLUSTERS, n_rows / 2):
        cov = Cluster(np.arange(n_rows) * _SERIAL_CLUSTERS // n_rows)
    robust = cov.estimate(larger).test(hypothesis)
    # With few rows the robust test has too little power to be held to the full level.
    if robust.p > (alpha if larger.df_resid > 100 else 2 * ALPHA):
        return robust.p
    statistic = classical.statistic * (1 - rho) / (1 + rho)
    return f_test(statistic, len(hypothesis.discrepancies), larger.df_resid).p


def robust_kind(estimate: Estimate) -> str:
    """The HC covariance that suits a fit. In levels of two rows, HC3 would double the variance."""
    if estimate.absorbed is None:
        return "HC3"
    return "HC1" if estimate.why_no_leverage else "HC2"


def autocorrelation(values: Floats) -> float:
    """The lag-1 autocorrelation, or 1 for a constant vector."""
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
