"""Columns of labels, held as a code for each row and a list of distinct levels."""

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from perpend._base.arrays import Codes, Positions
from perpend._data.native import library_of
from perpend._data.time_levels import time_key

BLANKS = frozenset(["", "."])
_NUMPY_SCALARS = (np.number, np.bool_, np.str_)


class Labels(NamedTuple):
    """A column of labels. Each code is a position in `levels`, or -1 for a missing label.

    `declared` says that the column has a categorical type, and `ordered` that the levels are in
    an order which that type gives. Otherwise they are sorted.
    """

    codes: Codes
    levels: Sequence[Any]
    declared: bool = False
    ordered: bool = False

    def recode(self, new_codes: Sequence[int] | NDArray[Any]) -> Codes:
        """Replace each level's code, and leave missing labels missing."""
        return np.append(new_codes, -1).astype(np.int32).take(self.codes)

    def take(self, rows: Positions) -> "Labels":
        """Some of the rows, with all the levels."""
        return self._replace(codes=self.codes[rows])

    def to_array(self) -> NDArray[Any]:
        """Each row's level: floats with NaN if all are numbers, and otherwise objects with None."""
        if all(isinstance(level, int | float) for level in self.levels):
            return np.array([*self.levels, np.nan]).take(self.codes)
        return np.fromiter([*self.levels, None], dtype=object).take(self.codes)

    def present(self, used: Positions | None = None) -> NDArray[np.bool_]:
        """Say for each level whether one of the used rows has it."""
        found = np.zeros(len(self.levels) + 1, dtype=bool)
        found[self.codes if used is None else self.codes[used]] = True
        return found[:-1]


#: Reads a vector as labels, given its title. Levels may be in any order, and may have no row.
LabelReader: TypeAlias = Callable[[Any, str], Labels]


class Grouping(NamedTuple):
    """A partition of the used rows, with codes from 0 to ``count - 1``. Clusters may be empty."""

    name: str
    codes: Codes
    labels: Sequence[Any]

    @property
    def count(self) -> int:  # type: ignore[override]
        """The number of groups."""
        return len(self.labels)


def group_rows(name: str, labels: Labels, used: Positions | None) -> Grouping:
    """Number the levels that the used rows have, in sorted order."""
    if used is None and not labels.declared:
        return Grouping(name, labels.codes, labels.levels)
    kept = np.flatnonzero(labels.present(used)).tolist()
    kept = [kept[position] for position in sort_order([labels.levels[code] for code in kept])]
    new_codes = np.full(len(labels.levels), -1)
    new_codes[kept] = np.arange(len(kept))
    return Grouping(name, labels.recode(new_codes), [labels.levels[code] for code in kept])


def sort_order(levels: Sequence[Any]) -> list[int]:
    """The positions of the levels in sorted order, with numbers before text where both occur."""
    positions = range(len(levels))
    try:
        return sorted(positions, key=levels.__getitem__)
    except TypeError:
        times: list[Any] = list(map(time_key, levels))
        if all(times):
            return sorted(positions, key=times.__getitem__)
        return sorted(positions, key=lambda i: (isinstance(levels[i], str), str(levels[i])))


def as_text(level: Any) -> Any:
    """Read a level of bytes as UTF-8, and leave any other as it is."""
    return level.decode(errors="surrogateescape") if isinstance(level, bytes) else level


def sorted_labels(codes: NDArray[Any], distinct: Iterable[Any]) -> Labels:
    """Sort the levels, and make missing values of those that stand for one."""
    levels = list(distinct)
    if set(map(type, levels)) in ({str}, {int}):
        order = sort_order(levels)
    else:
        levels = list(map(python_scalar, levels))
        real = [code for code, level in enumerate(levels) if not is_missing(level)]
        order = [real[i] for i in sort_order([levels[code] for code in real])]
    new_codes = np.full(len(levels) + 1, -1, dtype=np.int32)
    new_codes[order] = np.arange(len(order))
    return Labels(new_codes.take(codes), [levels[code] for code in order])


def python_scalar(value: Any) -> Any:
    """A NumPy number or text as Python's own. A duration stays, since it could become an int."""
    is_plain = isinstance(value, _NUMPY_SCALARS) and not isinstance(value, np.timedelta64)
    return value.item() if is_plain else value


def is_blank(level: Any) -> bool:
    """Whether a level is text that stands for a missing value: only spaces, or a dot."""
    return isinstance(level, str | bytes) and as_text(level).strip() in BLANKS


def is_missing(level: Any) -> bool:
    """Whether a value is None, NaN or another library's mark for a missing value."""
    if type(level) is str:
        return False
    if level is None or level is getattr(sys.modules.get("pandas"), "NA", None):
        return True
    # Comparing an expression or a lazy table gives another, or fails.
    return library_of(level) != "polars" and bool(level != level)
