"""Newey and West's covariance, for errors that are correlated over time."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.errors import InputError
from perpend._base.wording import counted
from perpend._data.labels import Grouping
from perpend._data.observations import column_title, label_name
from perpend._data.periods import order_periods, shown
from perpend._data.specification import Roles
from perpend._engine.model import FittedModel
from perpend._engine.passes import lagged_score_products
from perpend._engine.row_scores import RowScores, row_scores, scores_at
from perpend._engine.rows import MemoryRows
from perpend._inference.covariance.bartlett import (
    ScoreSeries,
    accurate_factor,
    check_lags,
    chosen_lags,
)
from perpend._inference.covariance.classical import CovarianceKind
from perpend._inference.covariance.sandwich import Sandwich
from perpend._inference.estimate import Estimate

_PURPOSE = "a HAC covariance"
#: With more scores and columns than these, rows in memory give their scores a run at a time.
_CELLS_AT_ONCE, _FEW_COLUMNS = 1 << 23, 32


@dataclass(frozen=True)
class HAC(CovarianceKind):
    """Newey-West errors, with no prewhitening or small-sample factor.

    Parameters
    ----------
    lags
        The last lag that Bartlett's kernel counts. The default is ⌊4 (T/100)^(2/9)⌋, for T distinct
        times.
    time
        The time of each row: a vector of numbers or dates, or the name of a column. Gaps between
        whole numbers count, and other times are ranked. Without it, rows must be in time order.
    unit
        The unit of each row of a panel. The errors of different units count as independent.
    """

    lags: int | None = None
    _: KW_ONLY
    time: Any = None
    unit: Any = None
    allows_instruments = True

    def __post_init__(self) -> None:
        check_lags(self.lags)
        if self.time is None and self.unit is not None:
            raise InputError("HAC needs the order of each unit's rows: add time=")

    def add_roles(self, roles: Roles) -> Roles:
        """Have the times and the units read with the rows."""
        return roles._replace(**{role: (values,) for role, values in self._variables().items()})

    def with_groupings(self, groupings: Mapping[str, tuple[Grouping, ...]]) -> "HAC":
        """Use the times and the units as they were read with the rows, if they were kept."""
        kept: dict[str, Any] = {r: groupings[r][0] for r in self._variables() if r in groupings}
        return replace(self, **kept)

    def estimate(self, estimate: Estimate) -> Sandwich:
        """Sum the lagged products of the scores."""
        if estimate.settings.frequency:
            raise InputError(
                "HAC needs the rows in time order, which frequency weights do not give: repeat "
                "the rows"
                if self.time is None
                else "HAC needs a time of its own for each observation, which frequency weights do "
                "not give: use precision weights, or perpend.DriscollKraay(time)"
            )
        return self._in_row_order(estimate) if self.time is None else self._by_time(estimate)

    def _variables(self) -> dict[str, Any]:
        given = {"time": self.time, "unit": self.unit}
        return {role: values for role, values in given.items() if values is not None}

    def _in_row_order(self, estimate: Estimate) -> Sandwich:
        if estimate.absorbed is not None:
            raise InputError(
                "with absorbed effects, HAC cannot take the order of the rows for time: add time=, "
                "and for a panel add unit="
            )
        rows, model, lags = estimate.rows, estimate.model, chosen_lags(self.lags, estimate.nobs)
        factor = accurate_factor(
            lagged_score_products(rows, model, lags),
            lambda axes: lagged_score_products(rows, model.rotated(axes), lags),
        )
        name = f"HAC (Newey-West, {counted(lags, 'lag')})"
        return Sandwich(estimate, name, factor, allows_dependence=True)

    def _by_time(self, estimate: Estimate) -> Sandwich:
        variables = self._variables()
        names = [label_name(values, 0, role) for role, values in variables.items()]
        series, factor = _factor(estimate, [*variables.values()], names, self.lags)
        time, unit = names[0], names[1] if names[1:] else None
        within = "" if unit is None else f" within {unit}"
        covariance = Sandwich(
            estimate,
            f"HAC (Newey-West, {series.describe(time + within)})",
            factor,
            allows_dependence=True,
        )
        covariance.time, covariance.unit = time, unit
        return covariance


def _factor(
    estimate: Estimate, labels: list[Any], names: list[str], lags: int | None
) -> tuple[ScoreSeries, Floats]:
    """The rows in time order, and a factor of the sum of their scores' lagged products."""
    rows, model, size = estimate.rows, estimate.model, estimate.model.dimension
    if (
        not isinstance(rows, MemoryRows)
        or rows.n_used * size <= _CELLS_AT_ONCE
        or size <= _FEW_COLUMNS
    ):
        found = row_scores(rows, model, labels, _PURPOSE)
        series = _series(found, names, lags)
        return series, series.factor(found.scores, rows.threads)
    # A basis of no columns gives the labels and the check for edits, without the scores.
    labelled = row_scores(rows, model.rotated(np.empty((size, 0))), labels, _PURPOSE)
    series = _series(labelled, names, lags)

    def gram(basis: FittedModel) -> Floats:
        scores = partial(scores_at, rows, basis)
        return series.gram_in_runs(scores, _CELLS_AT_ONCE // size, rows.threads)

    return series, accurate_factor(gram(model), lambda axes: gram(model.rotated(axes)))


def _series(found: RowScores, names: list[str], lags: int | None) -> ScoreSeries:
    """Lay the units end to end, each in time order, and too far apart for a lag to join them."""
    time, *unit = found.groups
    present = np.flatnonzero(np.bincount(time.codes))
    lags = chosen_lags(lags, len(present))
    periods, steps = order_periods(time.labels, present, column_title(names[0]), lags + 1)
    time_of_code = np.zeros(time.count, np.int64)
    time_of_code[periods[1:]] = np.cumsum(steps)
    times, rows = time_of_code.take(time.codes), found.observed
    if unit:
        span = int(time_of_code[periods[-1]]) + lags + 1
        if span * unit[0].count >= 2**63:
            raise InputError("HAC cannot number so many units, times and lags: use fewer lags")
        times += unit[0].codes * np.int64(span)
    order = np.arange(len(rows))
    if (steps := np.diff(times)).min(initial=1) < 0:
        order = np.argsort(times)
        rows, steps = rows.take(order), np.diff(times.take(order))
    if not steps.all():
        raise _repeated(found.groups, names, int(order[steps.argmin()]))
    return ScoreSeries(rows, np.minimum(steps, lags + 1, out=steps), lags)


def _repeated(groups: list[Grouping], names: list[str], row: int) -> InputError:
    where = " and ".join(
        f"{name} = {shown(each.labels[each.codes[row]])}"
        for name, each in zip(names, groups, strict=True)
    )
    remedy = "correct the rows" if groups[1:] else "for a panel add unit="
    return InputError(
        f"HAC needs one row for each time{' of a unit' if groups[1:] else ''}, but several have "
        f"{where}: {remedy}, or use perpend.DriscollKraay(time), which sums the rows of each time"
    )
