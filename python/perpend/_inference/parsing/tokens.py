"""Splits text about coefficients into names, numbers and symbols."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from perpend._base.errors import InputError
from perpend._inference.parsing.names import INSIDE_WORD, Match, Names, Typed

MAX_LENGTH = 1_000_000
MAX_DEPTH = 50
_NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
#: What can follow a complete name or number.
_AFTER_OPERAND = re.compile(r"\s*(?:[-+*/^),=<>≤≥]|\Z)")
_LONGEST_QUOTED = 200


class Token(NamedTuple):
    """A symbol, or an operand: `number` times the coefficients at `positions`, if there are any."""

    text: str
    start: int
    is_operand: bool = False
    positions: tuple[int, ...] = ()
    number: float = 1.0


class TokenReader:
    """The base of a parser. A name may hold any character, so the longest known one is matched."""

    #: The operators and brackets of linear equations. A parser may have more.
    symbols = re.compile(r"==|[-+*/(),=]")

    def __init__(self, text: str, names: Names, argument: str) -> None:
        if len(text) > MAX_LENGTH:
            raise InputError(f"{argument} is longer than the limit of {MAX_LENGTH:,} characters")
        self.text, self.names, self.argument = text, names, argument
        self._typed = Typed(text)
        self._lengths = sorted({len(name) for name in names.coefficients if name}, reverse=True)
        self._pending = self.all_tokens()
        self.token = next(self._pending)

    def all_tokens(self) -> Iterator[Token]:
        """The tokens from the start of the text, and then an empty one."""
        start = 0
        while start < len(self.text):
            if self.text[start].isspace():
                start += 1
            else:
                token = self._token_at(start)
                yield token
                start += len(token.text)
        yield Token("", start)

    def _accept(self, *symbols: str) -> str | None:
        token = self.token
        if token.is_operand or token.text not in symbols:
            return None
        self.token = next(self._pending)
        return token.text

    def _operand(self) -> Token:
        token = self.token
        if not token.is_operand:
            raise self._error("a coefficient or a number is missing")
        self.token = next(self._pending)
        return token

    def _expect_end(self) -> None:
        if self.token.text:
            raise self._error(f"{self.token.text!r} needs an operator or a comma before it")

    def _check_depth(self, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise self._error(f"it is nested more than {MAX_DEPTH} deep")

    def _error(self, problem: str) -> InputError:
        start = self.token.start
        place = f"after {self.text[max(0, start - 30) : start]!r}" if start else "at its start"
        return InputError(f"{self.argument} cannot be read {place}: {problem}")

    def _token_at(self, start: int) -> Token:
        text = self.text
        exact = self._exact_at(start)
        if exact and (not exact.is_operand or _AFTER_OPERAND.match(text, start + len(exact.text))):
            return exact
        # Only what cannot be read as it stands is read freely, so "a - b" never means "a-b".
        found = self.names.match_at(self._typed, start)
        end = found[1] if found else start + len(exact.text) if exact else start
        if end == start or text.startswith(("[", ":", "("), end):
            raise self.names.unknown(_unknown_at(text, start), self.argument)
        if exact and not (found and end > start + len(exact.text)):
            return exact
        assert found is not None
        return _named(text[start:end].rstrip(), start, found[0])

    def _exact_at(self, start: int) -> Token | None:
        """A symbol, a number, or a coefficient as the model spells it."""
        text, positions = self.text, self.names.positions
        end = text.find("`", start + 1) if text[start] == "`" else -1
        if end > 0 and (match := self.names.find(text[start + 1 : end])):
            return _named(text[start : end + 1], start, match)
        name = self._name_at(start)
        literal = _NUMBER.match(text, start) or self.symbols.match(text, start)
        if literal and name == literal[0]:
            raise InputError(
                f"in {self.argument}, {name!r} is also a coefficient: put it in backquotes to "
                "mean the coefficient, or write a number with a decimal point"
            )
        if name and not (literal and len(literal[0]) > len(name)):
            return Token(name, start, True, (positions[name],))
        if literal and literal.re is _NUMBER:
            return Token(literal[0], start, True, (), float(literal[0]))
        return Token(literal[0], start) if literal else None

    def _name_at(self, start: int) -> str | None:
        for length in self._lengths:
            name = self.text[start : start + length]
            if name in self.names.positions and not INSIDE_WORD.match(
                self.text, start + len(name) - 1
            ):
                return name
        return None


def _named(text: str, start: int, match: Match) -> Token:
    return Token(text, start, True, match.positions, float(bool(match.positions)))


def _unknown_at(text: str, start: int) -> str:
    """The text up to an operator that no bracket or backquote holds."""
    depth, is_quoted = 0, False
    word = text[start : start + _LONGEST_QUOTED]
    for length, character in enumerate(word):
        is_quoted ^= character == "`"
        if length and not (depth or is_quoted) and character in "+-*/^),=<>":
            word = word[:length]
            break
        depth = max(depth + (character in "([") - (character in ")]"), 0)
    return word.strip().strip("`")
