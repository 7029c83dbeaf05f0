"""A triangular factor of some rows, for helper regressions that need few digits."""

from perpend import _core
from perpend._engine.settings import Settings, core_options
from perpend._engine.system import SolvedSystem


class QrFactor:
    """The R of some rows, with their responses. Factors of the same columns merge."""

    def __init__(self, record: _core.QrFactor) -> None:
        self.record = record

    def merge(self, later: "QrFactor") -> "QrFactor":
        """The factor of the rows of both."""
        return QrFactor(_core.merge_factors(self.record, later.record))

    def solve(self, settings: Settings) -> SolvedSystem:
        """Solve with no rows to refine against. `accurate` rests on the core's crude bound."""
        options = core_options(settings)
        return SolvedSystem(_core.solve_factor(self.record, options, settings.threads))
