"""The passes that inference makes over the fitted rows, which must be unchanged.

Below, z is a row of the basis, w its weight, e its residual and h its leverage. A *score* is z w e.
Scores are given as multiples of `FittedModel.response_unit`.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from perpend import _core
from perpend._base.arrays import Floats
from perpend._engine import linalg
from perpend._engine.clusters.scores import ClusterScores
from perpend._engine.fingerprints import check_unchanged
from perpend._engine.model import FittedModel
from perpend._engine.rows import Rows
from perpend._engine.two_floats import TwoFloats


class ScoreProducts(NamedTuple):
    """Sums over the scores, each divided by a power of 1 − h."""

    #: The upper triangle of their Gram matrix or, if that was asked for, the R of their QR.
    products: Floats
    #: The weighted norm of the residuals, divided likewise, in the user's units.
    residual_norm: float
    #: The z of each row whose leverage counts as 1, up to a factor. The sums omit these rows.
    unit_leverage_rows: Floats
    #: The greatest norm of any z, with the share of absorbed effects. It needs a power.
    max_row_norm: float
    #: The number of rows that absorbed effects alone fit exactly. They add nothing to the sums.
    n_saturated_rows: int


def score_products(
    rows: Rows,
    model: FittedModel,
    *,
    power: float,
    frequency: bool,
    unit_gap: float,
    as_triangle: bool,
) -> ScoreProducts:
    """Sum the products of the scores. A leverage within `unit_gap` of 1 counts as 1."""
    request = _core.ScoresPass(
        frequency=frequency, power=power, unit_gap=unit_gap, as_triangle=as_triangle
    )
    sums = _run(rows, request, model)
    return ScoreProducts(
        sums.products,
        math.sqrt(sums.squared_errors[0]) * model.response_unit,
        sums.unit_leverage_rows,
        sums.max_row_norm * model.record.scaling.root_weight_scale,
        sums.num_saturated_rows,
    )


def gradient(
    rows: Rows, model: _core.ScaledModel, fingerprint: int, three_floats: bool = False
) -> tuple[TwoFloats, float]:
    """X'We for a model's scaled columns X and residuals e, and the first e'We."""
    sums = rows.run(_core.GradientPass(three_floats=three_floats), model)
    check_unchanged(sums.fingerprint, fingerprint)
    size = len(model.coef.high)
    high, middle, low = sums.gradients[:size].reshape(size, 3, -1).swapaxes(0, 1)
    high, lost = linalg.long_sum(high, middle)
    return TwoFloats(high, lost + low), float(sums.residual_squares[0])


def lagged_score_products(rows: Rows, model: FittedModel, lags: int) -> Floats:
    """Sum the products of scores up to `lags` rows apart, under Bartlett's kernel."""
    half: Floats = _run(rows, _core.HacPass(lags=lags), model).lagged_products
    return half + half.T


def cluster_scores(
    rows: Rows, model: FittedModel, labels: Sequence[Any], functions: Floats | None = None
) -> ClusterScores:
    """Sum the scores within the clusters of one or two label variables."""
    sums = rows.cluster_scores(model, labels, functions)
    check_unchanged(sums.fingerprint, model.fingerprint)
    return sums


def column_ranges(rows: Rows, model: FittedModel) -> tuple[Floats, Floats]:
    """The least and the greatest value of each predictor. This pass does not check for edits."""
    ranges, size = rows.run(_core.RangePass(), model.record), len(rows.encoding.names)
    return ranges.least[:size].copy(), ranges.greatest[:size].copy()


def _run(rows: Rows, request: _core.Pass, model: FittedModel) -> Any:
    result = rows.run(request, model.record)
    check_unchanged(result.fingerprint, model.fingerprint)
    return result
