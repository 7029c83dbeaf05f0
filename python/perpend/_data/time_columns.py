"""Reads the time types of NumPy, pandas, polars and Arrow as `Times`."""

import json
import sys
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perpend._base.errors import InputError
from perpend._data.date_text import Span
from perpend._data.native import arrow_values, library_of
from perpend._data.times import Times
from perpend._data.zones import OWN_OFFSETS, Integers, zone_name

_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_DAYS = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")
#: The NumPy units of pandas' short periods, by their present and former names.
_PERIOD_UNITS = {"h": "h", "min": "m", "s": "s", "ms": "ms", "us": "us", "ns": "ns"}
_PERIOD_UNITS |= {"H": "h", "T": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}


def read_times(values: Any) -> Times | None:
    """Read a vector whose type is a date, a timestamp, a period or a duration, or give None."""
    library = library_of(values)
    if library == "pandas":
        return _from_pandas(values)
    if library == "polars":
        return _from_polars(values)
    if library == "pyarrow":
        return _from_arrow(values)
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
    if hasattr(dtype, "pyarrow_dtype"):
        return _from_arrow(sys.modules["pyarrow"].array(held))
    if dtype.name.startswith("period["):
        return periods(held.asi8, held.isna(), held.freqstr)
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
    is_period = hasattr(dtype, "ext_name") and dtype.ext_name() == "pandas.period"
    if not is_period and dtype not in (polars.Date, polars.Datetime, polars.Duration):
        return None
    stored = series.ext.storage() if is_period else series.to_physical()
    ticks, missing = stored.fill_null(0).to_numpy(), stored.is_null().to_numpy()
    if is_period:
        return periods(ticks, missing, json.loads(dtype.ext_metadata())["freq"])
    if dtype == polars.Date:
        return Times.of_ticks(ticks, "D", missing, span="day")
    if dtype == polars.Duration:
        return Times.of_ticks(ticks, dtype.time_unit, missing, is_duration=True)
    return Times.of_ticks(ticks, dtype.time_unit, missing, zone=zone_name(dtype.time_zone))


def _from_arrow(array: Any) -> Times | None:
    arrow, kind = sys.modules["pyarrow"], array.type
    types = arrow.types
    is_period = getattr(kind, "extension_name", "") == "pandas.period"
    if not (
        is_period or types.is_date(kind) or types.is_timestamp(kind) or types.is_duration(kind)
    ):
        return None
    ticks, missing = arrow_values(array)
    if is_period:
        return periods(ticks, missing, json.loads(kind.__arrow_ext_serialize__())["freq"])
    if types.is_date(kind):
        return Times.of_ticks(ticks, "D" if types.is_date32(kind) else "ms", missing, span="day")
    if types.is_duration(kind):
        return Times.of_ticks(ticks, kind.unit, missing, is_duration=True)
    return Times.of_ticks(ticks, kind.unit, missing, zone=zone_name(kind.tz))


def periods(ordinals: Integers, missing: NDArray[np.bool_], frequency: str) -> Times:
    """The starts of pandas periods, from their ordinals and a frequency such as "Q-DEC"."""
    base, _, anchor = frequency.lstrip("0123456789").partition("-")
    ordinals = np.where(missing, 0, ordinals)
    span: Span = "day"
    if base in _PERIOD_UNITS:
        starts, span = ordinals.view(f"M8[{_PERIOD_UNITS[base]}]"), "instant"
    elif base in ("M", "ME"):
        starts, span = ordinals.view("M8[M]"), "month"
    elif base in ("Q", "QE", "Y", "YE", "A"):
        # A fiscal year is named after the calendar year in which it ends.
        early = 11 - _MONTHS.index(anchor or "DEC")
        starts = (ordinals * (3 if base[0] == "Q" else 12) - early).view("M8[M]")
        span = "month" if early else "quarter" if base[0] == "Q" else "year"
    elif base == "W":
        starts = (7 * ordinals - 9 + (_DAYS.index(anchor or "SUN") + 1) % 7 - 1).view("M8[D]")
    elif base == "B":
        starts = ((ordinals + 3) // 5 * 7 + (ordinals + 3) % 5 - 3).view("M8[D]")
    elif base == "D":
        starts = ordinals.view("M8[D]")
    else:
        raise InputError(f"periods of frequency {frequency!r} are unknown: convert them to dates")
    return replace(_from_numpy(np.ma.MaskedArray(starts, missing)), span=span)
