"""One model for each group of rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perpend._api.label_arguments import label_variables
from perpend._api.many.faults import HARMLESS_INFLATION, report_dependence, settle_accuracy
from perpend._api.many.fits import Fits
from perpend._api.many.group_solutions import solve_groups
from perpend._api.many.partition import Partition, key_parts, observe_groups, partition_of, subset
from perpend._api.many.row_fits import Coefficients, RowFits
from perpend._api.pipeline import specify
from perpend._base.arrays import Flags, Positions
from perpend._base.checks import is_hashable
from perpend._base.errors import InputError
from perpend._base.frozen import lazy
from perpend._data.counted_rows import CountedRows
from perpend._data.frames import Frame
from perpend._data.known_errors import weighting
from perpend._data.level_matching import UNSEEN, match_levels, number_of
from perpend._data.places import RowError
from perpend._data.specification import Specification
from perpend._data.spelt_times import TimeIndex
from perpend._engine.fingerprints import check_unchanged
from perpend._engine.reading import with_table
from perpend._engine.rows import MemoryRows, rows_to_fit
from perpend._engine.settings import (
    Collinear,
    MethodName,
    Missing,
    Settings,
    WeightKind,
    read_settings,
)
from perpend._engine.system import NEARLY_DEPENDENT
from perpend._formula.by_group import lacked_columns, learn_alone, share_design
from perpend._inference.covariance.classical import CovarianceKind
from perpend._inference.covariance.kinds import Cov, read_cov
from perpend._table.row_labels import quoted_key

#: The most coefficients of all groups together. Each stacked array then takes 1 GiB.
MAX_COEFFICIENTS = 2**27


def ols_by(
    formula: str,
    data: Any,
    by: Any,
    *,
    absorb: Any = None,
    weights: Any = None,
    weight_kind: WeightKind = "precision",
    sigma: Any = None,
    cov: Cov = "classical",
    missing: Missing = "raise",
    collinear: Collinear = "drop",
    method: MethodName = "auto",
    rank_tol: float | None = None,
    threads: int | None = None,
    progress: bool = True,
) -> Fits:
    """Fit one model to each group of a table's rows.

    ``fits[key]`` is `ols` on that group's rows alone, with its own levels and its own state of
    transforms such as ``center``. The stacked arrays have the columns of the whole table, and NaN
    where a group lacks a level that one needs, such as the baseline. A group that is too small or
    rank deficient gets a `Fits.status`, and stops no other.

    Parameters
    ----------
    formula, data
        As for `ols`. A dot leaves out the columns that `by` names. Of files, a LazyFrame or a Dask
        data frame, the columns that are used are loaded into memory.
    by
        The name of a column or a vector of labels. With a list of several, the keys are tuples.
    absorb, weights, weight_kind, sigma, cov, missing, collinear, method, rank_tol, threads
        As for `ols`, in each group. Absorbed effects, a robust `cov` and transforms that learn from
        the rows take the groups one at a time, which is slower.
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
    weights, sigma, source = weighting(weights, sigma)
    settings = read_settings(method, rank_tol, threads, collinear, weight_kind, sigma, source)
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
    observations, differs, alone = share_design(observations, partition.codes, count)
    rows = rows_to_fit(observations, settings)
    # Each group's absorbed effects have a graph of their own.
    alone |= bool(rows.encoding.absorbed)
    stack, fingerprints, least_independence = solve_groups(
        rows, partition, differs, alone, settings
    )
    kind = kind.with_groupings(rows.groupings)
    groups = Groups(rows, settings, kind, stack, partition, fingerprints, differs, alone)
    suspects = stack.solved & (least_independence <= NEARLY_DEPENDENT)
    report_dependence(groups, stack.deficient, _inflated(groups, suspects))
    stack.coef[np.isnan(stack.unit_errors)] = np.nan
    settle_accuracy(groups)
    return Fits(groups, groups.without_inestimable(groups.errors()))


@dataclass(frozen=True, eq=False)
class Groups(RowFits):
    """The groups of one table."""

    partition: Partition
    fingerprints: NDArray[np.uint64]
    #: The groups with an encoding of their own, and those that were solved on their own design.
    differs: Flags
    alone: Flags

    noun = "group"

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
        if (
            not isinstance(parts, tuple)
            or len(parts) != len(self.key_names)
            or not is_hashable(key)
        ):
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

    def lacked_columns(self) -> Flags | None:
        """For each group, the columns of the levels that it lacks or takes as its baseline."""
        if not self.differs.any():
            return None
        lacked = lacked_columns(self.all_rows.observations, self.partition.codes, len(self.differs))
        return lacked & self.stack.solved[:, None] & np.isnan(self.stack.coef)

    def own_rows(self, position: int) -> MemoryRows:
        """A copy of one group's rows, which must be unchanged, in the group's own encoding."""
        own = solved = subset(self.all_rows.observations, self.rows(position))
        if self.differs[position]:
            try:
                own = learn_alone(own)
            except InputError as error:
                raise InputError(
                    f"there is no fit for {quoted_key(self.keys[position])}, because among its "
                    f"rows {error}"
                ) from error
            # The shared design is built again, since its products do not show a later edit.
            one_group = np.zeros(own.n_rows, np.int32)
            solved = own if self.alone[position] else share_design(solved, one_group, 1)[0]
        check_unchanged(self.all_rows.of(solved).fingerprint(), int(self.fingerprints[position]))
        return self.all_rows.of(own)

    def fit_of_row(self) -> Positions:
        return self.partition.codes.astype(np.int64)

    def fit_of_new_row(self, frame: Frame, keys: Any) -> Positions:
        names = self.key_names
        if keys is None and (lacking := [name for name in names if name not in frame]):
            raise InputError(
                f"new has no column {lacking[0]!r} to say which group predicts each row: add it, "
                "or pass the labels as keys"
            )
        if keys is not None and (position := self._position_of_one(keys, frame)) is not None:
            return np.full(frame.n_rows, position)
        given = names if keys is None else label_variables(keys, frame.native, "keys")
        if len(given) != len(names):
            raise InputError(f"keys needs a vector for each of {', '.join(names)}")
        partition = partition_of(frame, names, given)
        positions = [self.position(key) for key in partition.keys]
        if None in positions:
            positions = [self.position(key) for key in self._respelt(partition.keys)]
        if None in positions:
            code = positions.index(None)
            raise RowError(
                f"there is no group {quoted_key(partition.keys[code])}, which is that of",
                int((partition.codes == code).argmax()),
                " of new: leave such rows out",
            )
        return np.array([*positions, -1], np.int64)[partition.codes]

    def _respelt(self, keys: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
        """The keys, with each label in the form that the groups have, as 7 for "7"."""
        parts = []
        for part, (own, _) in zip(key_parts(keys, self.key_names), self._time_indexes, strict=True):
            pairs = zip(part, match_levels(own, part, None), strict=True)
            # Times are left to `position`, which tells the readings of a repeated hour apart.
            parts.append([v if k == UNSEEN or number_of(v) is None else own[k] for v, k in pairs])
        return zip(*parts, strict=True)

    def presence(self, chosen: Positions, cells: Positions, n_cells: int) -> Flags:
        observations = self.all_rows.observations
        counted = CountedRows.of(observations.used, observations.weights, False).positions
        rows = slice(None) if counted is None else counted
        present = np.zeros((len(self.keys), n_cells), bool)
        present[self.partition.codes[rows], cells[rows]] = True
        return present[chosen]

    def solved_alone(self) -> Flags:
        return self.alone

    def encoded_alone(self) -> Flags:
        return self.alone | self.differs

    def solve_again(self) -> Coefficients:
        settings = self.settings._replace(collinear="drop")
        found = self.all_rows.solve_groups(self.partition.codes, len(self.keys), settings)
        changed = (found["fingerprint"] != self.fingerprints) & ~self.alone
        check_unchanged(int(changed.sum()), 0)
        return found["coef"], found["remainders"]

    def _position_of_one(self, keys: Any, frame: Frame) -> int | None:
        """The position of the group, if `keys` is one key rather than a vector of them."""
        is_column = isinstance(keys, str) and keys in frame
        parts = keys if isinstance(keys, tuple) else (keys,)
        if is_column or any(isinstance(part, list) or np.ndim(part) for part in parts):
            return None
        if (position := self.position(keys)) is None:
            raise InputError(f"keys is {keys!r}, which is no group and no column of new")
        return position

    @lazy
    def _positions(self) -> dict[Any, int]:
        return {key: position for position, key in enumerate(self.keys)}

    @lazy
    def _time_indexes(self) -> list[tuple[list[Any], TimeIndex]]:
        distinct = (list(dict.fromkeys(part)) for part in key_parts(self.keys, self.key_names))
        return [(labels, TimeIndex(labels)) for labels in distinct]

    @lazy
    def _sorted(self) -> tuple[Positions, Positions]:
        return self.partition.sorted_rows()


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
        harmless = inflation * errors.shape[1] < HARMLESS_INFLATION
    return [
        int(position)
        for position in np.flatnonzero(suspects & (~harmless | groups.differs & groups.alone))
    ]
