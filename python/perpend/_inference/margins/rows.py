"""Reads the variables back from the fitted rows, in memory or chunk by chunk."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import NamedTuple, TypeAlias, TypeVar, cast

import numpy as np

from perpend._base.arrays import Floats, Numbers
from perpend._data.column_groups import column_entries
from perpend._data.counted_rows import CountedRows
from perpend._data.labels import Labels
from perpend._data.raw_columns import RawColumns, subset
from perpend._data.typical import Typical
from perpend._engine.fingerprints import check_unchanged, merge_with_fingerprints
from perpend._engine.rows import MemoryRows
from perpend._formula.encoding import FormulaEncoding
from perpend._formula.layout import build_column_groups
from perpend._formula.parse import Factor
from perpend._inference.estimate import Estimate
from perpend._inference.margins.predictors import Predictors

_Result = TypeVar("_Result")


class CountedChunk(NamedTuple):
    """The rows that count in one chunk: weight 0 removes a row, and a frequency repeats it."""

    rows: MemoryRows
    counted: CountedRows

    @property
    def n_rows(self) -> int:
        """The number of rows, without their repeats."""
        positions = self.counted.positions
        return self.rows.observations.n_rows if positions is None else len(positions)

    def numbers(self, name: str) -> Floats:
        """A numeric variable, or a time in seconds."""
        observations, positions = self.rows.observations, self.counted.positions
        origin, encoding = observations.origin, observations.encoding
        values: Numbers | None = origin.hidden.get(name)
        if values is None and origin.raw_columns is not None:
            values = origin.raw_columns.factors[Factor(name, False)]
        if values is not None:
            return np.asarray(subset(values, positions), np.float64)
        column = encoding.names.index(name) - encoding.intercept
        rows = slice(None) if positions is None else positions
        return column_entries(observations.column_groups, column, rows)

    def labels(self, name: str) -> Labels | None:
        """A variable that code reads, if it holds labels."""
        raw = self.rows.observations.origin.raw_columns
        column = None if raw is None else raw.values.get(name, raw.labels.get(name))
        return subset(column, self.counted.positions) if isinstance(column, Labels) else None

    def columns(self, names: Collection[str], factors: Iterable[Factor]) -> RawColumns:
        """Some variables as code reads them, and some factors as they were fitted."""
        raw = self.rows.observations.origin.raw_columns or RawColumns({}, {}, {})
        positions = self.counted.positions
        labels = {name: subset(raw.labels[name], positions) for name in names if name in raw.labels}
        values = {
            name: subset(column, positions)
            for name, column in raw.values.items()
            if name in names and not isinstance(column, np.ndarray)
        }
        hidden = self.rows.observations.origin.hidden
        numeric = (n for n in names if n not in values and (n in hidden or n not in labels))
        values |= {name: self.numbers(name) for name in numeric}
        return RawColumns(values, labels, {f: subset(raw.factors[f], positions) for f in factors})


_Step: TypeAlias = Callable[[CountedChunk], _Result]


def fold_counted(
    estimate: Estimate,
    step: _Step[_Result],
    merge: Callable[[_Result, _Result], _Result],
    purpose: str,
) -> _Result:
    """Merge the results of a step on each chunk of the fitted rows, which must be unchanged."""
    on_chunk = partial(_on_chunk, step, estimate.settings.frequency, estimate.instrumented)
    result: _Result
    merge_chunks = partial(merge_with_fingerprints, merge)
    result, fingerprint = estimate.rows.fold(on_chunk, merge_chunks, (), purpose)
    check_unchanged(fingerprint, estimate.rows_fingerprint(purpose))
    return result


def _on_chunk(
    step: _Step[_Result], frequency: bool, instrumented: bool, rows: MemoryRows, _: object
) -> tuple[_Result, int]:
    own = rows.observations
    counted = CountedRows.of(own.used, own.weights, frequency)
    return step(CountedChunk(rows, counted)), _rebuilt(rows, instrumented).fingerprint()


def _rebuilt(rows: MemoryRows, instrumented: bool) -> MemoryRows:
    """The rows, built again if the design may hold only copies of a column that can be edited.

    That is so of a factor in a product, and of an endogenous one.
    """
    raw, hidden = rows.observations.origin.raw_columns, rows.observations.origin.hidden
    if raw is None or not (
        instrumented or any(Factor(name, False) in raw.factors for name in hidden)
    ):
        return rows
    formula, n_rows = cast(FormulaEncoding, rows.encoding), rows.observations.n_rows
    groups = build_column_groups(formula.layout, formula.codings, raw.factors, n_rows)
    return rows.replace(column_groups=tuple(groups))


def typical_values(estimate: Estimate, purpose: str) -> Mapping[str, Typical]:
    """What is typical of each variable that is no category of the model. It is measured once."""
    rows = estimate.rows
    if rows.typical is None:
        predictors = Predictors(rows.encoding)
        numeric = (f for f in predictors.inputs if predictors.codings[f].levels is None)
        read = dict.fromkeys(name for factor in numeric for name in predictors.inputs[factor])
        names = [name for name in read if name not in predictors.categories]
        step = partial(_typical, names)
        rows.typical = fold_counted(estimate, step, _merge_typical, purpose) if names else {}
    return rows.typical


def _typical(names: list[str], chunk: CountedChunk) -> dict[str, Typical]:
    found, hidden = {}, chunk.rows.observations.origin.hidden
    for name in names:
        if name not in hidden and (labels := chunk.labels(name)) is not None:
            found[name] = Typical.of_labels(labels)
        else:
            found[name] = Typical.of_numbers(chunk.numbers(name), chunk.counted.repeats)
    return found


def _merge_typical(earlier: dict[str, Typical], later: dict[str, Typical]) -> dict[str, Typical]:
    return {name: each.merge(later[name]) for name, each in earlier.items()}
