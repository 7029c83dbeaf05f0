"""The diagnosis of a fit: what is wrong, most important first."""

from perpend._diagnostics import factor_checks
from perpend._diagnostics.finding import Finding, Findings
from perpend._stats.covariance import Covariance
from perpend._stats.estimate import Estimate

__all__ = ["Finding", "Findings", "diagnose"]


def diagnose(estimate: Estimate, covariance: Covariance) -> Findings:
    """Run every check that the fit allows."""
    return Findings(
        [
            *factor_checks.perfect_fit(estimate),
            *factor_checks.noise_level(estimate),
            *factor_checks.aliasing(estimate),
            *factor_checks.collinearity(estimate),
        ]
    )
