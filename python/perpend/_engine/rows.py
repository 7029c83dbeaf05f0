"""The rows of a fit, as something on which passes can run."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

from perpend import _core
from perpend._base.arrays import Codes, Floats, Numbers, Positions
from perpend._base.errors import AccuracyWarning, BadCellError, RankError, warn
from perpend._data.array_design import default_encoding
from perpend._data.column_groups import ColumnGroup, group_width
from perpend._data.labels import Grouping
from perpend._data.observations import Encoding, Observations
from perpend._data.ranges import Ranges, ranges_of
from perpend._data.typical import Typical
from perpend._engine.cells import Cells
from perpend._engine.clusters.nesting import Nesting
from perpend._engine.clusters.scores import ClusterScores
from perpend._engine.fingerprints import check_unchanged
from perpend._engine.label_coding import code_integers, code_labels
from perpend._engine.long_sums import LongSums
from perpend._engine.model import FittedModel
from perpend._engine.qr_factor import QrFactor
from perpend._engine.row_counts import RowCounts
from perpend._engine.row_view import RowView
from perpend._engine.settings import FEW_COLUMNS, Settings, check_size, core_options
from perpend._engine.system import SolvedSystem

Result = TypeVar("Result")
#: Work on some rows in memory, which is given their groups under each label variable.
LabelledStep: TypeAlias = Callable[["MemoryRows", list[Grouping]], Result]
Merge: TypeAlias = Callable[[Result, Result], Result]
#: Gives some rows in memory other responses, with a row for each row of their input.
ResponseMaker: TypeAlias = Callable[["MemoryRows"], Floats]
#: What the core's solvers read: a view, long sums, or a shape and a function that runs a pass.
CoreSource: TypeAlias = (
    "_core.Data | _core.LongSums"
    " | tuple[_core.DataShape, Callable[[_core.Pass, _core.ScaledModel], Any]]"
)


@dataclass(frozen=True)
class Derivation:
    """Makes other columns of the same rows, a chunk at a time."""

    encoding: Encoding
    arrange: Callable[["MemoryRows"], Observations]

    def __call__(self, rows: "MemoryRows") -> "MemoryRows":
        return rows.of(self.arrange(rows)._replace(encoding=self.encoding))


class Rows(ABC):
    """Rows in memory, in files, on a cluster, or no longer anywhere."""

    encoding: Encoding
    weighted: bool
    #: Whether `run` can read the rows again.
    readable = True
    #: The label variables that were read with the rows and kept, by role.
    groupings: Mapping[str, tuple[Grouping, ...]] = {}
    #: What is typical of each variable, once that has been measured or loaded.
    typical: Mapping[str, Typical] | None = None
    #: 0 stands for the default.
    threads = 0
    #: What to say of a solution that is not accurate.
    inaccuracy_warning = (
        "the columns are so nearly dependent, or dependent in such different units, that the "
        "result may have fewer correct digits than promised: centre, rescale or drop some of "
        "them, or raise rank_tol"
    )

    @property
    @abstractmethod
    def counts(self) -> RowCounts:
        """How many rows were used, and how many dropped."""

    @property
    def has_vector_response(self) -> bool:
        """Whether the response came as a vector, rather than as a matrix."""
        return len(self.encoding.response_names) == 1

    @abstractmethod
    def solve(self, settings: Settings) -> SolvedSystem:
        """Fit the used rows."""

    def core_source(self, system: SolvedSystem) -> CoreSource:
        """The used rows, for a search in the core that starts from their solution."""
        return self.in_memory("a refit").core_source(system)

    def report_inaccuracy(self, system: SolvedSystem) -> None:
        """Say why a solution of these rows does not keep the accuracy promise."""
        if system.extreme_weights:
            raise RankError(
                f"the weights run from {system.weights.least:g} to {system.weights.greatest:g}, so "
                "the light rows are lost beside the heavy ones: narrow the weights, or state exact "
                "rows as constraints"
            )
        warn(self.inaccuracy_warning, AccuracyWarning)

    @abstractmethod
    def run(self, request: _core.Pass, model: _core.ScaledModel) -> Any:
        """Run one pass over all the rows, and give the core's result."""

    @abstractmethod
    def cluster_scores(
        self, model: FittedModel, labels: Sequence[Any], functions: Floats | None
    ) -> ClusterScores:
        """Run the pass that sums clusters, for one or two label variables.

        `functions` are the loadings, one to a row, of which each cluster's share is wanted.
        """

    @abstractmethod
    def in_memory(self, purpose: str) -> "MemoryRows":
        """These rows, for a result with an entry for each. If they are not in memory, an error."""

    def require_readable(self, purpose: str) -> None:
        """Raise `InputError` if the rows cannot be read again, in memory or in chunks."""
        if not self.readable:
            self.in_memory(purpose)

    def fold(
        self, step: LabelledStep[Result], merge: Merge[Result], labels: Sequence[Any], purpose: str
    ) -> Result:
        """Merge the results of a step on each chunk with a complete row. Memory is one chunk."""
        rows = self.in_memory(purpose)
        return step(rows, rows.groups(labels))

    def gather(
        self, step: LabelledStep[Result], labels: Sequence[Any], purpose: str
    ) -> list[Result]:
        """The same results, one for each chunk."""
        return self.fold(partial(_as_list, step), operator.add, labels, purpose)

    def hidden_ranges(self) -> Ranges:
        """The range of each of the encoding's hidden variables, in the rows of positive weight."""
        return ranges_of(self.in_memory("the range of the variables").observations)

    def with_responses(self, make: ResponseMaker) -> "Rows":
        """The same rows, with the responses that `make` gives for each chunk."""
        return self.in_memory("a refit").with_responses(make)

    def derived(self, derivation: Derivation) -> "Rows":
        """The same rows, with other columns."""
        return derivation(self.in_memory("a refit"))

    def cells(self, purpose: str) -> Cells:
        """The labels of the absorbed effects, with the weight that each combination has."""
        return self.in_memory(purpose).cells(purpose)

    def with_effect_leverage(self, model: FittedModel, purpose: str) -> FittedModel:
        """A model of these rows, made able to count its absorbed effects in the leverage."""
        return model.with_effect_leverage(self.cells(purpose), self.threads)


class MemoryRows(RowView, Rows):
    """Rows in memory. This class solves them and runs passes, and `RowView` reads single rows."""

    @classmethod
    def auxiliary(
        cls,
        columns: tuple[ColumnGroup, ...],
        response: Numbers,
        weights: Numbers | None = None,
        used: Positions | None = None,
        threads: int = 1,
    ) -> "MemoryRows":
        """The rows of a helper regression, on a constant and some columns."""
        encoding = default_encoding(sum(map(group_width, columns)), True)
        return cls(Observations(columns, response, weights, len(response), encoding, used), threads)

    @property
    def counts(self) -> RowCounts:
        observations, n_used = self.observations, self.n_used
        if observations.unencoded is not None:
            n_used += len(observations.unencoded)
        return RowCounts(n_used, observations.n_rows - n_used, observations.dropped)

    @property
    def has_vector_response(self) -> bool:
        return self.observations.response.ndim == 1

    def in_memory(self, purpose: str) -> "MemoryRows":
        return self

    def cells(self, purpose: str = "") -> Cells:
        own = self.observations
        return Cells(own.n_rows, own.effects, own.weights, own.used)

    def with_effect_leverage(self, model: FittedModel, purpose: str) -> FittedModel:
        # The result is kept, so it must not come from edited labels.
        check_unchanged(self.fingerprint(), model.fingerprint)
        return super().with_effect_leverage(model, purpose)

    def with_responses(self, make: ResponseMaker) -> "MemoryRows":
        return self.replace(response=make(self))

    def of(self, observations: Observations) -> "MemoryRows":
        """Other observations, to be fitted as these are."""
        return MemoryRows(observations, self.threads, self.ones_column)

    def replace(self, **changes: Any) -> "MemoryRows":
        """The same rows with some fields of their observations changed, such as `used`."""
        return self.of(self.observations._replace(**changes))

    def with_more_columns(self, most: int) -> tuple["MemoryRows", list[str]]:
        """The rows with up to `most` unused columns of their source, and the names of the rest."""
        return self, []

    def solve(self, settings: Settings) -> SolvedSystem:
        if len(self.encoding.names) > FEW_COLUMNS:
            check_size(self.n_used, len(self.encoding.names), self.threads)
        options = core_options(settings, self.encoding.term_structure)
        try:
            return SolvedSystem(self._solve(options))
        except BadCellError as error:
            raise self.observations.bad_cell(*error.args) from None

    def _solve(self, options: _core.SolveOptions) -> _core.SolveResult:
        return _core.solve(self.view(), options, self.threads)

    def core_source(self, system: SolvedSystem) -> CoreSource:
        return self.view()

    def solve_groups(self, codes: Codes, count: int, settings: Settings) -> dict[str, Any]:
        """Fit the rows of each code. The result has an array for each field of GroupSolutions."""
        if (size := len(self.encoding.names)) > FEW_COLUMNS:
            check_size(int(np.bincount(self.take(codes)).max()), size, self.threads)
        data, options = self.view(None, codes), core_options(settings, self.encoding.term_structure)
        found: dict[str, Any] = self.call_core(
            _core.solve_groups, data, count, options, self.threads
        )
        return found

    def factorize(self) -> QrFactor:
        """Reduce the used rows to a factor that merges."""
        if (size := len(self.encoding.names)) > FEW_COLUMNS:
            check_size(max(size, self.n_used), size, self.threads)
        return QrFactor(self.call_core(_core.factorize, self.view(), self.threads))

    def long_sums(self) -> LongSums:
        """Reduce the used rows to sums that merge."""
        if (size := len(self.encoding.names)) > FEW_COLUMNS:
            # Each sum has three floats, and with weights there are two sets of them.
            check_size(max(size, self.n_used), size, self.threads, 6 if self.weighted else 3)
        return LongSums(self.call_core(_core.long_sums, self.view(), self.threads))

    def run(
        self, request: _core.Pass, model: _core.ScaledModel, clusters: Codes | None = None
    ) -> Any:
        return self.call_core(
            _core.run_pass, request, model, self.view(None, clusters), self.threads
        )

    def cluster_scores(
        self, model: FittedModel, labels: Sequence[Any], functions: Floats | None
    ) -> ClusterScores:
        groups = self.cluster_groups(labels)
        sums = self.sum_clusters(model, groups, functions)
        # Edited labels could lie outside the levels.
        check_unchanged(sums.fingerprint, model.fingerprint)
        nesting = Nesting.of(self.observations, model, groups[:2])
        return sums.with_nesting(nesting, self.encoding, model, self.threads)

    def groups(self, labels: Sequence[Any]) -> list[Grouping]:
        """The groups of each label variable."""
        group = partial(self.observations.grouping, label_reader=code_labels)
        return [each if isinstance(each, Grouping) else group(each) for each in labels]

    def cluster_groups(self, labels: Sequence[Any]) -> list[Grouping]:
        """The clusters of each label variable and, if there are two, of their pairs."""
        groups = self.groups(labels)
        if len(groups) == 2:
            first, second = groups
            pairs = first.codes.astype(np.int64) * second.count + second.codes
            groups.append(Grouping("pairs", *code_integers(pairs)))
        return groups

    def sum_clusters(
        self, model: FittedModel, groups: Sequence[Grouping], functions: Floats | None
    ) -> ClusterScores:
        """Sum the scores of what `cluster_groups` gave."""
        names = tuple(each.name for each in groups[:2])
        sums = []
        for way, (_, codes, levels) in enumerate(groups):
            wanted = {} if functions is None or way == 2 else {"functions": functions.T}
            request = _core.ClusterPass(num_clusters=len(levels), **wanted)
            sums.append(self.run(request, model.record, codes))
        scores, sizes = [each.scores.T for each in sums], [each.sizes for each in sums]
        shares = [each.shares.T for each in sums[:2]]
        labels = [each.labels for each in groups[:2]]
        return ClusterScores(
            names, scores, sizes, shares, sums[0].fingerprint, labels, groupings=tuple(groups[:2])
        )


def rows_to_fit(observations: Observations, settings: Settings) -> MemoryRows:
    """The rows of a fit, once their weights are seen to suit the settings."""
    if settings.frequency:
        observations.check_counts()
    elif settings.weights_from != "weights":
        observations = observations.weighted_by(settings.weights_from)
    return MemoryRows(observations, settings.threads, settings.inference)


def _as_list(step: LabelledStep[Result], rows: MemoryRows, groups: list[Grouping]) -> list[Result]:
    return [step(rows, groups)]
