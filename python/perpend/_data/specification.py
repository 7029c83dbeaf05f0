"""What a caller asks to be fitted, before any row is read."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from perpend._base.errors import InputError
from perpend._data.label_columns import read_labels
from perpend._data.labels import LabelReader

#: The roles whose vectors hold labels. A row that lacks one of these labels is incomplete.
LABEL_ROLES = ("by", "clusters", "time", "unit")


class Roles(NamedTuple):
    """The vectors that go with a design. Each is the name of a column, a vector or None."""

    #: None beside a formula. For several responses it may also be a list of names.
    response: Any = None
    weights: Any = None
    by: tuple[Any, ...] = ()
    clusters: tuple[Any, ...] = ()
    #: Clusters that are chosen after the fit, and so cannot change which rows it uses.
    later_clusters: tuple[Any, ...] = ()
    #: The label variables of absorbed effects, and the numeric ones that have a slope by level.
    effects: tuple[Any, ...] = ()
    effect_slopes: tuple[Any, ...] = ()
    #: The periods that lags follow, and the units of a panel. Each has one variable at most.
    time: tuple[Any, ...] = ()
    unit: tuple[Any, ...] = ()
    #: The times or numbers along which windows move. It has one variable at most.
    on: tuple[Any, ...] = ()

    def labels(self) -> list[tuple[str, Any]]:
        """Each variable that groups the rows, with its role."""
        return [(role, values) for role in LABEL_ROLES for values in getattr(self, role)]

    def column_names(self) -> list[str]:
        """The columns that the roles name."""
        names = list(self.response) if is_names(self.response) else []
        return names + [value for _, value in self._entries() if isinstance(value, str)]

    def vectors(self) -> list[tuple[str, Any]]:
        """The entries that have rows of their own, each with its role."""
        return [(role, value) for role, value in self._entries() if _is_vector(role, value)]

    def with_vectors(self, vectors: Iterable[Any]) -> "Roles":
        """The same roles with other vectors, which come in the order of `vectors()`."""
        others = iter(vectors)
        values = (next(others) if _is_vector(*entry) else entry[1] for entry in self._entries())
        response, weights = next(values), next(values)
        return Roles(response, weights, *(tuple(next(values) for _ in own) for own in self[2:]))

    def _entries(self) -> Iterator[tuple[str, Any]]:
        yield "response", self.response
        yield "weights", self.weights
        for role, variables in zip(self._fields[2:], self[2:], strict=True):
            for values in variables:
                yield role, values


class AbsorbedTerm(NamedTuple):
    """A set of absorbed effects, as positions in `Roles.effects` and `Roles.effect_slopes`."""

    name: str
    labels: tuple[int, ...]
    slopes: tuple[int, ...] = ()


class Specification(NamedTuple):
    """A design, the vectors that go with it, and the rules for reading them."""

    #: The formula without its bar.
    formula: str | None
    #: An array, a table, or a source that is yet to be read.
    data: Any
    roles: Roles
    intercept: bool = True
    several_responses: bool = False
    progress: bool = True
    names: Any = None
    missing: str = "raise"
    #: The caller's variables, which a formula may use.
    context: Mapping[str, Any] | None = None
    chunk_rows: int | None = None
    #: What reads the labels of effects and clusters. The engine has a faster way than this layer.
    label_reader: LabelReader = read_labels
    #: The columns that a source declares to be labels, whatever they look like.
    categories: tuple[str, ...] = ()
    #: The columns in which a source keeps row labels, such as a pandas index.
    index_columns: tuple[str, ...] = ()
    #: All the columns of the source, if `data` holds only those that the fit uses.
    source_columns: tuple[str, ...] = ()
    #: The position of the first row, if `data` is one chunk of a source. A chunk may be empty.
    offset: int | None = None
    absorbed: tuple[AbsorbedTerm, ...] = ()
    #: Whether the weights count repeats, which a formula's transforms then do too.
    frequency: bool = False
    #: What messages call the vector in the role of the weights.
    weights_name: str = "weights"
    #: Whether windows are fitted, which need to know if a formula learns from the rows.
    windowed: bool = False
    #: Whether the formula may have a bracket of endogenous terms and their instruments.
    instrumented: bool = False

    def reserved_columns(self) -> list[str]:
        """The columns that a dot in the formula leaves out."""
        return [*self.roles.column_names(), *self.index_columns]

    def check_formula_options(self) -> None:
        """Refuse the options that a formula sets by itself."""
        if not self.intercept:
            raise InputError("intercept=False is for arrays: in a formula, write 'y ~ 0 + x'")
        if self.names is not None:
            raise InputError("names is for arrays: a formula names its own columns")


def is_names(values: Any) -> bool:
    """Whether a response is a list of column names."""
    return isinstance(values, list | tuple) and bool(values) and isinstance(values[0], str)


def _is_vector(role: str, values: Any) -> bool:
    named = isinstance(values, str) or (role == "response" and is_names(values))
    return values is not None and not named
