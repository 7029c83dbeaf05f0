"""The columns that each factor can make: its fields, or its levels and their coding."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from perpend._base.arrays import Codes, Floats, Positions
from perpend._base.errors import InputError
from perpend._base.wording import listed, nearest
from perpend._data.labels import Labels, as_text, sort_order
from perpend._data.places import RowError
from perpend._formula.json_values import to_json
from perpend._formula.limits import check_columns
from perpend._formula.transforms import KNOWN, LeavingOut
from perpend._formula.values import Category

if TYPE_CHECKING:
    from formulaic.transforms.contrasts import Contrasts


class FactorCoding(NamedTuple):
    """The suffixes of a factor's column names, in full and in reduced rank, and its coding."""

    full: tuple[str, ...] = ("",)
    reduced: tuple[str, ...] = ("",)
    spans_intercept: bool = False
    #: None for a numeric factor.
    levels: tuple[Any, ...] | None = None
    #: The reduced coding, or None if that leaves out the first column of the identity.
    coding: Floats | None = None
    #: Whether the coding is the caller's matrix, which also serves in full rank.
    custom: bool = False

    def suffixes(self, reduced: bool) -> tuple[str, ...]:
        """What follows the factor's text in the name of each column."""
        return self.reduced if reduced else self.full

    def table(self, reduced: bool) -> Floats:
        """The columns' values for each level, or for each field of a numeric factor."""
        if self.coding is not None and (reduced or self.custom):
            return self.coding
        return np.eye(len(self.full), len(self.full) - reduced, -reduced)

    def to_dict(self) -> dict[str, Any]:
        """The coding as strict JSON."""
        return {
            "full": list(self.full),
            "reduced": list(self.reduced),
            "spans_intercept": self.spans_intercept,
            "levels": to_json(self.levels),
            "coding": to_json(self.coding),
            "custom": self.custom,
        }

    def codes(self, labels: Labels, used: Positions | None, text: str, offset: int) -> Codes:
        """Give labels the codes of these levels, and refuse one that is not among them."""
        levels = self.levels or ()
        # One table holds 1 where another holds "1", and a saved interval is only its text.
        code_of = {_spelling(level): code for code, level in enumerate(levels)}
        code_of.update({level: code for code, level in enumerate(levels)})
        new_codes = [code_of[v] if v in code_of else _respelt(v, code_of) for v in labels.levels]
        if new_codes == list(range(len(new_codes))):
            return labels.codes
        codes = labels.recode(new_codes)
        if -2 in new_codes:
            unseen = np.flatnonzero(codes == -2) if used is None else used[codes[used] == -2]
            if len(unseen):
                level = labels.levels[labels.codes[unseen[0]]]
                raise _unseen(text, level, unseen[0] + offset, levels)
        return codes


#: The shape of one column of numbers.
NUMBER = FactorCoding()


def _unseen(text: str, level: Any, row: int, levels: Sequence[Any]) -> RowError:
    words = (known for known in levels if isinstance(known, str))
    close = nearest(level, words) if isinstance(level, str) else None
    return RowError(
        f"{text!r} has the level {level!r} in",
        row,
        f", which is not among the model's ({listed(levels, 10)}): correct or remove the row, or "
        "fit with that level" + ("" if close is None else f". Did you mean {close!r}?"),
    )


def _spelling(level: Any) -> str:
    """A level as text, with its accents composed as they are when a text file is read."""
    return unicodedata.normalize("NFC", str(level))


def _respelt(level: Any, code_of: Mapping[Any, int]) -> int:
    """The code of a level that the model knows by its text, or as bytes for text, or else -2."""
    twin = level.encode(errors="surrogatepass") if isinstance(level, str) else as_text(level)
    return code_of.get(_spelling(level), code_of.get(_spelling(twin), -2))


def numeric_coding(fields: Sequence[str] | None, spans_intercept: bool) -> FactorCoding:
    """The shape of one column, or of a matrix with these fields."""
    if fields is None:
        return NUMBER
    suffixes = tuple(f"[{field}]" for field in fields)
    return FactorCoding(suffixes, suffixes[spans_intercept:], spans_intercept)


class Levels(NamedTuple):
    """The levels that the used rows of some chunks have. They merge."""

    text: str
    found: frozenset[Any]
    #: The order of C(levels=...) or of a categorical type, or None to sort.
    order: tuple[Any, ...] | None
    contrasts: "Contrasts | LeavingOut | None"
    spans_intercept: bool

    @classmethod
    def of(cls, text: str, category: Category, used: Positions | None) -> "Levels":
        """Survey one chunk."""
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
        """The levels of both. A declared order gains the later one's new levels at its end."""
        found = self.found | other.found
        check_columns(self.text, len(found) - 1, len(found))
        order = self.order and other.order and tuple(dict.fromkeys(self.order + other.order))
        return self._replace(found=found, order=order)

    def shape(self) -> FactorCoding:
        """Name the columns. The coding is left to `coded`, once its size has been checked."""
        from formulaic.transforms.contrasts import CustomContrasts

        custom = isinstance(self.contrasts, CustomContrasts)
        if self.order is None:
            found = list(self.found)
            levels = [found[position] for position in sort_order(found)]
        else:
            texts = set(map(str, self.found))
            levels = [v for v in self.order if custom or v in self.found or str(v) in texts]
        if not levels:
            raise InputError(f"no row has any of the levels given for {self.text!r}: correct them")
        try:
            contrasts, levels = self._applied(levels)
            full, reduced = (_suffixes(contrasts, levels, rank) for rank in (False, True))
        except (ValueError, IndexError) as error:
            raise self._bad_coding(levels, error) from error
        return FactorCoding(full, reduced, self.spans_intercept, tuple(levels), None, custom)

    def coded(self, shape: FactorCoding) -> FactorCoding:
        """Add the coding matrix to the shape."""
        levels = list(shape.levels or ())
        if self.contrasts is None or not shape.reduced:
            return shape
        try:
            matrix = self._applied(levels)[0].get_coding_matrix(levels, reduced_rank=True)
            coding = np.array(matrix, dtype=np.float64, order="C")
            if not np.isfinite(coding).all():
                raise ValueError("it is not finite")
        except (ValueError, TypeError) as error:
            raise self._bad_coding(levels, error) from error
        return shape._replace(coding=coding)

    def _applied(self, levels: list[Any]) -> tuple["Contrasts", list[Any]]:
        """formulaic's coding, and the order of the levels under which it is the given one."""
        from formulaic.transforms.contrasts import SumContrasts, TreatmentContrasts

        given = self.contrasts
        if not isinstance(given, LeavingOut):
            return given or TreatmentContrasts(), levels
        position = _position(given.level, levels, self.order or levels)
        if not given.summed:
            return TreatmentContrasts(base=levels[position]), levels
        return SumContrasts(), [*levels[:position], *levels[position + 1 :], levels[position]]

    def _bad_coding(self, levels: list[Any], error: Exception) -> InputError:
        return InputError(
            f"the coding of {self.text!r} does not suit the {len(levels)} levels in the used "
            f"rows, which begin {levels[:10]}: {error}"
        )


def _position(wanted: Any, levels: list[Any], declared: Sequence[Any]) -> int:
    """Find a level by its value or, as patsy does, by its position among the declared words."""
    words = all(isinstance(level, str) and not level.lstrip("-").isdigit() for level in declared)
    if words and type(wanted) is int and -len(declared) <= wanted < len(declared):
        wanted = declared[wanted]
    if wanted in levels:
        return levels.index(wanted)
    raise ValueError(f"{wanted!r} is not among them: write the level itself, such as {levels[0]!r}")


def _suffixes(contrasts: "Contrasts", levels: list[Any], reduced: bool) -> tuple[str, ...]:
    pattern = contrasts.get_factor_format(levels, reduced)
    fields = contrasts.get_coding_column_names(levels, reduced)
    return tuple(pattern.format(name="", field=field) for field in fields)


def _contrasts(text: str, given: Any) -> "Contrasts | LeavingOut | None":
    from formulaic.transforms.contrasts import Contrasts, CustomContrasts

    if given is KNOWN["Treatment"] or (isinstance(given, type) and issubclass(given, Contrasts)):
        given = given()
    if given is None or isinstance(given, Contrasts | LeavingOut):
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
