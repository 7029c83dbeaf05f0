"""Finds the labels of new rows among the levels of a fit, whatever the types of the two."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from perpend._base.errors import LevelWarning, warn
from perpend._data.labels import as_text
from perpend._data.spelt_times import TimeIndex

#: The code of a level that the fit did not have. A missing value is -1.
UNSEEN = -2
_NUMBER = re.compile(r"\s*[-+]?(?:(\d{1,100})(?:\.0+)?|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*")


def match_levels(levels: Sequence[Any], labels: Sequence[Any], day_first: bool | None) -> list[int]:
    """The position of each label among the levels, or UNSEEN."""
    # Levels also match by text: tables differ over 1 and "1", and intervals are saved as text.
    code_of = {spelling(level): code for code, level in enumerate(levels)}
    code_of.update({level: code for code, level in enumerate(levels)})
    codes = [code_of[v] if v in code_of else _code_by_text(v, code_of) for v in labels]
    if UNSEEN not in codes:
        return codes
    for found in TimeIndex(levels, day_first).find(labels), _find_by_value(levels, labels):
        pairs = zip(codes, found, strict=True)
        codes = [code if code != UNSEEN or other is None else other for code, other in pairs]
    return codes


def number_of(level: Any) -> int | float | None:
    """The number that a level is or spells. Integers stay exact."""
    if isinstance(level, int | float):
        return level
    if not isinstance(level, str | bytes | Decimal | np.number):
        return None
    match = _NUMBER.fullmatch(str(as_text(level))[:400])
    if match is None:
        return None
    return int(match[0].partition(".")[0]) if match[1] else float(match[0])


def spelling(level: Any) -> str:
    """A level as text, with its accents composed as they are when a text file is read."""
    return unicodedata.normalize("NFC", str(level))


def warn_of_lookalikes(categories: Mapping[str, Sequence[Any]]) -> None:
    """Warn once of levels that differ only by letter case, width, outer spaces or a full stop."""
    pairs = []
    for text, levels in categories.items():
        seen: dict[str, str] = {}
        for level in levels:
            if isinstance(level, str):
                plain = unicodedata.normalize("NFKC", level).strip().removesuffix(".")
                earlier = seen.setdefault(plain.casefold(), level)
                if earlier != level:
                    pairs.append(f"{earlier!r} and {level!r} in {text!r}")
    if pairs:
        more = f", and {len(pairs) - 3} more" if len(pairs) > 3 else ""
        warn(
            "levels that differ only by letter case, width, spaces or a full stop are kept apart: "
            f"{', '.join(pairs[:3])}{more}. If they mean the same, spell them alike",
            LevelWarning,
        )


def _find_by_value(levels: Sequence[Any], labels: Sequence[Any]) -> list[int | None]:
    """For each label, the only level of the same value, as pandas reads 02134 as 2134 or 2134.0.

    Two texts are never matched, since both kept their spelling.
    """
    code_of: dict[int | float, int | None] = {}
    for code, number in enumerate(map(number_of, levels)):
        if number is not None:
            code_of[number] = None if number in code_of else code

    def find(label: Any) -> int | None:
        number = number_of(label)
        code = None if number is None else code_of.get(number)
        if code is None or all(isinstance(each, str | bytes) for each in (label, levels[code])):
            return None
        return code

    return list(map(find, labels))


def _code_by_text(level: Any, code_of: Mapping[Any, int]) -> int:
    """The code of the fitted level with the same text, whether either is str or bytes."""
    converted = level.encode(errors="surrogatepass") if isinstance(level, str) else as_text(level)
    return code_of.get(spelling(level), code_of.get(spelling(converted), UNSEEN))
