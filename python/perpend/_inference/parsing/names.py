"""Finds the coefficients that a name stands for, as people type it.

A name is that of a coefficient, a whole term or a baseline level. Spacing, the kind of quotes and
the order of an interaction's factors are free, and a category may go by its variable's name.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Generic, Literal, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from perpend._base.errors import InputError
from perpend._base.wording import listed, misspelt
from perpend._data.observations import Encoding
from perpend._data.terms import Crossing, FactorColumns, Term

_Meaning = TypeVar("_Meaning")
#: Only between two words is a space part of a name.
_KEPT = re.compile(r"[^\s`]|(?<=\w)[\s`]+(?=\w)")
INSIDE_WORD = re.compile(r"\w\w")
#: A level with an ending that says nothing: a whole number stored as a float, or a date's midnight.
_LONG_LEVEL = re.compile(r"(\[(?:T\.)?)(?:(-?\d+)\.0|(\d{4}-\d\d-\d\d) 00:00:00)]")


class Match(NamedTuple):
    """What a name stands for. A baseline level has no position, and counts as 0."""

    kind: Literal["coefficient", "term", "baseline"]
    #: The name as the model spells it.
    name: str
    positions: tuple[int, ...]


class Typed:
    """Text, with a `key` from which spacing and the kind of quotes are gone."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def origins(self) -> list[int]:
        """Where each character of the key stands in the text, and then the text's length."""
        return [kept.start() for kept in _KEPT.finditer(self.text)] + [len(self.text)]

    @cached_property
    def key(self) -> str:
        """The text as it is compared."""
        return spelling_key(self.text)


def spelling_key(text: str) -> str:
    """What two spellings of one name have in common."""
    return re.sub(r"[\s`]+", " ", "".join(_KEPT.findall(text))).replace('"', "'")


def short_levels(suffixes: Sequence[str]) -> Sequence[str]:
    """A category's suffixes, as in [2020] for [2020.0], if all of them can lose such an ending."""
    if not all(map(_LONG_LEVEL.fullmatch, suffixes)):
        return suffixes
    return [_short_level(suffix) for suffix in suffixes]


def _short_level(suffix: str) -> str:
    found = _LONG_LEVEL.fullmatch(suffix)
    return f"{found[1]}{found[2] or found[3]}]" if found else suffix


class _Spellings(Generic[_Meaning]):
    """Spellings with their meanings. Those that differ only by spacing must be typed exactly."""

    def __init__(self, pairs: Iterable[tuple[str, _Meaning]]) -> None:
        self._by_key: dict[str, dict[str, _Meaning]] = {}
        for text, meaning in pairs:
            self._by_key.setdefault(spelling_key(text), {}).setdefault(text, meaning)
        self._lengths = sorted({len(key) for key in self._by_key if key}, reverse=True)

    def longest(self, typed: Typed, start: int) -> tuple[_Meaning, int] | None:
        """The longest spelling at a position of the key, and the position after it."""
        for length in self._lengths:
            end = start + length
            found = self._by_key.get(typed.key[start:end]) if end <= len(typed.key) else None
            if found and not INSIDE_WORD.match(typed.key, end - 1):
                if len(found) == 1:
                    return next(iter(found.values())), end
                exact = typed.text[typed.origins[start] : typed.origins[end]].rstrip()
                return (found[exact], end) if exact in found else None
        return None


class Names:
    """An index of the names of one model. `names_of` builds it once for each encoding."""

    def __init__(
        self, names: Sequence[str], terms: Sequence[Term], crossings: Sequence[Crossing]
    ) -> None:
        self.coefficients = names
        self.positions = {name: position for position, name in enumerate(names)}
        self._terms = {term.factors: term for term in terms}
        self._crossings = {frozenset(f.text for f in each.factors): each for each in crossings}
        self._suffix_spellings: dict[str, _Spellings[str]] = {}

    def find(self, name: str) -> Match | None:
        """What a name stands for, if anything."""
        if name in self.positions:
            return Match("coefficient", name, (self.positions[name],))
        found = self.match_at(Typed(name), 0)
        return found[0] if found and found[1] == len(name) else None

    def resolve(self, name: str, argument: str) -> Match:
        """What a name stands for. `argument` says where it was given, for the error."""
        if not isinstance(name, str):
            raise TypeError(f"{argument} takes names as text, not {type(name).__name__}")
        if (match := self.find(name)) is None:
            raise self.unknown(name, argument)
        return match

    def match_at(self, typed: Typed, start: int) -> tuple[Match, int] | None:
        """The name that starts at a position of the text, and the position after it."""
        parts, end = self._parts(typed, bisect_left(typed.origins, start))
        match = self._match(parts) if parts else None
        return None if match is None else (match, typed.origins[end])

    def short(self, name: str) -> str:
        """A name as it is displayed, which `find` also knows.

        C(t, Treatment(-1))[T.2.0] becomes C(t)[T.2], and the level of a date has no clock time.
        """
        if not self._short_parts:
            return name
        parts, _ = self._parts(Typed(name), 0)
        if ":".join(text + suffix for text, suffix in parts) != name:
            return name
        return ":".join(self._short_parts.get(part, "".join(part)) for part in parts)

    def unknown(self, name: str, argument: str) -> InputError:
        """The error for a name that stands for nothing."""
        return InputError(f"{argument} names {name!r}, which is no coefficient: {self.help(name)}")

    def help(self, name: str) -> str:
        """Help with an unknown name. It never offers another level or term in its place."""
        typed = Typed(name)
        parts, end = self._parts(typed, 0)
        if parts and typed.key.startswith("[", end) and any(known := self._suffixes[parts[-1][0]]):
            text = parts[-1][0]
            return f"{text!r} has {listed([text + suffix for suffix in known if suffix], 12)}"
        spelt = {spelling_key(each): each for each in (*self._term_names, *self.coefficients)}
        if (close := misspelt(typed.key, spelt)) is not None:
            return f"did you mean {spelt[close]!r}?"
        return f"the coefficients are {listed(self.coefficients, 12) or 'none'}"

    @property
    def _term_names(self) -> list[str]:
        return [term.name for term in self._terms.values()]

    @cached_property
    def _uses(self) -> dict[str, list[FactorColumns]]:
        """Each factor in each crossing that has it."""
        uses: dict[str, list[FactorColumns]] = {}
        for crossing in self._crossings.values():
            for factor in crossing.factors:
                uses.setdefault(factor.text, []).append(factor)
        return uses

    @cached_property
    def _suffixes(self) -> dict[str, list[str]]:
        """The suffixes of each factor, with that which a baseline would have."""
        return {
            text: list(dict.fromkeys(suffix for use in uses for suffix in _with_baseline(use)))
            for text, uses in self._uses.items()
        }

    @cached_property
    def _aliases(self) -> dict[str, str]:
        """The text of each category that may go by its variable, as g or as C(g)."""
        variables = {text: uses[0].variable for text, uses in self._uses.items()}
        counts, taken = Counter(variables.values()), set(map(spelling_key, variables))
        return {
            alias: text
            for text, variable in variables.items()
            if variable and counts[variable] == 1
            for alias in (variable, f"C({variable})")
            if spelling_key(alias) not in taken
        }

    @cached_property
    def _factors(self) -> _Spellings[str]:
        return _Spellings([*((text, text) for text in self._uses), *self._aliases.items()])

    @cached_property
    def _short_parts(self) -> dict[tuple[str, str], str]:
        """The short spelling of each factor and suffix that has one."""
        found = {}
        for text, suffixes in self._suffixes.items():
            uses, plain = self._uses[text], f"C({self._uses[text][0].variable})"
            # The options of treatment coding only choose the baseline. Others give the meaning.
            is_treatment = text.startswith("C(") and any(use.levels for use in uses)
            brief = plain if is_treatment and self._aliases.get(plain) == text else text
            for suffix, short in ("", ""), *zip(suffixes, short_levels(suffixes), strict=True):
                if brief + short != text + suffix:
                    found[text, suffix] = brief + short
        return found

    def _suffixes_of(self, text: str) -> _Spellings[str]:
        if text not in self._suffix_spellings:
            suffixes = [*self._suffixes[text], *(s for use in self._uses[text] for s in use.levels)]
            short = [(_short_level(suffix), suffix) for suffix in suffixes]
            self._suffix_spellings[text] = _Spellings([*((s, s) for s in suffixes), *short])
        return self._suffix_spellings[text]

    def _parts(self, typed: Typed, start: int) -> tuple[list[tuple[str, str]], int]:
        """Read factors with their suffixes, joined by colons, from a position of the key."""
        parts, end = list[tuple[str, str]](), start
        while factor := self._factors.longest(typed, start):
            text, end = factor
            suffix = ""
            if typed.key.startswith("[", end):
                suffix, end = self._suffixes_of(text).longest(typed, end) or ("", end)
            parts.append((text, suffix))
            if not typed.key.startswith(":", end):
                break
            start = end + 1
        return parts, end

    def _match(self, parts: list[tuple[str, str]]) -> Match | None:
        typed = dict(parts)
        factors = frozenset(typed)
        if len(typed) < len(parts):
            return None
        if (crossing := self._crossings.get(factors)) and (match := self._column(crossing, typed)):
            return match
        if factors in self._terms and not any(typed.values()):
            return Match("term", self._terms[factors].name, tuple(self._terms[factors].columns))
        return None

    def _column(self, crossing: Crossing, typed: dict[str, str]) -> Match | None:
        position, stride, is_baseline, spelt = crossing.start, 1, False, []
        for factor in crossing.factors:
            suffix, suffixes = typed[factor.text], _with_baseline(factor)
            if suffix in factor.levels and suffix not in suffixes:
                suffix = suffixes[factor.levels.index(suffix)]
            if suffix not in suffixes:
                return None
            spelt.append(factor.text + suffix)
            if suffix in factor.suffixes:
                position += stride * factor.suffixes.index(suffix)
            else:
                is_baseline = True
            stride *= len(factor.suffixes)
        if is_baseline:
            return Match("baseline", ":".join(spelt), ())
        return Match("coefficient", self.coefficients[position], (position,))


def _with_baseline(factor: FactorColumns) -> tuple[str, ...]:
    if (at := factor.baseline) is None:
        return factor.suffixes
    return (*factor.suffixes[:at], "[T." + factor.levels[at][1:], *factor.suffixes[at:])


_KNOWN: WeakKeyDictionary[Encoding, Names] = WeakKeyDictionary()


def names_of(encoding: Encoding) -> Names:
    """The names of a model, which are indexed once."""
    if (names := _KNOWN.get(encoding)) is None:
        names = _KNOWN[encoding] = Names(encoding.names, encoding.terms, encoding.crossings())
    return names
