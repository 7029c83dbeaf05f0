"""Escapes, measures, shortens and wraps text for a terminal."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

ELLIPSIS = "…"
#: Printed text is at most this many terminal cells wide.
WIDTH = 100


def printable(text: str) -> str:
    """Spell out characters that would be invisible, break a line or steer a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def display_width(text: str) -> int:
    """The number of terminal cells that printable text fills."""
    return len(text) if text.isascii() else sum(map(_char_width, text))


def _char_width(char: str) -> int:
    # Hangul vowels and final consonants join the syllable before them.
    if unicodedata.category(char) in ("Mn", "Me") or "\u1160" <= char <= "\u11ff":
        return 0
    return 2 if unicodedata.east_asian_width(char) in ("W", "F") else 1


def pad(text: str, width: int, *, right: bool = False) -> str:
    """Fill to a width with spaces, leaving the text at the left or the right."""
    spaces = " " * (width - display_width(text))
    return spaces + text if right else text + spaces


def shorten(labels: Sequence[str], width: int) -> list[str]:
    """Cut the middle out of long labels, and number those that would then look alike."""
    short = {label: cut_middle(label, width) for label in labels}
    uses = Counter(short.values())
    taken = set(uses)
    number = 0
    for label, cut in short.items():
        if cut == label or uses[cut] == 1:
            continue
        while short[label] in taken:
            number += 1
            mark = f" #{number}"
            short[label] = cut_middle(label, width - len(mark)) + mark
        taken.add(short[label])
    return [short[label] for label in labels]


def cut_middle(label: str, width: int) -> str:
    """Shorten one printable label, if it is too long."""
    if display_width(label) <= width:
        return label
    head = label[: _count_fitting(label, width // 2)]
    tail = label[len(label) - _count_fitting(reversed(label), (width - 1) // 2) :]
    while tail and _char_width(tail[0]) == 0:
        tail = tail[1:]
    return head + ELLIPSIS + tail


def _count_fitting(chars: Iterable[str], width: int) -> int:
    count = 0
    for char in chars:
        width -= _char_width(char)
        if width < 0:
            break
        count += 1
    return count


def wrap(text: str, width: int) -> list[str]:
    """Break prose into lines. `textwrap` counts characters, and so overruns on wide ones."""
    lines = []
    rest = printable(text)
    while (end := _count_fitting(rest, width)) < len(rest):
        space = rest.rfind(" ", 1, end + 1)
        end = space if space > 0 else end
        lines.append(rest[:end].rstrip())
        rest = rest[end:].lstrip()
    return [*lines, rest] if rest else lines
