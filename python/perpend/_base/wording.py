"""Phrases that messages and notes share."""

from collections.abc import Iterable, Sequence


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


def nearest(word: str, names: Iterable[str]) -> str | None:
    """The name that a word most likely misspells, whatever its case, if one is close."""
    import difflib

    folded = {name.strip().lower(): name for name in names}
    close = difflib.get_close_matches(word.lower(), folded, n=1)
    return folded[close[0]] if close else None


def suggestion(word: str, names: Sequence[str], known_as: str = "the coefficients") -> str:
    """Help with a word that is none of the names."""
    if (close := nearest(word, names)) is not None:
        return f"did you mean {close!r}?"
    return f"{known_as} are {listed(names, 12) or 'none'}"
