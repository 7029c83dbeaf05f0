"""Immutable results whose members are computed when first read."""

from collections.abc import Callable
from typing import Any, Generic, NoReturn, Self, TypeVar, overload

from numpy import ndarray

Value = TypeVar("Value")


class lazy(Generic[Value]):
    """Like `functools.cached_property`, but arrays become read-only, and there is no lock.

    Before Python 3.12 that lock is shared by all instances, so threads would wait on each other.
    """

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute
        self._name = compute.__name__
        self.__doc__ = compute.__doc__

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type) -> Value: ...
    def __get__(self, instance: object, owner: type) -> Self | Value:
        if instance is None:
            return self
        value = instance.__dict__[self._name] = self._compute(instance)
        if isinstance(value, ndarray):
            value.setflags(False)  # type: ignore[call-arg]  # The keyword takes twice as long.
        return value


class Frozen:
    """Refuses assignment. Subclasses fill `__dict__` in their constructors."""

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is immutable, so {name!r} cannot be set")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is immutable, so {name!r} cannot be deleted")
