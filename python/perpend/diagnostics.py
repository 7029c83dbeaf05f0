"""Tests of the assumptions behind a fit.

Each works on the residuals times the roots of their precision weights, and leaves out dropped rows
and rows of weight 0. None depends on the fit's ``cov`` or ``sigma``. A test that is undefined, as
on a perfect fit, has NaN and a ``reason``. `Fit.diagnose` also weighs the size of each fault.

With absorbed effects the tests leave out singletons, and allow for the way in which small levels
shrink and correlate their residuals. Those of variance and normality then need the leverage.
"""

from perpend._api.fit import Fit
from perpend._base.checks import choice, whole_number
from perpend._diagnostics import serial, shape, variance
from perpend._diagnostics.refit import for_tests
from perpend._inference.distributions import Test
from perpend._inference.estimate import Estimate

__all__ = ["breusch_godfrey", "breusch_pagan", "durbin_watson", "jarque_bera", "reset", "white"]


def breusch_pagan(fit: Fit, koenker: bool = True) -> Test:
    """Test whether the variance changes with the columns, by χ².

    Parameters
    ----------
    fit
        A fit whose rows are in memory.
    koenker
        Whether to use Koenker's form, n R². The original form holds only for normal errors.
    """
    choice("koenker", koenker, (True, False))
    return variance.breusch_pagan(_for_tests(fit, "breusch_pagan"), koenker)


def white(fit: Fit) -> Test:
    """Test whether the variance changes with the columns, their squares or products, by χ².

    Terms that repeat others, such as the square of a dummy, add no degrees of freedom.

    Raises
    ------
    InputError
        If there would be more than 2,000 terms, as there are beyond 61 columns.
    """
    return variance.white(_for_tests(fit, "white"))


def durbin_watson(fit: Fit, *, alternative: serial.Alternative = "two-sided") -> Test:
    """Test whether each residual is correlated with that of the row before.

    The statistic is near 2 without correlation, and smaller with a positive one. For normal errors
    the p-value is exact up to 400 residual degrees of freedom. Beyond that it comes from the beta
    distribution with the exact mean and variance, or with absorbed effects, simulated ones.

    Parameters
    ----------
    fit
        A fit of rows in time order, without frequency weights.
    alternative
        ``"two-sided"``, or the sign of the correlation: ``"positive"`` or ``"negative"``.
    """
    choice("alternative", alternative, ("two-sided", "positive", "negative"))
    return serial.durbin_watson(_for_tests(fit, "durbin_watson"), alternative)


def breusch_godfrey(fit: Fit, order: int = 1) -> Test:
    """Test whether each residual is correlated with those of the `order` rows before, by χ².

    Unlike `durbin_watson`, it holds when a lagged response is among the columns. It refuses
    absorbed effects that have so few rows each that they would pass for serial correlation.

    Parameters
    ----------
    fit
        A fit of rows in time order, without frequency weights.
    order
        The number of lags, from 1 to 1,000.
    """
    order = whole_number("order", order, 1, serial.MAX_ORDER)
    return serial.breusch_godfrey(_for_tests(fit, "breusch_godfrey"), order)


def reset(fit: Fit) -> Test:
    """Test whether the square and cube of the fitted values improve the fit: Ramsey's F test."""
    return shape.reset(_for_tests(fit, "reset"))


def jarque_bera(fit: Fit) -> Test:
    """Test whether the residuals have a normal skewness and kurtosis, by χ².

    The p-value is only rough below a few hundred observations.
    """
    return shape.jarque_bera(_for_tests(fit, "jarque_bera"))


def _for_tests(fit: Fit, purpose: str) -> Estimate:
    if not isinstance(fit, Fit):
        raise TypeError(f"fit must be a Fit, as ols returns, not {type(fit).__name__}")
    fit._estimate.require_ordinary(purpose)
    return for_tests(fit._estimate, purpose)
