"""Decides what a column of text or objects is: numbers, times or a category."""

import re
from collections.abc import Sequence
from enum import IntEnum
from functools import cache
from numbers import Real
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from perpend._base.arrays import Flags
from perpend._data import refusals
from perpend._data.date_text import SPANS, read_shapes
from perpend._data.labels import Labels, as_text
from perpend._data.number_text import LONGEST, MEASURE, MISWRITTEN, NUMERIC, PLAIN
from perpend._data.refusals import Cell, Subject
from perpend._data.text_shapes import Shapes
from perpend._data.times import TimeKind
from perpend._data.zones import OWN_OFFSETS, offset_name

#: The most distinct values for which amounts with a unit, or clock times, are a category.
MAX_MEASURES = 10
_DISTINCT_KEPT = 1000
_PLAIN = f"(?P<NUMBER>{PLAIN})"

Verdict: TypeAlias = Literal["numbers", "category"] | TimeKind


class Form(IntEnum):
    """What one value looks like."""

    NUMBER = 0
    #: A number that cannot be read as it stands, such as "2,5", "$1,200" or "12%".
    AMOUNT = 1
    #: An amount with a unit, or a clock time.
    MEASURE = 2
    DATE = 3
    #: Text for a missing value, such as "n/a", which says nothing about the other values.
    PLACEHOLDER = 4
    NAN = 5
    WORD = 6


_WITHOUT_DIGITS = {
    **dict.fromkeys(["-", "--", "?", "na", "n/a", "#n/a", "null", "none"], Form.PLACEHOLDER),
    **dict.fromkeys(["nan", "+nan", "-nan"], Form.NAN),
    **{sign + word: Form.NUMBER for sign in ("", "+", "-") for word in ("inf", "infinity")},
}


class Census(NamedTuple):
    """The forms of a column's values. Merged chunks give the census of the whole column."""

    #: For each form, its number of rows and up to a thousand of its distinct values.
    rows: tuple[int, ...]
    distinct: tuple[frozenset[Any], ...]
    #: The first cell with each trait that a verdict rests on, or that an error shows.
    first: dict[str, Cell]
    #: Up to two of the offsets from UTC that dates state.
    offsets: frozenset[int] = frozenset()

    @classmethod
    def of(cls, labels: Labels, offset: int = 0) -> "Census":
        """Count one chunk, whose first row is at `offset`."""
        levels = labels.levels
        if levels and all(map(_is_plain_word, levels)):
            known = labels.codes >= 0
            row = int(known.argmax())
            cell = Cell(row + offset, levels[labels.codes[row]])
            return cls(
                (0,) * Form.WORD + (int(np.count_nonzero(known)),),
                (frozenset(),) * Form.WORD + (frozenset(levels[:_DISTINCT_KEPT]),),
                {"not number": cell, "not date": cell},
            )
        forms, traits, offsets = survey(levels)
        per_level = np.bincount(labels.codes + 1, minlength=len(levels) + 1)[1:]
        rows = np.bincount(forms, per_level, len(Form)).astype(np.int64).tolist()
        distinct = [frozenset[Any]()] * len(Form)
        for form in filter(rows.__getitem__, Form):
            kept = np.flatnonzero(forms == form)[:_DISTINCT_KEPT].tolist()
            distinct[form] = frozenset(map(levels.__getitem__, kept))
        cells = {trait: first_cell(labels, flags, offset) for trait, flags in traits.items()}
        first = {trait: cell for trait, cell in cells.items() if cell}
        return cls(tuple(rows), tuple(distinct), first, offsets)

    def merge(self, other: "Census") -> "Census":
        """The census of both chunks."""
        both = self.first.keys() & other.first.keys()
        earlier = {t: min(self.first[t], other.first[t], key=lambda cell: cell.row) for t in both}
        return Census(
            tuple(a + b for a, b in zip(self.rows, other.rows, strict=True)),
            tuple(
                a if len(a) >= _DISTINCT_KEPT else a | b
                for a, b in zip(self.distinct, other.distinct, strict=True)
            ),
            self.first | other.first | earlier,
            frozenset(sorted(self.offsets | other.offsets)[:2]),
        )

    def verdict(self, subject: Subject) -> Verdict:
        """Decide what the column is, and refuse one that is only mostly numbers or dates."""
        first, numeric = self.first, (Form.NUMBER, Form.AMOUNT)
        if "not number" not in first:
            return "category" if "leading zero" in first else "numbers"
        if sum(self.rows) == self.rows[Form.WORD] and type(first["not number"].value) is str:
            return "category"
        if isinstance(first["not number"].value, complex):
            raise refusals.complex_numbers(subject)
        # Seasons such as 2011-12 look like months, until 2012-13 comes.
        are_seasons = "false month" in first and "day" not in first
        if not are_seasons and self._outweigh((Form.DATE,), (*numeric, Form.MEASURE, Form.WORD)):
            return self.time_kind(subject)
        if self._outweigh((*numeric, Form.MEASURE), (Form.DATE, Form.WORD)):
            # In doses such as 0, 5 mg and 10 mg, a plain number is one more level.
            mostly_units = self._count(Form.MEASURE) >= self._count(Form.NUMBER)
            are_doses = mostly_units and not self.rows[Form.AMOUNT]
            if not are_doses and self._outweigh(numeric, (Form.MEASURE, Form.DATE, Form.WORD)):
                raise refusals.not_a_number(subject, first["not number"])
            if "measure" in first and self._count(*Form) > MAX_MEASURES:
                raise refusals.too_many_measures(subject, first["measure"], MAX_MEASURES)
        return "category"

    def time_kind(self, subject: Subject, day_first: bool | None = None) -> TimeKind:
        """How to read a column that must hold dates. `day_first` is the order, if it is known."""
        first = self.first
        if "not date" in first:
            raise refusals.not_a_date(subject, first["not date"])
        if "short year" in first:
            raise refusals.short_year(subject, first["short year"])
        if "with offset" in first and "without offset" in first:
            raise refusals.mixed_zones(subject, first["with offset"], first["without offset"])
        if day_first is None and ("day first" in first or "month first" in first):
            day_first = "day first" in first
        if day_first is None and "swappable" in first:
            raise refusals.swappable(subject, first["swappable"])
        if contrary := first.get("month first" if day_first else "day first"):
            raise refusals.contrary_order(subject, contrary, bool(day_first))
        zones = [offset_name(offset) for offset in self.offsets]
        return TimeKind(False, OWN_OFFSETS if zones[1:] else next(iter(zones), None), day_first)

    def _count(self, *forms: Form) -> int:
        """The number of distinct values that have these forms."""
        return sum(min(len(self.distinct[form]), _DISTINCT_KEPT) for form in forms)

    def _outweigh(self, forms: Sequence[Form], others: Sequence[Form]) -> bool:
        """Whether `forms` fill at least as many rows as `others`, or have more distinct values."""
        # One word for "missing" can fill most rows, so distinct values are counted too.
        own, other = (sum(self.rows[form] for form in side) for side in (forms, others))
        return own > 0 and (own >= other or self._count(*forms) > self._count(*others))


def first_cell(labels: Labels, flags: Flags, offset: int) -> Cell | None:
    """The first row whose level has a flag."""
    if not flags.any():
        return None
    row = int(np.append(flags, False)[labels.codes].argmax())
    return Cell(row + offset, labels.levels[labels.codes[row]])


def as_texts(levels: Sequence[Any]) -> Sequence[str]:
    """Levels as text. A real number becomes "0", since only its form matters."""
    if set(map(type, levels)) <= {str}:
        return levels
    return ["0" if isinstance(level, Real) else str(as_text(level)) for level in levels]


def survey(levels: Sequence[Any]) -> tuple[NDArray[np.intp], dict[str, Flags], frozenset[int]]:
    """Each level's form, which levels have each trait, and up to two offsets of the dates."""
    texts = as_texts(levels)
    shapes = Shapes.of(texts)
    forms = np.fromiter(map(_form, shapes.distinct), np.intp, len(shapes.distinct))[shapes.of_text]
    traits = {"not number": (forms != Form.NUMBER) & (forms != Form.NAN)}
    if not traits["not number"].any():
        digits = np.array(
            [len(s) > 1 and s.isdigit() for s in map(str.strip, shapes.distinct)], bool
        )
        zero = digits[shapes.of_text]
        zero[zero] = [texts[i].lstrip()[0] == "0" for i in np.flatnonzero(zero).tolist()]
        traits["leading zero"] = zero
    offsets: list[int] = []
    if (dates := read_shapes(texts, shapes)) is not None:
        (month_first, day_first), is_date = dates.valid, dates.valid.any(axis=0)
        forms[is_date] = Form.DATE
        offsets = np.unique(dates.offsets[is_date & dates.has_offset])[:2].tolist()
        traits |= {
            "day": is_date & (dates.spans <= SPANS.index("day")),
            "false month": ~is_date & (dates.spans == SPANS.index("month")),
            "short year": is_date & dates.short_year,
            "with offset": is_date & dates.has_offset,
            "without offset": is_date & ~dates.has_offset,
            "day first": day_first & ~month_first,
            "month first": month_first & ~day_first,
            "swappable": month_first & day_first & (dates.clock[0] != dates.clock[1]),
        }
    traits |= {
        "not date": (forms != Form.DATE) & (forms != Form.NAN),
        "measure": forms == Form.MEASURE,
    }
    return forms, traits, frozenset(offsets)


def _is_plain_word(level: Any) -> bool:
    """A quick test that settles most small columns of text."""
    return type(level) is str and level.isalpha() and level.lower() not in _WITHOUT_DIGITS


def _form(shape: str) -> Form:
    shape = shape.strip()
    if "0" not in shape and shape.isascii():
        return _WITHOUT_DIGITS.get(shape.lower(), Form.WORD)
    match = _forms().fullmatch(shape) if len(shape) <= LONGEST else re.fullmatch(_PLAIN, shape)
    return Form[match.lastgroup or "WORD"] if match else Form.WORD


@cache
def _forms() -> re.Pattern[str]:
    # Letters and digits that alternate, as in a hash, fail at once.
    forms = f"{_PLAIN}|(?P<AMOUNT>{NUMERIC}|{MISWRITTEN})|(?P<MEASURE>{MEASURE})"
    return re.compile(f"(?!0*+[A-Za-z]++0++[A-Za-z]++0)(?:{forms})")
