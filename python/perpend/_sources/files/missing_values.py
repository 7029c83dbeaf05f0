"""Applies the words of `na` to columns that have types, so that -999 also means -999.0."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from perpend._sources.files.engine import library, text_array


def with_nulls(values: Any, words: Iterable[str]) -> Any:
    """An Arrow array, with null for each value that one of the words spells."""
    arrow, compute = library("pyarrow"), library("pyarrow.compute")
    for word in words:
        if (is_missing := _equals(values, word)) is not None and is_missing.true_count:
            values = compute.if_else(is_missing, arrow.nulls(1, values.type)[0], values)
    return values


def _equals(values: Any, word: str) -> Any:
    """Which values a word spells, or None if it spells none of their type."""
    arrow, compute = library("pyarrow"), library("pyarrow.compute")
    if arrow.types.is_dictionary(values.type):
        found = _equals(values.dictionary, word)
        return None if found is None else found.take(values.indices)
    if values.type == arrow.bool_() and word.lower() not in ("true", "false"):
        return None
    if arrow.types.is_integer(values.type):
        word = re.sub(r"\.0*$", "", word)
    with suppress(arrow.ArrowInvalid, arrow.ArrowNotImplementedError):
        return compute.equal(values, text_array([word]).cast(values.type)[0])
    return None
