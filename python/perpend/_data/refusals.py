"""The errors for a column that cannot be used as it stands. Their advice can be copied."""

import keyword
from typing import Any, NamedTuple

from perpend._base.errors import InputError
from perpend._data.places import CellError, CellFault, RowError


class Subject(NamedTuple):
    """The column that an error is about."""

    #: What messages call it, such as "column 'dose'" or "weights".
    title: str
    #: Its name in the table, if it has one.
    column: str | None = None
    is_response: bool = False
    #: Whether it has a slope in each absorbed level, where no transform can be written.
    is_effect_slope: bool = False

    @property
    def variable(self) -> str:
        """The column as a formula writes it."""
        name = self.column or ("y" if self.is_response else "x")
        is_plain = name.isidentifier() and name.isascii() and not keyword.iskeyword(name)
        return name if is_plain else f"Q({name!r})"


class Cell(NamedTuple):
    """A value and its row."""

    row: int
    value: Any


def bare_times(subject: Subject) -> InputError:
    """The error for times where numbers or a category must stand."""
    if subject.is_effect_slope:
        return InputError(
            f"{subject.title} holds dates or times, but a slope after the bar needs numbers: add a "
            "column with the number of days, and use that"
        )
    return InputError(
        f"{subject.title} holds dates or times, which could mean a trend or a category: in a "
        f"formula, write days({subject.variable}) for a number of days, or C({subject.variable}) "
        "for a predictor with a level for each"
    )


def complex_numbers(subject: Subject) -> InputError:
    """The error for complex numbers."""
    return InputError(f"{subject.title} holds complex numbers: pass their real part or modulus")


def declared_category(subject: Subject, level: Any) -> InputError:
    """The error for a categorical type where numbers must stand."""
    return InputError(
        f"{subject.title} is categorical, but must hold numbers: convert its type, or, "
        f"{_as_category(subject, level)}"
    )


def not_a_number(subject: Subject, cell: Cell) -> InputError:
    """The error for a word among numbers."""
    remedy = f"correct it or mark it as missing, or, {_as_category(subject, cell.value)}"
    return _at(subject, cell, f"which is not a number: {remedy}", "not a number")


def leading_zero(subject: Subject, cell: Cell) -> InputError:
    """The error for codes where numbers must stand."""
    remedy = f"convert the column to numbers, or, {_as_category(subject, cell.value)}"
    return _at(subject, cell, f"which has the leading zero of a code: {remedy}")


def too_many_measures(subject: Subject, cell: Cell, most: int) -> InputError:
    """The error for amounts with a unit, or clock times, that are too many for a category."""
    return _at(
        subject,
        cell,
        f"which is not a number, and it has more than {most} distinct values: convert them to "
        f"plain numbers in one unit, or, {_as_category(subject, cell.value)}",
        "not a number",
    )


def not_a_date(subject: Subject, cell: Cell) -> InputError:
    """The error for other text among dates."""
    remedy = f"correct it or mark it as missing, or, {_as_category(subject, cell.value)}"
    return _at(subject, cell, f"which is not a date: {remedy}")


def mixed_zones(subject: Subject, zoned: Cell, plain: Cell) -> InputError:
    """The error for times of which only some state their offset from UTC."""
    reason = f"which lacks the offset from UTC that {zoned.value!r} has: give every time one"
    return _at(subject, plain, reason)


def swappable(subject: Subject, cell: Cell) -> InputError:
    """The error for dates that can all be read with the day or with the month first."""
    reason = f"whose day and month could be swapped: {_conversion(subject)}"
    return _at(subject, cell, reason, "ambiguous date")


def short_year(subject: Subject, cell: Cell) -> InputError:
    """The error for a date with a year of two digits."""
    reason = f"whose year is unclear: {_conversion(subject)}"
    return _at(subject, cell, reason, "ambiguous date")


def contrary_order(subject: Subject, cell: Cell, day_first: bool) -> InputError:
    """The error for a date whose day and month are not in the order of the others."""
    reason = (
        f"but other dates of the data have the {'day' if day_first else 'month'} first: write "
        "them all in one way, such as 2024-03-04"
    )
    return _at(subject, cell, reason)


def _conversion(subject: Subject) -> str:
    column = f"data[{subject.column or subject.variable!r}]"
    return (
        f"convert the column to dates, as in pandas.to_datetime({column}, format='mixed', "
        "dayfirst=True) if the day comes first"
    )


def _as_category(subject: Subject, level: Any) -> str:
    """Advice on how to use the column as a category, in the place where it stands."""
    if subject.is_effect_slope:
        return "for an effect of each pair, join it to the set with a colon, as in firm:year"
    if subject.is_response:
        literal = repr(level if isinstance(level, str | int | float) else str(level))
        return (
            f"to model whether it has that value, write I({subject.variable} == {literal}) on "
            "the left of a formula"
        )
    return f"if the column holds categories, write C({subject.variable}) in a formula"


def _at(subject: Subject, cell: Cell, reason: str, fault: CellFault | None = None) -> InputError:
    words = f"{subject.title} holds {cell.value!r} in", cell.row, f", {reason}"
    return (
        CellError(*words, subject.column, fault) if fault and subject.column else RowError(*words)
    )
