"""What the data say of the instruments, under one covariance."""

import math
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn, cast

import numpy as np

from perpend._base.errors import InputError
from perpend._base.frozen import lazy
from perpend._base.wording import listed
from perpend._engine.absent_rows import AbsentRows
from perpend._engine.instruments.rows import control_rows, encoding_of, scored_rows
from perpend._engine.rows import Rows
from perpend._inference.covariance.classical import CLASSICAL, Covariance, CovarianceKind
from perpend._inference.distributions import Test, chi2_test
from perpend._inference.estimate import Estimate
from perpend._inference.hypothesis import Hypothesis, orthonormal
from perpend._inference.instruments.anderson_rubin import AndersonRubin
from perpend._inference.instruments.stages import Stages, StageScores
from perpend._inference.ordinary import OrdinaryEstimate

#: Staiger and Stock's rule of thumb (1997): instruments are weak below this first-stage F.
WEAK_F = 10


class ModelTests(NamedTuple):
    """The tests of the model as a whole."""

    endogeneity: Test
    overidentification: Test


class Evidence:
    """The tests as far as they are known, which is all that a saved model has."""

    def __init__(self, rows: Rows, instruments: tuple[str, ...], strength: dict[str, Test]) -> None:
        self._rows = rows
        #: The names of the columns that the first stages add.
        self.instruments = instruments
        #: For each endogenous column, the test that the instruments do nothing in its first stage.
        self.strength = strength

    @property
    def weak(self) -> list[str]:
        """The endogenous columns whose instruments are weak."""
        return [name for name, test in self.strength.items() if test.statistic < WEAK_F]

    @lazy
    def model_tests(self) -> ModelTests:
        """These take passes over the rows."""
        self._lacking_rows("instrument_tests")

    @lazy
    def inversion(self) -> AndersonRubin | str:
        """The Anderson-Rubin statistic of the only endogenous column, or why it has none."""
        self._lacking_rows("anderson_rubin")

    def anderson_rubin(self, level: float) -> list[tuple[float, float]]:
        """The intervals of the confidence set."""
        if len(names := list(self.strength)) > 1:
            raise InputError(
                "anderson_rubin is for one endogenous column, and this fit has "
                f"{len(names)}: {listed(names)}"
            )
        if isinstance(self.inversion, str):
            raise InputError(self.inversion)
        return self.inversion.intervals(level)

    def _lacking_rows(self, purpose: str) -> NoReturn:
        cast(AbsentRows, self._rows).in_memory(purpose)


class MeasuredEvidence(Evidence):
    """The tests of a fit that has its rows. What the summary needs is measured at once."""

    def __init__(self, stages: Stages, kind: CovarianceKind) -> None:
        self.stages = stages
        design, directions = stages.design, stages.instrument_directions
        encoding, strength = encoding_of(design.rows), {}
        #: The covariance of each first stage.
        self.covariances = list[Covariance]()
        for position, name in enumerate(encoding.endogenous_names):
            residuals, effect = stages.first.of_endogenous(position)
            self.covariances.append(covariance := kind.estimate(stages.scores(residuals)))
            if covariance.clusters:
                kind = kind.with_groupings({"clusters": covariance.clusters})
            strength[name] = covariance.test(Hypothesis(directions, effect))
        self._kind = kind
        kept = design.system.kept[stages.first.exogenous_rank :]
        super().__init__(design.rows, tuple(design.names[j] for j in kept), strength)
        if self.weak and len(strength) == 1:
            _ = self.inversion

    def covariance_of(self, scores: Estimate) -> Covariance:
        """The covariance from other residuals, in the first stages' basis or a part of it."""
        # A search of the whole basis that found nothing need not be repeated.
        scores.needs_no_cluster = self.covariances[0].needs_no_cluster
        return self._kind.estimate(scores)

    def __getstate__(self) -> dict[str, Any]:
        # A pickle keeps no source, and the labels of the covariance may be part of one.
        with suppress(InputError):
            self._rows.in_memory("")
            return vars(self)
        return vars(self) | {"_kind": CLASSICAL}

    @lazy
    def model_tests(self) -> ModelTests:
        """These take passes over the rows."""
        self._rows.require_readable("instrument_tests")
        return ModelTests(self._endogeneity(), self._overidentification())

    @lazy
    def inversion(self) -> AndersonRubin | str:
        """The Anderson-Rubin statistic of the only endogenous column, or why it has none."""
        self._rows.require_readable("anderson_rubin")
        return AndersonRubin.measure(self.stages, self.covariance_of, self.covariances[0])

    def _endogeneity(self) -> Test:
        """Wu and Hausman's test: do the first stages' residuals add to a least-squares fit?"""
        design, first = self.stages.design, self.stages.first
        noisy = [j for j in range(len(self.strength)) if not first.of_endogenous(j)[0].negligible]
        if not noisy:
            reason = "the instruments fit the endogenous columns exactly"
            return self.covariances[0].unavailable(0, reason)
        rows = control_rows(self._rows, design.model, noisy)
        fit = OrdinaryEstimate(rows, rows.solve(design.settings), design.settings)
        added = [j for j in fit.system.kept if j >= len(fit.names) - len(noisy)]
        return self._kind.estimate(fit).test(orthonormal(fit, np.eye(len(fit.names))[added]))

    def _overidentification(self) -> Test:
        """Sargan's or Hansen's test: are the residuals orthogonal to the spare instruments too?"""
        design, second = self.stages.design, self.stages.second
        if not (count := len(second.spare_residuals)):
            return chi2_test(math.nan, 0, "it needs more instruments than endogenous columns")
        if design.df_resid <= 0:
            return chi2_test(math.nan, count, self.covariances[0].untestable)
        scores = StageScores(
            scored_rows(self._rows), design, second.residuals, second.spare_directions
        )
        scores.df_resid, scores.small_sample_factor = design.nobs, False
        test = self.covariance_of(scores).test(Hypothesis(np.eye(count), second.spare_residuals))
        return chi2_test(test.statistic * count, count, test.reason)
