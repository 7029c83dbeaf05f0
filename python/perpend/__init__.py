"""Least squares that is faster than the normal equations and right to 14 digits."""

import importlib
from typing import TYPE_CHECKING, Any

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
from perpend._ols import ols
from perpend._solve import Solution, solve
from perpend._stats.distributions import Test
from perpend._stats.hat import Hat
from perpend._stats.inference import Coefficient
from perpend._stats.robust import HAC, Cluster
from perpend._stats.validation import Score
from perpend._table import Table

if TYPE_CHECKING:
    from perpend import diagnostics
    from perpend._accumulator import Accumulator
    from perpend._files.options import File
    from perpend._finding import Finding, Findings
    from perpend._gauss_markov import GaussMarkov, gauss_markov
    from perpend._load import load
    from perpend._many.fits import Fits
    from perpend._many.groups import ols_by
    from perpend._many.responses import ols_many
    from perpend._present.summary import Summary
    from perpend._side_by_side import side_by_side

__version__ = "0.1.0"

__all__ = [
    "HAC",
    "Accumulator",
    "AccuracyWarning",
    "Cluster",
    "Coefficient",
    "CollinearityWarning",
    "EstimabilityWarning",
    "File",
    "Finding",
    "Findings",
    "Fit",
    "Fits",
    "GaussMarkov",
    "Hat",
    "InputError",
    "PerpendError",
    "PerpendWarning",
    "RankError",
    "Score",
    "Solution",
    "Summary",
    "Table",
    "Test",
    "compare",
    "diagnostics",
    "gauss_markov",
    "load",
    "ols",
    "ols_by",
    "ols_many",
    "side_by_side",
    "solve",
]

# These are imported when first used, which keeps `import perpend` quick.
_HOMES = {
    "Accumulator": "_accumulator",
    "File": "_files.options",
    "Finding": "_finding",
    "Findings": "_finding",
    "Fits": "_many.fits",
    "GaussMarkov": "_gauss_markov",
    "Summary": "_present.summary",
    "gauss_markov": "_gauss_markov",
    "load": "_load",
    "ols_by": "_many.groups",
    "ols_many": "_many.responses",
    "side_by_side": "_side_by_side",
}


def __dir__() -> list[str]:
    return list(__all__)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in ("diagnostics", "sklearn"):
            return importlib.import_module(f"perpend.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'perpend' has no attribute {name!r}")
        value = globals()[name] = getattr(importlib.import_module(f"perpend.{_HOMES[name]}"), name)
        return value
