"""The command ``perpend predict``."""

import re
import warnings
from argparse import Namespace
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from perpend._api.fit import Fit
from perpend._api.load import load
from perpend._base.arrays import Floats
from perpend._base.atomic_write import atomic_write
from perpend._base.errors import EstimabilityWarning, InputError, warn
from perpend._cli.arguments import DEFAULT_LEVEL
from perpend._cli.model_columns import ModelColumns
from perpend._cli.paths import check_outputs, data_file, standard_output
from perpend._data.places import CellError, RowError
from perpend._inference.estimate import Estimate
from perpend._inference.prediction import (
    INTERVAL_COLUMNS,
    read_new,
    spread_argument,
    why_inestimable,
    why_spread_varies,
)
from perpend._sources.files.engine import library
from perpend._sources.files.source import Source

_INTERVALS = (*INTERVAL_COLUMNS, "extrapolated")
_Weights: TypeAlias = str | float | None


def predict(arguments: Namespace) -> None:
    """Write a line of CSV for each row of the data, a batch at a time."""
    check_outputs({"--output": arguments.output}, arguments.data, arguments.model)
    model = load(arguments.model)
    if not isinstance(model, Fit):
        raise InputError(
            f"{arguments.model} holds an Accumulator, which has no coefficients yet: save its fit, "
            "with perpend.load(path).fit().save(other_path)"
        )
    _check_options(arguments, model)
    data = ModelColumns(data_file(arguments), model._estimate.rows.encoding)
    source, weights = data.source, arguments.weights or arguments.sigma
    if weights is not None and weights not in source.columns and _is_number(weights):
        weights = float(weights)
    batches = data.tables([weights] if isinstance(weights, str) else [])
    names = _INTERVALS if arguments.intervals else ("fit",)
    inestimable = _Inestimable(model._estimate)
    with (
        standard_output() if arguments.output is None else atomic_write(arguments.output) as output
    ):
        # The header is written with the first rows, so that an early error leaves no output.
        header, start = ",".join(["row", *names]).encode() + b"\n", 0
        for batch in batches:
            try:
                columns = _predict_batch(model, batch, weights, arguments)
            except RowError as error:
                explained = source.explain(error) if isinstance(error, CellError) else None
                raise explained or error.at(str(source.locate(start + error.row))) from None
            inestimable.count(batch, weights, columns[0], start)
            output.write(header)
            _write_rows([np.arange(start, start + len(batch)), *columns], output)
            header, start = b"", start + len(batch)
        output.write(header)
    inestimable.warn(source)


def _predict_batch(model: Fit, batch: Any, weights: _Weights, arguments: Namespace) -> list[Any]:
    with warnings.catch_warnings(action="ignore", category=EstimabilityWarning):
        if not arguments.intervals:
            return [model.predict(batch)]
        spread = {"sigma" if arguments.sigma else "weights": weights}
        table = model.predict_interval(batch, arguments.level or DEFAULT_LEVEL, **spread)
    return [table[name] for name in _INTERVALS]


class _Inestimable:
    """Counts the complete rows that get no prediction, so that one warning covers all batches."""

    def __init__(self, estimate: Estimate) -> None:
        self._estimate = estimate
        self._total = 0
        self._first = 0
        self._reason = ""

    def count(self, batch: Any, weights: _Weights, predictions: Floats, start: int) -> None:
        estimate = self._estimate
        if (estimate.aliased or estimate.absorbed is not None) and np.isnan(predictions).any():
            rows = read_new(estimate, batch, weights)
            lost = np.flatnonzero(np.isnan(rows.take(predictions)))
            if len(lost) and not self._total:
                self._first = start + int(rows.positions()[lost[0]])
                self._reason = why_inestimable(estimate, rows, int(lost[0]))
            self._total += len(lost)

    def warn(self, source: Source) -> None:
        if self._total:
            warn(
                f"{self._total:,} of the predictions, the first in {source.locate(self._first)}, "
                f"are not estimable and are left empty: {self._reason}",
                EstimabilityWarning,
            )


def _check_options(arguments: Namespace, model: Fit) -> None:
    estimate = model._estimate
    if not estimate.rows.encoding.has_effect_labels:
        raise InputError(
            f"{arguments.model} was saved without its absorbed effects, which a prediction needs: "
            "fit and save again, without --no-effects"
        )
    if arguments.intervals and estimate.absorbed is not None:
        raise InputError(
            "with absorbed effects, an interval needs the fitted rows, which a saved model does "
            "not hold: leave --intervals out"
        )
    settings = estimate.settings
    spreads = (arguments.weights is not None) + (arguments.sigma is not None)
    if not arguments.intervals:
        if arguments.level is not None or spreads:
            raise InputError("--level, --sigma and --weights are for intervals: add --intervals")
    elif spreads == 2:
        raise InputError("--weights and --sigma both give the spread of a response: give only one")
    elif not spreads and estimate.rows.weighted and not settings.frequency:
        raise InputError(
            f"{why_spread_varies(settings)}: pass --{spread_argument(settings)}, with the name of "
            "a column or a number"
        )


def _is_number(text: str) -> bool:
    return re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text) is not None


def _write_rows(columns: list[Any], output: BinaryIO) -> None:
    """Write lines of CSV, in which floats keep every digit and NaN is an empty field."""
    arrow, csv = library("pyarrow"), library("pyarrow.csv")
    table = arrow.table({str(j): arrow.array(c, from_pandas=True) for j, c in enumerate(columns)})
    text = arrow.BufferOutputStream()
    csv.write_csv(table, text, csv.WriteOptions(include_header=False))
    output.write(text.getvalue())
