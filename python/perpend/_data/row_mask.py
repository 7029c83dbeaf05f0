"""The one row mask that the design, the response, the weights and the labels share."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from perpend._base.arrays import Flags, Numbers, Positions
from perpend._base.errors import InputError
from perpend._data.column_groups import ColumnGroup
from perpend._data.columns import read_numbers
from perpend._data.frames import Frame
from perpend._data.label_columns import read_labels
from perpend._data.labels import Grouping, Labels, as_vector, group_rows
from perpend._data.observations import (
    Encoding,
    Observations,
    Origin,
    bad_value,
    column_title,
    label_name,
)
from perpend._data.refusals import Subject
from perpend._data.specification import Roles
from perpend._data.spelt_times import one_label_per_instant
from perpend._data.times import Times


class RowMask:
    """Collects the missing values of every variable, starting with the weights and labels."""

    def __init__(self, frame: Frame, roles: Roles, missing: str, offset: int | None = None) -> None:
        if missing not in ("raise", "drop"):
            raise InputError(f"missing must be 'raise' or 'drop', not {missing!r}")
        self.frame = frame
        self.offset = offset or 0
        weights = roles.weights
        self._drop = missing == "drop"
        self._incomplete: Flags | None = None
        self._dropped: dict[str, Flags] = {}
        self._weights_title = column_title(weights) if isinstance(weights, str) else "weights"
        self._weights = None if weights is None else self.vector(weights, "weights")
        self._labels = []
        for position, (role, values) in enumerate(roles.labels()):
            name = label_name(values, position)
            labels = read_labels(frame.pair(values, name), column_title(name))
            self.require(name, labels)
            # The labels of groups become keys, which are named once the whole column is known.
            merged = labels if role == "by" else one_label_per_instant(labels)
            self._labels.append((role, name, merged))

    def vector(self, values: Any, argument: str, is_response: bool = False) -> Numbers:
        """Read one more column of numbers, which is given by name or as a vector."""
        name = values if isinstance(values, str) else argument
        title = column_title(name) if isinstance(values, str) else argument
        subject = Subject(title, values if isinstance(values, str) else None, is_response)
        numbers = read_numbers(self.frame.pair(values, argument), subject, self.offset)
        numbers = as_vector(numbers, title)
        self.include(name, numbers)
        return numbers

    def include(self, name: str, values: Numbers) -> None:
        """Drop rows with NaN under missing="drop". Otherwise the core finds and refuses them."""
        if self._drop:
            self.require(name, values)

    def include_matrix(self, names: Sequence[str], matrix: Numbers) -> None:
        """`include` each column of a matrix."""
        if self._drop and _has_nan(matrix):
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
        self._dropped[name] = self._dropped.get(name, False) | lacking
        self._incomplete = lacking if self._incomplete is None else self._incomplete | lacking

    def used(self) -> Positions | None:
        """The complete rows, or None if all are."""
        return None if self._incomplete is None else np.flatnonzero(~self._incomplete)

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
            groupings[role] = (*groupings.get(role, ()), group_rows(name, labels, used))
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


def new_rows(frame: Frame, weights: Any) -> RowMask:
    """Rows to predict, of which incomplete ones are left out. One weight may serve for all."""
    if isinstance(weights, int | float | np.number):
        weights = np.full(frame.n_rows, weights)
    return RowMask(frame, Roles(None, weights), "drop")


def keep_table(observations: Observations, frame: Frame) -> Observations:
    """Attach a snapshot of the table, so that labels can be chosen by name after the fit."""
    return observations._replace(origin=observations.origin._replace(table=frame.snapshot()))


def _has_nan(values: Numbers) -> bool:
    # The minimum is NaN if any value is, and unlike isnan it allocates no large array.
    return values.dtype.kind == "f" and bool(np.isnan(values.min(initial=0)))
