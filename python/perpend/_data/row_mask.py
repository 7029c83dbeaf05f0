"""The one row mask that the design, the response, the weights and the labels share."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from perpend._base.arrays import Flags, Numbers, Positions
from perpend._base.errors import InputError
from perpend._data.column_groups import ColumnGroup
from perpend._data.columns import read_numbers
from perpend._data.counted_rows import CountedRows
from perpend._data.effect_levels import EffectColumn, EffectLevels, VariableLevels
from perpend._data.frames import Frame
from perpend._data.known_errors import NewErrors
from perpend._data.label_columns import read_labels
from perpend._data.labels import Grouping, LabelReader, Labels, group_rows
from perpend._data.native import as_vector
from perpend._data.observations import (
    Encoding,
    Observations,
    Origin,
    bad_value,
    column_title,
    label_name,
)
from perpend._data.refusals import Subject
from perpend._data.sparse import SparseRows
from perpend._data.specification import AbsorbedTerm, Roles, Specification
from perpend._data.spelt_times import one_label_per_instant
from perpend._data.times import Times


class RowMask:
    """Collects the missing values of every variable, starting with the weights and labels."""

    #: Whether the rows are to be fitted. The weights of rows to predict remove no row.
    fitting = False
    #: Whether the weights count repeats.
    frequency = False
    _unencoded: Flags | None = None

    def __init__(
        self,
        frame: Frame,
        roles: Roles,
        missing: str,
        offset: int | None = None,
        absorbed: tuple[AbsorbedTerm, ...] = (),
        label_reader: LabelReader = read_labels,
        weights_name: str = "weights",
    ) -> None:
        self.frame = frame
        self.offset = offset or 0
        self._whole = offset is None
        weights = roles.weights
        self._drop = missing == "drop"
        self._incomplete: Flags | None = None
        self._dropped: dict[str, Flags] = {}
        self._weights_title = column_title(weights) if isinstance(weights, str) else weights_name
        self._weights = None if weights is None else self.vector(weights, weights_name)
        self._label_reader = label_reader
        self._label_columns: dict[str, Labels] = {}
        self._labels = []
        for position, (role, values) in enumerate(roles.labels()):
            name = label_name(values, position, role)
            if role == "by":
                # The labels of groups become keys, which are named once the whole column is known.
                labels = read_labels(frame.pair(values, name), column_title(name))
                self.require(name, labels)
            else:
                labels = one_label_per_instant(self._read_labels(values, name))
            self._labels.append((role, name, labels))
        self._absorbed = absorbed
        if absorbed:
            self._read_effects(roles)

    @classmethod
    def of(cls, frame: Frame, specification: Specification) -> "RowMask":
        """The mask of a specification's rows, which `frame` views."""
        roles, missing = specification.roles, specification.missing
        absorbed, label_reader = specification.absorbed, specification.label_reader
        offset, weights_name = specification.offset, specification.weights_name
        mask = cls(frame, roles, missing, offset, absorbed, label_reader, weights_name)
        mask.fitting, mask.frequency = True, specification.frequency
        return mask

    def _read_labels(self, values: Any, name: str) -> Labels:
        """Read the labels of effects or clusters. A column that serves as both is read once."""
        if isinstance(values, str) and values in self._label_columns:
            return self._label_columns[values]
        labels = self._label_reader(self.frame.pair(values, name), column_title(name))
        self.require(name, labels)
        if isinstance(values, str):
            self._label_columns[values] = labels
        return labels

    def _read_effects(self, roles: Roles) -> None:
        # A vector is a set by itself, and takes the name of that set.
        set_names = {term.labels[0]: term.name for term in self._absorbed}
        self._effects: list[tuple[str, Labels]] = []
        for position, values in enumerate(roles.effects):
            name = values if isinstance(values, str) else set_names[position]
            self._effects.append((name, self._read_labels(values, name)))
        self._slopes = [(t, self.vector(t, t, is_effect_slope=True)) for t in roles.effect_slopes]

    def _code_effects(
        self, fitted: tuple[EffectLevels, ...], used: Positions | None
    ) -> tuple[tuple[EffectLevels, ...], tuple[EffectColumn, ...]]:
        """Code each set by its `fitted` levels or, if there are none, by those of these rows."""
        for name, values in self._slopes:
            if not np.isfinite(values).all():
                rows = np.flatnonzero(~np.isfinite(values))
                for row in (rows if used is None else np.intersect1d(rows, used))[:1].tolist():
                    raise bad_value(column_title(name), float(values[row]), row + self.offset)
        unknown = [] if fitted else self._effects
        learnt = [VariableLevels.learn(name, labels, self._whole) for name, labels in unknown]
        sets, columns = [], []
        for position, term in enumerate(self._absorbed):
            if fitted:
                levels = fitted[position]
                codes = levels.code([self._effects[i][1] for i in term.labels], used, self.offset)
            else:
                levels, codes = EffectLevels.learn(
                    term.name,
                    [self._effects[i][0] for i in term.labels],
                    [self._slopes[i][0] for i in term.slopes],
                    [learnt[i] for i in term.labels],
                    self._label_reader,
                )
            slopes = tuple(self._slopes[i][1] for i in term.slopes)
            sets.append(levels)
            columns.append(EffectColumn(codes, levels.num_levels, slopes))
        return tuple(sets), tuple(columns)

    def vector(
        self,
        values: Any,
        argument: str,
        is_response: bool = False,
        *,
        is_effect_slope: bool = False,
    ) -> Numbers:
        """Read one more column of numbers, which is given by name or as a vector."""
        column = values if isinstance(values, str) else None
        name = argument if column is None else column
        if column is None or (numbers := self.frame.floats(column)) is None:
            title = argument if column is None else column_title(name)
            subject = Subject(title, column, is_response, is_effect_slope)
            given = self.frame.pair(values, argument)
            numbers = as_vector(read_numbers(given, subject, self.offset), title)
        self.include(name, numbers)
        return numbers

    def include(self, name: str, values: Numbers) -> None:
        """Drop rows with NaN under missing="drop". Otherwise the core finds and refuses them."""
        if self._drop:
            self.require(name, values)

    def include_matrix(self, names: Sequence[str], matrix: Numbers | SparseRows) -> None:
        """`include` each column of a matrix. A vector is one column."""
        if not self._drop:
            return
        if isinstance(matrix, SparseRows):
            for column, lacking in matrix.missing_by_column():
                self._drop_lacking(names[column], lacking)
        elif _has_nan(matrix):
            matrix = matrix.reshape(len(matrix), -1)
            for column in np.flatnonzero(np.isnan(matrix.min(axis=0))).tolist():
                self.require(names[column], matrix[:, column])

    def require(self, name: str, values: Numbers | Labels | Times) -> None:
        """Drop or refuse the rows in which a variable is missing."""
        if isinstance(values, Labels):
            if values.codes.min(initial=0) >= 0:
                return
            lacking = values.codes < 0
        elif isinstance(values, Times):
            if not values.missing.any():
                return
            lacking = values.missing
        elif _has_nan(values):
            lacking = np.isnan(values)
        else:
            return
        if not self._drop:
            raise bad_value(column_title(name), np.nan, int(lacking.argmax()) + self.offset)
        self._drop_lacking(name, lacking)

    def _drop_lacking(self, name: str, lacking: Flags) -> None:
        self._dropped[name] = self._dropped.get(name, False) | lacking
        self._exclude(lacking)

    def _exclude(self, rows: Flags) -> None:
        self._incomplete = rows if self._incomplete is None else self._incomplete | rows

    def used(self) -> Positions | None:
        """The complete rows, or None if all are."""
        return None if self._incomplete is None else np.flatnonzero(~self._incomplete)

    def counted(self, used: Positions | None) -> CountedRows:
        """Those of the `used` rows from which a formula learns."""
        counted = CountedRows.of(used, self._weights if self.fitting else None, self.frequency)
        if self._whole and counted.among_used is not None and not len(counted.among_used):
            return CountedRows(used)  # The fit will say that no weight is positive.
        return counted

    def leave_out(self, unencoded: Flags) -> None:
        """Leave out rows of weight 0 that the model cannot encode. They do not count as dropped."""
        if self._incomplete is not None:
            unencoded = unencoded & ~self._incomplete
        if unencoded.any():
            self._unencoded = unencoded if self._unencoded is None else self._unencoded | unencoded
            self._exclude(unencoded)

    def dropped(self) -> tuple[tuple[str, int], ...]:
        """How many rows lack each variable."""
        return tuple((name, int(np.count_nonzero(rows))) for name, rows in self._dropped.items())

    def check_some(self) -> None:
        """Refuse to fit no rows."""
        if self.frame.n_rows == 0 or (self._incomplete is not None and self._incomplete.all()):
            raise nothing_to_fit(self.frame.n_rows, self.dropped())

    def observations(
        self,
        column_groups: Sequence[ColumnGroup],
        response: Numbers | None,
        encoding: Encoding,
        products: dict[str, dict[str, Numbers]] | None = None,
    ) -> Observations:
        """Combine a design and a response with the weights, labels and complete rows."""
        used, n_rows = self.used(), self.frame.n_rows
        groupings: dict[str, tuple[Grouping, ...]] = {}
        for role, name, labels in self._labels:
            if role == "by":
                grouping = group_rows(name, labels, used)
            else:
                grouping = Grouping(name, labels.codes, labels.levels)
            groupings[role] = (*groupings.get(role, ()), grouping)
        effects: tuple[EffectColumn, ...] = ()
        if self._absorbed:
            sets, effects = self._code_effects(encoding.absorbed, used)
            encoding = encoding if encoding.absorbed else encoding.absorbing(sets)
        return Observations(
            tuple(column_groups),
            np.broadcast_to(0.0, n_rows) if response is None else response,
            self._weights,
            n_rows,
            encoding,
            used,
            self.dropped(),
            groupings,
            Origin(self.frame.index, None, self.offset, products or {}, self._weights_title),
            effects,
            unencoded=None if self._unencoded is None else np.flatnonzero(self._unencoded),
        )


def nothing_to_fit(n_rows: int, dropped: Iterable[tuple[str, int]]) -> InputError:
    """The error for data without a complete row."""
    if n_rows == 0:
        return InputError("the data have no rows: a fit needs at least one")
    counts = ", ".join(f"{name!r} in {count}" for name, count in dropped)
    return InputError(
        f"all {n_rows} rows have a missing value ({counts}): fill them in, or leave the emptiest "
        "columns out"
    )


def new_rows(
    frame: Frame,
    weights: Any,
    absorbed: Sequence[EffectLevels] = (),
    label_reader: LabelReader = read_labels,
) -> RowMask:
    """Rows to predict, of which incomplete ones are left out. One weight may serve for all."""
    weights, name = (
        (weights.values, "sigma") if type(weights) is NewErrors else (weights, "weights")
    )
    if isinstance(weights, int | float | np.number):
        weights = np.full(frame.n_rows, weights)
    if not absorbed:
        return RowMask(frame, Roles(None, weights), "drop", weights_name=name)
    labels = tuple(dict.fromkeys(name for each in absorbed for name in each.variables))
    slopes = tuple(dict.fromkeys(name for each in absorbed for name in each.slopes))
    terms = tuple(
        AbsorbedTerm(
            each.name,
            tuple(map(labels.index, each.variables)),
            tuple(map(slopes.index, each.slopes)),
        )
        for each in absorbed
    )
    roles = Roles(None, weights, effects=labels, effect_slopes=slopes)
    return RowMask(frame, roles, "drop", None, terms, label_reader, name)


def keep_table(observations: Observations, frame: Frame) -> Observations:
    """Attach a snapshot of the table, so that labels can be chosen by name after the fit."""
    return observations._replace(origin=observations.origin._replace(table=frame.snapshot()))


def _has_nan(values: Numbers) -> bool:
    # The minimum is NaN if any value is, and unlike isnan it allocates no large array.
    return values.dtype.kind == "f" and bool(np.isnan(values.min(initial=0)))
