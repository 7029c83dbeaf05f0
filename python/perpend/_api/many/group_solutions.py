"""Solves the groups of a table: together in the core, or in turn if they need their own designs."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perpend._api.many.fit_set import has_observations
from perpend._api.many.partition import Partition, subset
from perpend._base.arrays import Flags, Floats
from perpend._base.errors import InputError, OutOfRangeError, RankError
from perpend._engine.rows import MemoryRows
from perpend._engine.settings import Settings
from perpend._formula.by_group import learn_alone
from perpend._inference.ordinary import OrdinaryEstimate
from perpend._inference.stacked import Outcome, StackedEstimates, check_nobs
from perpend._table.row_labels import quoted_key


class Solutions(NamedTuple):
    """The solution of each group, with its fingerprint and its least score under the rank rule."""

    stack: StackedEstimates
    fingerprints: NDArray[np.uint64]
    least_independence: Floats


def solve_groups(
    rows: MemoryRows, partition: Partition, differs: Flags, alone: Flags, settings: Settings
) -> Solutions:
    """Solve every group. `differs` and `alone` are as in `SharedDesign`."""
    count, size = len(partition.keys), len(rows.encoding.names)
    if alone.all():
        # Checking all rows first names a bad value by its row in the table, not in its group.
        rows.check_values()
        unsolved = StackedEstimates.unsolved(count, size)
        solutions = Solutions(unsolved, np.zeros(count, np.uint64), np.full(count, np.nan))
    else:
        solutions = _solve_together(rows, partition, settings)
        if not alone.any():
            return solutions
        for field, blank in zip(solutions.stack, StackedEstimates.unsolved(1, size), strict=True):
            np.asarray(field)[alone] = blank
    order, starts = partition.sorted_rows()
    for position in np.flatnonzero(alone).tolist():
        own = rows.of(subset(rows.observations, order[starts[position] : starts[position + 1]]))
        if not has_observations(own):
            continue
        try:
            _solve_alone(own, bool(differs[position]), position, solutions, settings)
        except RankError as error:
            key = quoted_key(partition.keys[position])
            raise RankError(f"in the group {key}, {error}") from None
    return solutions


def _solve_together(rows: MemoryRows, partition: Partition, settings: Settings) -> Solutions:
    found = rows.solve_groups(partition.codes, len(partition.keys), settings)
    counted = np.rint(found["weight_sum"]) if settings.frequency else found["num_rows"]
    check_nobs(counted.max())
    evenness = found["least_weight"] / found["greatest_weight"]
    stack = StackedEstimates.from_core(found, counted.astype(np.int64), evenness)
    return Solutions(stack, found["fingerprint"], found["least_independence"])


def _solve_alone(
    rows: MemoryRows, differs: bool, position: int, solutions: Solutions, settings: Settings
) -> None:
    """Solve the rows of one group, and enter the result at its position."""
    stack, names = solutions.stack, rows.encoding.names
    try:
        rows = rows.of(learn_alone(rows.observations)) if differs else rows
    except InputError:
        failure = Outcome.UNDEFINED_TERM
    else:
        try:
            system = rows.solve(settings)
        except OutOfRangeError:
            failure = Outcome.OUT_OF_RANGE
        else:
            if system.accurate or not system.extreme_weights:
                stack.fill(OrdinaryEstimate(rows, system, settings), np.array([position]), names)
                solutions.fingerprints[position] = system.model.fingerprint
                solutions.least_independence[position] = system.least_independence
                return
            failure = Outcome.EXTREME_WEIGHTS
    stack.outcome[position], stack.nobs[position] = failure, _count(rows, settings)


def _count(rows: MemoryRows, settings: Settings) -> float:
    """The number of observations in rows that have no solution."""
    if (weights := rows.weights()) is None:
        return rows.n_used
    return check_nobs(weights.sum() if settings.frequency else int(np.count_nonzero(weights)))
