"""The derivatives of elementary functions."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

#: The derivative of f(x), under NumPy's name for f.
DERIVATIVES: dict[str, Callable[[Any], Any]] = {
    "exp": np.exp,
    "expm1": np.exp,
    "exp2": lambda x: math.log(2) * np.exp2(x),
    "exp10": lambda x: math.log(10) * 10.0**x,
    "log": lambda x: 1 / x,
    "log1p": lambda x: 1 / (1 + x),
    "log2": lambda x: 1 / (math.log(2) * x),
    "log10": lambda x: 1 / (math.log(10) * x),
    "sqrt": lambda x: 0.5 / np.sqrt(x),
    "cbrt": lambda x: 1 / (3 * np.cbrt(x) ** 2),
    "square": lambda x: 2 * x,
    "reciprocal": lambda x: -1 / (x * x),
    "sin": np.cos,
    "cos": lambda x: -np.sin(x),
    "tan": lambda x: 1 / np.cos(x) ** 2,
    "arcsin": lambda x: 1 / np.sqrt((1 - x) * (1 + x)),
    "arccos": lambda x: -1 / np.sqrt((1 - x) * (1 + x)),
    "arctan": lambda x: 1 / (1 + x * x),
    "sinh": np.cosh,
    "cosh": np.sinh,
    "tanh": lambda x: 1 / np.cosh(x) ** 2,
    "arcsinh": lambda x: 1 / np.hypot(1, x),
    "arccosh": lambda x: 1 / np.sqrt((x - 1) * (x + 1)),
    "arctanh": lambda x: 1 / ((1 - x) * (1 + x)),
    "deg2rad": lambda _: math.pi / 180,
    "rad2deg": lambda _: 180 / math.pi,
}

#: The derivative of f(a, b) in a and in b, given a, b and f.
PARTIALS: dict[Any, tuple[Callable[..., Any], Callable[..., Any]]] = {
    np.add: (lambda a, b, f: 1.0, lambda a, b, f: 1.0),
    np.subtract: (lambda a, b, f: 1.0, lambda a, b, f: -1.0),
    np.multiply: (lambda a, b, f: b, lambda a, b, f: a),
    np.divide: (lambda a, b, f: 1 / b, lambda a, b, f: -f / b),
    np.power: (
        lambda a, b, f: b * a ** np.where(b == 0, 1, b - 1),
        lambda a, b, f: np.where(f == 0, 0, f * np.log(a)),
    ),
    np.mod: (lambda a, b, f: 1.0, lambda a, b, f: -(a // b)),
    np.hypot: (lambda a, b, f: a / f, lambda a, b, f: b / f),
    np.arctan2: (lambda a, b, f: b / (a * a + b * b), lambda a, b, f: -a / (a * a + b * b)),
}
