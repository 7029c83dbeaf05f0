"""Reads the arguments ``bounds`` and ``constraints``."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.checks import real_number
from perpend._base.errors import InputError
from perpend._data.columns import read_numbers
from perpend._data.observations import Encoding
from perpend._data.sparse import is_sparse
from perpend._inference.constraints.region import RELATIONS, Region, finite_ends
from perpend._inference.hypothesis import independent_equations, within_range
from perpend._inference.parsing.equations import Equations, read_equations, read_relations, spell
from perpend._inference.parsing.names import Names, names_of


def read_region(constraints: Any, bounds: Any, encoding: Encoding) -> Region:
    """Check the two arguments, either of which may be None."""
    ends = read_bounds((None, None) if bounds is None else bounds, encoding)
    if constraints is None:
        return Region(encoding.names, *ends)
    return Region(encoding.names, *ends, *_read_constraints(constraints, names_of(encoding)))


def read_bounds(bounds: Any, encoding: Encoding) -> tuple[Floats, Floats]:
    """The lower and the upper bound of each coefficient. An added intercept has none."""
    if type(bounds) is not tuple or len(bounds) != 2:
        bounds = _as_pair(bounds)
    lower = _read_end(bounds[0], -math.inf, "the lower bound", encoding)
    upper = _read_end(bounds[1], math.inf, "the upper bound", encoding)
    if np.count_nonzero(lower > upper):
        j = int(np.argmax(lower > upper))
        raise InputError(
            f"the bounds are infeasible: the lower bound of {encoding.names[j]!r}, "
            f"{lower[j]:.15g}, is above its upper bound, {upper[j]:.15g}"
        )
    return lower, upper


def _as_pair(bounds: Any) -> Sequence[Any]:
    if hasattr(bounds, "lb") and hasattr(bounds, "ub"):
        return [np.squeeze(bounds.lb), np.squeeze(bounds.ub)]
    is_sequence = isinstance(bounds, list | tuple) or (
        np.ndim(bounds) > 0 and not (is_sparse(bounds) or hasattr(bounds, "columns"))
    )
    if not is_sequence or len(bounds) != 2:
        raise TypeError(
            "bounds must be a pair (lower, upper) of numbers or of vectors, such as (0, np.inf)"
        )
    if all(isinstance(each, tuple) and len(each) == 2 for each in bounds):
        # SciPy's minimize takes such a list, with both limits of one coefficient in each tuple.
        raise InputError(
            f"bounds is {bounds}, which could hold the limits of each column in turn: write the "
            "lower limits and then the upper ones, as in bounds=([0, 0], [1, np.inf])"
        )
    return list(bounds)


def _read_end(given: Any, open_end: float, title: str, encoding: Encoding) -> Floats:
    values = np.empty(len(encoding.names))
    if given is None or isinstance(given, float | int):
        values.fill(number := open_end if given is None else real_number(title, +given))
        usable = not math.isnan(number) and number != -open_end
        if encoding.intercept:
            values[0] = open_end
    else:
        values.fill(open_end)
        _fill_end(values, given, open_end, title, encoding)
        usable = not (np.isnan(values) | (values == -open_end)).any()
    if not usable:
        raise InputError(f"{title} is NaN or {-open_end}: for no bound, give None or {open_end}")
    return values


def _fill_end(values: Floats, given: Any, open_end: float, title: str, encoding: Encoding) -> None:
    # Labelled bounds are matched by name, never by position.
    if hasattr(given, "keys") and all(isinstance(name, str) for name in given.keys()):  # noqa: SIM118
        for name, value in dict(given).items():
            positions = list(names_of(encoding).resolve(name, title).positions)
            if not positions:
                raise InputError(f"{title} names the baseline {name!r}, which is always 0")
            if (number := _numbers([value], open_end, title)).size != 1:
                raise InputError(f"{title} must give {name!r} one number")
            values[positions] = number
        return
    numbers, own = _numbers(given, open_end, title), values[int(encoding.intercept) :]
    if numbers.ndim and numbers.shape != own.shape:
        raise InputError(
            f"{title} has shape {numbers.shape}, but needs one number, or one for each of the "
            f"{len(own)} columns{', without the intercept' * encoding.intercept}"
        )
    own[:] = numbers


def _numbers(given: Any, open_end: float, title: str) -> Floats:
    """A number or a vector, in which None stands for no limit."""
    if isinstance(given, list | tuple):
        given = [open_end if value is None else value for value in given]
    elif given is None or np.ndim(given) == 0:
        return _numbers([given], open_end, title).reshape(())
    return np.asarray(read_numbers(given, title), np.float64)


@within_range("constraints")
def _read_constraints(given: Any, names: Names) -> tuple[Equations, tuple[int, ...]]:
    """The relations and their signs, less equalities that others imply."""
    stated, signs = _read_relations(given, names)
    equal = [row for row, sign in enumerate(signs) if not sign]
    kept = [equal[row] for row in independent_equations(stated.select(equal), "constraints")]
    kept = sorted(kept + [row for row, sign in enumerate(signs) if sign])
    if not kept:
        raise InputError("constraints involves no coefficient")
    return stated.select(kept), tuple(signs[row] for row in kept)


def _read_relations(given: Any, names: Names) -> tuple[Equations, tuple[int, ...]]:
    """Read text, a list of texts, ``(C, d)`` or ``(C, lower, upper)``."""
    parts = given if isinstance(given, list | tuple) else [given]
    is_text = [isinstance(part, str) for part in parts]
    if all(is_text):
        return read_relations(", ".join(parts), names, "constraints")
    if is_text[0] or len(parts) not in (2, 3):
        raise TypeError(
            "constraints must be text such as 'a + b = 1, a >= 0', a pair (C, d), or "
            "(C, lower, upper)"
        )
    if len(parts) == 3:
        return _read_ranges(parts[0], parts[1:], names)
    stated = read_equations(parts[0], parts[1], names, "constraints")
    return stated, (0,) * len(stated.labels)


def _read_ranges(
    weights: Any, ends: Sequence[Any], names: Names
) -> tuple[Equations, tuple[int, ...]]:
    """The relations of ``lower <= weights @ coef <= upper``."""
    matrix = read_equations(weights, None, names, "constraints").matrix
    columns = []
    for end, open_end in zip(ends, (-math.inf, math.inf), strict=True):
        values = _numbers(end, open_end, "constraints")
        if values.size not in (1, len(matrix)) or (np.isnan(values) | (values == -open_end)).any():
            raise InputError(
                f"constraints has {len(matrix)} rows, and each limit needs one number or one for "
                f"each row: for no limit, give {open_end}"
            )
        columns.append(np.broadcast_to(values.ravel(), len(matrix)).tolist())
    found = [
        (row, sign, value)
        for row, (lower, upper) in enumerate(zip(*columns, strict=True))
        for sign, value in finite_ends(lower, upper)
    ]
    labels = tuple(
        f"{spell(matrix[row], names.coefficients)} {RELATIONS[sign]} {value:.6g}"
        for row, sign, value in found
    )
    targets = np.array([value for _, _, value in found])
    stated = Equations(matrix[[row for row, _, _ in found]], targets, labels)
    return stated, tuple(sign for _, sign, _ in found)
