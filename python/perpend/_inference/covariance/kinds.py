"""The choices that ``cov=`` takes."""

from typing import Any, Literal, TypeAlias

from perpend._base.errors import InputError
from perpend._engine.settings import Settings
from perpend._inference.covariance.classical import CLASSICAL, CovarianceKind
from perpend._inference.covariance.heteroskedastic import LEVERAGE_POWERS, Heteroskedastic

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
