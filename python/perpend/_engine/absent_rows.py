"""Rows that cannot be read again: those of a saved model, a pickle or an `Accumulator`."""

from collections.abc import Sequence
from typing import Any, NoReturn

from perpend import _core
from perpend._base.arrays import Floats
from perpend._base.errors import InputError
from perpend._data.observations import Encoding
from perpend._engine.long_sums import LongSums
from perpend._engine.model import FittedModel
from perpend._engine.row_counts import RowCounts
from perpend._engine.rows import CoreSource, Derivation, MemoryRows, Rows
from perpend._engine.settings import Settings
from perpend._engine.system import SolvedSystem


class AbsentRows(Rows):
    """What is known of rows that cannot be read again. `reason` completes "..., but the fit"."""

    readable = False

    def __init__(self, encoding: Encoding, weighted: bool, counts: RowCounts, reason: str) -> None:
        self.encoding = encoding
        self.weighted = weighted
        self._counts = counts
        self._reason = reason

    @property
    def counts(self) -> RowCounts:
        return self._counts

    def solve(self, settings: Settings) -> SolvedSystem:
        self.in_memory("a refit")

    def derived(self, derivation: Derivation) -> "AbsentRows":
        return AbsentRows(derivation.encoding, self.weighted, self._counts, self._reason)

    def run(self, request: _core.Pass, model: _core.ScaledModel) -> NoReturn:
        self.in_memory("this result")

    def cluster_scores(
        self, model: FittedModel, labels: Sequence[Any], functions: Floats | None
    ) -> NoReturn:
        self.in_memory("a clustered covariance")

    def in_memory(self, purpose: str) -> NoReturn:
        raise InputError(f"{purpose} needs the fitted rows, but the fit {self._reason}")


class SummedRows(AbsentRows):
    """Rows that were seen once. Their long sums remain, from which they can be solved."""

    def __init__(
        self, encoding: Encoding, weighted: bool, counts: RowCounts, sums: LongSums
    ) -> None:
        reason = "came from an Accumulator, which keeps none: use ols on the data or on their file"
        super().__init__(encoding, weighted, counts, reason)
        self.sums = sums
        if sums.inherited is not None:
            self.inaccuracy_warning = (
                "the fit may have fewer correct digits than promised, because some of its rows "
                "come from an Accumulator that perpend 0.2 pickled with 16 digits: accumulate "
                "those rows again, or use ols on the data or on their file"
            )

    @classmethod
    def of(cls, rows: MemoryRows) -> "SummedRows":
        """Reduce the used rows to sums that merge, and that can be solved as the rows can."""
        return cls(rows.encoding, rows.weighted, rows.counts, rows.long_sums())

    def solve(self, settings: Settings) -> SolvedSystem:
        return self.sums.solve(settings)

    def core_source(self, system: SolvedSystem) -> CoreSource:
        return self.sums.record
