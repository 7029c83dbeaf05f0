"""The labels of a table's rows: a sequence, an array, or a pandas index of one or more levels."""

import datetime
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Values = Sequence[Any] | NDArray[Any]


def is_pandas_index(index: Any) -> bool:
    """Whether the labels are a pandas index. It does not import pandas."""
    return isinstance(index, getattr(sys.modules.get("pandas"), "Index", ()))


def level_names(index: Any, name: str) -> list[str]:
    """A heading for each level. `name` heads labels that have only one."""
    if is_pandas_index(index) and index.nlevels > 1:
        return ["" if each is None else str(each) for each in index.names]
    return [name]


def label_levels(index: Any) -> list[Values]:
    """The labels of each level. Times that all fall at midnight become dates."""
    if not is_pandas_index(index):
        return [with_dates(index)]
    return [_of_pandas(index.get_level_values(level)) for level in range(index.nlevels)]


def label_texts(index: Any) -> list[str]:
    """One text for each row, with commas between its levels."""
    return _joined(label_levels(index))


def key_texts(keys: Sequence[Any]) -> list[str]:
    """The same for keys, which have several levels if they are all tuples of one length."""
    lengths = {len(key) if isinstance(key, tuple) else 0 for key in keys}
    levels = zip(*keys, strict=True) if len(lengths) == 1 and all(lengths) else [keys]
    return _joined(map(with_dates, levels))


def quoted_key(key: Any) -> str:
    """A key as messages show it. A time is shown as its text."""
    if isinstance(key, tuple):
        return f"({', '.join(map(quoted_key, key))}{',' * (len(key) == 1)})"
    is_time = isinstance(key, datetime.date | np.datetime64)
    return repr(str(with_dates([key])[0]) if is_time else key)


def _joined(levels: Iterable[Values]) -> list[str]:
    return [", ".join(map(str, row)) for row in zip(*levels, strict=True)]


def as_array(index: Any) -> NDArray[Any]:
    """A pandas index as an array, which holds tuples if there are several levels."""
    # NumPy turns times in nanoseconds into bare integers when they are listed.
    return np.asarray(index, object if index.dtype.kind in "mM" else None)


def _of_pandas(level: Any) -> NDArray[Any]:
    is_clock = level.dtype.kind == "M" and getattr(level, "tz", True) is None
    is_daily = is_clock and _all_at_midnight(level.to_numpy())
    # Other libraries know neither periods nor intervals.
    plain = level.astype(str) if level.dtype.name.startswith(("period", "interval")) else level
    labels: NDArray[Any] = level.date if is_daily else as_array(plain)
    if labels.dtype == object and level.hasnans:
        labels = labels.copy()
        labels[level.isna()] = None
    return labels


def with_dates(labels: Values) -> Values:
    """The same values, as dates if all are times at midnight."""
    if isinstance(labels, np.ndarray) and labels.dtype.kind == "M":
        return labels.astype("M8[D]" if _all_at_midnight(labels) else str)
    if len(labels) and all(map(_is_midnight, labels)):
        return [label.date() for label in labels]
    return labels


def _all_at_midnight(times: NDArray[np.datetime64]) -> bool:
    return bool(((times.astype("M8[D]") == times) | np.isnat(times)).all())


def _is_midnight(label: Any) -> bool:
    return isinstance(label, datetime.datetime) and str(label).endswith(" 00:00:00")
