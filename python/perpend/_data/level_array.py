"""The distinct labels of a variable, held without a Python object for each."""

import base64
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perpend._base.arrays import Codes, Flags, Positions
from perpend._base.frozen import lazy
from perpend._data.json_values import expect, from_json, to_json, typed
from perpend._data.labels import is_blank, sort_order
from perpend._data.level_matching import UNSEEN, match_levels, number_of
from perpend._data.times import Times

MAX_LEVELS = 2**31 - 1
#: The bytes with which blank text can start in UTF-8: a null after no text, a space or a dot.
_BLANK_STARTS = np.isin(np.arange(256), [*range(33), ord("."), 0xC2, 0xE1, 0xE2, 0xE3])
_INT64 = range(-(2**63), 2**63)


class LevelArray(Sequence[Any]):
    """Levels by code, in any order. They are int64, other numbers or Python objects."""

    def __init__(self, values: NDArray[Any]) -> None:
        self._values = values

    @staticmethod
    def of(levels: Sequence[Any]) -> "LevelArray":
        """Hold a sequence of distinct labels."""
        if isinstance(levels, LevelArray):
            return levels
        if set(map(type, levels)) <= {int}:
            with suppress(OverflowError):
                return LevelArray(np.array(levels, np.int64))
        return LevelArray(np.fromiter(levels, object, len(levels)))

    @staticmethod
    def from_dict(saved: Any) -> "LevelArray":
        """Load what `to_dict` wrote. Damage is a ValueError, a TypeError or a LookupError."""
        ((form, content),) = typed(saved, dict).items()
        if form == "range":
            first, count = typed(content["first"], int), typed(content["count"], int)
            expect(0 < count <= MAX_LEVELS, "a number of levels")
            expect(first in _INT64 and first + count - 1 in _INT64, "levels of 64 bits")
            return IntegerRange(first, count)
        if form == "int64":
            stored = base64.b64decode(typed(content, str), validate=True)
            values = np.frombuffer(stored, "<i8").astype(np.int64)
            expect(len(values) and np.diff(np.sort(values)).all(), "distinct levels")
            return LevelArray(values)
        expect(form == "values", "a known form of levels")
        levels = typed(from_json(content), list)
        expect(0 < len(levels) == len(set(levels)), "distinct levels")
        return LevelArray.of(levels)

    def to_dict(self) -> dict[str, Any]:
        """The levels as strict JSON."""
        if self.are_integers:
            return {"int64": base64.b64encode(self.values.astype("<i8").tobytes()).decode()}
        return {"values": to_json(self.values.tolist())}

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, code: Any) -> Any:
        if isinstance(code, slice):
            return self.take(np.arange(*code.indices(len(self)))).tolist()
        return self.take(np.array([range(len(self))[code]])).item()

    def __iter__(self) -> Iterator[Any]:
        yield from self.values.tolist()

    def __getstate__(self) -> dict[str, Any]:
        kind = type(self)
        return {k: v for k, v in vars(self).items() if not isinstance(getattr(kind, k, 0), lazy)}

    @property
    def are_integers(self) -> bool:
        """Whether `values` has the type int64."""
        return self._values.dtype.kind == "i"

    @property
    def values(self) -> NDArray[Any]:
        """All the levels."""
        return self._values

    def take(self, codes: NDArray[Any]) -> NDArray[Any]:
        """The levels with these codes."""
        return self.values.take(codes)

    def order(self) -> Positions:
        """The codes in the sorted order of their levels."""
        if self.are_integers:
            return np.argsort(self.values)
        return np.array(sort_order(list(self)), np.int64)

    def bounds(self) -> tuple[int, int]:
        """The least and the greatest level, which must be integers."""
        return int(self.values.min()), int(self.values.max())

    def find(self, other: "LevelArray", day_first: bool | None = None) -> Codes:
        """The code of each of the other's levels, or UNSEEN. Types may differ."""
        if self.are_integers and other.are_integers:
            return self.find_integers(other.values)
        if self.are_integers:
            # Building a dictionary of millions of integers would cost more than the search.
            numbers = [_as_integer(level) for level in other]
            codes = self.find_integers(np.array([number or 0 for number in numbers], np.int64))
            codes[[number is None for number in numbers]] = UNSEEN
            return codes
        codes = np.fromiter((self._codes.get(v, UNSEEN) for v in other), np.int32, len(other))
        if len(lacking := np.flatnonzero(codes == UNSEEN)):
            codes[lacking] = match_levels(list(self), other.take(lacking).tolist(), day_first)
        return codes

    def find_integers(self, values: NDArray[np.int64]) -> Codes:
        """The code of each value, or UNSEEN. The levels must be integers."""
        if not len(self):
            return np.full(len(values), UNSEEN, np.int32)
        ascending, order = self._sorted
        # Searching in ascending order keeps millions of levels from missing the cache each time.
        rows = values.argsort()
        values, codes = values[rows], np.empty(len(values), np.int32)
        places = np.searchsorted(ascending, values).clip(max=len(self) - 1)
        codes[rows] = np.where(ascending[places] == values, order[places], UNSEEN)
        return codes

    @lazy
    def _sorted(self) -> tuple[NDArray[np.int64], Positions]:
        order = self.order()
        return self.values[order], order

    @lazy
    def _codes(self) -> dict[Any, int]:
        return dict(zip(self, range(len(self)), strict=True))


class IntegerRange(LevelArray):
    """Consecutive integers, of which some may occur in no row."""

    def __init__(self, first: int, count: int) -> None:
        self.first = first
        self._count = count

    def to_dict(self) -> dict[str, Any]:
        return {"range": {"first": self.first, "count": self._count}}

    def __len__(self) -> int:
        return self._count

    @property
    def are_integers(self) -> bool:
        return True

    @property
    def values(self) -> NDArray[Any]:
        return self.take(self.order())

    def take(self, codes: NDArray[Any]) -> NDArray[Any]:
        return codes.astype(np.int64) + self.first

    def order(self) -> Positions:
        return np.arange(self._count)

    def bounds(self) -> tuple[int, int]:
        return self.first, self.first + self._count - 1

    def find_integers(self, values: NDArray[np.int64]) -> Codes:
        within = (values >= self.first) & (values <= self.first + self._count - 1)
        return np.where(within, values - self.first, UNSEEN).astype(np.int32)


class TextArray(LevelArray):
    """Texts in UTF-8, each followed by a null character. Strings are made only when asked for."""

    def __init__(self, joined: bytes, starts: Positions) -> None:
        self._joined = joined
        #: Where each text starts, and then the length of them all.
        self._starts = starts

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __iter__(self) -> Iterator[str]:
        return iter(self._joined.decode().split("\0")[:-1])

    @property
    def are_integers(self) -> bool:
        return False

    @property
    def values(self) -> NDArray[Any]:
        return self._strings

    def take(self, codes: NDArray[Any]) -> NDArray[Any]:
        if len(codes) > len(self) // 8:
            return self._strings.take(codes)
        bounds = zip(self._starts[codes].tolist(), self._starts[codes + 1].tolist(), strict=True)
        return np.array([self._joined[start : end - 1].decode() for start, end in bounds], object)

    def blanks(self) -> list[int]:
        """The codes of the texts that stand for a missing value."""
        first_bytes = np.frombuffer(self._joined, np.uint8)[self._starts[:-1]]
        codes = np.flatnonzero(_BLANK_STARTS[first_bytes])
        return list(compress(codes.tolist(), map(is_blank, self.take(codes)))) if len(codes) else []

    def select(self, kept: Flags) -> "TextArray":
        """Only the texts that are flagged."""
        sizes = np.diff(self._starts)
        joined = np.frombuffer(self._joined, np.uint8)[np.repeat(kept, sizes)].tobytes()
        return TextArray(joined, np.append(0, np.cumsum(sizes[kept])))

    @lazy
    def _strings(self) -> NDArray[Any]:
        return np.fromiter(self, object, len(self))


class TimeArray(LevelArray):
    """Distinct times in ascending order. Python objects are made only when asked for."""

    def __init__(self, times: Times) -> None:
        self.times = times

    def __len__(self) -> int:
        return len(self.times)

    @property
    def are_integers(self) -> bool:
        return False

    @property
    def values(self) -> NDArray[Any]:
        return self._objects

    def take(self, codes: NDArray[Any]) -> NDArray[Any]:
        if len(codes) > len(self) // 8:
            return self._objects.take(codes)
        return np.fromiter(self.times.take(codes).levels(), object, len(codes))

    def order(self) -> Positions:
        return np.arange(len(self))

    @lazy
    def _objects(self) -> NDArray[Any]:
        return np.fromiter(self.times.levels(), object, len(self))


def labels_at(labels: Sequence[Any], codes: NDArray[Any]) -> LevelArray:
    """The labels with these codes, in time that does not grow with the number of the others."""
    if isinstance(labels, LevelArray):
        return LevelArray(labels.take(codes))
    return LevelArray.of([labels[code] for code in codes.tolist()])


def _as_integer(level: Any) -> int | None:
    """The integer of 64 bits that a label equals or spells, if there is one."""
    number = number_of(level)
    if isinstance(number, float):
        number = int(number) if number.is_integer() else None
    return number if number is not None and number in _INT64 else None
