"""The rows of a fit or a prediction as the core reads them, and the encoding that made them."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from perpend._base.arrays import Numbers, Positions
from perpend._base.errors import InputError
from perpend._data.column_groups import ColumnGroup, column_entries
from perpend._data.effect_levels import EffectColumn, EffectLevels
from perpend._data.frames import Frame
from perpend._data.known_errors import VECTOR_NAMES, WeightSource, as_weights
from perpend._data.label_columns import read_labels
from perpend._data.labels import Grouping, LabelReader
from perpend._data.native import is_dask
from perpend._data.places import RowError
from perpend._data.raw_columns import RawColumns
from perpend._data.spelt_times import one_label_per_instant
from perpend._data.terms import Crossing, FactorColumns, Recoding, Term, TermStructure
from perpend._table.row_labels import label_texts


@dataclass(frozen=True, eq=False)
class Encoding(ABC):
    """The rules that turn rows into a design."""

    names: tuple[str, ...]
    intercept: bool
    response_names: tuple[str, ...]
    formula: str | None
    terms: tuple[Term, ...]
    #: The sets of absorbed effects. They take the place of the intercept.
    absorbed: tuple[EffectLevels, ...] = field(default=(), kw_only=True)

    @abstractmethod
    def encode(
        self,
        new: Any,
        *,
        weights: Any = None,
        response: Any = None,
        label_reader: LabelReader = read_labels,
    ) -> "Observations":
        """Read new rows as the fit read its own, leaving incomplete ones out of `used`.

        `response` is True to take it from the table, or a vector. Without it the result's
        response is all zeros.
        """

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """The rules as strict JSON."""

    def absorbing(self, sets: tuple[EffectLevels, ...]) -> Self:
        """The same rules with these sets of effects, in place of an intercept or of other sets."""
        if not sets or self.absorbed:
            return replace(self, absorbed=sets) if sets else self
        skipped = int(self.intercept)
        terms = tuple(
            term._replace(columns=range(term.columns.start - skipped, term.columns.stop - skipped))
            for term in self.terms
        )
        formula = self.formula and f"{self.formula} | {' + '.join(each.name for each in sets)}"
        names = self.names[skipped:]
        return replace(
            self, names=names, intercept=False, formula=formula, terms=terms, absorbed=sets
        )

    @property
    def has_effect_labels(self) -> bool:
        """Whether every set of absorbed effects knows its levels."""
        return all(each.by_variable is not None for each in self.absorbed)

    def without_effect_labels(self) -> Self:
        """The same rules without the levels of absorbed effects, and so unable to read new rows."""
        return self.absorbing(tuple(each.without_labels() for each in self.absorbed))

    def _saved_effects(self) -> dict[str, Any]:
        return {"absorbed": [each.to_dict() for each in self.absorbed]} if self.absorbed else {}

    @property
    def hidden_variables(self) -> Collection[str]:
        """The numeric variables that enter the design, but not as columns of their own."""
        return ()

    def telling_columns(self, measured: Collection[str]) -> Sequence[int]:
        """The columns whose ranges show extrapolation, beside those of `measured` variables."""
        return range(len(self.names))

    @property
    def effect_terms(self) -> tuple[Term, ...]:
        """The terms made of categories alone that give each combination of levels an effect."""
        return ()

    def crossings(self) -> list[Crossing]:
        """How factors make up the columns, and so their names."""
        return [Crossing(j, (FactorColumns(name),)) for j, name in enumerate(self.names)]

    def variables_of(self, term: Term) -> frozenset[str]:
        """The columns of the data that a term is computed from."""
        return term.factors

    @property
    def response_variables(self) -> frozenset[str]:
        """The columns of the data that the responses are computed from."""
        return frozenset(self.response_names)

    @property
    def term_structure(self) -> TermStructure | None:
        """What shows the solver the categories, or None if there are none."""
        return None

    def sum_coding(self) -> list[Recoding]:
        """The changes that put every category in sum-to-zero coding."""
        return []

    def for_response(self, position: int) -> "Encoding":
        """The encoding that a fit of just one of the responses would have."""
        return replace(self, response_names=(self.response_names[position],))


class Origin(NamedTuple):
    """Where the rows came from, for messages and for labels that are chosen later."""

    index: Any = None
    table: Frame | None = None
    #: The position of the first row in a stream.
    offset: int = 0
    #: The numeric factors of each interaction, by the term's name.
    products: Mapping[str, Mapping[str, Numbers]] = {}
    weights_name: str = "weights"
    #: The columns from which a formula's design can be built again, unless it is plain columns.
    raw_columns: RawColumns | None = None
    #: The values of the encoding's `hidden_variables`, with times in seconds.
    hidden: Mapping[str, Numbers] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        # Columns that the model does not use must not travel in a pickle.
        return Origin, (self.index, None, *self[2:])


class Observations(NamedTuple):
    """A design without its intercept, a response and weights, each as long as the input."""

    column_groups: tuple[ColumnGroup, ...]
    response: Numbers
    weights: Numbers | None
    n_rows: int
    encoding: Encoding
    #: The ascending positions of the rows that count, or None for all.
    used: Positions | None = None
    #: Each variable with missing values, and the number of rows that lack it.
    dropped: tuple[tuple[str, int], ...] = ()
    #: The label variables, by role. A role without any is left out.
    groupings: Mapping[str, tuple[Grouping, ...]] = {}
    origin: Origin = Origin()
    #: A column for each of the encoding's sets of absorbed effects.
    effects: tuple[EffectColumn, ...] = ()
    #: The rows of weight 0 that have a level which the model lacks. They are complete, but unused.
    unencoded: Positions | None = None

    def bad_cell(self, row: int, column: int) -> InputError:
        """Explain a cell that the core refused: of the design, a response or the weights."""
        encoding, shown_row = self.encoding, row + self.origin.offset
        names = (*encoding.names, *encoding.response_names)
        if column >= len(names) and self.weights is not None:
            return bad_value(self.origin.weights_name, float(self.weights[row]), shown_row)
        term = next((term.name for term in encoding.terms if column in term.columns), "")
        if term not in self.origin.products:
            groups = (*self.column_groups, self.response)
            value = column_entries(groups, column - encoding.intercept, slice(row, row + 1)).item()
            return bad_value(column_title(names[column]), value, shown_row)
        for name, values in self.origin.products[term].items():
            if not np.isfinite(values[row]).all():
                return bad_value(column_title(name), float(values[row].sum()), shown_row)
        return RowError(f"the term {term!r} overflows in", shown_row, ": rescale its columns")

    def check_counts(self) -> None:
        """Refuse weights that cannot be frequencies."""
        if self.weights is None:
            raise InputError("weight_kind='frequency' needs weights")
        counts = self.weights if self.used is None else self.weights[self.used]
        for row in np.flatnonzero(np.floor(counts) < counts)[:1]:
            raise RowError(
                "frequency weights count repeats, but",
                (row if self.used is None else self.used[row]) + self.origin.offset,
                f" has {counts[row]:.17g}: use whole numbers, or weight_kind='precision'",
            )

    def weighted_by(self, source: WeightSource) -> "Observations":
        """The same rows, whose `weights` were read as standard deviations or variances."""
        assert self.weights is not None
        title, offset = self.origin.weights_name, self.origin.offset
        title = VECTOR_NAMES[source] if title == "weights" else title
        return self._replace(weights=as_weights(self.weights, source, self.used, title, offset))

    def grouping(self, labels: Any, label_reader: LabelReader = read_labels) -> Grouping:
        """Group the used rows by a vector, or by a column of the table as it was at the fit."""
        index_only = Frame({}, (), self.n_rows, self.origin.index)
        table = self.origin.table or index_only
        if isinstance(labels, str):
            if labels not in table and isinstance(table.native, dict):
                raise InputError(
                    f"the fit holds no column {labels!r}: it keeps none from arrays or through "
                    "a pickle, and not all from a large dict. Pass the labels as a vector"
                )
            values = table[labels]
        else:
            values = index_only.pair(labels, "the vector of labels")
        name = label_name(labels, 0)
        found = label_reader(values, column_title(name))
        lacking = np.flatnonzero((found.codes if self.used is None else found.codes[self.used]) < 0)
        if len(lacking):
            row = lacking[0] if self.used is None else self.used[lacking[0]]
            raise RowError(
                f"{column_title(name)} is missing in",
                row + self.origin.offset,
                ", which the fit used: fill it in, or fit again with these labels and "
                "missing='drop'",
            )
        merged = one_label_per_instant(found)
        return Grouping(name, merged.codes, merged.levels)

    def row_labels(self, positions: Iterable[int]) -> list[str]:
        """Name rows by the pandas index, or else by position."""
        if self.origin.index is None:
            return [str(position + self.origin.offset) for position in positions]
        return label_texts(self.origin.index.take(list(positions)))

    @property
    def table_index(self) -> Any:
        """The index of a table with a row for each input row: pandas' own, or else positions."""
        index, offset = self.origin.index, self.origin.offset
        return range(offset, offset + self.n_rows) if index is None else index


def column_title(name: str) -> str:
    """How messages refer to a column."""
    return f"column {name!r}"


def label_name(labels: Any, position: int, role: str = "") -> str:
    """The name of a label variable, which is given by name or as a vector."""
    name = labels if isinstance(labels, str) else getattr(labels, "name", None)
    # The name of a Dask array is a hash.
    if name and not (is_dask(labels) and hasattr(labels, "chunks")):
        return str(name)
    return role if role in ("time", "unit") else numbered_label(position)


def numbered_label(position: int) -> str:
    """The name of a label variable that has none of its own."""
    return "group" if position == 0 else f"group {position + 1}"


def bad_value(title: str, value: float, row: int) -> InputError:
    """The error for a missing or infinite value, or a negative weight."""
    if np.isnan(value):
        return RowError(
            f"{title} is missing (NaN or null) in",
            row,
            ": fill it in, or leave such rows out, as ols does with missing='drop'",
        )
    if np.isinf(value):
        return RowError(f"{title} is infinite in", row, ": correct or remove the row")
    return RowError(f"{title} is negative ({value:g}) in", row, ": weights must be 0 or more")
