"""Levels, matrices and the state of transforms, to and from strict JSON."""

import datetime
import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any, TypeVar

import numpy as np

from perpend._data.labels import python_scalar
from perpend._data.time_levels import TimeLevel, is_period, time_key

_Kind = TypeVar("_Kind")

#: Types that are written as text. datetime comes first, since it is a subclass of date.
_TEXTUAL: dict[str, tuple[type, Callable[[str], Any]]] = {
    "datetime": (datetime.datetime, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.fromisoformat),
    "decimal": (Decimal, Decimal),
    "float": (float, float),
}


def to_json(value: Any) -> Any:
    """Encode a value. A type that JSON lacks becomes an object with one key, which names it."""
    match value := python_scalar(value):
        case None | int() | str():
            return value
        case float() if math.isfinite(value):
            return value
        case list() | tuple():
            return [to_json(item) for item in value]
        case np.ndarray():
            return {"array": to_json(value.tolist())}
        case dict():
            return {"dict": to_json(list(value.items()))}
    return _scalar_to_json(value)


def _scalar_to_json(value: Any) -> Any:
    """Encode a time, a decimal, a float that is not finite, or a level of any other type."""
    has_nanoseconds = getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0)
    exceeds_datetime = has_nanoseconds or is_period(value) or isinstance(value, TimeLevel)
    if exceeds_datetime and (key := time_key(value)):
        return {"exact_time": [key.kind, str(key.nanoseconds), str(value), key.offset]}
    if isinstance(value, datetime.timedelta):
        return {"duration": [value.days, value.seconds, value.microseconds]}
    for name, (kind, _) in _TEXTUAL.items():
        if isinstance(value, kind):
            return {name: str(value)}
    # Levels of other types, such as intervals, are matched by their text.
    return str(value)


def from_json(saved: Any) -> Any:
    """Decode what `to_json` wrote."""
    if isinstance(saved, list):
        return [from_json(item) for item in saved]
    if not isinstance(saved, dict):
        return saved
    ((name, content),) = saved.items()
    if name == "array":
        return np.array(from_json(content), dtype=np.float64)
    if name == "dict":
        return dict(typed(from_json(content), list))
    if name == "duration":
        return datetime.timedelta(*content)
    if name == "exact_time":
        kind, nanoseconds, text, offset = content
        total = int(typed(nanoseconds, str))
        return TimeLevel(typed(kind, str), total, typed(text, str), typed(offset, int))
    return _TEXTUAL[name][1](typed(content, str))


def typed(value: Any, kind: type[_Kind]) -> _Kind:
    """Return a loaded value, if it has the given type."""
    expect(isinstance(value, kind), kind.__name__)
    checked: _Kind = value
    return checked


def typed_or_none(value: Any, kind: type[_Kind]) -> _Kind | None:
    """Return a loaded value, if it is null or has the given type."""
    return None if value is None else typed(value, kind)


def expect(holds: Any, expected: str) -> None:
    """Raise ValueError unless a condition on loaded values holds."""
    if not holds:
        raise ValueError(f"expected {expected}")
