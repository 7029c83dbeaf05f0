"""Least squares that is faster than the normal equations and right to 14 digits."""

import importlib
from typing import TYPE_CHECKING, Any

from perpend._api.fit import Fit, compare
from perpend._api.ols import ols
from perpend._base.errors import (
    AccuracyWarning,
    CollinearityWarning,
    EstimabilityWarning,
    InputError,
    LevelWarning,
    PerpendError,
    PerpendWarning,
    RankError,
)
from perpend._base.version import __version__ as __version__
from perpend._inference.distributions import Test
from perpend._inference.wald import Coefficient
from perpend._storage.old_names import register_old_names
from perpend._table.table import Table

if TYPE_CHECKING:
    from perpend import diagnostics
    from perpend._api.accumulator import Accumulator
    from perpend._api.gauss_markov import GaussMarkov, gauss_markov
    from perpend._api.instrumented_fit import InstrumentedFit
    from perpend._api.iv import iv
    from perpend._api.load import load
    from perpend._api.many.fits import Fits
    from perpend._api.many.groups import ols_by
    from perpend._api.many.responses import ols_many
    from perpend._api.many.rolling import ols_rolling
    from perpend._api.side_by_side import side_by_side
    from perpend._api.solve import Solution, solve
    from perpend._diagnostics.finding import Finding, Findings
    from perpend._inference.covariance.clustered import Cluster
    from perpend._inference.covariance.driscoll_kraay import DriscollKraay
    from perpend._inference.covariance.hac import HAC
    from perpend._inference.hat import Hat
    from perpend._inference.validation import Score
    from perpend._report.summary import Summary
    from perpend._sources.files.options import File

__all__ = [
    "HAC",
    "Accumulator",
    "AccuracyWarning",
    "Cluster",
    "Coefficient",
    "CollinearityWarning",
    "DriscollKraay",
    "EstimabilityWarning",
    "File",
    "Finding",
    "Findings",
    "Fit",
    "Fits",
    "GaussMarkov",
    "Hat",
    "InputError",
    "InstrumentedFit",
    "LevelWarning",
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
    "iv",
    "load",
    "ols",
    "ols_by",
    "ols_many",
    "ols_rolling",
    "side_by_side",
    "solve",
]

# These are imported when first used, which keeps `import perpend` quick.
_HOMES = {
    "Accumulator": "_api.accumulator",
    "Cluster": "_inference.covariance.clustered",
    "DriscollKraay": "_inference.covariance.driscoll_kraay",
    "File": "_sources.files.options",
    "Finding": "_diagnostics.finding",
    "Findings": "_diagnostics.finding",
    "Fits": "_api.many.fits",
    "GaussMarkov": "_api.gauss_markov",
    "HAC": "_inference.covariance.hac",
    "Hat": "_inference.hat",
    "InstrumentedFit": "_api.instrumented_fit",
    "Score": "_inference.validation",
    "Solution": "_api.solve",
    "Summary": "_report.summary",
    "gauss_markov": "_api.gauss_markov",
    "iv": "_api.iv",
    "load": "_api.load",
    "ols_by": "_api.many.groups",
    "ols_many": "_api.many.responses",
    "ols_rolling": "_api.many.rolling",
    "side_by_side": "_api.side_by_side",
    "solve": "_api.solve",
}


register_old_names()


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
