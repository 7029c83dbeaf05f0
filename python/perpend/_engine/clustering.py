"""The clusters of one label variable, for the passes that follow the one that found them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from perpend._base.arrays import Codes, Floats

_Result = TypeVar("_Result")
#: Work on `MemoryRows`, given the cluster of each input row.
ClusterStep: TypeAlias = Callable[[Any, Codes], _Result]


class Clustering(NamedTuple):
    """One way of clustering the fitted rows."""

    #: The variable as it was given, by which chunks are labelled again.
    variable: Any
    levels: Sequence[Any]
    #: The cluster of each input row, if the rows are in memory.
    codes: Codes | None
    #: The number of rows that carry information in each cluster.
    sizes: Floats
    #: Whether some set of absorbed effects may not be nested in the clusters.
    crossing: bool

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle keeps no source, and the variable may be part of one."""
        return Clustering, (None, *self[1:])
