"""A bar for each pass that turns out to be long."""

import sys
import time
from collections.abc import Iterator
from typing import Any, Self

#: A pass that ends within this many seconds shows nothing, and does not import tqdm.
PATIENCE = 1.0


def is_watched() -> bool:
    """Whether standard error is a terminal or a notebook's cell, and not a log."""
    return sys.stderr is not None and (
        sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")
    )


class Bar:
    """The progress of one pass. It leaves no trace."""

    def __init__(self, wanted: bool, title: str, total: int | None, unit: str = "rows") -> None:
        self.enabled = wanted and is_watched()
        self._options = {"desc": title, "total": total, "unit": f" {unit}"}
        self._due = time.monotonic() + PATIENCE
        self._done = 0
        self._shown: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        if self._shown is not None:
            self._shown.close()

    def advance(self, amount: int) -> None:
        """Count finished work."""
        self._done += amount
        if self._shown is not None:
            self._shown.update(amount)
        elif self.enabled and time.monotonic() >= self._due:
            from tqdm import tqdm

            self._shown = tqdm(initial=self._done, leave=False, unit_scale=True, **self._options)

    def watch(self, tables: Iterator[Any]) -> Iterator[Any]:
        """Pass tables on, and count their rows."""
        with self:
            for table in tables:
                yield table
                self.advance(len(table))
