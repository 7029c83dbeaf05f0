"""The counts of the rows and the totals of their weights, as saved files hold them."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from perpend._base.saved_values import FINITE, Section, write_number, write_vector
from perpend._data.observations import Encoding
from perpend._data.typical import Typical
from perpend._engine.absent_rows import AbsentRows
from perpend._engine.row_counts import RowCounts
from perpend._engine.rows import Rows
from perpend._engine.system import WeightTotals

_NO_WEIGHTS = WeightTotals(0, 0.0, 0.0, math.inf, 0.0)


def write_sample(rows: Rows, weights: WeightTotals) -> dict[str, Any]:
    """Describe some rows, without their values."""
    counts = rows.counts
    return {
        "complete_rows": int(counts.n_used),
        "dropped_rows": int(counts.n_dropped),
        "missing_variables": [name for name, _ in counts.dropped],
        "missing_counts": [int(count) for _, count in counts.dropped],
        "weighted": rows.weighted,
        "positive_weights": weights.num_rows,
        "weight_sum": write_number(weights.sum),
        "log_weight_sum": write_number(weights.sum_of_logs),
        "least_weight": write_number(weights.least),
        "greatest_weight": write_number(weights.greatest),
    }


def read_weights(sample: Section, frequency: bool, least_rows: int = 1) -> WeightTotals:
    """The totals of the weights, of which at least `least_rows` must be positive."""
    count = sample.count("positive_weights", least_rows, sample.count("complete_rows"))
    if not count:
        return _NO_WEIGHTS
    least = sample.number("least_weight", math.ulp(0), FINITE)
    # Frequencies add up to the number of observations.
    bounds = (count, 2.0**63) if frequency else (least, math.inf)
    return WeightTotals(
        num_rows=count,
        sum=sample.number("weight_sum", *bounds),
        sum_of_logs=sample.number("log_weight_sum"),
        least=least,
        greatest=sample.number("greatest_weight", least),
    )


def write_typical(typical: Mapping[str, Typical]) -> list[dict[str, Any]]:
    """The means of the numeric variables, and the values of those that have at most two."""
    return [
        {"name": name, "mean": write_number(mean), "values": write_vector(np.sort([*(own or ())]))}
        for name, (mean, own, _) in typical.items()
        if math.isfinite(mean)
    ]


def read_typical(listed: list[Any]) -> dict[str, Typical]:
    """What `write_typical` described."""
    found = {}
    for each in (Section(each, "a variable of model.means") for each in listed):
        values = each.vector("values", min(len(each.typed("values", list)), 2), FINITE).tolist()
        mean = each.number("mean", -FINITE, FINITE)
        found[each.typed("name", str)] = Typical(mean, frozenset(values) or None)
    return found


def read_rows(sample: Section, encoding: Encoding, reason: str) -> AbsentRows:
    """The rows that `write_sample` described."""
    variables, counts = sample.items("missing_variables", str), sample.items("missing_counts", int)
    sample.expect(len(counts) == len(variables), "missing_counts", "one for each variable")
    n_used, n_dropped = sample.count("complete_rows"), sample.count("dropped_rows")
    dropped = tuple(zip(variables, counts, strict=True))
    weighted = sample.typed("weighted", bool)
    return AbsentRows(encoding, weighted, RowCounts(n_used, n_dropped, dropped), reason)
