"""The levels of a set of absorbed effects, and the codes that rows have among them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perpend._base.arrays import Codes, Numbers, Positions
from perpend._base.errors import InputError
from perpend._data.json_values import expect, typed, typed_or_none
from perpend._data.label_columns import read_labels
from perpend._data.labels import LabelReader, Labels
from perpend._data.level_array import LevelArray
from perpend._data.level_matching import UNSEEN, warn_of_lookalikes
from perpend._data.places import RowError
from perpend._data.spelt_times import as_dates
from perpend._data.time_levels import printable

#: More levels than this are taken for identifiers, which may well differ only by letter case.
_MOST_COMPARED = 5_000


class EffectColumn(NamedTuple):
    """One set's code and slope values in each row. A row that is not used may have any code."""

    codes: Codes
    num_levels: int
    slopes: tuple[Numbers, ...]

    def take(self, rows: Positions | slice) -> "EffectColumn":
        """The same set, on some of the rows."""
        return EffectColumn(self.codes[rows], self.num_levels, tuple(t[rows] for t in self.slopes))


class VariableLevels(NamedTuple):
    """The levels of one label variable."""

    levels: LevelArray
    #: Whether the order of the codes is one that the column's type declares.
    ordered: bool = False
    #: Whether the text that spelt the levels' dates had the day first, if it showed that.
    day_first: bool | None = None

    @classmethod
    def learn(cls, name: str, labels: Labels, whole: bool = True) -> tuple["VariableLevels", Codes]:
        """The levels and each row's code. As in C(), text that spells dates is read as dates.

        That needs the `whole` column, since another chunk may hold other text.
        """
        if whole and not labels.ordered and (dates := as_dates(labels.levels)):
            times, day_first = dates
            return cls(LevelArray.of(times.levels), False, day_first), labels.recode(times.codes)
        levels = LevelArray.of(labels.levels)
        if whole and not levels.are_integers and len(levels) <= _MOST_COMPARED:
            warn_of_lookalikes({name: levels})
        return cls(levels, labels.ordered), labels.codes

    def code(self, labels: Labels) -> Codes:
        """The code of each row's label: -1 if it is missing, and UNSEEN if it is no level."""
        codes = self.levels.find(LevelArray.of(labels.levels), self.day_first)
        return labels.codes if (codes == np.arange(len(codes))).all() else labels.recode(codes)

    def ranks(self) -> Positions:
        """The place of each level in sorted or declared order."""
        ranks = np.arange(len(self.levels))
        if not self.ordered:
            ranks[self.levels.order()] = ranks.copy()
        return ranks


@dataclass(frozen=True, eq=False)
class EffectLevels:
    """A set of effects, and the labels of each code. Some codes may belong to no fitted row."""

    name: str
    #: The names of the label variables, and of the variables that have a slope in each level.
    variables: tuple[str, ...]
    slopes: tuple[str, ...]
    num_levels: int
    #: The levels of each variable, or None if the model was saved without them.
    by_variable: tuple[VariableLevels, ...] | None
    #: For each variable after the first, the keys of its combinations with those before it.
    #: A key is their code, times the variable's number of levels, plus the variable's code.
    crossings: tuple[LevelArray, ...] = ()

    @classmethod
    def learn(
        cls,
        name: str,
        variables: Sequence[str],
        slopes: Sequence[str],
        coded: Sequence[tuple[VariableLevels, Codes]],
        read: LabelReader,
    ) -> tuple["EffectLevels", Codes]:
        """The set with a level for each combination that occurs, and the code of each row."""
        (first, codes), crossings = coded[0], []
        for own, own_codes in coded[1:]:
            keys = _keys(codes, own_codes, len(own.levels))
            crossed = read(keys if keys.min(initial=0) >= 0 else np.ma.masked_less(keys, 0), name)
            codes = crossed.codes
            crossings.append(LevelArray.of(crossed.levels))
        count = len(crossings[-1] if crossings else first.levels)
        by_variable = tuple(own for own, _ in coded)
        levels = cls(name, tuple(variables), tuple(slopes), count, by_variable, tuple(crossings))
        return levels, codes

    def code(self, labels: Sequence[Labels], used: Positions | None, offset: int = 0) -> Codes:
        """The code of each new row, from its labels. An unseen level in a used row is an error."""
        by_variable = self.known()
        codes = by_variable[0].code(labels[0])
        for own, crossing, given in zip(by_variable[1:], self.crossings, labels[1:], strict=True):
            codes = crossing.find_integers(_keys(codes, own.code(given), len(own.levels)))
        if codes.min(initial=0) < 0:
            unseen = np.flatnonzero(codes == UNSEEN) if used is None else used[codes[used] < 0]
            for row in unseen[:1].tolist():
                raise self._unseen([each.levels[each.codes[row]] for each in labels], row + offset)
        return codes

    def labels(self, codes: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        """The labels of some codes, as an array for each variable."""
        pairs = zip(self.known(), self.variable_codes(codes), strict=True)
        return tuple(own.levels.take(own_codes) for own, own_codes in pairs)

    def order(self, codes: NDArray[Any]) -> Positions:
        """The order that sorts `codes` by the first variable's labels, then by the next one's."""
        pairs = zip(self.known(), self.variable_codes(codes), strict=True)
        return np.lexsort([own.ranks()[own_codes] for own, own_codes in pairs][::-1])

    def known(self) -> tuple[VariableLevels, ...]:
        """The levels of each variable, or an error if the model was saved without them."""
        if self.by_variable is None:
            raise InputError(
                f"the model was saved without the levels of {self.name!r}, which this needs: "
                "save it with effects=True"
            )
        return self.by_variable

    def variable_codes(self, codes: NDArray[Any]) -> list[NDArray[Any]]:
        """For each variable, its own code in each of these levels."""
        found = []
        for own, crossing in zip(self.known()[:0:-1], self.crossings[::-1], strict=True):
            codes, own_codes = np.divmod(crossing.take(codes), len(own.levels))
            found.append(own_codes)
        return [codes, *found[::-1]]

    def only(self, codes: NDArray[Any]) -> tuple["EffectLevels", Codes]:
        """The set with no levels but those of `codes`, and the code that each has in it."""
        coded = []
        for own, own_codes in zip(self.known(), self.variable_codes(codes), strict=True):
            found, new_codes = np.unique(own_codes, return_inverse=True)
            levels = LevelArray(own.levels.take(found))
            coded.append((own._replace(levels=levels), new_codes.astype(np.int32)))
        return self.learn(self.name, self.variables, self.slopes, coded, read_labels)

    def unseen(self, code: int, row: int) -> RowError:
        """The error for a new row whose code no fitted row had."""
        return self._unseen([each.item() for each in self.labels(np.array([code]))], row)

    def without_labels(self) -> "EffectLevels":
        """The set as it is saved when its levels must stay private."""
        return replace(self, by_variable=None, crossings=())

    def to_dict(self) -> dict[str, Any]:
        """The set as strict JSON."""
        levels = self.by_variable and [
            {"labels": own.levels.to_dict(), "ordered": own.ordered, "day_first": own.day_first}
            for own in self.by_variable
        ]
        return {
            "name": self.name,
            "variables": list(self.variables),
            "slopes": list(self.slopes),
            "codes": self.num_levels,
            "levels": levels,
            "crossings": [crossing.to_dict() for crossing in self.crossings],
        }

    @classmethod
    def from_dict(cls, saved: Any) -> "EffectLevels":
        """Load what `to_dict` wrote. Damage is a ValueError, a TypeError or a LookupError."""
        variables, slopes = (
            tuple(typed(name, str) for name in typed(saved[key], list))
            for key in ("variables", "slopes")
        )
        count = typed(saved["codes"], int)
        expect(variables and count > 0, "a variable and a level in each set of effects")
        unlabelled = cls(typed(saved["name"], str), variables, slopes, count, None)
        if saved["levels"] is None:
            return unlabelled
        by_variable = tuple(map(_load_variable, typed(saved["levels"], list)))
        crossings = tuple(map(LevelArray.from_dict, typed(saved["crossings"], list)))
        expect(len(by_variable) == len(crossings) + 1 == len(variables), "each variable's levels")
        earlier = len(by_variable[0].levels)
        for own, crossing in zip(by_variable[1:], crossings, strict=True):
            expect(crossing.are_integers, "integer keys")
            least, greatest = crossing.bounds()
            expect(least >= 0 and greatest < earlier * len(own.levels), "keys of known levels")
            earlier = len(crossing)
        expect(earlier == count, "a label for each code")
        return replace(unlabelled, by_variable=by_variable, crossings=crossings)

    def _unseen(self, labels: Sequence[Any], row: int) -> RowError:
        shown = tuple(map(printable, labels))
        return RowError(
            f"{self.name!r} has the level {shown if shown[1:] else shown[0]!r} in",
            row,
            ", for which the fit has no effect: correct or remove the row, or fit rows of that "
            "level with a positive weight",
        )


def _keys(earlier: Codes, codes: Codes, count: int) -> NDArray[np.int64]:
    """One number for each pair of codes, which is negative if either is."""
    keys = np.multiply(earlier, count, dtype=np.int64)
    keys += codes
    if codes.min(initial=0) < 0:
        keys[codes < 0] = -1
    return keys


def _load_variable(saved: Any) -> VariableLevels:
    day_first = typed_or_none(saved["day_first"], bool)
    levels = LevelArray.from_dict(saved["labels"])
    return VariableLevels(levels, typed(saved["ordered"], bool), day_first)
