"""The caller's functions and variables that a formula uses."""

import copy
import importlib
import pickle
import sys
from contextlib import suppress
from types import ModuleType
from typing import Any

import numpy as np

from perpend._base.errors import InputError
from perpend._data.native import library_of


class Captured:
    """One object from the caller's namespace. Plain data is copied, and the rest is shared."""

    def __init__(self, name: str, value: Any) -> None:
        self._name = name
        #: Whether the caller can still change what the object does.
        self.shared = not _is_data(value)
        #: Empty from unpickling until the first use.
        self._held = [value if self.shared else copy.deepcopy(value)]
        #: The object's pickle, or a module's name.
        self._pickled: bytes | str | None = None

    def get(self) -> Any:
        """The object, which is unpickled on first use."""
        if not self._held:
            try:
                self._held = [self._unpickle()]
            except Exception as error:
                raise InputError(
                    f"the formula uses {self._name!r}, which did not survive pickling ({error}): "
                    "define it at the top level of a module that can be imported, or fit again"
                ) from error
        return self._held[0]

    def _unpickle(self) -> Any:
        if self._pickled is None:
            raise LookupError("it cannot be pickled")
        if isinstance(self._pickled, str):
            return importlib.import_module(self._pickled)
        return pickle.loads(self._pickled)

    def __getstate__(self) -> dict[str, Any]:
        # The object is pickled separately, so that a failure stops prediction but not loading.
        state = {**vars(self), "_held": []}
        for value in self._held:
            # Dask's workers need functions by value, and Dask has then imported cloudpickle.
            dumps = sys.modules.get("cloudpickle", pickle).dumps
            with suppress(Exception):
                state["_pickled"] = value.__name__ if type(value) is ModuleType else dumps(value)
        return state


def _is_data(value: Any, depth: int = 8) -> bool:
    """Whether a value holds only scalars, arrays and tables. `depth` ends a circular reference."""
    if type(value) in (list, tuple, set, dict):
        items = value.values() if type(value) is dict else value
        return depth > 0 and all(_is_data(item, depth - 1) for item in items)
    if isinstance(value, np.ndarray):
        return value.dtype != object or _is_data(value.tolist(), depth)
    is_table = bool(library_of(value)) and hasattr(value, "__array__")
    return value is None or np.isscalar(value) or is_table
