"""The columns that each factor can make: its fields, or its levels and their coding."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from perpend._base.arrays import Codes, Floats, Positions
from perpend._base.errors import InputError
from perpend._base.wording import listed, nearest
from perpend._data.json_values import to_json
from perpend._data.labels import Labels, sort_order
from perpend._data.level_matching import UNSEEN, match_levels, spelling
from perpend._data.places import RowError
from perpend._data.spelt_times import TimeIndex, as_dates
from perpend._data.time_levels import printable, time_key
from perpend._formula.limits import check_columns
from perpend._formula.transforms import KNOWN, OmittedLevel
from perpend._formula.values import Category, Numeric

if TYPE_CHECKING:
    from formulaic.transforms.contrasts import Contrasts


class FactorCoding(NamedTuple):
    """How a factor becomes columns. `full` and `reduced` hold their names' suffixes by rank."""

    full: tuple[str, ...] = ("",)
    reduced: tuple[str, ...] = ("",)
    spans_intercept: bool = False
    #: None for a numeric factor.
    levels: tuple[Any, ...] | None = None
    #: The contrast matrix in reduced rank. None means the identity without its first column.
    matrix: Floats | None = None
    #: Whether the matrix is the caller's own, which is then used in full rank too.
    custom: bool = False
    #: Whether the text that spelt the levels' dates had the day first, if it showed that.
    day_first: bool | None = None

    @property
    def n_levels(self) -> int:
        """The number of levels, which is 0 for a numeric factor."""
        return len(self.levels or ())

    def suffixes(self, reduced: bool) -> tuple[str, ...]:
        """What follows the factor's text in the name of each column."""
        return self.reduced if reduced else self.full

    def table(self, reduced: bool) -> Floats:
        """The columns' values for each level, or for each field of a numeric factor."""
        if self.matrix is not None and (reduced or self.custom):
            return self.matrix
        return np.eye(len(self.full), len(self.full) - reduced, -reduced)

    @property
    def baseline(self) -> int | None:
        """The position of the level that has no column, if this is a treatment coding."""
        if self.custom or not (self.levels and self.reduced):
            return None
        if self.matrix is None:
            return 0
        # Of the named codings, only treatment coding has just zeros and ones.
        return int(self.matrix.any(axis=1).argmin()) if self.matrix.min() == 0 else None

    def to_dict(self) -> dict[str, Any]:
        """The coding as strict JSON."""
        return {
            "full": list(self.full),
            "reduced": list(self.reduced),
            "spans_intercept": self.spans_intercept,
            "levels": to_json(self.levels),
            "coding": to_json(self.matrix),
            "custom": self.custom,
            **({} if self.day_first is None else {"day_first": self.day_first}),
        }

    def codes(self, labels: Labels, used: Positions | None, text: str, offset: int) -> Codes:
        """Recode labels by the fitted levels, and refuse an unseen level in a used row."""
        levels = self.levels or ()
        new_codes = match_levels(levels, labels.levels, self.day_first)
        if new_codes == list(range(len(new_codes))):
            return labels.codes
        codes = labels.recode(new_codes)
        if UNSEEN in new_codes:
            unseen = (
                np.flatnonzero(codes == UNSEEN) if used is None else used[codes[used] == UNSEEN]
            )
            if len(unseen):
                level = labels.levels[labels.codes[unseen[0]]]
                raise _unseen(text, level, unseen[0] + offset, levels)
        return codes


#: The coding of one column of numbers.
NUMBER = FactorCoding()


def _unseen(text: str, level: Any, row: int, levels: Sequence[Any]) -> RowError:
    words = (known for known in levels if isinstance(known, str))
    close = nearest(level, words) if isinstance(level, str) else None
    level, *levels = map(printable, (level, *levels))
    return RowError(
        f"{text!r} has the level {level!r} in",
        row,
        f", which is not among the model's ({listed(levels, 10)}): correct or remove the row, or "
        "fit with that level" + ("" if close is None else f". Did you mean {close!r}?"),
    )


def numeric_coding(value: Numeric) -> FactorCoding:
    """The coding of one column, or of a matrix with a field for each column."""
    if value.fields is None:
        return NUMBER
    suffixes = tuple(f"[{field}]" for field in value.fields)
    return FactorCoding(suffixes, suffixes[value.spans_intercept :], value.spans_intercept)


class Levels(NamedTuple):
    """The levels of a category in the used rows of one or more chunks, and its C() options."""

    text: str
    found: frozenset[Any]
    #: The order of C(levels=...) or of a categorical type, or None to sort.
    order: tuple[Any, ...] | None
    contrasts: "Contrasts | OmittedLevel | None"
    spans_intercept: bool

    @classmethod
    def of(cls, text: str, category: Category, used: Positions | None) -> "Levels":
        """The levels in one chunk."""
        labels = category.labels
        complete = used is None and not labels.declared
        present = range(len(labels.levels)) if complete else np.flatnonzero(labels.present(used))
        check_columns(text, len(present) - 1, len(present))
        found = frozenset(labels.levels[int(code)] for code in present)
        order = category.order or (labels.levels if labels.ordered else None)
        contrasts = _contrasts(text, category.contrasts)
        spans = bool(category.spans_intercept)
        return cls(text, found, tuple(dict.fromkeys(order)) if order else None, contrasts, spans)

    def merge(self, other: "Levels") -> "Levels":
        """The levels of both. In a declared order, the new levels of `other` come last."""
        found = self.found | other.found
        check_columns(self.text, len(found) - 1, len(found))
        order = self.order and other.order and tuple(dict.fromkeys(self.order + other.order))
        return self._replace(found=found, order=order)

    def coding(self) -> FactorCoding:
        """The coding without its matrix, which must wait until the design's size is checked."""
        from formulaic.transforms.contrasts import CustomContrasts

        custom = isinstance(self.contrasts, CustomContrasts)
        found, day_first = list(self.found), None
        levels = [found[position] for position in sort_order(found)]
        if self.order is not None:
            texts, times = set(map(str, found)), TimeIndex(levels).find(self.order)
            levels = [
                level
                for level, time in zip(self.order, times, strict=True)
                if custom or level in self.found or str(level) in texts or time is not None
            ]
        elif dates := as_dates(levels):
            levels, day_first = list(dates[0].levels), dates[1]
        if not levels:
            raise InputError(f"no row has any of the levels given for {self.text!r}: correct them")
        try:
            contrasts, levels = self._formulaic_contrasts(levels)
            full, reduced = _suffixes(contrasts, levels, False), _suffixes(contrasts, levels, True)
        except (ValueError, IndexError) as error:
            raise self._bad_coding(levels, error) from error
        return FactorCoding(
            full, reduced, self.spans_intercept, tuple(levels), None, custom, day_first
        )

    def with_matrix(self, coding: FactorCoding) -> FactorCoding:
        """Add the contrast matrix to the result of `coding`."""
        levels = list(coding.levels or ())
        if self.contrasts is None or not coding.reduced:
            return coding
        try:
            table = self._formulaic_contrasts(levels)[0].get_coding_matrix(
                levels, reduced_rank=True
            )
            matrix = np.array(table, dtype=np.float64, order="C")
            if not np.isfinite(matrix).all():
                raise ValueError("it is not finite")
        except (ValueError, TypeError) as error:
            raise self._bad_coding(levels, error) from error
        return coding._replace(matrix=matrix)

    def _formulaic_contrasts(self, levels: list[Any]) -> tuple["Contrasts", list[Any]]:
        """formulaic's contrasts, and the levels in the order that these need."""
        from formulaic.transforms.contrasts import SumContrasts, TreatmentContrasts

        given = self.contrasts
        if isinstance(given, TreatmentContrasts) and isinstance(given.base, str):
            given = OmittedLevel(False, given.base)
        if not isinstance(given, OmittedLevel):
            return given or TreatmentContrasts(), levels
        position = _position(given.level, levels, self.order or levels)
        if not given.sum_to_zero:
            return TreatmentContrasts(base=levels[position]), levels
        # formulaic always omits the last level of a sum coding.
        return SumContrasts(), [*levels[:position], *levels[position + 1 :], levels[position]]

    def _bad_coding(self, levels: list[Any], error: Exception) -> InputError:
        return InputError(
            f"the coding of {self.text!r} does not suit the {len(levels)} levels in the used "
            f"rows, which begin {levels[:10]}: {error}"
        )


def _position(wanted: Any, levels: list[Any], declared: Sequence[Any]) -> int:
    """Find a level by its value or, as patsy does, by its position if none is a number."""
    words = all(
        not level.lstrip("-").isdigit() if isinstance(level, str) else time_key(level)
        for level in declared
    )
    if words and type(wanted) is int and -len(declared) <= wanted < len(declared):
        wanted = declared[wanted]
    if (position := TimeIndex(levels).find([wanted])[0]) is not None:
        return position
    if wanted in levels:
        return levels.index(wanted)
    if isinstance(wanted, str) and spelling(wanted) in (spellings := list(map(spelling, levels))):
        return spellings.index(spelling(wanted))
    example = printable(levels[0])
    raise ValueError(f"{wanted!r} is not among them: write the level itself, such as {example!r}")


def _suffixes(contrasts: "Contrasts", levels: list[Any], reduced: bool) -> tuple[str, ...]:
    pattern = contrasts.get_factor_format(levels, reduced)
    fields = contrasts.get_coding_column_names(levels, reduced)
    return tuple(pattern.format(name="", field=field) for field in fields)


def _contrasts(text: str, given: Any) -> "Contrasts | OmittedLevel | None":
    from formulaic.transforms.contrasts import Contrasts, CustomContrasts

    if given is KNOWN["Treatment"] or (isinstance(given, type) and issubclass(given, Contrasts)):
        given = given()
    if given is None or isinstance(given, Contrasts | OmittedLevel):
        return given
    try:
        custom = CustomContrasts(given)
        if custom.contrasts.ndim != 2:
            raise ValueError(f"got {given!r}")
    except (ValueError, TypeError) as error:
        raise InputError(
            f"the coding of {text!r} must be a matrix, or one such as contr.sum or "
            f"contr.treatment(base=...): {error}"
        ) from error
    return custom
