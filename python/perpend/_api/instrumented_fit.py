"""The result of `iv`."""

from collections.abc import Mapping
from typing import Any

from perpend._api.fit import Fit
from perpend._base.frozen import lazy
from perpend._engine.instruments.rows import first_stage_rows
from perpend._inference.covariance.kinds import Cov, read_cov
from perpend._inference.instruments import wording
from perpend._inference.instruments.estimate import InstrumentedEstimate, check_covariance
from perpend._inference.ordinary import OrdinaryEstimate
from perpend._table.table import Table


class InstrumentedFit(Fit):
    """A `Fit` by two-stage least squares, as `iv` returns it.

    Its residuals and predictions are those of the model itself, and use no instrument. Members
    that rest on a projection of the response, such as `leverage` and `anova`, raise `InputError`.
    """

    _estimate: InstrumentedEstimate
    # The fitted range needs the leverage, which a fit with instruments does not have.
    _fitted_range = None

    def __reduce__(self) -> tuple[Any, ...]:
        return InstrumentedFit, (self._estimate, self._covariance)

    @property
    def first_stage(self) -> Mapping[str, Fit]:
        """The fit of each endogenous column on the exogenous ones and the instruments, by name."""
        return dict(self._first_stages)

    def instrument_tests(self) -> Table:
        """Test the instruments under the fit's covariance, with ``statistic`` and ``p``.

        A row ``weak: d`` has the first stage's F for each endogenous column. ``endogeneity`` is Wu
        and Hausman's F, and ``overidentification`` is Sargan's nR² or, if robust, Hansen's J.
        """
        return wording.table_of_tests(self._estimate.evidence)

    def anderson_rubin(self, level: float = 0.95) -> Table:
        """Return a confidence set for the one endogenous column, valid with weak instruments.

        It has a row with ``ci_lower`` and ``ci_upper`` for each interval of the set. Limits may be
        infinite, and an empty set has no rows.
        """
        return wording.table_of_set(self._estimate.evidence, level)

    def with_cov(self, cov: Cov) -> "InstrumentedFit":
        """Return the same fit with another covariance, which the instruments' tests use too."""
        check_covariance(kind := read_cov(cov, None))
        stages = self._estimate.stages("another covariance").stages
        return InstrumentedFit(*InstrumentedEstimate.of(stages, kind))

    def to_dict(self) -> dict[str, Any]:
        """Return the members that need no rows as strict JSON, with None for NaN and infinity."""
        from perpend._report.fit_dict import describe_test

        evidence = self._estimate.evidence
        strength = {name: describe_test(test) for name, test in evidence.strength.items()}
        return super().to_dict() | {
            "instruments": list(evidence.instruments),
            "first_stage": strength,
        }

    @lazy
    def _first_stages(self) -> dict[str, Fit]:
        evidence = self._estimate.stages("first_stage")
        design, fits = evidence.stages.design, {}
        for position, name in enumerate(evidence.strength):
            rows, fingerprint = first_stage_rows(design.rows, position, design.model)
            system = design.system.for_response(position, fingerprint)
            estimate = OrdinaryEstimate(rows, system, design.settings)
            fits[name] = Fit(estimate, evidence.covariances[position])
        return fits
