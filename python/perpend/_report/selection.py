"""Chooses the coefficients that a table or a plot shows, by `keep` and `drop`."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from perpend._base.checks import is_several
from perpend._data.number_text import PLAIN
from perpend._data.observations import Encoding
from perpend._data.terms import Crossing
from perpend._inference.parsing.names import Match, names_of, short_levels

_NUMBER = re.compile(PLAIN)
_DATE = re.compile(r"\d{4}(-\d\d|Q\d)\b")


class Entry(NamedTuple):
    """A coefficient, or a baseline level, which has no position and counts as 0."""

    name: str
    position: int | None
    #: The level that tells it from the other entries of its term, if one factor's does.
    level: str = ""
    #: The name of that factor's variable.
    variable: str = ""


def short_names(encoding: Encoding, names: Iterable[str]) -> list[str]:
    """Some names of a model, as they are displayed."""
    has_levels = encoding.formula is not None and any("[" in name for name in encoding.names)
    return list(map(names_of(encoding).short, names) if has_levels else names)


def read_names(given: Any, argument: str) -> list[str]:
    """One name or several, as a list."""
    names = [] if given is None else [given] if isinstance(given, str) else given
    if not is_several(names):
        raise TypeError(f"{argument} must be a name or a list of names, not {type(given).__name__}")
    names = sorted(names, key=str) if isinstance(names, set | frozenset) else list(names)
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"{argument} takes names as text, not {type(name).__name__}")
    return names


def find_in_each(encodings: Sequence[Encoding], name: str, argument: str) -> list[Match | None]:
    """What a name stands for in each of some models. One of them at least must know it."""
    matches = [names_of(encoding).find(name) for encoding in encodings]
    if not any(matches):
        widest = max(encodings, key=lambda encoding: len(encoding.names))
        raise names_of(widest).unknown(name, argument)
    return matches


def column_terms(encoding: Encoding) -> list[str]:
    """The name of each column's term. The intercept goes by its own name."""
    owners = {column: term.name for term in encoding.terms for column in term.columns}
    return [owners.get(column, name) for column, name in enumerate(encoding.names)]


def entries_by_term(encoding: Encoding) -> dict[str, list[Entry]]:
    """The entries of the intercept and of each term, in level order and with the baselines."""
    owners = column_terms(encoding)
    found: dict[str, list[Entry]] = {}
    for crossing in encoding.crossings():
        if all(factor.suffixes for factor in crossing.factors):
            term = owners[crossing.start]
            found.setdefault(term, []).extend(_entries(crossing, encoding))
    return found


def _entries(crossing: Crossing, encoding: Encoding) -> Iterator[Entry]:
    factors, start = crossing.factors, crossing.start
    columns = range(start, start + math.prod(len(factor.suffixes) for factor in factors))
    varying = [factor for factor in factors if len(factor.suffixes) > 1]
    varying = varying or [factor for factor in factors if factor.baseline is not None]
    if len(varying) != 1 or (varying[0].variable is None and varying[0].baseline is None):
        return (Entry(encoding.names[column], column) for column in columns)
    (category,) = varying
    positions: list[int | None] = list(columns)
    suffixes, levels = list(category.suffixes), list(category.levels or category.suffixes)
    if (at := category.baseline) is not None:
        positions.insert(at, None)
        suffixes.insert(at, "[T." + levels[at][1:])
    variable = category.variable or category.text

    def name(own: str) -> str:
        return ":".join(f.text + (own if f is category else f.suffixes[0]) for f in factors)

    entries = [
        Entry(name(suffix), position, level[1:-1], variable)
        for suffix, level, position in zip(suffixes, short_levels(levels), positions, strict=True)
    ]
    # Numbers that were stored as text have been sorted as text, with 10 before 2.
    is_numeric = all(_is_number(entry.level) for entry in entries)
    return iter(sorted(entries, key=lambda entry: float(entry.level)) if is_numeric else entries)


def is_on_a_scale(level: str) -> bool:
    """Whether the text of a level spells a number, a date or a period such as 2024Q1."""
    return _is_number(level) or bool(_DATE.match(level))


def _is_number(level: str) -> bool:
    return bool(_NUMBER.fullmatch(level)) and math.isfinite(float(level))
