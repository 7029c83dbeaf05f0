"""Reads the time types of NumPy, pandas, polars and Arrow as `Times`."""

import datetime
import sys
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perpend._base.errors import InputError
from perpend._data.date_text import Span
from perpend._data.labels import is_blank, is_missing
from perpend._data.native import arrow_values, library_of
from perpend._data.time_levels import BILLION, TimeLevel, period_unit, time_key
from perpend._data.times import Times
from perpend._data.zones import OWN_OFFSETS, zone_name

_PERIOD_SPANS: dict[str, Span] = {"D": "day", "M": "month", "Q-DEC": "quarter", "Y-DEC": "year"}


def read_times(values: Any) -> Times | None:
    """Read a `plain_column` of dates, timestamps, periods or durations. Others give None."""
    library = library_of(values)
    if library == "pandas":
        return _from_pandas(values)
    if library == "polars":
        return _from_polars(values)
    if library == "pyarrow":
        return _from_arrow(values)
    if values.dtype == object:
        return _from_objects(values)
    return _from_numpy(values) if values.dtype.kind in "mM" else None


def _from_numpy(array: NDArray[Any]) -> Times:
    kind, (unit, _) = array.dtype.kind, np.datetime_data(array.dtype)
    if unit in ("ps", "fs", "as") or (kind == "m" and unit in ("Y", "M")):
        raise InputError(
            f"times of type {array.dtype} have no exact length in nanoseconds: convert them"
        )
    unit = unit if unit in ("ms", "us", "ns") else "s"
    ticks = np.ma.getdata(array).astype(f"{kind}8[{unit}]", copy=False)
    missing = np.isnat(ticks) | np.ma.getmaskarray(array)
    return Times.of_ticks(ticks.view(np.int64), unit, missing, is_duration=kind == "m")


def _from_pandas(series: Any) -> Times | None:
    dtype = series.dtype
    held = getattr(series, "array", series)
    if dtype.name == "object":
        return _from_objects(series.to_numpy())
    if dtype.name.startswith("period["):
        # A period counts as its start.
        unit, span = period_unit(held.freqstr), _PERIOD_SPANS.get(held.freqstr, "instant")
        return Times.of_ticks(held.asfreq(unit, "start").asi8, unit, held.isna(), span=span)
    if dtype.kind not in "mM":
        return None
    zone = zone_name(getattr(dtype, "tz", None))
    times = Times.of_ticks(held.asi8, held.unit, held.isna(), is_duration=dtype.kind == "m")
    if zone == OWN_OFFSETS:
        offsets = _from_numpy(held.tz_localize(None).to_numpy()).seconds - times.seconds
        return replace(times, zone=zone, own_offsets=offsets)
    return replace(times, zone=zone)


def _from_polars(series: Any) -> Times | None:
    polars, dtype = sys.modules["polars"], series.dtype
    if dtype == polars.Object:
        return _from_objects(series.to_numpy())
    if dtype not in (polars.Date, polars.Datetime, polars.Duration):
        return None
    stored = series.to_physical()
    ticks, missing = stored.fill_null(0).to_numpy(), stored.is_null().to_numpy()
    if dtype == polars.Date:
        return Times.of_ticks(ticks, "D", missing, span="day")
    if dtype == polars.Duration:
        return Times.of_ticks(ticks, dtype.time_unit, missing, is_duration=True)
    return Times.of_ticks(ticks, dtype.time_unit, missing, zone=zone_name(dtype.time_zone))


def _from_arrow(array: Any) -> Times | None:
    types, kind = sys.modules["pyarrow"].types, array.type
    if not (types.is_date(kind) or types.is_timestamp(kind) or types.is_duration(kind)):
        return None
    ticks, missing = arrow_values(array)
    if types.is_date(kind):
        return Times.of_ticks(ticks, "D" if types.is_date32(kind) else "ms", missing, span="day")
    if types.is_duration(kind):
        return Times.of_ticks(ticks, kind.unit, missing, is_duration=True)
    return Times.of_ticks(ticks, kind.unit, missing, zone=zone_name(kind.tz))


def _from_objects(array: NDArray[Any]) -> Times | None:
    """Read objects that are all times of one kind."""
    first = next(
        (item for item in array.flat if item is not np.ma.masked and not _lacks(item)), None
    )
    if array.ndim != 1 or (first_key := time_key(first)) is None or first_key.kind == "time of day":
        return None
    items = array.tolist()
    # Equal objects are converted once, unless they have a zone, whose repeated hour is equal too.
    is_zoned = first_key.kind == "instant"
    distinct = items if is_zoned else list(dict.fromkeys(items))
    keys = list(map(time_key, distinct))
    pairs = zip(distinct, keys, strict=True)
    if not all(key.kind == first_key.kind if key else _lacks(item) for item, key in pairs):
        return None
    known = [key or TimeLevel("", 0) for key in keys]
    seconds, nanoseconds = np.array([divmod(key.nanoseconds, BILLION) for key in known], np.int64).T
    present = [item for item, key in zip(distinct, keys, strict=True) if key]
    span: Span = "day" if all(type(item) is datetime.date for item in present) else "instant"
    missing = np.array([key is None for key in keys])
    times = Times(seconds, nanoseconds, missing, first_key.kind == "duration", span=span)
    if not is_zoned:
        code_of = {item: code for code, item in enumerate(distinct)}
        return times.take(np.fromiter(map(code_of.__getitem__, items), np.intp, len(items)))
    zones = {zone_name(item.tzinfo) if hasattr(item, "tzinfo") else OWN_OFFSETS for item in present}
    if len(zones) == 1 and OWN_OFFSETS not in zones:
        return replace(times, zone=zones.pop())
    return times.with_offsets(np.array([key.offset for key in known], np.int64))


def _lacks(item: Any) -> bool:
    return is_blank(item) or (not hasattr(item, "__len__") and is_missing(item))
