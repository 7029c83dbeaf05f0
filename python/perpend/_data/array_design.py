"""Designs whose columns are given as they are: arrays, and tables without a formula."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from perpend._base.arrays import Numbers
from perpend._base.checks import is_several
from perpend._base.errors import InputError
from perpend._base.wording import listed
from perpend._data.columns import read_numbers
from perpend._data.effect_levels import EffectLevels
from perpend._data.frames import Frame, as_frame, as_new_frame, check_distinct
from perpend._data.label_columns import read_labels
from perpend._data.labels import LabelReader
from perpend._data.native import library_of
from perpend._data.observations import Encoding, Observations
from perpend._data.refusals import Subject
from perpend._data.row_mask import RowMask, keep_table, new_rows
from perpend._data.sparse import SparseRows, is_sparse, read_sparse
from perpend._data.specification import Specification, is_names
from perpend._data.terms import INTERCEPT, Term


@dataclass(frozen=True, eq=False)
class ArrayEncoding(Encoding):
    """Each column is a term. `named` says that the caller or a table chose the names."""

    named: bool

    def encode(
        self,
        new: Any,
        *,
        weights: Any = None,
        response: Any = None,
        label_reader: LabelReader = read_labels,
    ) -> Observations:
        """Match a table's columns by name, and an array's by position."""
        columns = self.names[self.intercept :]
        frame = as_new_frame(new)
        if frame is None and self.absorbed:
            needed = [*columns, *(name for each in self.absorbed for name in each.variables)]
            raise InputError(
                "the fit has absorbed effects, so new rows need their labels: pass a table or a "
                f"dict with the columns {listed(needed, 12)}"
            )
        if frame is None:
            matrix = _read_new_rows(new, len(columns))
            if matrix.shape[1:] != (len(columns),):
                raise InputError(
                    f"new has shape {matrix.shape}, but the fit has {len(columns)} columns: "
                    "pass one value for each, and none for the intercept"
                )
            rows = new_rows(_frame_of(new, matrix), weights)
            rows.include_matrix(columns, matrix)
            column_groups = [matrix]
        else:
            if not self.named and frame.names == tuple(map(str, range(len(columns)))):
                columns = frame.names
            rows = new_rows(frame, weights, self.absorbed, label_reader)
            column_groups = [rows.vector(name, name) for name in columns]
        several = len(self.response_names) > 1
        if response is True:
            if frame is None or not all(name in frame for name in self.response_names):
                wanted = ", ".join(map(repr, self.response_names))
                raise InputError(f"new has no column for the response {wanted}: pass y as well")
            response = self.response_names if several else self.response_names[0]
        values = None if response is None else _read_response(response, rows, several)[0]
        return rows.observations(column_groups, values, self)

    def to_dict(self) -> dict[str, Any]:
        """The encoding as strict JSON."""
        return {
            "formula": None,
            "columns": list(self.names[self.intercept :]),
            "intercept": self.intercept,
            "responses": list(self.response_names),
            "named": self.named,
            **self._saved_effects(),
        }


def array_encoding(
    columns: Sequence[str], intercept: bool, responses: Sequence[str], named: bool
) -> ArrayEncoding:
    """Make the encoding of these columns."""
    names = (INTERCEPT, *columns) if intercept else tuple(columns)
    if not names:
        raise InputError("X has no columns and there is no intercept, so there is nothing to fit")
    if intercept and INTERCEPT in columns:
        raise InputError(
            f"X has a column named {INTERCEPT!r}, and the fit adds its own: pass "
            "intercept=False, or rename the column"
        )
    check_distinct(names, "X")
    terms = tuple(
        Term(name, range(position, position + 1), frozenset([name]))
        for position, name in enumerate(columns, start=intercept)
    )
    return ArrayEncoding(names, intercept, tuple(responses), None, terms, named)


@lru_cache(maxsize=32)
def default_encoding(n_columns: int, intercept: bool, n_responses: int = 0) -> ArrayEncoding:
    """The encoding of unnamed columns and responses. `n_responses` is 0 for a vector."""
    responses = _numbered("y", n_responses) or ["y"]
    return array_encoding(_numbered("x", n_columns), intercept, responses, named=False)


def observe_arrays(
    specification: Specification, sets: tuple[EffectLevels, ...] = ()
) -> Observations:
    """Read an array or a table of numbers. `sets` are the levels of its effects, if known."""
    X, roles, intercept = specification.data, specification.roles, specification.intercept
    names, offset = specification.names, specification.offset
    table = as_frame(X, "X")
    if table is None:
        matrix = _read_matrix(X, offset or 0)
        frame = _frame_of(X, matrix)
        own = _own_name(X)
        columns = [own] if own else _numbered("x", matrix.shape[1])
    else:
        frame = table
        taken = set(roles.column_names())
        columns = [name for name in table.names if name not in taken]
    rows = RowMask.of(frame, specification)
    response, response_names = _read_response(roles.response, rows, specification.several_responses)
    shown = columns if names is None else _read_names(names, len(columns))
    if table is None:
        rows.include_matrix(shown, matrix)
        column_groups = [matrix] if columns else []
    else:
        column_groups = [rows.vector(name, name) for name in columns]
    if offset is None:
        rows.check_some()
    named = names is not None or table is not None or _own_name(X) is not None
    # The effects take the intercept's place, so with them the design may have no column.
    intercept = not shown if specification.absorbed else intercept
    if not named and response_names == ["y"]:
        encoding = default_encoding(len(shown), bool(intercept))
    else:
        encoding = array_encoding(shown, bool(intercept), response_names, named)
    observations = rows.observations(column_groups, response, encoding.absorbing(sets))
    return observations if table is None or offset is not None else keep_table(observations, table)


def _read_response(y: Any, rows: RowMask, several: bool) -> tuple[Numbers, list[str]]:
    y = y.toarray() if is_sparse(y) else y
    if several and is_names(y) and y[0] in rows.frame:
        return np.stack([rows.vector(name, name, is_response=True) for name in y]).T, list(y)
    if several and (table := as_frame(y, "y")) is not None and table.names:
        columns = [rows.vector(table[name], name, is_response=True) for name in table.names]
        return np.stack(columns).T, list(table.names)
    if several and not isinstance(y, str) and not library_of(y):
        y = read_numbers(rows.frame.pair(y, "y"), Subject("y", is_response=True), rows.offset)
        if y.ndim == 2 and y.shape[1]:
            names = _numbered("y", y.shape[1])
            rows.include_matrix(names, y)
            return y, names
    name = y if isinstance(y, str) else _own_name(y) or "y"
    return rows.vector(y, name, is_response=True), [name]


def _read_new_rows(new: Any, n_columns: int) -> Numbers | SparseRows:
    if is_sparse(new):
        return read_sparse(new.reshape(1, -1) if new.ndim == 1 < n_columns else new, "new")
    is_number = isinstance(new, int | float | np.number | np.bool_)
    return as_rows(read_numbers([new] if is_number else new, "new"), n_columns)


def as_rows(new: Numbers, n_columns: int) -> Numbers:
    """Rows to predict as a matrix. A vector is one row, unless the fit has one column."""
    if new.ndim == 1:
        return new[:, None] if n_columns == 1 else new[None, :]
    return new


def _read_matrix(X: Any, offset: int) -> Numbers | SparseRows:
    if is_sparse(X):
        return read_sparse(X, "X")
    matrix = read_numbers(X, "X", offset)
    if matrix.ndim not in (1, 2):
        raise InputError(f"X must have rows and columns, but has shape {matrix.shape}")
    return matrix[:, None] if matrix.ndim == 1 else matrix


def _frame_of(values: Any, matrix: Numbers | SparseRows) -> Frame:
    """A frame with the matrix's length and index, against which other vectors are checked."""
    frame = Frame({}, (), len(matrix))
    if library_of(values) and len(values) == len(matrix):
        frame.pair(values, "X")
    return frame


def _own_name(values: Any) -> str | None:
    name = getattr(values, "name", None)
    return name if isinstance(name, str) and name else None


def _read_names(names: Any, n_columns: int) -> list[str]:
    if isinstance(names, set) or not is_several(names):
        raise TypeError(f"names must be a list of column names, not {type(names).__name__}")
    given = [str(name) for name in names]
    if len(given) != n_columns:
        raise InputError(
            f"names has {len(given)} entries, but X has {n_columns} columns: give one for "
            "each, and none for the intercept"
        )
    return given


def _numbered(stem: str, count: int) -> list[str]:
    return [f"{stem}{position}" for position in range(count)]
