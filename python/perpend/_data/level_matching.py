"""Finds the labels of new rows among the levels of a fit, whatever the types of the two."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from perpend._base.errors import LevelWarning, warn
from perpend._data.labels import as_text
from perpend._data.spelt_times import TimeIndex

#: The code of a level that the fit did not have. A missing value is -1.
UNSEEN = -2


def match_levels(levels: Sequence[Any], labels: Sequence[Any], day_first: bool | None) -> list[int]:
    """The position of each label among the levels, or UNSEEN."""
    # Levels also match by text: tables differ over 1 and "1", and intervals are saved as text.
    code_of = {spelling(level): code for code, level in enumerate(levels)}
    code_of.update({level: code for code, level in enumerate(levels)})
    codes = [code_of[v] if v in code_of else _code_by_text(v, code_of) for v in labels]
    if UNSEEN not in codes:
        return codes
    pairs = zip(codes, TimeIndex(levels, day_first).find(labels), strict=True)
    return [code if code != UNSEEN or time is None else time for code, time in pairs]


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


def _code_by_text(level: Any, code_of: Mapping[Any, int]) -> int:
    """The code of the fitted level with the same text, whether either is str or bytes."""
    converted = level.encode(errors="surrogatepass") if isinstance(level, str) else as_text(level)
    return code_of.get(spelling(level), code_of.get(spelling(converted), UNSEEN))
