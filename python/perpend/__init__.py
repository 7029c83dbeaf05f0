"""Least squares that is faster than the normal equations and right to 14 digits."""

from perpend._errors import (
    AccuracyWarning,
    CollinearityWarning,
    EstimabilityWarning,
    InputError,
    PerpendError,
    PerpendWarning,
    RankError,
)
from perpend._fit import Fit, compare
from perpend._gauss_markov import GaussMarkov, gauss_markov
from perpend._ols import ols
from perpend._solve import Solution, solve
from perpend._stats.distributions import Test
from perpend._stats.hat import Hat
from perpend._stats.inference import Coefficient
from perpend._stats.robust import HAC, Cluster
from perpend._stats.validation import Score
from perpend._table import Table

__version__ = "0.1.0"

__all__ = [
    "HAC",
    "AccuracyWarning",
    "Cluster",
    "Coefficient",
    "CollinearityWarning",
    "EstimabilityWarning",
    "Fit",
    "GaussMarkov",
    "Hat",
    "InputError",
    "PerpendError",
    "PerpendWarning",
    "RankError",
    "Score",
    "Solution",
    "Table",
    "Test",
    "compare",
    "gauss_markov",
    "ols",
    "solve",
]
