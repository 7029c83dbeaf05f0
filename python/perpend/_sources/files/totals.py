"""Rows at the ends of a table that are not data: totals and footers."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from perpend._data.number_text import looks_numeric
from perpend._sources.files.engine import library
from perpend._sources.files.fields import Notation
from perpend._sources.files.layout import Layout, Record

_WORD = re.compile(r"[^\W\d]{3}")
TOTAL = re.compile(
    r"(?i)\b((sub)?(totals?|totale|totaal)|totalt|sum|(zwischen)?summe|suma|somme|(del)?summa|"
    r"gesamt\w*|insgesamt|ergebnis|razem|all|overall|итого?|всего)\b|[合总小][计計]|Σ"
)
_MEAN = re.compile(r"(?i)\b(mean|average|avg|mittelwert|durchschnitt|moyenne|media|promedio)\b")
#: A labelled total may have been summed before the rows were rounded.
LABELLED_TOLERANCE = 0.01
UNLABELLED_TOLERANCE = 1e-6
#: With fewer rows, one is too often the sum of the others by chance.
FEW_ROWS = 4


def count_footer(tail: Sequence[Record], layout: Layout, notation: Notation) -> int:
    """How many last rows are notes in the first column, as a spreadsheet saves them."""
    name, position = next(iter(layout.positions.items()))
    count = 0
    for record in reversed(tail):
        text = record.field(position)
        if record.extent != position + 1 or not _WORD.search(text) or text in notation.missing:
            break
        count += 1
    if not count or count == len(tail) or len(layout.positions) == 1:
        return 0
    above = [field for field in layout.column(name)[: len(tail) - count] if field]
    if all(map(looks_numeric, above)):
        return count
    # Below labels, only an empty line that is new tells a note from a row with missing values.
    gaps = [n for n in range(1, len(tail)) if tail[n - 1].stop < tail[n].start]
    return len(tail) - gaps[0] if gaps and gaps[0] >= len(tail) - count else 0


def may_be_total(row: Record, others: Sequence[Record], notation: Notation) -> bool:
    """Whether a row has the label of a total or a mean, or numbers far above those of `others`."""
    if _label(row, others):
        return True
    large = 0
    for position, field in enumerate(row.fields):
        if value := notation.number(field):
            sizes = (abs(notation.number(other.field(position)) or 0) for other in others)
            large += all(size < abs(value) / 2 for size in sizes)
    return large > 1


def is_total(row: Record, others: Sequence[Record], sums: Sequence["ColumnSum"]) -> bool:
    """Whether a row's numbers are the sums or means of all the other rows."""
    varied = [each for each in sums if each.least < each.most]
    label = _label(row, others)
    if label is None:
        matches = sum(each.is_sum(UNLABELLED_TOLERANCE) for each in varied)
        return matches > 1 and 2 * matches > len(varied) and len(others) >= FEW_ROWS
    if _MEAN.search(label):
        return 2 * sum(each.is_mean(LABELLED_TOLERANCE) for each in varied) > len(varied)
    # Subtotals among the rows double the sum.
    has_subtotals = any("total" in field.lower() for other in others for field in other.fields)
    matches = sum(
        each.is_sum(LABELLED_TOLERANCE) or (has_subtotals and each.is_sum(LABELLED_TOLERANCE, 2))
        for each in varied
    )
    # Rates and ratios do not add up, so one column is evidence enough unless the rows are few.
    return matches > 0 and (len(others) >= FEW_ROWS or 2 * matches > len(varied))


def may_follow_total(row: Record) -> bool:
    """Whether a row is another summary or a note, and not ordinary data."""
    has_word = any(TOTAL.search(field) or _MEAN.search(field) for field in row.fields)
    return has_word or not any(map(looks_numeric, row.fields))


def matches_sum(value: Any, total: Any, least: Any, most: Any, tolerance: float) -> Any:
    """Whether a value is near the total of some numbers, and is not their least or most again.

    Arrays give an answer for each entry.
    """
    return (abs(value - total) < tolerance * abs(value)) & (value != least) & (value != most)


class ColumnSum:
    """The sum and range of some of a column's numbers, and a `value` that may be their total."""

    def __init__(self, value: float) -> None:
        self.value = value
        self.total, self.count = 0.0, 0
        self.least, self.most = float("inf"), float("-inf")

    def add(self, numbers: Any) -> None:
        """Include an Arrow array of floats."""
        compute = library("pyarrow.compute")
        if count := len(numbers) - numbers.null_count:
            ends = compute.min_max(numbers).as_py()
            self.least, self.most = min(self.least, ends["min"]), max(self.most, ends["max"])
            self.total, self.count = self.total + compute.sum(numbers).as_py(), self.count + count

    def is_sum(self, tolerance: float, repeats: int = 1) -> bool:
        """Whether the value stands for the sum, in which each row counts `repeats` times."""
        return bool(matches_sum(self.value, self.total / repeats, self.least, self.most, tolerance))

    def is_mean(self, tolerance: float) -> bool:
        """Whether the value is near the mean, beside the range of the numbers."""
        return abs(self.value - self.total / self.count) < tolerance * (self.most - self.least)


def _label(row: Record, others: Iterable[Record]) -> str | None:
    """A field such as ``Total`` that the other rows lack, since one that recurs is a level."""
    for position, field in enumerate(row.fields):
        is_word = TOTAL.search(field) or _MEAN.search(field)
        if is_word and all(other.field(position) != field for other in others):
            return field
    return None
