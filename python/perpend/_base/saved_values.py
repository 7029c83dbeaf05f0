"""Numbers and arrays as strict JSON, written exactly and read back with their types checked."""

import base64
import math
import sys
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from perpend._base.arrays import Floats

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
    return [write_number(value) for value in values.tolist()]


def write_matrix(matrix: Floats) -> dict[str, Any]:
    """Base64 takes half the room of digits, and a small part of the time."""
    upper = not np.tril(matrix, -1).any()
    cells = matrix[_upper_cells(*matrix.shape)] if upper else matrix
    return {
        "rows": matrix.shape[0],
        "columns": matrix.shape[1],
        "upper": upper,
        "float64": write_array(cells.astype(np.float64, copy=False)),
    }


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
        self.expect(key in self._members, key, "present")
        return self._members[key]

    def __contains__(self, key: str) -> bool:
        return key in self._members

    def expect(self, holds: Any, key: str, what: str) -> None:
        """Refuse the file unless a member is as described."""
        if not holds:
            raise Damage(f"expected {self._name}.{key} to be {what}")

    def has(self, key: str) -> bool:
        """Whether a member that may be null is not."""
        return self[key] is not None

    def section(self, key: str) -> "Section":
        """An object within this one."""
        return Section(self[key], f"{self._name}.{key}")

    def typed(self, key: str, kind: type[_Kind]) -> _Kind:
        """Text, a truth value or a list."""
        self.expect(type(self[key]) is kind, key, f"of type {kind.__name__}")
        value: _Kind = self[key]
        return value

    def items(self, key: str, kind: type[_Kind]) -> list[_Kind]:
        """A list of one type."""
        items = self.typed(key, list)
        self.expect(all(type(item) is kind for item in items), key, f"a list of {kind.__name__}")
        return items

    def count(self, key: str, least: int = 0, most: int = 2**63 - 1) -> int:
        """A whole number within bounds."""
        value = self.typed(key, int)
        self.expect(least <= value <= most, key, f"from {least} to {most}")
        return value

    def number(self, key: str, least: float | None = None, most: float = math.inf) -> float:
        """A number, which may be NaN only if it has no bounds."""
        value = self._number(self[key], key)
        self.expect(least is None or least <= value <= most, key, f"from {least} to {most}")
        return value

    def vector(self, key: str, length: int, most: float | None = None) -> Floats:
        """Numbers, none of them greater in size than `most` if that is given."""
        items = self.typed(key, list)
        self.expect(len(items) == length, key, f"of length {length}")
        values = np.array([self._number(item, key) for item in items])
        self.expect(most is None or (np.abs(values) <= most).all(), key, "within range")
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
        matrix[_upper_cells(height, columns)] = values
        return matrix

    def array(
        self, key: str, kind: type[np.number[Any]], shape: tuple[int, ...], most: float
    ) -> NDArray[Any]:
        """What `write_array` wrote, with no entry greater in size than `most`."""
        stored, size = np.dtype(kind).newbyteorder("<"), math.prod(shape)
        cells = base64.b64decode(self.typed(key, str), validate=True)
        self.expect(len(cells) == stored.itemsize * size, key, f"{size} numbers")
        values = np.frombuffer(cells, stored).astype(kind).reshape(shape)
        in_range = -most <= values.min(initial=0) and values.max(initial=0) <= most
        self.expect(in_range, key, "within range")
        return values

    def _number(self, value: Any, key: str) -> float:
        if type(value) is str and value in _NOT_FINITE:
            return _NOT_FINITE[value]
        self.expect(type(value) in (int, float), key, "numeric")
        return float(value)


def _upper_cells(rows: int, columns: int) -> Any:
    return ~np.tri(rows, columns, -1, dtype=bool)
