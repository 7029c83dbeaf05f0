"""Reads the sets of absorbed effects, which follow the bar in a formula."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from perpend._base.errors import InputError
from perpend._formula.limits import MAX_CHARACTERS

_SYNTAX = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`|['"`](?s:.*)|[][(){}|+~]""")
_DEPTHS = dict.fromkeys("([{", 1) | dict.fromkeys(")]}", -1)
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
    before, *after = split_outside_brackets(formula, "|")
    if not after or len(split_outside_brackets(before, "~")) == 1:
        return formula, ()
    if any(len(split_outside_brackets(_unwrapped(part), "~")) > 1 for part in after):
        raise InputError(
            "instruments go in a bracket before the bar, and only effects after it: write "
            f"perpend.iv({_with_bracket(before, after)[:400]!r}, data)"
        )
    if len(after) > 1:
        raise InputError(
            "the formula has a second bar: join the effects with +, as in 'y ~ x | firm + year', "
            "and give clusters as cov=perpend.Cluster(...)"
        )
    return before.rstrip(), tuple(
        _read_set(text.strip()) for text in split_outside_brackets(after[0], "+")
    )


def split_outside_brackets(text: str, separator: str) -> list[str]:
    """Cut text at each separator that is outside brackets and quotes."""
    parts, start, depth = [], 0, 0
    for match in _SYNTAX.finditer(text):
        depth += _DEPTHS.get(match[0], 0)
        if match[0] == separator and depth == 0:
            parts.append(text[start : match.start()])
            start = match.end()
    return [*parts, text[start:]]


def bracketed(text: str) -> Iterator[tuple[int, int]]:
    """Where each outermost pair of square brackets starts and stops."""
    start, depth = 0, 0
    for match in _SYNTAX.finditer(text):
        start = start if depth else match.start()
        depth += _DEPTHS.get(match[0], 0)
        if match[0] == "]" and depth == 0 and text[start] == "[":
            yield start, match.end()


def _unwrapped(part: str) -> str:
    """A part without the brackets that lfe, or a slip, puts around ``d ~ z``."""
    part = part.strip()
    return part[1:-1].strip() if part[:1] + part[-1:] in ("()", "[]") else part


def _with_bracket(before: str, after: list[str]) -> str:
    """Rewrite fixest's ``y ~ x | firm | d ~ z``."""
    parts = [(part, len(split_outside_brackets(part, "~")) > 1) for part in map(_unwrapped, after)]
    brackets = [f"[{part}]" for part, has_tilde in parts if has_tilde]
    sets = [part for part, has_tilde in parts if not has_tilde and part != "0"]
    return " | ".join([" + ".join([before.strip(), *brackets]), *sets[:1]])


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
