"""The columns from which a fold, a group or a slope builds a formula's design again."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from perpend._base.arrays import Numbers, Positions
from perpend._data.labels import Labels
from perpend._data.times import Times


class RawColumns(NamedTuple):
    """The inputs of a formula's transforms, and the values of its predictors."""

    #: The columns that the transforms read as values, and those that they read as labels.
    values: Mapping[str, Numbers | Labels | Times]
    labels: Mapping[str, Labels]
    #: The numbers or codes of each predictor.
    factors: Mapping[Any, Numbers]
    #: Whether the weights count repeats.
    frequency: bool = False
    #: The factors whose values depend on which rows they see. Only groups and windows fill it in.
    learners: frozenset[Any] = frozenset()
    #: The levels and options of each category. Only groups and windows fill it in.
    levels: Mapping[Any, Any] = {}

    def take(self, rows: Positions) -> "RawColumns":
        """The same columns, on some of the rows."""
        return self._replace(
            values={name: subset(column, rows) for name, column in self.values.items()},
            labels={name: column.take(rows) for name, column in self.labels.items()},
            factors={factor: column[rows] for factor, column in self.factors.items()},
        )


def subset(values: Any, rows: Positions | None) -> Any:
    """Some rows of an array, labels or times, or all of them if `rows` is None."""
    if rows is None:
        return values
    return values.take(rows) if isinstance(values, Labels | Times) else values[rows]
