"""The choices of covariance, and the passes that estimate the robust ones."""

import math
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from perpend import _core
from perpend._base.arrays import Floats
from perpend._base.checks import whole_number
from perpend._base.errors import InputError
from perpend._base.wording import counted
from perpend._engine import linalg
from perpend._engine.rows import check_unchanged
from perpend._inference.covariance import Covariance, Sandwich
from perpend._inference.estimate import Estimate, rotated

MAX_LAGS = 10_000
_LEVERAGE_POWERS = {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0}
#: A Gram matrix keeps 11 digits of variances that are within this factor of the largest.
_GRAM_RANGE = 1e4
#: A triangle whose diagonal is this far above rounding has full rank.
_CLEAR = 1e4
#: The model holds a cluster's dummy if it explains this share of it.
_WHOLE = 1 - 1e-6


@dataclass(frozen=True, eq=False)
class Cluster:
    """Errors that may be correlated within clusters, in one way or two.

    The covariance has the factor G/(G − 1) · (n − 1)/(n − rank), and tests have G − 1 degrees of
    freedom, for G clusters. With two ways it is V₁ + V₂ − V₁₂, and tests use the smaller G.

    Parameters
    ----------
    a, b
        The cluster of each row: a vector of labels, or the name of a column.
    """

    a: Any
    b: Any = None

    @property
    def labels(self) -> tuple[Any, ...]:
        """The label variables."""
        return (self.a,) if self.b is None else (self.a, self.b)


@dataclass(frozen=True)
class HAC:
    """Newey-West errors, for rows in time order, with no prewhitening or small-sample factor.

    Parameters
    ----------
    lags
        The last lag that Bartlett's kernel counts. The default is ⌊4 (n/100)^(2/9)⌋.
    """

    lags: int | None = None

    def __post_init__(self) -> None:
        if self.lags is not None:
            whole_number("lags", self.lags, 0, MAX_LAGS)


Cov: TypeAlias = Literal["classical", "HC0", "HC1", "HC2", "HC3"] | Cluster | HAC


def check_cov(cov: Any, sigma: float | None) -> None:
    """Refuse a covariance that is unknown, or that contradicts a known noise level."""
    choices = "'classical', 'HC0' to 'HC3', perpend.Cluster(labels) or perpend.HAC()"
    if not isinstance(cov, str | Cluster | HAC):
        raise TypeError(f"cov must be {choices}, not {type(cov).__name__}")
    if isinstance(cov, str) and cov != "classical" and cov not in _LEVERAGE_POWERS:
        raise InputError(f"cov must be {choices}, not {cov!r}")
    if sigma is not None and cov != "classical":
        raise InputError("a robust cov estimates the noise, and sigma states it: give only one")


def covariance_of(estimate: Estimate, cov: Cov) -> Covariance:
    """Estimate the covariance, with a pass over the rows if it is robust."""
    if isinstance(cov, Cluster):
        return _clustered(estimate, cov)
    if isinstance(cov, HAC):
        return _serial(estimate, cov)
    return Covariance(estimate) if cov == "classical" else _heteroskedastic(estimate, cov)


def scores(estimate: Estimate, power: float, as_triangle: bool = False) -> _core.Partial:
    """The pass over the residuals, each divided by a power of one less its leverage."""
    return estimate.run(
        kind=_core.PassKind.scores,
        frequency=estimate.settings.frequency,
        power=power,
        unit_gap=estimate.noise,
        as_triangle=as_triangle,
    )


def _sandwich(
    estimate: Estimate,
    name: str,
    added: Floats,
    *,
    removed: Floats | None = None,
    unmeasured: Floats | None = None,
    df: int | None = None,
    noise: float = 0.0,
    own_effects: Floats | None = None,
) -> Sandwich:
    none = np.empty((0, estimate.rank))
    return Sandwich(
        name=name,
        scale=estimate.response_unit if estimate.df_resid > 0 else math.nan,
        df=estimate.df_resid if df is None else df,
        untestable=Covariance(estimate).untestable,
        noise=max(estimate.noise, noise),
        added=added,
        removed=none if removed is None else removed,
        unmeasured=none if unmeasured is None or not len(unmeasured) else np.array(unmeasured),
        allows_dependence=name not in _LEVERAGE_POWERS,
        own_effects=own_effects,
    )


def _heteroskedastic(estimate: Estimate, name: str) -> Sandwich:
    partial = scores(estimate, _LEVERAGE_POWERS[name])
    factor, spread = _factor_of(partial.values)
    if spread > _GRAM_RANGE:
        factor = scores(estimate, _LEVERAGE_POWERS[name], as_triangle=True).values
    if name == "HC1":
        factor = factor * math.sqrt(estimate.nobs / max(estimate.df_resid, 1))
    return _sandwich(estimate, name, np.array(factor), unmeasured=partial.extra)


def _clustered(estimate: Estimate, cluster: Cluster) -> Sandwich:
    names, sums = _cluster_sums(estimate, estimate.model, cluster)
    counts = [int(np.count_nonzero(each[:, -1])) for each in sums]
    for name, count in zip(names, counts, strict=False):
        if count < 2:
            raise InputError(f"clustering needs at least 2 clusters, and {name!r} has {count}")
    rows_factor = (estimate.nobs - 1) / max(estimate.df_resid, 1)
    factors = [
        linalg.triangle(each[:, :-1], estimate.rows.threads)
        * math.sqrt(rows_factor * count / (count - 1))
        for each, count in zip(sums, counts, strict=True)
    ]
    added = np.vstack(factors[:2])
    # Sums within clusters round in proportion to the residuals. If the model fits each cluster by
    # itself, that rounding is all there is, and `added` is no measure of what is small.
    size = float(np.linalg.norm(added))
    cancellation = estimate.residual_norm / estimate.response_unit / size if size else 0.0
    ways = " and ".join(
        f"{n} ({count:,} clusters)" for n, count in zip(names, counts, strict=False)
    )
    return _sandwich(
        estimate,
        f"clustered by {ways}",
        added,
        removed=factors[2] if len(names) == 2 else None,
        df=min(counts) - 1,
        noise=min(estimate.noise * cancellation, 2.0),
        own_effects=_own_effects(estimate, cluster, sums[:2], factors[:2]),
    )


def _cluster_sums(
    estimate: Estimate, model: _core.ScaledModel, cluster: Cluster
) -> tuple[tuple[str, ...], list[Floats]]:
    """The names of the ways, and matrices with each cluster's score and size in a row."""
    names, partials = estimate.rows.cluster_sums(model, cluster.labels)
    for partial in partials:
        check_unchanged(partial.fingerprint, estimate.solution.fingerprint)
    return names, [partial.values.T for partial in partials]


def _own_effects(
    estimate: Estimate, cluster: Cluster, sums: list[Floats], factors: list[Floats]
) -> Floats | None:
    """The directions of the basis that are zero outside one cluster, such as its dummy."""
    if estimate.df_resid <= 0 or estimate.perfect:
        return None
    size = estimate.residual_norm / estimate.response_unit
    least, found = estimate.noise * size, []
    for way, factor in enumerate(factors):
        if (np.abs(factor.diagonal()) > _CLEAR * least).sum() == estimate.rank:
            continue
        scores = sums[way][:, :-1]
        rank = int((np.linalg.svdvals(min(scores, factor, key=len)) > least).sum())
        # Scores add up to zero. If they span less than that allows, the model is the cause.
        if not rank or rank < (linalg.row_norms(scores) > least).sum() - 1:
            found.append(np.linalg.svd(factor).Vh[rank:])
        elif (constant := estimate.variation.constant) is not None:
            # With the fit lowered by a constant, each score gains its cluster's projected dummy.
            lowered = _core.moved(estimate.model, -size * constant)
            (shifted,) = _cluster_sums(estimate, lowered, Cluster(cluster.labels[way]))[1]
            dummies = shifted[:, :-1] - scores
            norms = linalg.row_norms(dummies)
            whole = (norms > least) & (norms * norms > _WHOLE * size * (dummies @ constant))
            found.append(dummies[whole] / norms[whole, None])
    return np.vstack(found) if any(map(len, found)) else None


def _serial(estimate: Estimate, hac: HAC) -> Sandwich:
    if estimate.settings.frequency:
        raise InputError(
            "HAC needs the rows in time order, which frequency weights do not give: repeat the rows"
        )
    lags = math.floor(4 * (estimate.nobs / 100) ** (2 / 9)) if hac.lags is None else int(hac.lags)
    half = estimate.run(kind=_core.PassKind.hac, count=lags).values
    factor, spread = _factor_of(half + half.T)
    if spread > _GRAM_RANGE:
        # Along its own axes, no small variance shares an entry of the Gram matrix with a large one.
        axes = np.linalg.eigh(half + half.T).eigenvectors
        model = rotated(estimate.model, axes)
        half = estimate.run(model, kind=_core.PassKind.hac, count=lags).values
        sizes = np.sqrt(np.abs(half.diagonal()))
        units = np.where(sizes > 0, sizes, 1.0)
        factor = _factor_of((half + half.T) / units / units[:, None])[0] * sizes @ axes.T
    name = f"HAC (Newey-West, {counted(lags, 'lag')})"
    return _sandwich(estimate, name, factor)


def _factor_of(gram: Floats) -> tuple[Floats, float]:
    """F for which F'F has this upper triangle, and the ratio of its extreme eigenvalues."""
    variances, axes = np.linalg.eigh(gram, UPLO="U")
    least, greatest = variances.min(initial=math.inf), variances.max(initial=0.0)
    spread = greatest / least if least > 0 else math.inf
    return np.sqrt(np.maximum(variances, 0))[:, None] * axes.T, spread
