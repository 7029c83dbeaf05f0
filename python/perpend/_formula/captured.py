"""The caller's functions and variables that a formula uses, and proof that they are unchanged."""

import dis
import functools
import hashlib
import importlib
import pickle
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from perpend._base.errors import InputError

_LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


class Captured:
    """One object from the caller's namespace. `attributes` are the names that the formula uses."""

    def __init__(self, name: str, value: Any, attributes: Iterable[str]) -> None:
        self._name = name
        self._attributes = tuple(sorted(attributes))
        self._held: list[Any] = [value]
        self._pickled: bytes | str | None = None
        self.seal()

    def seal(self) -> None:
        """Take the object as it is now for the one that was fitted."""
        self._digest = _digest(self._held[0], self._attributes)

    def get(self) -> Any:
        """The object, if it still is what it was."""
        if not self._held:
            try:
                self._held = [self._unpickle()]
            except Exception as error:
                raise InputError(
                    f"the formula uses {self._name!r}, which did not survive pickling ({error}): "
                    "define it at the top level of a module that can be imported, or fit again"
                ) from error
        if _digest(self._held[0], self._attributes) != self._digest:
            raise InputError(
                f"the formula uses {self._name!r}, which has changed since the fit, or reads "
                "something that has: restore it, or fit again"
            )
        return self._held[0]

    def _unpickle(self) -> Any:
        if self._pickled is None:
            raise LookupError("it cannot be pickled")
        if isinstance(self._pickled, str):
            return importlib.import_module(self._pickled)
        return pickle.loads(self._pickled)

    def __getstate__(self) -> dict[str, Any]:
        # The object travels as bytes, so a fit still loads where only its predictions cannot work.
        state = {**vars(self), "_held": []}
        for value in self._held:
            # Dask's workers need functions by value, and Dask has then imported cloudpickle.
            dumps = sys.modules.get("cloudpickle", pickle).dumps
            with suppress(Exception):
                state["_pickled"] = value.__name__ if type(value) is ModuleType else dumps(value)
        return state


def _digest(value: Any, attributes: tuple[str, ...]) -> bytes:
    digest = hashlib.sha256()
    # Holding each object keeps its id from being reused.
    seen: dict[tuple[int, tuple[str, ...]], Any] = {}
    pending = [(value, attributes)]
    while pending:
        item, names = pending.pop()
        if isinstance(item, bytes):
            digest.update(b"%d:%b" % (len(item), item))
        elif item is None or type(item) in (bool, int, float, complex, str):
            digest.update(ascii(item).encode() + b";")
        elif type(item) is tuple or (id(item), names) not in seen:
            seen[id(item), names] = item
            names = _names_in(item.__code__) if isinstance(item, FunctionType) else names
            pending.extend((part, names) for part in _parts(item, names))
    return digest.digest()


def _parts(item: Any, names: tuple[str, ...]) -> Iterator[Any]:
    """Everything that decides how an object behaves."""
    yield type(item).__name__
    if isinstance(item, FunctionType):
        yield from _function_parts(item)
    elif isinstance(item, CodeType):
        yield from (item.co_code, item.co_names, item.co_consts)
    elif isinstance(item, ModuleType):
        yield item.__name__
        if not _is_library(item.__name__):
            yield from (vars(item).get(name) for name in names)
    elif isinstance(item, type):
        yield item.__name__
        if not _is_library(item.__module__):
            members = sorted(vars(item).items())
            yield from (v for k, v in members if callable(v) or not k.startswith(("__", "_abc")))
            yield item.__bases__
    elif isinstance(item, MethodType):
        yield from (item.__func__, item.__self__)
    elif isinstance(item, property | staticmethod | classmethod):
        yield item.fget if isinstance(item, property) else item.__func__
    elif isinstance(item, functools.partial):
        yield from (item.func, item.args, item.keywords)
    elif isinstance(item, dict | list | tuple):
        yield len(item)
        yield from item.items() if isinstance(item, dict) else item
    elif isinstance(item, set | frozenset):
        yield from sorted(item, key=repr)
    elif hasattr(item, "__array__"):
        array = np.asarray(item)
        yield from (array.shape, array.tolist() if array.dtype.hasobject else array.tobytes())
        yield from (
            list(getattr(item, axis, ())) for axis in ("index", "columns") if hasattr(item, "iloc")
        )
    else:
        yield from (type(item), getattr(item, "__wrapped__", None))
        with suppress(TypeError, pickle.PicklingError):
            recipe = item.__reduce_ex__(4)
            yield recipe if isinstance(recipe, str) else recipe[1:3]


def _function_parts(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):
            yield cell.cell_contents
    if function.__code__.co_filename.startswith((*_LIBRARY_FOLDERS, "<frozen")):
        yield from (function.__module__, function.__qualname__)
        return
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__, vars(function))
    yield from (function.__globals__.get(name) for name in _globals_in(function.__code__))


def _names_in(code: CodeType) -> tuple[str, ...]:
    inner = (_names_in(const) for const in code.co_consts if isinstance(const, CodeType))
    return sum(inner, code.co_names)


@functools.lru_cache(maxsize=256)
def _globals_in(code: CodeType) -> tuple[str, ...]:
    own = tuple(step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    return sum((_globals_in(const) for const in code.co_consts if isinstance(const, CodeType)), own)


def _is_library(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return module.partition(".")[0] in sys.stdlib_module_names or file.startswith(_LIBRARY_FOLDERS)
