"""The estimate of two-stage least squares."""

from collections.abc import Callable
from typing import NoReturn

from perpend._base.arrays import Floats, Positions
from perpend._base.errors import InputError
from perpend._engine.instruments.rows import structural_fingerprint, structural_rows
from perpend._engine.rows import Rows
from perpend._engine.settings import Settings
from perpend._engine.system import SolvedSystem
from perpend._inference.covariance.classical import Covariance, CovarianceKind
from perpend._inference.estimate import Estimate, RowResult
from perpend._inference.instruments.evidence import Evidence, MeasuredEvidence
from perpend._inference.instruments.stages import Stages
from perpend._inference.instruments.wording import (
    instrument_facts,
    instrument_notes,
    instrument_remark,
)
from perpend._inference.ordinary import OrdinaryEstimate


class InstrumentedEstimate(OrdinaryEstimate):
    """The least-squares fit of the response on the first stages' fits, with the model's residuals.

    Its `rows` have the model's own columns, and its basis spans their fits on the instruments.
    """

    instrumented = True
    evidence: Evidence
    #: Both are None in a loaded model.
    measured: MeasuredEvidence | None = None
    _scores: Estimate | None = None

    def __init__(
        self, rows: Rows, system: SolvedSystem, settings: Settings, residual_norm: float
    ) -> None:
        super().__init__(rows, system, settings)
        self.residual_norm = residual_norm

    @classmethod
    def of(cls, stages: Stages, kind: CovarianceKind) -> tuple["InstrumentedEstimate", Covariance]:
        """The estimate with its covariance, under which the instruments are also tested."""
        design, second = stages.design, stages.second
        rows = structural_rows(design.rows)
        estimate = cls(rows, second.system, design.settings, second.residuals.norm)
        estimate.evidence = estimate.measured = measured = MeasuredEvidence(stages, kind)
        estimate._scores = scores = stages.structural_scores(estimate)
        return estimate, measured.covariance_of(scores)

    def stages(self, purpose: str) -> MeasuredEvidence:
        """The stages and their covariances, which a loaded model lacks."""
        if self.measured is None:
            self.rows.in_memory(purpose)
        assert self.measured is not None
        return self.measured

    @property
    def title(self) -> str:
        """What the summary, the report and `repr` call this kind of fit."""
        return f"{'Weighted two' if self.rows.weighted else 'Two'}-stage least squares"

    def require_ordinary(self, purpose: str) -> NoReturn:
        """Refuse every member that rests on a projection of the response."""
        raise InputError(
            f"{purpose} rests on ordinary least squares, and does not hold for a fit with "
            "instruments: use instrument_tests() or test(), or look at a first_stage"
        )

    def facts(self, level: float) -> dict[str, str]:
        """The instruments and their strength."""
        return instrument_facts(self.evidence, level)

    def notes(self) -> list[str]:
        """What weak instruments mean for the results."""
        return instrument_notes(self.evidence, self.variation.total_norm < self.residual_norm)

    def first_stage_strengths(self) -> dict[str, float]:
        """The F of the instruments for each endogenous column."""
        return {name: test.statistic for name, test in self.evidence.strength.items()}

    def remarks(self, label: Callable[[str], str]) -> list[str]:
        """The method, and what instruments what."""
        return [instrument_remark(self.evidence, label)]

    def refit(self, rows: Rows, system: SolvedSystem | None = None) -> NoReturn:
        """Other rows would lack the instruments."""
        self.require_ordinary("a refit")

    # The model's fingerprint is that of the first stages' rows, so these methods read those rows.

    def check_unchanged(self, purpose: str) -> None:
        """Read the rows, only to see that they are as they were."""
        self._with_rows(purpose).check_unchanged(purpose)

    def rows_fingerprint(self, purpose: str) -> int:
        """The hash that `rows` have if they are as they were fitted."""
        design = self.stages(purpose).stages.design
        return structural_fingerprint(design.rows, design.model, purpose)

    def per_row(self, what: RowResult, purpose: str) -> Floats:
        """An entry for each used row."""
        return self._with_rows(purpose).per_row(what, purpose)

    def at_rows(self, what: RowResult, positions: Positions, purpose: str) -> Floats:
        """An entry for each of some input rows, fitted or not."""
        return self._with_rows(purpose).at_rows(what, positions, purpose)

    def _with_rows(self, purpose: str) -> Estimate:
        self.rows.in_memory(purpose)
        assert self._scores is not None
        return self._scores


def check_covariance(kind: CovarianceKind) -> None:
    """Refuse a covariance whose formula does not hold with instruments."""
    if not kind.allows_instruments:
        raise InputError(
            "with instruments, cov must be 'classical', 'HC0', 'HC1', perpend.Cluster(labels) of "
            "the kind CR1, or perpend.HAC()"
        )
