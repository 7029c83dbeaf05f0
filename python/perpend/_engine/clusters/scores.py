"""What the first pass over the clusters finds, and what later passes need of it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from perpend._base.arrays import Codes, Floats
from perpend._data.labels import Grouping
from perpend._data.observations import Encoding
from perpend._engine.clusters.nesting import Nesting
from perpend._engine.model import FittedModel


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


class ClusterScores(NamedTuple):
    """The sums of the clusters for each label variable and, if there are two, for their pairs."""

    names: tuple[str, ...]
    #: A row for each cluster, which sums z w e as multiples of `FittedModel.response_unit`.
    scores: list[Floats]
    #: The number of rows of positive weight in each cluster.
    sizes: list[Floats]
    #: For each label variable, a row for each cluster, which sums w (z'a)² for each function a.
    shares: list[Floats]
    fingerprint: int
    #: The label of each cluster, for each label variable.
    labels: Sequence[Sequence[Any]]
    #: The joint rank of the constants of the sets of effects that are nested in either way.
    nested_rank: int = 0
    #: Whether some absorbed set is not nested in the first way.
    crossing: bool = False
    #: The cluster of each row, for each label variable, if the rows are in memory.
    groupings: tuple[Grouping, ...] = ()

    def clustering(self, way: int, variable: Any, absorbing: bool = False) -> Clustering:
        """The clusters of one label variable. Absorbed effects are taken to cross the second."""
        codes = self.groupings[way].codes if self.groupings else None
        crossing = absorbing if way else self.crossing
        return Clustering(variable, self.labels[way], codes, self.sizes[way], crossing)

    def with_nesting(
        self, nesting: Nesting, encoding: Encoding, model: FittedModel, threads: int
    ) -> "ClusterScores":
        """The same sums, with what is known of the effects that are nested in the clusters."""
        rank = nesting.rank(encoding, model, threads)
        return self._replace(nested_rank=rank, crossing=nesting.crosses(encoding))
