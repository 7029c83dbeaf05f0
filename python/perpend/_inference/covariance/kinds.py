"""The choices that ``cov=`` takes."""

from typing import Any, Literal, TypeAlias

from perpend._base.errors import InputError
from perpend._base.saved_values import Section, expect
from perpend._engine.settings import Settings
from perpend._inference.covariance.classical import CLASSICAL, Covariance, CovarianceKind
from perpend._inference.covariance.cluster_sandwich import ClusterSandwich
from perpend._inference.covariance.driscoll_kraay import PeriodSandwich
from perpend._inference.covariance.heteroskedastic import LEVERAGE_POWERS, Heteroskedastic
from perpend._inference.covariance.sandwich import Sandwich
from perpend._inference.estimate import Estimate

Cov: TypeAlias = Literal["classical", "HC0", "HC1", "HC2", "HC3"] | CovarianceKind

_BY_NAME = {"classical": CLASSICAL} | {name: Heteroskedastic(name) for name in LEVERAGE_POWERS}
_CHOICES = (
    "'classical', 'HC0' to 'HC3', perpend.Cluster(labels), perpend.HAC() or "
    "perpend.DriscollKraay(time)"
)


def read_cov(cov: Any, sigma: float | None) -> CovarianceKind:
    """Refuse a covariance that is unknown, or that contradicts a known noise level."""
    if isinstance(cov, str):
        if (kind := _BY_NAME.get(cov)) is None:
            raise InputError(f"cov must be {_CHOICES}, not {cov!r}")
    elif isinstance(cov, CovarianceKind):
        kind = cov
    else:
        raise TypeError(f"cov must be {_CHOICES}, not {type(cov).__name__}")
    if sigma is not None and kind is not CLASSICAL:
        raise InputError("a robust cov estimates the noise, and sigma states it: give only one")
    return kind


def check_cov(kind: CovarianceKind, settings: Settings) -> None:
    """Refuse a robust covariance beside a given covariance of the noise."""
    if settings.correlated and kind is not CLASSICAL:
        raise InputError("a robust cov estimates the noise, and noise_cov states it: give only one")


def load_covariance(saved: Section | None, estimate: Estimate) -> Covariance:
    """Rebuild what `Covariance.save` described."""
    if saved is None:
        return Covariance(estimate)
    expect(not estimate.settings.correlated, "no robust covariance beside noise_cov")
    if "by_period" in saved:
        return PeriodSandwich.load(saved, estimate)
    return (ClusterSandwich if "clusters" in saved else Sandwich).load(saved, estimate)
