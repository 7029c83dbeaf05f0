"""The choices that ``cov=`` takes."""

from functools import cache
from typing import Any, Literal, TypeAlias

from perpend._base.errors import InputError
from perpend._engine.settings import Settings
from perpend._inference.covariance.classical import CLASSICAL, CovarianceKind

Cov: TypeAlias = Literal["classical", "HC0", "HC1", "HC2", "HC3"] | CovarianceKind

_CHOICES = (
    "'classical', 'HC0' to 'HC3', perpend.Cluster(labels), perpend.HAC() or "
    "perpend.DriscollKraay(time)"
)


def read_cov(cov: Any, sigma: float | None) -> CovarianceKind:
    """Refuse a covariance that is unknown, or that contradicts a known noise level."""
    if isinstance(cov, str):
        kind = CLASSICAL if cov == "classical" else _heteroskedastic(cov)
    elif isinstance(cov, CovarianceKind):
        kind = cov
    else:
        raise TypeError(f"cov must be {_CHOICES}, not {type(cov).__name__}")
    if sigma is not None and kind is not CLASSICAL:
        raise InputError("a robust cov estimates the noise, and sigma states it: give only one")
    return kind


@cache
def _heteroskedastic(name: str) -> CovarianceKind:
    from perpend._inference.covariance.heteroskedastic import LEVERAGE_POWERS, Heteroskedastic

    if name not in LEVERAGE_POWERS:
        raise InputError(f"cov must be {_CHOICES}, not {name!r}")
    return Heteroskedastic(str(name))


def check_cov(kind: CovarianceKind, settings: Settings) -> None:
    """Refuse a robust covariance beside a given covariance of the noise."""
    if settings.correlated and kind is not CLASSICAL:
        raise InputError("a robust cov estimates the noise, and noise_cov states it: give only one")
