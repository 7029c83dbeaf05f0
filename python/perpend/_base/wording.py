"""Phrases that messages and notes share."""

import re
from collections.abc import Container, Iterable, Sequence

#: A level in square brackets, a word, or any other character.
_PARTS = re.compile(r"\[[^]]*]|[^\W\d_]+|.")


def abridged(shown: Sequence[str], total: int) -> str:
    """Join the first few of `total` items, and count the rest."""
    more = f" and {total - len(shown):,} more" if total > len(shown) else ""
    return ", ".join(shown) + more


def listed(labels: Sequence[object], most: int = 6) -> str:
    """Quote a few labels, and count the rest."""
    return abridged([repr(label) for label in labels[:most]], len(labels))


def counted(number: int, one: str, many: str = "") -> str:
    """A number with its noun, whose plural by default adds an s."""
    return f"1 {one}" if number == 1 else f"{number:,} {many or one + 's'}"


def unused_name(name: str, taken: Container[str]) -> str:
    """A name, with as many underscores after it as it needs to differ from some others."""
    while name in taken:
        name += "_"
    return name


def nearest(word: str, names: Iterable[str]) -> str | None:
    """The name that a word most likely misspells, whatever its case, if one is close."""
    import difflib

    folded = {name.strip().lower(): name for name in names}
    close = difflib.get_close_matches(word.lower(), folded, n=1)
    return folded[close[0]] if close else None


def misspelt(word: str, names: Iterable[str]) -> str | None:
    """The one name that a word differs from by letter case, or by a slip inside a long word.

    Unlike `nearest`, it takes no number, level or short word for another: x1 is not x2.
    """
    typed = _PARTS.findall(word.casefold())
    close = []
    for name in names:
        parts = _PARTS.findall(name.casefold())
        if len(parts) == len(typed):
            differing = [(a, b) for a, b in zip(typed, parts, strict=True) if a != b]
            if not differing or (len(differing) == 1 and _is_slip(*differing[0])):
                close.append(name)
    return close[0] if len(close) == 1 else None


def _is_slip(typed: str, known: str) -> bool:
    """Whether one letter is added, lost, changed or swapped with the next."""
    # The letter at either end is often what tells two variables apart, as in meduc and feduc.
    if not (typed.isalpha() and known.isalpha() and typed[0] == known[0]):
        return False
    if len(known) < 4:
        return typed == known + known[-1]
    shared = next(k for k in range(len(known) + 1) if typed[k : k + 1] != known[k : k + 1])
    a, b = typed[shared:], known[shared:]
    is_changed = len(a) > 1 and a[1:] == b[1:]
    return is_changed or a[1:] == b or a == b[1:] or a == b[1::-1] + b[2:]


def suggestion(word: str, names: Sequence[str], known_as: str = "the coefficients") -> str:
    """Help with a word that is none of the names."""
    if (close := nearest(word, names)) is not None:
        return f"did you mean {close!r}?"
    return f"{known_as} are {listed(names, 12) or 'none'}"
