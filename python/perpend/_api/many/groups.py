"""One model for each group of rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from perpend._api.label_arguments import label_variables
from perpend._api.many.fit_set import FitSet, has_observations
from perpend._api.many.fits import Fits
from perpend._api.many.partition import Partition, observe_groups, subset
from perpend._api.pipeline import specify
from perpend._base.arrays import Flags, Floats, Positions
from perpend._base.errors import (
    AccuracyWarning,
    CollinearityWarning,
    InputError,
    OutOfRangeError,
    RankError,
    warn,
)
from perpend._base.frozen import lazy
from perpend._data.specification import Specification
from perpend._data.spelt_times import TimeIndex
from perpend._engine.reading import with_table
from perpend._engine.rows import MemoryRows, check_unchanged, rows_to_fit
from perpend._engine.settings import (
    Collinear,
    MethodName,
    Missing,
    Settings,
    WeightKind,
    read_settings,
)
from perpend._engine.system import NEARLY_DEPENDENT
from perpend._inference.collinearity import dependencies, near_dependencies, warn_nearly_dependent
from perpend._inference.covariance.classical import CovarianceKind
from perpend._inference.covariance.kinds import Cov, read_cov
from perpend._inference.estimate import OrdinaryEstimate
from perpend._inference.stacked import Outcome, StackedEstimates, check_nobs

#: The most coefficients of all groups together. Each stacked array then takes 1 GiB.
MAX_COEFFICIENTS = 2**27
#: `near_dependencies` finds nothing where the roots of the inflations add up to less than 1e4.
_HARMLESS_INFLATION = 1e8


def ols_by(
    formula: str,
    data: Any,
    by: Any,
    *,
    absorb: Any = None,
    weights: Any = None,
    weight_kind: WeightKind = "precision",
    sigma: float | None = None,
    cov: Cov = "classical",
    missing: Missing = "raise",
    collinear: Collinear = "drop",
    method: MethodName = "auto",
    rank_tol: float | None = None,
    threads: int | None = None,
    progress: bool = True,
) -> Fits:
    """Fit one model to each group of a table's rows.

    The columns are made once, so category levels and the state of transforms such as ``center``
    come from the whole table. A group that is too small or rank deficient gets a `Fits.status`,
    and stops no other.

    Parameters
    ----------
    formula, data
        As for `ols`. A dot leaves out the columns that `by` names. Of files, a LazyFrame or a Dask
        data frame, the columns that are used are loaded into memory.
    by
        The name of a column or a vector of labels. With a list of several, the keys are tuples.
    absorb, weights, weight_kind, sigma, cov, missing, collinear, method, rank_tol, threads
        As for `ols`, in each group. Absorbed effects or a robust `cov` take the groups one at a
        time, which is slower.
    progress
        Whether a long read of files shows a bar.

    Examples
    --------
    >>> import perpend
    >>> data = {"g": list("aaabbb"), "x": [1, 2, 3, 1, 2, 3], "y": [1, 3, 2, 5, 4, 1]}
    >>> fits = perpend.ols_by("y ~ x", data, by="g")
    >>> fits.keys, fits.coef[:, 1].tolist()
    (('a', 'b'), [0.5, -2.0])
    """
    settings = read_settings(method, rank_tol, threads, collinear, weight_kind, sigma)
    kind = read_cov(cov, settings.sigma)
    if not isinstance(formula, str):
        raise TypeError(f"formula must be text such as 'y ~ x', not {type(formula).__name__}")
    specification = specify(
        formula, data, weights, kind, missing=missing, progress=progress, absorb=absorb
    )
    roles = specification.roles._replace(by=label_variables(by, data, "by"))
    if not roles.by:
        raise InputError("by is empty: name at least one column, or use ols for a single fit")
    return with_table(
        specification._replace(roles=roles), settings, partial(_fit_groups, kind, settings)
    )


def _fit_groups(kind: CovarianceKind, settings: Settings, specification: Specification) -> Fits:
    observations, partition = observe_groups(specification)
    count, size = len(partition.keys), len(observations.encoding.names)
    if count * size > MAX_COEFFICIENTS:
        raise InputError(
            f"{count:,} groups of {size:,} columns give more than {MAX_COEFFICIENTS:,} "
            "coefficients: check that no identifier is used as a category, or split the table"
        )
    rows = rows_to_fit(observations, settings)
    solve = _solve_in_turn if rows.encoding.absorbed else _solve_together
    stack, fingerprints, least_independence = solve(rows, partition, settings)
    kind = kind.with_groupings(rows.groupings)
    groups = Groups(rows, settings, kind, stack, partition, fingerprints)
    _report(groups, least_independence)
    _hide_undetermined(groups)
    return Fits(groups, groups.errors())


@dataclass(frozen=True, eq=False)
class Groups(FitSet):
    """The groups of one table."""

    partition: Partition
    fingerprints: Sequence[int]

    @property
    def keys(self) -> tuple[Any, ...]:
        return self.partition.keys

    @property
    def key_names(self) -> tuple[str, ...]:
        return self.partition.names

    def describe(self) -> str:
        return f"{self.all_rows.encoding.formula} by {', '.join(self.key_names)}"

    def position(self, key: Any) -> int | None:
        if len(self.key_names) == 1 and isinstance(key, tuple) and len(key) == 1:
            (key,) = key
        parts = key if len(self.key_names) > 1 else (key,)
        if not isinstance(parts, tuple) or len(parts) != len(self.key_names):
            return None
        # Python takes the two readings of a repeated hour for equal.
        if key in self._positions and not any(getattr(part, "tzinfo", None) for part in parts):
            return self._positions[key]
        # A time is found by its instant, whatever its type or zone, and also by its text.
        own = []
        for part, (labels, index) in zip(parts, self._time_indexes, strict=True):
            (code,) = index.find([part])
            if code is None and getattr(part, "tzinfo", None):
                return None
            own.append(part if code is None else labels[code])
        return self._positions.get(tuple(own) if len(own) > 1 else own[0])

    def rows(self, position: int) -> Positions:
        """The rows of one group, incomplete ones included."""
        order, starts = self._sorted
        return order[starts[position] : starts[position + 1]].copy()

    def own_rows(self, position: int) -> MemoryRows:
        """A copy of one group's rows, which must be unchanged."""
        rows = self.all_rows.of(subset(self.all_rows.observations, self.rows(position)))
        check_unchanged(rows.fingerprint(), int(self.fingerprints[position]))
        return rows

    @lazy
    def _positions(self) -> dict[Any, int]:
        return {key: position for position, key in enumerate(self.keys)}

    @lazy
    def _time_indexes(self) -> list[tuple[list[Any], TimeIndex]]:
        parts = zip(*self.keys, strict=True) if len(self.key_names) > 1 else [self.keys]
        distinct = (list(dict.fromkeys(part)) for part in parts)
        return [(labels, TimeIndex(labels)) for labels in distinct]

    @lazy
    def _sorted(self) -> tuple[Positions, Positions]:
        return self.partition.sorted_rows()


class _Solutions(NamedTuple):
    """What solving tells of each group."""

    stack: StackedEstimates
    fingerprints: Sequence[int]
    least_independence: Floats


def _solve_together(rows: MemoryRows, partition: Partition, settings: Settings) -> _Solutions:
    found = rows.solve_groups(partition.codes, len(partition.keys), settings)
    counted = np.rint(found["weight_sum"]) if settings.frequency else found["num_rows"]
    check_nobs(counted.max())
    stack = StackedEstimates(
        found["outcome"],
        found["rank"],
        counted.astype(np.int64),
        found["coef"].T,
        found["unit_errors"].T,
        found["residual_norm"],
        found["explained_norm"],
        found["rounding_norm"],
        found["least_weight"] / found["greatest_weight"],
        np.zeros_like(found["rank"]),
    )
    return _Solutions(stack, found["fingerprint"], found["least_independence"])


def _solve_in_turn(rows: MemoryRows, partition: Partition, settings: Settings) -> _Solutions:
    """Solve groups with absorbed effects, each of which has a graph of its own."""
    # Found within a group, a bad value would be named by its row there.
    rows.check_values()
    count, (order, starts) = len(partition.keys), partition.sorted_rows()
    stack = StackedEstimates.unsolved(count, len(rows.encoding.names))
    fingerprints, least_independence = [0] * count, np.full(count, np.nan)
    for position, key in enumerate(partition.keys):
        own = rows.of(subset(rows.observations, order[starts[position] : starts[position + 1]]))
        if not has_observations(own):
            continue
        try:
            system = own.solve(settings)
        except OutOfRangeError:
            system = None
        except RankError as error:
            raise RankError(f"in the group {key!r}, {error}") from None
        if system is None or (system.extreme_weights and not system.accurate):
            outcome = Outcome.OUT_OF_RANGE if system is None else Outcome.EXTREME_WEIGHTS
            stack.outcome[position], stack.nobs[position] = outcome, _count(own, settings)
            continue
        stack.fill(OrdinaryEstimate(own, system, settings), np.array([position]))
        fingerprints[position] = system.model.fingerprint
        least_independence[position] = system.least_independence
    return _Solutions(stack, fingerprints, least_independence)


def _count(rows: MemoryRows, settings: Settings) -> float:
    """The number of observations in rows that have no solution."""
    if (weights := rows.weights()) is None:
        return rows.n_used
    return check_nobs(weights.sum() if settings.frequency else int(np.count_nonzero(weights)))


def _hide_undetermined(groups: Groups) -> None:
    stack = groups.stack
    if groups.settings.collinear != "min_norm":
        stack.coef[np.isnan(stack.unit_errors)] = np.nan
        return
    for position in np.flatnonzero(stack.deficient).tolist():
        stack.unit_errors[position] = groups.estimate(position).unit_errors


def _report(groups: Groups, least_independence: Floats) -> None:
    """Give each warning once, however many groups it concerns."""
    stack, collinear = groups.stack, groups.settings.collinear

    def where(flags: Flags) -> str:
        first = groups.keys[int(flags.argmax())]
        return f"in {np.count_nonzero(flags):,} of {len(flags):,} groups, the first being {first!r}"

    if collinear != "min_norm" and (deficient := stack.deficient).any():
        relations = "; ".join(dependencies(groups.estimate(int(deficient.argmax()))))
        found = f"the columns are dependent {where(deficient)}, where {relations}. "
        if collinear == "raise":
            raise RankError(f"{found}With collinear='drop', such groups only get a status")
        warn(f"{found}Such columns are left out, as NaN: see the status", CollinearityWarning)
    for position in _inflated(groups, stack.solved & (least_independence <= NEARLY_DEPENDENT)):
        if near := near_dependencies(groups.estimate(position)):
            where_found = f" in the group {groups.keys[position]!r}, and perhaps in later ones"
            warn_nearly_dependent(near[0], where_found)
            break
    if (inaccurate := stack.outcome == Outcome.INACCURATE).any():
        warn(
            f"the result may have fewer correct digits than promised {where(inaccurate)}: centre "
            "or drop some of the columns, or raise rank_tol",
            AccuracyWarning,
        )


def _inflated(groups: Groups, suspects: Flags) -> list[int]:
    """The suspect groups whose columns may be nearly dependent even once centred.

    An offset, as of a timestamp, makes every group a suspect, and solving each again is slow. A
    column's spread times its unit error is the root of its variance inflation, and the spread
    about any one of a group's rows is no less than that about its mean.
    """
    if not suspects.any():
        return []
    rows = groups.all_rows
    codes, weights = rows.take(groups.partition.codes), rows.weights()
    errors = np.nan_to_num(groups.stack.unit_errors)
    origins = np.zeros_like(errors)
    if rows.encoding.intercept or rows.encoding.absorbed:
        one_row_of = np.full(len(errors), rows.positions(slice(1))[0])
        one_row_of[codes] = rows.positions()
        origins = rows.design(one_row_of)
    inflation = np.zeros(len(errors))
    with np.errstate(over="ignore", invalid="ignore"):
        for part, design in rows.chunks():
            roots = (design - origins[codes[part]]) * errors[codes[part]]
            if weights is not None:
                roots *= np.sqrt(weights[part, None])
            np.add.at(inflation, codes[part], np.einsum("ij,ij->i", roots, roots))
        harmless = inflation * errors.shape[1] < _HARMLESS_INFLATION
    return [int(position) for position in np.flatnonzero(suspects & ~harmless)]
