"""The command ``perpend predict``."""

import re
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np

from perpend._cli.labels import text_columns, used_columns, without_floats, without_missing
from perpend._cli.paths import check_outputs, data_file, standard_output
from perpend._errors import InputError
from perpend._files.csv import CsvSource
from perpend._files.engine import library
from perpend._files.opening import open_source
from perpend._fit import Fit
from perpend._input.encoding import Encoding
from perpend._load import load
from perpend._saved.replacing import replacing

_INTERVALS = ("fit", "se_fit", "ci_lower", "ci_upper", "pi_lower", "pi_upper", "extrapolated")
_ROW_NUMBER = re.compile(r"(?<= in row )\d+")


def predict(arguments: Namespace) -> None:
    """Write a line of CSV for each row of the data, a batch at a time."""
    check_outputs({"--output": arguments.output}, arguments.data, arguments.model)
    model = load(arguments.model)
    _check_options(arguments, model)
    batches, weights = _open(arguments, model._estimate.rows.encoding)
    names = _INTERVALS if arguments.intervals else ("fit",)
    with standard_output() if arguments.output is None else replacing(arguments.output) as output:
        # The header waits for the first rows, so that most errors leave the output empty.
        header, start = ",".join(["row", *names]).encode() + b"\n", 0
        for batch in batches:
            with _counting_from(start):
                if arguments.intervals:
                    table = model.predict_interval(batch, arguments.level or 0.95, weights)
                    columns = [table[name] for name in names]
                else:
                    columns = [model.predict(batch)]
            output.write(header)
            _write_rows([np.arange(start, start + len(batch)), *columns], output)
            header, start = b"", start + len(batch)
        output.write(header)


def _check_options(arguments: Namespace, model: Fit) -> None:
    estimate = model._estimate
    if not arguments.intervals:
        if arguments.level is not None or arguments.weights is not None:
            raise InputError("--level and --weights are for intervals: add --intervals")
    elif arguments.weights is None and estimate.rows.weighted and not estimate.settings.frequency:
        raise InputError(
            "the model is weighted, so the spread of a new response depends on its weight: pass "
            "--weights, with the name of a column or a number"
        )


def _open(arguments: Namespace, encoding: Encoding) -> tuple[Iterator[Any], str | float | None]:
    """Batches of the columns that the model uses, and the weights as a name or a number."""
    file, texts = data_file(arguments), text_columns(encoding)
    texts = {name: labels for name, labels in texts.items() if name not in file.text}
    source = open_source(replace(file, text=[*file.text, *texts]))
    columns, weights = used_columns(encoding), arguments.weights
    if weights is not None and weights not in source.columns and _is_number(weights):
        weights = float(weights)
    elif weights is not None:
        columns.append(weights)
    if not columns:
        # A model of the mean alone still has to count the rows.
        columns = [source.columns[0]]
        source = open_source(replace(file, text=columns))

    def labelled(batch: Any) -> Any:
        for name, labels in texts.items():
            if isinstance(source, CsvSource):
                column = without_missing(batch[name], labels, file.na)
            else:
                column = without_floats(batch[name], labels)
            batch = batch.set_column(batch.schema.get_field_index(name), name, column)
        return library("pyarrow").Table.from_batches([batch])

    return map(labelled, filter(len, source.batches(columns))), weights


def _is_number(text: str) -> bool:
    return re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text) is not None


@contextmanager
def _counting_from(start: int) -> Iterator[None]:
    """Make errors and warnings about a batch name the row of the whole table."""

    def renumbered(message: object) -> str:
        return _ROW_NUMBER.sub(lambda row: str(int(row[0]) + start), str(message), count=1)

    try:
        with warnings.catch_warnings(record=True) as caught:
            yield
    except InputError as error:
        raise InputError(renumbered(error)) from error
    for each in caught:
        warnings.warn(renumbered(each.message), each.category, stacklevel=1)


def _write_rows(columns: list[Any], output: BinaryIO) -> None:
    """Floats keep every digit, and NaN is an empty field."""
    arrow, csv = library("pyarrow"), library("pyarrow.csv")
    table = arrow.table({str(j): arrow.array(c, from_pandas=True) for j, c in enumerate(columns)})
    text = arrow.BufferOutputStream()
    csv.write_csv(table, text, csv.WriteOptions(include_header=False))
    output.write(text.getvalue())
