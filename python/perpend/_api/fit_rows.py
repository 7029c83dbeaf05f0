"""The members of `Fit` that look at its rows, its levels and its geometry."""

from __future__ import annotations

from typing import TYPE_CHECKING

from perpend._api.fit_statistics import FitStatistics
from perpend._base.arrays import Floats
from perpend._base.checks import flag
from perpend._base.frozen import lazy
from perpend._inference import effects
from perpend._inference.estimate import RowResult
from perpend._table.table import Table

if TYPE_CHECKING:
    from perpend._diagnostics.finding import Findings
    from perpend._inference.fitted_range import FittedRange
    from perpend._inference.hat import Hat


class FitRows(FitStatistics):
    """A fit's results for each row and level, its geometry and its diagnostics."""

    # Per row

    @lazy
    def fitted(self) -> Floats:
        """The fitted values, as long as the input, with NaN at dropped rows."""
        return self._per_row("fitted")

    @lazy
    def residuals(self) -> Floats:
        """The response less the fitted values, unweighted, with NaN at dropped rows."""
        return self._per_row("residuals")

    @lazy
    def leverage(self) -> Floats:
        """The diagonal of the hat matrix; with frequency weights, for one repeat of each row."""
        self._estimate.require_ordinary("leverage")
        return self._estimate.rows.in_memory("leverage").spread(self._estimate.leverage())

    @property
    def press(self) -> float:
        """The weighted sum of the squared leave-one-out errors. NaN if a row has leverage 1.

        It leaves out single rows, whatever the covariance. For new clusters, use `cross_validate`.
        """
        from perpend._inference.fitted_range import measure_range

        self._estimate.require_ordinary("press")
        fitted_range = self._fitted_range or measure_range(self._estimate)
        return fitted_range.press_norm * fitted_range.press_norm

    def _per_row(self, what: RowResult) -> Floats:
        estimate = self._estimate
        values = effects.hide_unlinked(estimate, estimate.per_row(what, what))
        return estimate.rows.in_memory(what).spread(values)

    @lazy
    def _fitted_range(self) -> FittedRange | None:
        from perpend._inference.fitted_range import measure_range

        estimate = self._estimate
        measurable = estimate.rows.readable and not estimate.why_no_leverage
        return measure_range(estimate) if measurable else None

    # Absorbed effects

    @lazy
    def absorbed(self) -> Table:
        """The ``levels``, ``redundant`` effects and ``singletons`` of each absorbed set."""
        return effects.describe_sets(self._estimate)

    def effects(self) -> dict[str, Table]:
        """Return a table for each absorbed set, with the ``estimate`` and ``component`` by level.

        A set with slopes has a column such as ``slope_t`` for each, and its ``estimate`` is the
        effect where they are 0. With the coefficients, the effects add up to the fitted values.

        Only sums of effects within a connected component are determined. In each component, the
        first level of every set but the first has an estimate of 0.
        """
        return effects.effect_tables(self._estimate)

    # Geometry

    @lazy
    def hat(self) -> Hat:
        """The hat matrix, as an operator."""
        from perpend._inference.hat import Hat

        self._estimate.require_ordinary("hat")
        return Hat(self._estimate)

    @lazy
    def null_space(self) -> Floats:
        """Orthonormal columns along which the coefficients can move without changing the fit."""
        return self._estimate.orthonormal_null_space()

    def verify(self) -> Table:
        """Measure the identities of a projection on this fit, and say which do not apply."""
        from perpend._inference.verify import verify

        self._estimate.require_ordinary("verify")
        return verify(self._estimate)

    # Diagnostics

    def influence(self, *, dfbetas: bool = False) -> Table:
        """Measure each row's pull on the fit, with NaN where a row cannot be deleted.

        The columns are ``leverage``, the ``standardized`` and ``studentized`` residuals,
        ``cooks_distance``, ``dffits`` and ``covratio``. With `dfbetas`, each coefficient adds one,
        such as ``dfbetas_x``. The rows keep a pandas index.
        """
        from perpend._diagnostics.influence import influence

        self._estimate.require_ordinary("influence")
        return influence(self._estimate, flag("dfbetas", dfbetas))

    def dfbetas(self) -> Floats:
        """Return how far each row moves each coefficient, in standard errors, as n × p."""
        from perpend._diagnostics.influence import dfbetas

        self._estimate.require_ordinary("dfbetas")
        return dfbetas(self._estimate)

    def vif(self) -> Table:
        """Return each term's generalised variance inflation: ``gvif``, ``df`` and ``gvif_adj``."""
        from perpend._diagnostics.inflation import vif

        self._estimate.require_ordinary("vif")
        return vif(self._estimate)

    def condition_indices(self) -> Table:
        """Return the condition indices of the design, with the columns that each involves."""
        from perpend._diagnostics.inflation import condition_indices

        self._estimate.require_ordinary("condition_indices")
        return condition_indices(self._estimate)

    def diagnose(self) -> Findings:
        """Find what is wrong with the fit, most important first, with evidence and remedies."""
        from perpend._diagnostics.diagnosis import diagnose

        self._estimate.require_ordinary("diagnose")
        return diagnose(self._estimate, self._covariance)
