"""Reads the sets of absorbed effects, which follow the bar in a formula."""

import re
from functools import lru_cache
from typing import NamedTuple

from perpend._base.errors import InputError
from perpend._formula.limits import MAX_CHARACTERS

_SYNTAX = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`|['"`](?s:.*)|[][(){}|+~]""")
_NAME = r"""(?:`[^`]+`|Q\(\s*(?:"[^"\\]+"|'[^'\\]+')\s*\)|[^\W\d][\w.]*+(?!\s*\())"""
_LABEL = rf"(?:C\(\s*{_NAME}\s*\)|{_NAME})"
_SET = re.compile(
    rf"({_LABEL}(?:\s*[:^]\s*{_LABEL})*)\s*(?:\[\s*({_NAME}(?:\s*,\s*{_NAME})*)\s*\])?"
)


class WrittenSet(NamedTuple):
    """The columns of one set of effects."""

    labels: tuple[str, ...]
    slopes: tuple[str, ...]


@lru_cache(maxsize=128)
def split_at_bar(formula: str) -> tuple[str, tuple[WrittenSet, ...]]:
    """The formula before its bar, and the sets after it. A bar within brackets is Python's."""
    # The parser refuses a formula that is too long, or whose bar precedes its tilde.
    if len(formula) > MAX_CHARACTERS:
        return formula, ()
    before, *after = _split(formula, "|")
    if not after or len(_split(before, "~")) == 1:
        return formula, ()
    if any(len(_split(part, "~")) > 1 for part in after):
        raise InputError(
            "a '~' after the bar asks for instruments, which least squares does not use: after "
            "the bar, name only the effects to absorb, as in 'y ~ x | firm + year'"
        )
    if len(after) > 1:
        raise InputError(
            "the formula has a second bar: join the effects with +, as in 'y ~ x | firm + year', "
            "and give clusters as cov=perpend.Cluster(...)"
        )
    return before.rstrip(), tuple(_read_set(text.strip()) for text in _split(after[0], "+"))


def _split(text: str, separator: str) -> list[str]:
    """Cut text at each separator that is outside brackets and quotes."""
    parts, start, depth = [], 0, 0
    for match in _SYNTAX.finditer(text):
        depth += (match[0] in ("(", "[", "{")) - (match[0] in (")", "]", "}"))
        if match[0] == separator and depth == 0:
            parts.append(text[start : match.start()])
            start = match.end()
    return [*parts, text[start:]]


def _read_set(text: str) -> WrittenSet:
    if not text:
        raise InputError("a set of effects is lacking after the bar: write 'y ~ x | firm + year'")
    if (match := _SET.fullmatch(text)) is None:
        raise InputError(
            f"{text[:200]!r} cannot follow the bar, where a set of effects is a column (firm), a "
            "combination (state:year), or either with slopes (firm[t]): compute anything else "
            "as a column first, and put an unusual name in backquotes"
        )
    labels, slopes = _names(match[1]), _names(match[2] or "")
    if len(set(labels)) < len(labels) or len(set(slopes)) < len(slopes):
        raise InputError(f"the set of effects {text[:200]!r} repeats a column: name each once")
    return WrittenSet(labels, slopes)


def _names(text: str) -> tuple[str, ...]:
    return tuple(map(_unquoted, re.findall(_NAME, text)))


def _unquoted(name: str) -> str:
    if name.startswith("Q("):
        return name[2:-1].strip()[1:-1]
    return name[1:-1] if name.startswith("`") else name
