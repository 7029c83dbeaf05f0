"""Combines and compares fingerprints: the hashes of every value and its place in some rows."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from perpend._base.errors import InputError

_Result = TypeVar("_Result")


def combined_fingerprint(fingerprints: Iterable[int]) -> int:
    """The fingerprint of some chunks together, given that of each."""
    return sum(fingerprints) % 2**64


def merge_with_fingerprints(
    merge: Callable[[_Result, _Result], _Result],
    earlier: tuple[_Result, int],
    later: tuple[_Result, int],
) -> tuple[_Result, int]:
    """Merge the results of two chunks, each of which comes with the fingerprint of its rows."""
    return merge(earlier[0], later[0]), combined_fingerprint([earlier[1], later[1]])


def check_unchanged(found: int, expected: int) -> None:
    """Compare a later pass's fingerprint with the fit's."""
    if found != expected:
        raise InputError(
            "the data changed after the fit, and this result needs the original rows: fit again, "
            "or fit a copy of data that you mean to edit"
        )
