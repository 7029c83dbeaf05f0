"""Reads the columns of a file as a model read them in its fit."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from perpend._data.observations import Encoding
from perpend._formula.encoding import FormulaEncoding
from perpend._sources.files.engine import library, text_array
from perpend._sources.files.fields import MISSING, tidied
from perpend._sources.files.opening import open_source
from perpend._sources.files.options import File
from perpend._sources.files.text_source import TextSource


class ModelColumns:
    """Files, opened so that a column of text stays text even where these rows look like numbers."""

    def __init__(self, file: File, encoding: Encoding) -> None:
        names = _used_columns(encoding)
        texts = _text_columns(encoding, names, has_dates=file.date_format is not None)
        #: The columns that a prediction reads.
        self.names = list(dict.fromkeys([*names, *_effect_columns(encoding)]))
        texts |= _text_effects(encoding)
        self._texts = {name: labels for name, labels in texts.items() if name not in file.text}
        self._more_missing = file.na
        self.source = open_source(replace(file, text=[*file.text, *self._texts]))
        self.source.use_as_numbers(set(self.names).difference(texts))

    def tables(self, more: Sequence[str]) -> Iterator[Any]:
        """Yield the model's columns and some `more`, a batch at a time."""
        # A model of the mean alone still needs one column, to count the rows.
        for batch in self.source.batches([*self.names, *more] or self.source.columns[:1]):
            for name, labels in self._texts.items():
                position = batch.schema.get_field_index(name)
                batch = batch.set_column(position, name, self._as_labels(batch[name], labels))
            if len(batch):
                yield library("pyarrow").Table.from_batches([batch])

    def _as_labels(self, column: Any, labels: Collection[str]) -> Any:
        arrow, compute = library("pyarrow"), library("pyarrow.compute")
        if isinstance(self.source, TextSource):
            # The option `text` keeps words such as NA, which are missing unless they were labels.
            words = [word for word in MISSING if word not in labels]
            missing = text_array([*words, *map(tidied, self._more_missing)])
            return compute.if_else(compute.is_in(column, missing), None, column)
        if arrow.types.is_floating(column.type) and not any(w.endswith(".0") for w in labels):
            # Whole numbers are often stored as floats, to allow NaN. The cast writes 1.0 as 1.
            return compute.if_else(compute.is_nan(column), None, column.cast(arrow.string()))
        return column


def _used_columns(encoding: Encoding) -> list[str]:
    if not isinstance(encoding, FormulaEncoding):
        return list(encoding.names[encoding.intercept :])
    resolved = encoding.resolved
    names = (name for factor in resolved.parsed.predictors for name in factor.expression.names)
    return [name for name in dict.fromkeys(names) if name in resolved.variables]


def _effect_columns(encoding: Encoding) -> list[str]:
    return [name for each in encoding.absorbed for name in (*each.variables, *each.slopes)]


def _text_effects(encoding: Encoding) -> dict[str, set[str]]:
    """The label variables of absorbed effects that held text in the fit, with their labels."""
    found = {}
    for each in encoding.absorbed:
        for name, variable in zip(each.variables, each.by_variable or (), strict=True):
            levels = () if variable.levels.are_integers else variable.levels
            if labels := {level for level in levels if isinstance(level, str)}:
                found[name] = labels
    return found


def _text_columns(encoding: Encoding, names: Sequence[str], has_dates: bool) -> dict[str, set[str]]:
    """The columns that held text in the fit, each with the labels that the model knows of."""
    if not isinstance(encoding, FormulaEncoding):
        return {}
    resolved = encoding.resolved
    levels: dict[str, Sequence[Any]] = {}
    for factor in resolved.parsed.predictors:
        if (own := encoding.codings[factor].levels) is not None:
            plain = factor.expression.categories if factor.is_code else [factor.text]
            levels |= dict.fromkeys(plain, own)
    formula = resolved.formula.replace("'", '"')
    quoted = {word for word in MISSING if f'"{word}"' in formula}
    found = {}
    for name in names:
        if name in levels:
            if labels := {level for level in levels[name] if isinstance(level, str)}:
                found[name] = labels
        elif name not in resolved.times and not resolved.numeric.get(name, has_dates):
            found[name] = quoted
    return found
