"""The conventions behind a report's numbers, as they apply to one fit."""

import math

from perpend._inference.covariance import Covariance
from perpend._inference.estimate import Estimate

_FREQUENCY = (
    "A row counts as many times as its weight. Leverage and the deletion measures are those of "
    "one repeat."
)
_PRECISION = (
    "A row's variance is σ² over its weight, and every diagnostic respects that. The likelihood "
    "includes ½ Σ log w."
)


def conventions(estimate: Estimate, covariance: Covariance) -> dict[str, str]:
    """Each topic with its rule."""
    known = covariance.df == math.inf
    reference = "the normal and χ² distributions" if known else "the t and F distributions"
    tests = f"Covariance: {covariance.description}. Tests use {reference}; p-values are two-sided."
    if not covariance.classical:
        tests += " Standardized residuals and the deletion measures use the classical variance."
    rules = {"Inference": tests}
    if estimate.rows.weighted:
        kind = _FREQUENCY if estimate.settings.frequency else _PRECISION
        rules["Weights"] = f"{kind} A row of weight 0 is no observation."
    centring = "Centred: they compare the fit with the mean."
    if not estimate.variation.centred:
        centring = "Uncentred: they compare the fit with zero, not with the mean."
    counted = "the rank" if known else "the rank, and one more parameter for the variance"
    return rules | {
        "R² and overall test": centring,
        "AIC and BIC": f"They rest on the normal likelihood, and count {counted}.",
        "Analysis of variance": "Type II tests each term after all that do not contain it.",
        "Condition number": "Of the weighted design, with each column scaled to unit length.",
        "Rows": "Named by the pandas index if there is one, or else by position, from 0.",
        "NaN": "The value is undefined, or does not apply.",
    }
