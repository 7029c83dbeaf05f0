"""Reads the columns that a formula uses, each once, and builds the row mask from them."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from perpend._base.arrays import Numbers, Positions
from perpend._base.errors import InputError
from perpend._data import refusals
from perpend._data.census import Census, Form
from perpend._data.columns import as_numbers, read_typed
from perpend._data.counted_rows import CountedRows
from perpend._data.frames import Frame
from perpend._data.label_columns import read_labels
from perpend._data.labels import Labels
from perpend._data.native import as_vector
from perpend._data.observations import Observations, column_title
from perpend._data.places import RowError
from perpend._data.raw_columns import RawColumns
from perpend._data.refusals import Subject
from perpend._data.row_mask import RowMask
from perpend._data.specification import Roles
from perpend._data.spelt_times import spelt_times
from perpend._data.times import TimeKind, Times
from perpend._formula.expressions import Expression
from perpend._formula.parse import Factor
from perpend._formula.resolved import ResolvedFormula


class Variables:
    """The columns that some factors read from one table, and its complete rows.

    One `chunk` is too little to tell what a text column holds, so its census goes to `undecided`.
    In the columns `with_blanks`, blank text is a label and not a missing value.
    """

    def __init__(
        self,
        resolved: ResolvedFormula,
        factors: Iterable[Factor],
        rows: RowMask,
        chunk: bool,
        with_blanks: Collection[str] = (),
    ) -> None:
        self.rows = rows
        self.numeric = dict(resolved.numeric)
        self.times = dict(resolved.times)
        self.undecided: dict[str, Census] = {}
        self.values: dict[str, Numbers | Labels | Times] = {}
        self.labels: dict[str, Labels] = {}
        self._resolved = resolved
        self._chunk = chunk
        self._with_blanks = with_blanks
        self._responses = {f.text for f in resolved.parsed.responses if not f.is_code}
        for name in self._responses:
            self.numeric.setdefault(name, True)
        for factor in factors:
            if factor.is_code:
                self._read_inputs(factor.expression)
            elif factor.text in resolved.variables:
                self._read_bare(factor.text)
        self._note_label_types(resolved.parsed.factors)
        used = rows.used()
        self._use(used, rows.counted(used))

    @classmethod
    def of(
        cls, resolved: ResolvedFormula, observations: Observations, used: Positions | None
    ) -> "Variables":
        """Variables from the raw columns of some observations, on the `used` rows."""
        raw_columns = observations.origin.raw_columns
        assert raw_columns is not None
        variables = cls.given(resolved, raw_columns, observations.n_rows)
        variables._use(used, CountedRows.of(used, observations.weights, raw_columns.frequency))
        return variables

    @classmethod
    def given(cls, resolved: ResolvedFormula, columns: RawColumns, n_rows: int) -> "Variables":
        """Variables from columns that are already read, on all of their rows."""
        rows = RowMask(Frame({}, (), n_rows), Roles(), "raise")
        rows.frequency = columns.frequency
        variables = cls(resolved, (), rows, chunk=False)
        variables.values.update(columns.values)
        variables.labels.update(columns.labels)
        return variables

    @classmethod
    def read_values(
        cls, resolved: ResolvedFormula, name: str, values: Sequence[Any]
    ) -> Numbers | Labels | Times:
        """Read some values of one variable as the fit read its column."""
        frame = Frame({name: list(values)}, (name,), len(values))
        return cls(resolved, (), RowMask(frame, Roles(), "raise"), chunk=False)._column(name)

    def _use(self, used: Positions | None, counted: CountedRows) -> None:
        self.used, self.counted = used, counted
        self.n_used = self.rows.frame.n_rows if used is None else len(used)
        self.n_counted = self.n_used if counted.among_used is None else len(counted.among_used)

    def _read_bare(self, name: str) -> None:
        """Read a column that is a factor by itself. The core finds any NaN in its numbers."""
        if isinstance(values := self._values(name), np.ndarray):
            self.rows.include(name, values)
        elif isinstance(values, Times):
            raise refusals.bare_times(self._subject(name))
        else:
            self.rows.require(name, values)

    def _read_inputs(self, expression: Expression) -> None:
        """Read the columns of some code. Gaps are found now, since code could hide a NaN."""
        for name in expression.labels.values():
            if name not in self.labels:
                self.labels[name] = self._read_labels(name)
            self.rows.require(name, self.labels[name])
        for name in expression.values.values():
            if name in self._resolved.variables:
                values = self._values(name)
                if name not in expression.missing_allowed:
                    self.rows.require(name, values)

    def _values(self, name: str) -> Numbers | Labels | Times:
        if name not in self.values:
            self.values[name] = self._column(name)
        return self.values[name]

    def _note_label_types(self, factors: Iterable[Factor]) -> None:
        """Note whether each column of labels holds numbers or text, since a CSV does not say."""
        if not self.labels:
            return
        as_values = {name for factor in factors for name in factor.expression.values.values()}
        for name, labels in self.labels.items():
            first = next(iter(labels.levels), None)
            if name not in as_values and isinstance(first, str | int | float):
                self.numeric.setdefault(name, not isinstance(first, str))

    def _subject(self, name: str) -> Subject:
        return Subject(column_title(name), name, name in self._responses)

    def _read_labels(self, name: str) -> Labels:
        return read_labels(self.rows.frame[name], column_title(name), name in self._with_blanks)

    def _column(self, name: str) -> Numbers | Labels | Times:
        if self.numeric.get(name) is False and name not in self.times:
            return self._read_labels(name)
        if name not in self.times and (floats := self.rows.frame.floats(name)) is not None:
            self.numeric[name] = True
            return floats
        subject, offset = self._subject(name), self.rows.offset
        column = read_typed(self.rows.frame[name], subject)
        if name not in self.numeric:
            self._classify(name, column)
        if name in self.times:
            return _as_times(column, self.times[name], subject, offset)
        if isinstance(column, Times):
            raise refusals.bare_times(subject)
        if not isinstance(column, Labels):
            return as_vector(column, subject.title)
        if self.numeric.get(name):
            # Release 0.2 fitted a response such as "007" as numbers.
            refuse_codes = subject.is_response and not self._resolved.parsed.rules
            return as_numbers(column, subject, offset, refuse_codes=refuse_codes)
        return column

    def _classify(self, name: str, column: Numbers | Labels | Times) -> None:
        if isinstance(column, Times):
            self.numeric[name], self.times[name] = False, TimeKind(column.is_duration, column.zone)
        elif not isinstance(column, Labels) or column.declared:
            self.numeric[name] = not isinstance(column, Labels)
        elif self._chunk:
            self.undecided[name] = Census.of(column, self.rows.offset)
        else:
            census = Census.of(column, self.rows.offset)
            decide(self._resolved, name, census, self.numeric, self.times)

    def as_numbers(self, names: Iterable[str]) -> dict[str, Numbers]:
        """Some columns that were read, with times in seconds."""
        found, bare = {}, {f.text for f in self._resolved.parsed.factors if not f.is_code}
        for name in names:
            if isinstance(column := self.values.get(name), Times):
                seconds = column.seconds + 1e-9 * column.nanoseconds
                found[name] = np.where(column.missing, np.nan, seconds)
            elif isinstance(column, np.ndarray):
                # A transform's input is copied, because no later pass would notice an edit to it.
                found[name] = np.asarray(column) if name in bare else np.array(column)
        return found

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


def decide(
    resolved: ResolvedFormula,
    name: str,
    census: Census,
    numeric: dict[str, bool],
    times: dict[str, TimeKind],
) -> None:
    """Record in `numeric` and `times` what a whole column holds, unless its type has settled it."""
    if census.rows[Form.DATE] and not census.rows[Form.NUMBER] and resolved.parses_itself(name):
        numeric.setdefault(name, False)
        return
    verdict = census.verdict(Subject(column_title(name), name))
    if name not in numeric:
        numeric[name] = verdict == "numbers"
        if isinstance(verdict, TimeKind):
            times[name] = verdict


def _as_times(
    column: Numbers | Labels | Times, kind: TimeKind, subject: Subject, offset: int
) -> Times:
    if isinstance(column, Labels):
        column = spelt_times(column, subject, offset, kind.day_first)
    elif not isinstance(column, Times):
        # Tables give a column with no values a numeric type.
        if not np.isnan(column).all():
            raise InputError(f"{subject.title} held times in the fit: give it times, not numbers")
        column = Times.of_ticks(np.zeros(len(column), np.int64), "s", np.ones(len(column), bool))
    return column.conform(kind, subject.title)
