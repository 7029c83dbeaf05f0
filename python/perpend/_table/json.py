"""Results as plain data that strict JSON can hold."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


def json_ready(value: Any) -> Any:
    """Convert arrays and nested containers to lists and dicts, with None for NaN and infinity."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, Mapping):
        return {str(key): json_ready(item) for key, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, bytes):
        return [json_ready(item) for item in value]
    # Labels can be dates, decimals and the like.
    return str(value)
