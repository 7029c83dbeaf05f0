"""The reference grid: the values that each variable takes when means are adjusted."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from perpend._base.arrays import Floats, Numbers, Positions
from perpend._base.checks import is_hashable, is_several
from perpend._base.errors import InputError
from perpend._base.wording import abridged, listed
from perpend._data.column_groups import Coded, ColumnGroup
from perpend._data.labels import Labels, is_missing, python_scalar, sort_order
from perpend._data.level_matching import UNSEEN, match_levels
from perpend._data.raw_columns import RawColumns
from perpend._data.times import Times
from perpend._data.typical import Typical
from perpend._formula.parse import Factor
from perpend._inference.estimate import Estimate
from perpend._inference.margins.predictors import Predictors, ProductColumns
from perpend._inference.margins.rows import typical_values

#: The most points in the grid of one term, and the most numbers in the functions of one call.
MAX_POINTS, MAX_CELLS = 10_000_000, 1 << 27
_MIDNIGHT = " 00:00:00"


class Axis(NamedTuple):
    """The values of one variable or derived category, and the same as the formula reads them."""

    name: str
    values: Sequence[Any]
    columns: RawColumns


class ReferenceGrid:
    """The grid of one call. The axes that it `shows` give the rows of the answer.

    Axes are made when first needed, so the fitted rows are read only for a mean that matters.
    """

    def __init__(
        self, estimate: Estimate, predictors: Predictors, shows: list[str], at: Any
    ) -> None:
        if not isinstance(at, Mapping | None):
            raise TypeError(f"at must be a dict such as {{'x': 1.5}}, not {type(at).__name__}")
        self.predictors, self._estimate, self._shows = predictors, estimate, shows
        self.at = {predictors.find(name, "at"): _as_list(name, v) for name, v in (at or {}).items()}
        self._axes = {name: self._axis(name, values) for name, values in self.at.items()}
        self.shown = [self.axis(name) for name in shows]
        self.shape = tuple(len(axis.values) for axis in self.shown)
        self.n_cells = math.prod(self.shape)
        if self.n_cells * len(estimate.names) > MAX_CELLS:
            raise InputError(
                f"{listed(shows)} make {self.n_cells:,} cells, and the limit for this model is "
                f"{MAX_CELLS // len(estimate.names):,}: choose some of their values with at="
            )

    def axis(self, name: str) -> Axis:
        """The values from `at`, or else all levels, or else the mean."""
        if name not in self._axes:
            self._axes[name] = self._default_axis(name)
        return self._axes[name]

    def names_behind(self, factors: Iterable[Factor]) -> list[str]:
        """The axes that decide the values of some factors."""
        return list(dict.fromkeys(name for factor in factors for name in self._behind(factor)))

    def variables_of(self, names: Iterable[str]) -> Iterator[str]:
        """The variables that some axes are, or are computed from."""
        for name in names:
            derived = self.predictors.derived.get(name)
            yield from [name] if derived is None else self.predictors.inputs[derived]

    def points(self, names: Sequence[str]) -> tuple[RawColumns, Positions]:
        """Every combination of the values of some axes, and its position along each."""
        shape = [len(self.axis(name).values) for name in names]
        if (count := math.prod(shape)) > MAX_POINTS:
            raise InputError(
                f"{listed(names)} have {count:,} combinations, and the limit is {MAX_POINTS:,}: "
                "choose some of their values with at="
            )
        positions = np.indices(shape).reshape(len(shape), count)
        parts = (self.axis(n).columns.take(own) for n, own in zip(names, positions, strict=True))
        return joined(parts), positions

    def average(self, names: list[str], positions: Positions, groups: list[ColumnGroup]) -> Floats:
        """For each cell of the answer, the mean of some columns over the other axes of `points`."""
        cells, shape = np.zeros(positions.shape[1], np.int64), []
        for name, size in zip(self._shows, self.shape, strict=True):
            shape.append(size if name in names else 1)
            cells = cells * size + positions[names.index(name)] if name in names else cells
        count = math.prod(shape)
        means = sums_by_cell(groups, cells, count, None) / (len(cells) // count)
        spread = np.broadcast_to(means.reshape(*shape, -1), (*self.shape, means.shape[1]))
        return spread.reshape(self.n_cells, -1)

    def means(self, products: Iterable[ProductColumns]) -> Floats:
        """Each cell's mean as a function of the coefficients, with 0 for the other products."""
        predictors = self.predictors
        functions = np.zeros((self.n_cells, len(predictors.encoding.names)))
        for product in products:
            names = self.names_behind(product.factors)
            columns, positions = self.points(names)
            count = positions.shape[1]
            arrays = {f: predictors.values(f, columns, count) for f in product.factors}
            groups = predictors.column_groups(product, arrays, count)
            functions[:, product.columns] = self.average(names, positions, groups)
        return functions

    def notes(self) -> list[str]:
        """Say where the axes that are not shown were held, and which were averaged over."""
        held, averaged = [], []
        for name, (_, values, _) in self._axes.items():
            if name not in self._shows:
                first = [spell(value, 15 if name in self.at else 6) for value in plain(values[:6])]
                spelt = f"{name} = {abridged(first, len(values))}"
                if len(values) > 1:
                    averaged.append(spelt if name in self.at else name)
                else:
                    held.append(spelt)
        notes = [f"At {abridged(held[:8], len(held))}."] if held else []
        return notes + [f"Averaged evenly over {'; '.join(averaged)}."] * bool(averaged)

    def _behind(self, factor: Factor) -> list[str]:
        predictors, inputs = self.predictors, self.predictors.inputs[factor]
        if predictors.derived.get(factor.text) != factor:
            return inputs
        chosen = [name for name in inputs if name in self.at or name in self._shows]
        unset = [name for name in inputs if name not in (*chosen, *predictors.categories)]
        if factor.text in self.at or factor.text in self._shows or (unset and not chosen):
            return [factor.text]
        if unset:
            raise InputError(f"{factor.text!r} also needs {listed(unset)}: give it a value in at=")
        return inputs

    def _category(self, name: str) -> list[Factor]:
        predictors = self.predictors
        derived = [predictors.derived[name]] if name in predictors.derived else []
        return predictors.categories.get(name, derived)

    def _default_axis(self, name: str) -> Axis:
        if factors := self._category(name):
            return self._axis(name, self.predictors.codings[factors[0]].levels or ())
        mean, distinct, _ = self._typical(name)
        is_number = not math.isnan(mean)
        formula = self.predictors.formula
        kind = None if formula is None else formula.resolved.times.get(name)
        if name in self._shows and is_number and (distinct is None or kind is not None):
            raise InputError(
                f"{name!r} is no category: choose its values, as in at={{{name!r}: [...]}}, or "
                "use slopes for its effect"
            )
        if distinct is not None and (name in self._shows or not is_number):
            return self._axis(name, self._in_order(name, distinct))
        if kind is None:
            return Axis(name, [mean], RawColumns({name: np.array([mean])}, {}, {}))
        times = Times.of_seconds(np.array([mean]), kind)
        shown = np.array(round(mean), "m8[s]" if kind.is_duration else "M8[s]").item()
        return Axis(name, [shown], RawColumns({name: times}, {}, {}))

    def _in_order(self, name: str, distinct: frozenset[Any]) -> list[Any]:
        """A variable's values in their declared order, if the model knows one, or else sorted."""
        formula = self.predictors.formula
        declared = formula and formula.resolved.states.get((name, 0), {}).get("order")
        if declared and distinct.issubset(declared):
            return [level for level in declared if level in distinct]
        found = [
            int(v) if type(v) is float and abs(v) < 2**53 and v % 1 == 0 else v for v in distinct
        ]
        return [found[position] for position in sort_order(found)]

    def _typical(self, name: str) -> Typical:
        rows, predictors = self._estimate.rows, self.predictors
        readers = [f for f, inputs in predictors.inputs.items() if name in inputs]
        if all(factor.text in predictors.derived for factor in readers):
            raise InputError(
                f"{name!r} enters the model only through {readers[0].text!r}: name that category, "
                f"or choose values, as in at={{{name!r}: [...]}}"
            )
        purpose = f"without a value in at=, {name!r}"
        if name not in (rows.typical or ()):
            rows.require_readable(purpose)
        return typical_values(self._estimate, purpose)[name]

    def _axis(self, name: str, values: Sequence[Any]) -> Axis:
        predictors, codes = self.predictors, {}
        for factor in self._category(name)[::-1]:
            levels = predictors.codings[factor].levels or ()
            found = match_levels(levels, values, predictors.codings[factor].day_first)
            if UNSEEN in found:
                raise InputError(
                    f"{name!r} has no level {values[found.index(UNSEEN)]!r} in the model: its "
                    f"levels are {listed(plain(levels), 12)}"
                )
            values, codes[factor] = [levels[code] for code in found], np.array(found, np.int32)
        readers = [
            f for f, inputs in predictors.inputs.items() if name in inputs and f not in codes
        ]
        as_values, as_labels = {}, {}
        if any(name in factor.expression.labels.values() for factor in readers):
            as_labels[name] = Labels(np.arange(len(values), dtype=np.int32), values)
        if any(name in factor.expression.values.values() for factor in readers):
            as_values[name] = predictors.read(name, values)
        if not codes and isinstance(numbers := as_values.get(name), np.ndarray):
            if not np.isfinite(numbers).all():
                raise InputError(f"at gives {name!r} a value that is not finite")
            values = numbers.tolist()
        if not codes and as_labels:
            self._check_labels(name, values)
        return Axis(name, values, RawColumns(as_values, as_labels, codes))

    def _check_labels(self, name: str, values: Sequence[Any]) -> None:
        """Refuse a label that no row had. Code that compares it would take it for any other."""
        if self._estimate.rows.readable and name in self.at:
            known = typical_values(self._estimate, "at").get(name)
            levels = sorted(known.distinct, key=str) if known and known.distinct else []
            if levels and UNSEEN in (found := match_levels(levels, values, None)):
                raise InputError(
                    f"{name!r} has no level {values[found.index(UNSEEN)]!r} in the fitted rows: "
                    f"its levels are {listed(levels, 12)}"
                )


def _as_list(name: str, given: Any) -> list[Any]:
    """One value or several, as a list without repeats."""
    given = given[()] if isinstance(given, np.ndarray) else given
    values = list(map(python_scalar, given if is_several(given) else [given]))
    if not values or any(is_several(v) or not is_hashable(v) or is_missing(v) for v in values):
        raise InputError(f"at must give {name!r} a value or a list of values, with none missing")
    return list(dict.fromkeys(values))


def joined(parts: Iterable[RawColumns]) -> RawColumns:
    """The columns of all the parts. Later ones replace earlier ones of the same name."""
    values, labels, factors = dict[str, Any](), dict[str, Labels](), dict[Any, Numbers]()
    for part in parts:
        values.update(part.values)
        labels.update(part.labels)
        factors.update(part.factors)
    return RawColumns(values, labels, factors)


def sums_by_cell(
    groups: list[ColumnGroup], cells: Positions, count: int, repeats: Floats | None
) -> Floats:
    """The sums of some columns over the rows of each cell."""

    def sums(codes: Positions, size: int, column: Numbers | None) -> Floats:
        if column is None or repeats is None:
            column = repeats if column is None else column
        else:
            column = column * repeats
        return np.bincount(codes, column, size).astype(np.float64, copy=False)

    parts = []
    for group in groups:
        if isinstance(group, Coded):
            size = len(group.table)
            by_level = sums(cells * size + group.codes, count * size, group.factor)
            parts.append(by_level.reshape(count, size) @ group.table)
        else:
            matrix = np.asarray(group).reshape(len(cells), -1)
            parts += [sums(cells, count, column)[:, None] for column in matrix.T]
    return np.hstack(parts)


def plain(levels: Sequence[Any]) -> list[Any]:
    """Levels as a table holds them: numbers or text. Dates have no clock time."""
    texts = [each if isinstance(each, str | int | float) else str(each) for each in levels]
    are_dates = all(
        text is not level and str(text).endswith(_MIDNIGHT)
        for text, level in zip(texts, levels, strict=True)
    )
    return [str(text).removesuffix(_MIDNIGHT) for text in texts] if are_dates else texts


def spell(value: Any, digits: int = 15) -> str:
    """A value as labels and notes write it."""
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)
