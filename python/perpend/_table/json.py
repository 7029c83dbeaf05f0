"""Results as plain data that strict JSON can hold.

This conversion loses types. Saved models need them back, and so use `_data.json_values`.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


def json_ready(value: Any) -> Any:
    """Convert arrays and nested containers to lists and dicts, with None for NaN and infinity."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    match value:
        case float():
            return value if math.isfinite(value) else None
        case None | int() | str():
            return value
        case Mapping():
            return {str(key): json_ready(item) for key, item in value.items()}
        case Sequence() if not isinstance(value, bytes):
            return [json_ready(item) for item in value]
    # Labels can be dates, decimals and the like.
    return str(value)
