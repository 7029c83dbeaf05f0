"""The rows of a fit, as something on which passes can run."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, NoReturn, TypeAlias, TypeVar

import numpy as np

from perpend import _core
from perpend._base.arrays import Codes, Floats, Numbers, Positions
from perpend._base.errors import AccuracyWarning, BadCellError, InputError, RankError, warn
from perpend._data.array_design import default_encoding
from perpend._data.column_groups import ColumnGroup, group_width
from perpend._data.labels import Grouping
from perpend._data.observations import Encoding, Observations
from perpend._data.ranges import Ranges, ranges_of
from perpend._data.typical import Typical
from perpend._engine.cells import Cells
from perpend._engine.clusters.nesting import Nesting
from perpend._engine.clusters.scores import ClusterScores
from perpend._engine.label_coding import code_labels
from perpend._engine.long_sums import LongSums
from perpend._engine.model import FittedModel, PerRow
from perpend._engine.qr_factor import QrFactor
from perpend._engine.settings import FEW_COLUMNS, Settings, check_size, core_options
from perpend._engine.system import SolvedSystem

_CHUNK_CELLS = 1 << 17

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


class RowCounts(NamedTuple):
    """How many rows a fit used, and how many it left out for missing values."""

    #: The complete rows, whatever their weights.
    n_used: int
    n_dropped: int = 0
    #: Each variable with missing values, and the number of rows that lack it.
    dropped: tuple[tuple[str, int], ...] = ()

    def merge(self, other: "RowCounts") -> "RowCounts":
        """The counts of both sets of rows."""
        dropped = dict(self.dropped)
        for name, count in other.dropped:
            dropped[name] = dropped.get(name, 0) + count
        n_used, n_dropped = self.n_used + other.n_used, self.n_dropped + other.n_dropped
        return RowCounts(n_used, n_dropped, tuple(dropped.items()))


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
        return self.fold(partial(_listed, step), operator.add, labels, purpose)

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


class MemoryRows(Rows):
    """The caller's own arrays, which are read in place and so may change under a fit.

    With `ones_column`, the core also learns whether columns without an intercept span a constant.
    """

    def __init__(self, observations: Observations, threads: int, ones_column: bool = False) -> None:
        self.observations = observations
        self.encoding = encoding = observations.encoding
        self.weighted = observations.weights is not None
        self.groupings = observations.groupings
        self.threads = threads
        self.ones_column = ones_column and not (encoding.intercept or encoding.absorbed)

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
    def n_used(self) -> int:
        """The number of complete rows, whatever their weights."""
        used = self.observations.used
        return self.observations.n_rows if used is None else len(used)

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

    # Solving, and passes

    def view(self, positions: Positions | None = None, clusters: Codes | None = None) -> _core.Data:
        """The core's view of the used rows, or of those at `positions`."""
        observations = self.observations
        return _core.view(
            observations.n_rows,
            observations.column_groups,
            observations.response,
            observations.weights,
            self.encoding.intercept,
            self.ones_column,
            observations.used if positions is None else positions,
            clusters,
            observations.effects,
        )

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
        found: dict[str, Any] = self._call(_core.solve_groups, data, count, options, self.threads)
        return found

    def factorize(self) -> QrFactor:
        """Reduce the used rows to a factor that merges."""
        if (size := len(self.encoding.names)) > FEW_COLUMNS:
            check_size(max(size, self.n_used), size, self.threads)
        return QrFactor(self._call(_core.factorize, self.view(), self.threads))

    def summed(self) -> "SummedRows":
        """Reduce the used rows to sums that merge, and that can be solved as the rows can."""
        if (size := len(self.encoding.names)) > FEW_COLUMNS:
            # Each sum has three floats, and with weights there are two sets of them.
            check_size(max(size, self.n_used), size, self.threads, 6 if self.weighted else 3)
        sums = LongSums(self._call(_core.long_sums, self.view(), self.threads))
        return SummedRows(self.encoding, self.weighted, self.counts, sums)

    def run(
        self, request: _core.Pass, model: _core.ScaledModel, clusters: Codes | None = None
    ) -> Any:
        return self._call(_core.run_pass, request, model, self.view(None, clusters), self.threads)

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
            groups += self.groups([first.codes.astype(np.int64) * second.count + second.codes])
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

    def fingerprint(self) -> int:
        """The hash of the used rows as they are now."""
        return _core.fingerprint(self.view(), self.threads)

    def check_values(self) -> None:
        """Raise the error for the first unusable value, if there is one."""
        self._call(_core.check_values, self.view(), self.threads)

    def _call(self, function: Any, *arguments: Any) -> Any:
        """Call the core, and explain a cell that it refuses."""
        try:
            return function(*arguments)
        except BadCellError as error:
            raise self.observations.bad_cell(*error.args) from None

    # Results for each row

    def evaluate(
        self, model: FittedModel, what: PerRow, positions: Positions | None = None
    ) -> Floats:
        """A matrix with a row for each used row, or for each of `positions`, edited or not."""
        return model.evaluate(self.view(positions), what, self.threads)

    def evaluate_unchanged(self, model: FittedModel, what: PerRow) -> Floats:
        """A matrix with a row for each used row. The rows must be those that the model fitted."""
        data, threads = self.view(), self.threads
        values, found = _core.evaluate_with_fingerprint(model.record, data, what, threads)
        check_unchanged(found, model.fingerprint)
        return model.unscaled(values, what)

    def fitted_less(self, model: FittedModel, origin: float, positions: Positions | None) -> Floats:
        """The fitted values at `positions`, or of all input rows, less `origin` before rounding."""
        if self.encoding.absorbed:  # The core would take a singleton's difference for a residual.
            return self.evaluate_as_new(model, "fitted", positions)[:, 0] - origin
        data = self._design_view(positions, np.broadcast_to(origin, self.observations.n_rows))
        values = model.evaluate(data, "residuals", self.threads)[:, 0]
        return np.negative(values, out=values)

    def evaluate_as_new(
        self, model: FittedModel, what: PerRow, positions: Positions | None
    ) -> Floats:
        """A matrix with a row for each position, which has weight 1 and is no singleton."""
        values = model.evaluate(self._design_view(positions, None), what, self.threads)
        if what == "leverage":
            values *= model.record.scaling.root_weight_scale**2
        return values

    def design(self, positions: Positions) -> Floats:
        """The dense design at a few positions, intercept included."""
        design: Floats = self._call(_core.design, self._design_view(positions, None))
        return design

    def _design_view(self, positions: Positions | None, response: Numbers | None) -> _core.Data:
        observations, intercept = self.observations, self.encoding.intercept
        n_rows, groups, sets = observations.n_rows, observations.column_groups, observations.effects
        return _core.view(n_rows, groups, response, None, intercept, False, positions, None, sets)

    def parts(self) -> Iterator[slice]:
        """The used rows, in runs that are short enough to hold densely."""
        step = max(_CHUNK_CELLS // (len(self.encoding.names) or 1), 256)
        return (slice(start, start + step) for start in range(0, self.n_used, step))

    def chunks(self) -> Iterator[tuple[slice, Floats]]:
        """The dense design of the used rows, a little at a time."""
        return ((part, self.design(self.positions(part))) for part in self.parts())

    def positions(self, part: slice = slice(None)) -> Positions:
        """The positions in the input of some of the used rows."""
        used = self.observations.used
        return np.arange(*part.indices(self.n_used)) if used is None else used[part]

    def dropped_rows(self) -> Positions:
        """The positions of the rows left out for missing values."""
        if self.observations.used is None:
            return np.empty(0, np.int64)
        lacking = np.ones(self.observations.n_rows, bool)
        lacking[self.observations.used] = False
        if self.observations.unencoded is not None:
            lacking[self.observations.unencoded] = False
        return np.flatnonzero(lacking)

    def take(self, values: Any) -> Any:
        """The entries of the used rows, from an array as long as the input."""
        return values if self.observations.used is None else values[self.observations.used]

    def spread(self, values: Floats) -> Floats:
        """The entries of the used rows at their positions in the input, with NaN between."""
        if self.observations.used is None:
            return values
        whole = np.full((self.observations.n_rows, *values.shape[1:]), np.nan)
        whole[self.observations.used] = values
        return whole

    def weights(self) -> Floats | None:
        """The weights of the used rows. Like `response`, they are not checked for edits."""
        weights = self.observations.weights
        return None if weights is None else np.asarray(self.take(weights), np.float64)

    def response(self) -> Floats:
        """The response in the used rows."""
        return np.asarray(self.take(self.observations.response), np.float64)


class AbsentRows(Rows):
    """What is known of rows that cannot be read again. `reason` completes "..., but the fit"."""

    readable = False

    def __init__(self, encoding: Encoding, weighted: bool, counts: RowCounts, reason: str) -> None:
        self.encoding = encoding
        self.weighted = weighted
        self._counts = counts
        self._reason = reason

    @property
    def counts(self) -> RowCounts:
        return self._counts

    def solve(self, settings: Settings) -> SolvedSystem:
        self.in_memory("a refit")

    def derived(self, derivation: Derivation) -> "AbsentRows":
        return AbsentRows(derivation.encoding, self.weighted, self._counts, self._reason)

    def run(self, request: _core.Pass, model: _core.ScaledModel) -> NoReturn:
        self.in_memory("this result")

    def cluster_scores(
        self, model: FittedModel, labels: Sequence[Any], functions: Floats | None
    ) -> NoReturn:
        self.in_memory("a clustered covariance")

    def in_memory(self, purpose: str) -> NoReturn:
        raise InputError(f"{purpose} needs the fitted rows, but the fit {self._reason}")


class SummedRows(AbsentRows):
    """Rows that were seen once. Their long sums remain, from which they can be solved."""

    def __init__(
        self, encoding: Encoding, weighted: bool, counts: RowCounts, sums: LongSums
    ) -> None:
        reason = "came from an Accumulator, which keeps none: use ols on the data or on their file"
        super().__init__(encoding, weighted, counts, reason)
        self.sums = sums
        if sums.inherited is not None:
            self.inaccuracy_warning = (
                "the fit may have fewer correct digits than promised, because some of its rows "
                "come from an Accumulator that perpend 0.2 pickled with 16 digits: accumulate "
                "those rows again, or use ols on the data or on their file"
            )

    def solve(self, settings: Settings) -> SolvedSystem:
        return self.sums.solve(settings)

    def core_source(self, system: SolvedSystem) -> CoreSource:
        return self.sums.record


def rows_to_fit(observations: Observations, settings: Settings) -> MemoryRows:
    """The rows of a fit, once their weights are seen to suit the settings."""
    if settings.frequency:
        observations.check_counts()
    elif settings.weights_from != "weights":
        observations = observations.weighted_by(settings.weights_from)
    return MemoryRows(observations, settings.threads, settings.inference)


def check_unchanged(found: int, expected: int) -> None:
    """Compare a later pass's fingerprint with the fit's."""
    if found != expected:
        raise InputError(
            "the data changed after the fit, and this result needs the original rows: fit again, "
            "or fit a copy of data that you mean to edit"
        )


def _listed(step: LabelledStep[Result], rows: MemoryRows, groups: list[Grouping]) -> list[Result]:
    return [step(rows, groups)]
