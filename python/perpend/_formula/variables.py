"""Reads the columns that a formula uses, each once, and builds the row mask from them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perpend._base.arrays import Numbers, Positions
from perpend._base.errors import InputError
from perpend._data.columns import Wording, as_numbers, read_column, time_error
from perpend._data.frames import Frame
from perpend._data.labels import Labels, as_array, as_vector, library_of, plain_column, read_labels
from perpend._data.observations import column_title
from perpend._data.places import RowError
from perpend._data.raw_columns import RawColumns
from perpend._data.row_mask import RowMask
from perpend._data.specification import Roles
from perpend._data.time_columns import read_times
from perpend._data.times import Times
from perpend._formula.parse import Factor
from perpend._formula.resolved import ResolvedFormula


class Variables:
    """The columns that some factors read from one table, and its complete rows.

    One `chunk` cannot tell if a text column holds numbers, so its counts go to `undecided`.
    """

    def __init__(
        self, resolved: ResolvedFormula, factors: Iterable[Factor], rows: RowMask, chunk: bool
    ) -> None:
        self.rows = rows
        self.numeric = dict(resolved.numeric)
        self.undecided: dict[str, Wording] = {}
        self.values: dict[str, Numbers | Labels | Times] = {}
        self.labels: dict[str, Labels] = {}
        self._chunk = chunk
        for factor in resolved.parsed.responses:
            if not factor.is_code:
                self.numeric.setdefault(factor.text, True)
        for factor in factors:
            self._read(factor, resolved.variables)
        self.used = rows.used()
        self.n_used = rows.frame.n_rows if self.used is None else len(self.used)

    @classmethod
    def of(
        cls, resolved: ResolvedFormula, raw_columns: RawColumns, n_rows: int, used: Positions | None
    ) -> "Variables":
        """Variables from columns that were read before, of which the `used` rows count."""
        rows = RowMask(Frame({}, (), n_rows), Roles(), "raise")
        variables = cls(resolved, (), rows, chunk=False)
        variables.values.update(raw_columns.values)
        variables.labels.update(raw_columns.labels)
        variables.used, variables.n_used = used, n_rows if used is None else len(used)
        return variables

    def _read(self, factor: Factor, variables: frozenset[str]) -> None:
        expression, rows = factor.expression, self.rows
        for name in expression.labels.values():
            if name not in self.labels:
                self.labels[name] = read_labels(rows.frame[name], column_title(name))
            rows.require(name, self.labels[name])
        for name in expression.values.values():
            if name not in variables:
                continue
            if name not in self.values:
                self.values[name] = self._column(name)
            values = self.values[name]
            if not factor.is_code and isinstance(values, Times):
                raise time_error(column_title(name))
            if not factor.is_code and isinstance(values, np.ndarray):
                rows.include(name, values)
            elif name not in expression.missing_allowed:
                rows.require(name, values)

    def _column(self, name: str) -> Numbers | Labels | Times:
        native, title, offset = self.rows.frame[name], column_title(name), self.rows.offset
        native = plain_column(native) if library_of(native) else as_array(native, title)
        if (times := read_times(native)) is not None:
            self.numeric[name] = False
            return times
        if self.numeric.get(name) is False:
            return read_labels(native, title)
        column = read_column(native, title)
        if not isinstance(column, Labels):
            self.numeric[name] = True
            return as_vector(column, title)
        if name not in self.numeric:
            if column.declared:
                self.numeric[name] = False
            elif self._chunk:
                self.undecided[name] = Wording.of(column, title, offset)
            else:
                self.numeric[name] = Wording.of(column, title, offset).is_numeric(title)
        return as_numbers(column, title, offset) if self.numeric.get(name) else column

    def not_finite(self, factor: Factor, used_row: int) -> InputError:
        """The error for a computed value that is undefined or infinite."""
        row = used_row if self.used is None else int(self.used[used_row])
        shown = [
            f"{name} = {values[row]:.15g}"
            for name in factor.expression.names
            if isinstance(values := self.values.get(name), np.ndarray)
        ]
        where = f", where {', '.join(shown)}" if shown else ""
        return RowError(
            f"the term {factor.text!r} is undefined or infinite in",
            row + self.rows.offset,
            f"{where}: correct or remove the row, or change the term",
        )


def objects(labels: Labels) -> NDArray[Any]:
    """Labels as an array that code can compute with."""
    if all(isinstance(level, int | float) for level in labels.levels):
        return np.array([*labels.levels, np.nan]).take(labels.codes)
    return np.fromiter([*labels.levels, None], dtype=object).take(labels.codes)
