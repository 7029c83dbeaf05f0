"""Numbers and arrays as strict JSON, written exactly and read back with their types checked."""

import base64
import math
import sys
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from perpend._base.arrays import Flags, Floats

_Kind = TypeVar("_Kind")

FINITE = sys.float_info.max
#: No quantity in the core's scaled units is larger, so the square of a product stays within range.
SCALED = 2.0**240

_NOT_FINITE = {"nan": math.nan, "inf": math.inf, "-inf": -math.inf}


class Damage(ValueError):
    """A part of the file is not what the format allows."""


def expect(holds: Any, what: str) -> None:
    """Refuse the file unless something holds."""
    if not holds:
        raise Damage(f"expected {what}")


def write_number(value: float) -> float | str:
    """JSON has no NaN or infinity, so those become text."""
    return float(value) if math.isfinite(value) else str(float(value))


def write_vector(values: Floats) -> list[float | str]:
    """A list of numbers."""
    numbers: list[Any] = values.astype(np.float64, copy=False).tolist()
    return numbers if math.isfinite(sum(numbers)) else list(map(write_number, numbers))


def write_matrix(matrix: Floats) -> dict[str, Any]:
    """Base64 takes half the room of digits, and a small part of the time."""
    upper = is_upper(matrix)
    cells = matrix[~_lower_cells(*matrix.shape)] if upper else matrix
    return {
        "rows": matrix.shape[0],
        "columns": matrix.shape[1],
        "upper": upper,
        "float64": write_array(cells.astype(np.float64, copy=False)),
    }


def is_upper(matrix: Floats) -> bool:
    """Whether all entries below the diagonal are 0."""
    return not np.count_nonzero(matrix[_lower_cells(*matrix.shape)])


def write_array(values: NDArray[Any]) -> str:
    """The entries in base64, row by row, with the least significant byte first."""
    stored = values.astype(values.dtype.newbyteorder("<"), copy=False)
    return base64.b64encode(stored.tobytes()).decode()


class Section:
    """A JSON object, whose members are checked as they are taken. `name` is its place."""

    def __init__(self, members: Any, name: str) -> None:
        expect(type(members) is dict, f"{name} to be an object")
        self._members = members
        self._name = name

    def __getitem__(self, key: str) -> Any:
        if key not in self._members:
            raise self._damage(key, "present")
        return self._members[key]

    def __contains__(self, key: str) -> bool:
        return key in self._members

    def expect(self, holds: Any, key: str, what: str) -> None:
        """Refuse the file unless a member is as described."""
        if not holds:
            raise self._damage(key, what)

    def has(self, key: str) -> bool:
        """Whether a member that may be null is not."""
        return self[key] is not None

    def section(self, key: str) -> "Section":
        """An object within this one."""
        return Section(self[key], f"{self._name}.{key}")

    def typed(self, key: str, kind: type[_Kind]) -> _Kind:
        """Text, a truth value or a list."""
        value: _Kind = self[key]
        if type(value) is not kind:
            raise self._damage(key, f"of type {kind.__name__}")
        return value

    def items(self, key: str, kind: type[_Kind]) -> list[_Kind]:
        """A list of one type."""
        items = self.typed(key, list)
        self.expect(set(map(type, items)) <= {kind}, key, f"a list of {kind.__name__}")
        return items

    def count(self, key: str, least: int = 0, most: int = 2**63 - 1) -> int:
        """A whole number within bounds."""
        value = self.typed(key, int)
        if not least <= value <= most:
            raise self._damage(key, f"from {least} to {most}")
        return value

    def number(self, key: str, least: float | None = None, most: float = math.inf) -> float:
        """A number, which may be NaN only if it has no bounds."""
        value = self._number(self[key], key)
        if least is not None and not least <= value <= most:
            raise self._damage(key, f"from {least} to {most}")
        return value

    def vector(self, key: str, length: int, most: float | None = None) -> Floats:
        """Numbers, none of them greater in size than `most` if that is given."""
        items = self.typed(key, list)
        self.expect(len(items) == length, key, f"of length {length}")
        values = np.array([v if type(v) is float else self._number(v, key) for v in items])
        self.expect(most is None or _within(values, most), key, "within range")
        return values

    def matrix(self, key: str, rows: range | int, columns: int, most: float = SCALED) -> Floats:
        """A matrix whose entries are no greater in size than `most`."""
        stored = self.section(key)
        heights = range(rows, rows + 1) if isinstance(rows, int) else rows
        height = stored.count("rows", heights.start, heights.stop - 1)
        stored.count("columns", columns, columns)
        upper = stored.typed("upper", bool)
        side = min(height, columns)
        size = side * columns - side * (side - 1) // 2 if upper else height * columns
        values = stored.array("float64", np.float64, (size,), most)
        if not upper:
            return values.reshape(height, columns)
        matrix = np.zeros((height, columns))
        matrix[~_lower_cells(height, columns)] = values
        return matrix

    def array(
        self, key: str, kind: type[np.number[Any]], shape: tuple[int, ...], most: float
    ) -> NDArray[Any]:
        """What `write_array` wrote, with no entry greater in size than `most`."""
        stored, size = np.dtype(kind).newbyteorder("<"), math.prod(shape)
        cells = base64.b64decode(self.typed(key, str), validate=True)
        self.expect(len(cells) == stored.itemsize * size, key, f"{size} numbers")
        values = np.frombuffer(cells, stored).astype(kind).reshape(shape)
        self.expect(_within(values, most), key, "within range")
        return values

    def _damage(self, key: str, what: str) -> Damage:
        return Damage(f"expected {self._name}.{key} to be {what}")

    def _number(self, value: Any, key: str) -> float:
        if type(value) is str and value in _NOT_FINITE:
            return _NOT_FINITE[value]
        self.expect(type(value) in (int, float), key, "numeric")
        return float(value)


def _within(values: NDArray[Any], most: float) -> bool:
    """Whether no entry is NaN, or greater in size than `most`."""
    flat = values.ravel()
    return not flat.size or bool(-most <= flat[flat.argmin()] and flat[flat.argmax()] <= most)


def _lower_cells(rows: int, columns: int) -> Flags:
    return np.arange(rows)[:, None] > np.arange(columns)
