"""The ways in which the rows of a fit fall into groups, whether or not the model uses them."""

import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from perpend._base.arrays import Codes, Floats, Positions
from perpend._base.errors import InputError
from perpend._base.wording import listed
from perpend._data.column_groups import Coded, group_width
from perpend._data.labels import Grouping
from perpend._data.level_array import LevelArray
from perpend._data.observations import Observations
from perpend._data.spelt_times import as_dates
from perpend._data.time_levels import time_key
from perpend._diagnostics.refit import rows_of
from perpend._engine.label_coding import code_integers, code_labels
from perpend._engine.rows import MemoryRows
from perpend._inference.estimate import Estimate

#: A category with fewer levels is a term for the model, and cannot serve as clusters.
_FEWEST_LEVELS = 5
#: Columns that the model does not use are read up to this many cells, within these counts.
_MOST_CELLS, _FEWEST_COLUMNS, _MOST_COLUMNS = 1 << 23, 8, 50
#: A column of floats holds labels if this many of its first values are whole numbers.
_HEAD = 100
#: A panel has a row for at least this share of its pairs of unit and period.
_LEAST_FILLED = 0.2
#: A column with more distinct values than this is not searched for a panel's periods.
_MOST_PERIODS = 20_000
_TIME_NAME = re.compile(
    r"(^|[\W_])(t|time|date|period|wave|round|year|yr|quarter|qtr|month|week|day|hour)s?($|[\W_\d])",
    re.IGNORECASE,
)


class Category(NamedTuple):
    """Labels that group the rows."""

    grouping: Grouping
    #: Whether the name is that of a column, so that advice can quote it.
    is_column: bool
    #: Whether the model uses the column as a number. It may then be a panel's time, and no more.
    is_predictor: bool = False
    #: Whether the column could be a measurement that the model lacks, rather than labels.
    may_be_measure: bool = False
    #: The number of the fit's rows in each level.
    sizes: Positions = np.empty(0, np.int64)

    @property
    def num_levels(self) -> int:
        """The number of levels that have a row in the fit."""
        return int(np.count_nonzero(self.sizes))

    @property
    def name(self) -> str:
        """The name of the column or the term."""
        return self.grouping.name

    def values(self) -> Floats | None:
        """A number for each level, if the levels are numbers or times."""
        levels = self.grouping.labels
        if type(levels[0]) in (int, float):
            with suppress(TypeError, ValueError, OverflowError):
                numbers = LevelArray.of(levels).values.astype(np.float64)
                return numbers if np.abs(numbers).max() < 2.0**64 else None
        elif len(levels) <= _MOST_PERIODS:
            if dates := as_dates(levels):
                return dates[0].codes.astype(np.float64)
            if time_key(levels[0]) and all(keys := list(map(time_key, levels))):
                return np.array([key.nanoseconds for key in keys if key], np.float64)
        return None


class Panel(NamedTuple):
    """Two categories that together tell the rows apart, of which the second has an order."""

    unit: Category
    time: Category
    #: The place in time of each level of `time`.
    ranks: Positions


def categories_of(
    estimate: Estimate, clusters: Sequence[Grouping], fitted: MemoryRows
) -> tuple[list[Category], str]:
    """Each category with enough levels, and why some columns were left unread, if any were.

    `estimate` may be a refit of some of the `fitted` rows, which alone know their source.
    """
    rows, why_unread = rows_of(estimate), ""
    most = min(max(_MOST_CELLS // rows.observations.n_rows, _FEWEST_COLUMNS), _MOST_COLUMNS)
    try:
        wider, unread = fitted.with_more_columns(most)
    except InputError as error:
        wider, unread, why_unread = fitted, [], f"the unused columns cannot be read, since {error}"
    table = wider.observations.origin.table
    observations = rows.observations._replace(origin=rows.observations.origin._replace(table=table))
    given = [*clusters, *itertools.chain(*rows.groupings.values()), *_of_model(observations)]
    found = {each.name: Category(each, table is not None and each.name in table) for each in given}
    names = [name for name in _label_columns(observations) if name not in found]
    numeric = _predictors(observations)
    names.sort(key=numeric.__contains__)
    for name in names[:most]:
        # A column with gaps, or of a type that holds no labels, cannot be given as clusters.
        with suppress(InputError, TypeError):
            grouping = observations.grouping(name, code_labels)
            is_number = type(grouping.labels[0]) in (int, float)
            found[name] = Category(grouping, True, is_number and name in numeric, is_number)
    sized = (
        each._replace(sizes=np.bincount(rows.take(each.grouping.codes))) for each in found.values()
    )
    kept = [each for each in sized if 1 < each.num_levels < rows.n_used]
    if unread := [name for name in names[most:] if name not in numeric] + unread:
        why_unread = f"the table has too many columns of labels, so not {listed(unread)}"
    return kept, why_unread


def can_cluster(category: Category) -> bool:
    """Whether the category has enough levels to be tested."""
    return not category.is_predictor and category.num_levels >= _FEWEST_LEVELS


def _of_model(observations: Observations) -> Iterator[Grouping]:
    """The absorbed sets, and the formula's categories that no column of the table stands for."""
    encoding, table = observations.encoding, observations.origin.table
    for levels, column in zip(encoding.absorbed, observations.effects, strict=True):
        labels: Sequence[Any] = range(column.num_levels)
        if levels.by_variable is not None and len(levels.variables) == 1:
            labels = levels.by_variable[0].levels
        yield Grouping(":".join(levels.variables), column.codes, labels)
    terms, start = {term.columns.start: term for term in encoding.terms}, int(encoding.intercept)
    for group in observations.column_groups:
        if isinstance(group, Coded) and group.factor is None and (term := terms.get(start)):
            first, *others = sorted(encoding.variables_of(term)) or [""]
            is_bare = not others and re.fullmatch(rf"(C\()?{re.escape(first)}(,.*|\))?", term.name)
            if len(group.table) >= _FEWEST_LEVELS or is_bare:
                name = first if is_bare else term.name
                if table is None or name not in table:
                    yield Grouping(name, group.codes, [""] * len(group.table))
        start += group_width(group)


def _predictors(observations: Observations) -> set[str]:
    """The variables of terms of one column, which a category of several levels never is."""
    encoding = observations.encoding
    wide = [term for term in encoding.terms if len(term.columns) >= _FEWEST_LEVELS - 1]
    used = {name for term in encoding.terms for name in encoding.variables_of(term)}
    coded = (term for term in wide if term.name.startswith("C(") and len(term.factors) == 1)
    return used.difference(*map(encoding.variables_of, coded))


def _label_columns(observations: Observations) -> Iterator[str]:
    """The table's columns that hold no fractions, other than the response and the weights."""
    if (table := observations.origin.table) is None:
        return
    taken = observations.encoding.response_variables | {observations.origin.weights_name}
    for name in (*table.names, *table.index_levels):
        if name not in taken and not _has_fractions(table[name]):
            yield name


def _has_fractions(column: Any) -> bool:
    with suppress(TypeError, ValueError, LookupError, NotImplementedError):
        head = np.asarray(getattr(column, "iloc", column)[:_HEAD])
        return head.ndim != 1 or (head.dtype.kind == "f" and bool((np.floor(head) < head).any()))
    return True


def crossed(first: Codes, second: Codes) -> Codes:
    """A code for each combination of two codes."""
    return code_integers(first.astype(np.int64) * (int(second.max()) + 1) + second)[0]


def find_panel(estimate: Estimate, categories: Sequence[Category]) -> Panel | None:
    """A unit and a time of which no pair occurs twice, if the categories have them.

    Two parts of one calendar, such as a year and a month, make a single series and not a panel.
    """
    rows = rows_of(estimate)
    times = [(each, values) for each in categories if (values := _as_periods(each)) is not None]
    times.sort(key=lambda time: (not _is_time(time[0]), time[0].num_levels))
    for (time, values), unit in itertools.product(times, categories):
        if unit is time or unit.is_predictor or _is_time(unit):
            continue
        cells = unit.num_levels * time.num_levels
        if cells * _LEAST_FILLED <= rows.observations.n_rows and rows.n_used <= cells:
            pairs = crossed(rows.take(unit.grouping.codes), rows.take(time.grouping.codes))
            if np.bincount(pairs).max() == 1:
                return Panel(unit, time, values.argsort().argsort())
    return None


def _as_periods(category: Category) -> Floats | None:
    return category.values() if category.num_levels <= _MOST_PERIODS else None


def _is_time(category: Category) -> bool:
    first = category.grouping.labels[:1]
    return bool(_TIME_NAME.search(category.name) or time_key(first[0]) or as_dates(first))
