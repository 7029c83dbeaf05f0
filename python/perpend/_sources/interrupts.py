"""Keeps Ctrl-C away from the places where Python would lose it.

An interrupt that comes while a thread starts leaves the thread unknown to its pool. One that comes
while a pool or a generator is discarded is printed and dropped.
"""

import signal
import threading
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

Item = TypeVar("Item")


def interruptible(items: Generator[Item, None, None]) -> Generator[Item, None, None]:
    """Yield the items, none of which may be None, and let Ctrl-C through only between them."""
    try:
        while True:
            with _interrupt_held():
                item = next(items, None)
            if item is None:
                return
            yield item
    finally:
        with _interrupt_held():
            items.close()


@contextmanager
def closed(items: Iterator[Item]) -> Iterator[Iterator[Item]]:
    """Close a generator on leaving, so that it is not left to be discarded."""
    try:
        yield items
    finally:
        if isinstance(items, Generator):
            items.close()


@contextmanager
def _interrupt_held() -> Iterator[None]:
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    held: list[Any] = []
    signal.signal(signal.SIGINT, lambda *arguments: held.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if held:
            handler(*held[0])
