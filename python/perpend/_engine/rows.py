"""The rows of a fit, as something on which passes can run."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple, NoReturn

import numpy as np

from perpend import _core
from perpend._base.arrays import Codes, Floats, Numbers, Positions
from perpend._base.errors import AccuracyWarning, BadCellError, InputError, RankError, warn
from perpend._data.encoding import Encoding
from perpend._data.labels import Grouping
from perpend._data.observations import Observations
from perpend._engine.options import FEW_COLUMNS, check_size

PerRow = Literal["fitted", "residuals", "leverage", "whitened"]

_CHUNK_CELLS = 1 << 17


class ClusterSums(NamedTuple):
    """The clusters pass for each label variable and, if there are two, for their pairs."""

    names: tuple[str, ...]
    partials: list[_core.Partial]


class Rows(ABC):
    """Rows in memory, in files, on a cluster, or no longer anywhere."""

    encoding: Encoding
    weighted: bool
    #: Whether `run` can read the rows again.
    readable = True
    #: As the core takes it: 0 is the default.
    threads: int

    @property
    @abstractmethod
    def n_used(self) -> int:
        """The number of complete rows, whatever their weights."""

    @property
    @abstractmethod
    def n_dropped(self) -> int:
        """The number of rows left out for missing values."""

    @property
    @abstractmethod
    def dropped(self) -> tuple[tuple[str, int], ...]:
        """Each variable with missing values, and the number of rows that lack it."""

    @abstractmethod
    def run(self, request: _core.Pass, model: _core.ScaledModel) -> _core.Partial:
        """Run one pass over all the rows, or say why that cannot be done."""

    @abstractmethod
    def cluster_sums(self, model: _core.ScaledModel, labels: Sequence[Any]) -> ClusterSums:
        """Run the clusters pass for one or two label variables."""

    @abstractmethod
    def in_memory(self, purpose: str) -> "MemoryRows":
        """These rows, for a result with an entry for each; or an error that names `purpose`."""


class MemoryRows(Rows):
    """The caller's own arrays, which are read in place and so may change under a fit.

    With `ones_column`, the core also learns whether columns without an intercept span a constant.
    """

    def __init__(self, observations: Observations, threads: int, ones_column: bool = False) -> None:
        self.observations = observations
        self.encoding = observations.encoding
        self.weighted = observations.weights is not None
        self.threads = threads
        self.ones_column = ones_column and not self.encoding.intercept

    @property
    def n_used(self) -> int:
        """The number of complete rows, whatever their weights."""
        used = self.observations.used
        return self.observations.n_rows if used is None else len(used)

    @property
    def n_dropped(self) -> int:
        """The number of rows left out for missing values."""
        return self.observations.n_rows - self.n_used

    @property
    def dropped(self) -> tuple[tuple[str, int], ...]:
        """Each variable with missing values, and the number of rows that lack it."""
        return self.observations.dropped

    def dropped_rows(self) -> Positions:
        """The positions of the rows left out."""
        if self.observations.used is None:
            return np.empty(0, np.int64)
        lacking = np.ones(self.observations.n_rows, bool)
        lacking[self.observations.used] = False
        return np.flatnonzero(lacking)

    def in_memory(self, purpose: str) -> "MemoryRows":
        """These rows."""
        return self

    def view(self, positions: Positions | None = None, clusters: Codes | None = None) -> _core.Data:
        """The core's view of the used rows, or of those at `positions`."""
        observations = self.observations
        return _core.view(
            observations.n_rows,
            observations.blocks,
            observations.response,
            observations.weights,
            self.encoding.intercept,
            self.ones_column,
            observations.used if positions is None else positions,
            clusters,
        )

    def design_view(
        self, positions: Positions | None, response: Numbers | None = None
    ) -> _core.Data:
        """The core's view of the unweighted design at `positions`, or else in all input rows."""
        observations, intercept = self.observations, self.encoding.intercept
        return _core.view(
            observations.n_rows,
            observations.blocks,
            response,
            None,
            intercept,
            False,
            positions,
            None,
        )

    def solve(
        self, options: _core.SolveOptions, positions: Positions | None = None
    ) -> _core.SolveResult:
        """Fit the used rows, or those at `positions`."""
        if len(self.encoding.names) > FEW_COLUMNS:
            check_size(self.n_used, len(self.encoding.names), self.threads)
        try:
            return _core.solve(self.view(positions), options, self.threads)
        except BadCellError as error:
            raise self.observations.bad_cell(*error.args) from None

    def factorize(self, positions: Positions | None = None) -> _core.QrFactor:
        """Reduce the used rows, or those at `positions`, to a factor that merges."""
        try:
            return _core.factorize(self.view(positions), self.threads)
        except BadCellError as error:
            raise self.observations.bad_cell(*error.args) from None

    def run(
        self, request: _core.Pass, model: _core.ScaledModel, clusters: Codes | None = None
    ) -> _core.Partial:
        """Run one pass over the used rows."""
        try:
            return _core.run_pass(request, model, self.view(None, clusters), self.threads)
        except BadCellError as error:
            raise self.observations.bad_cell(*error.args) from None

    def cluster_sums(self, model: _core.ScaledModel, labels: Sequence[Any]) -> ClusterSums:
        """Run the clusters pass for one or two label variables."""
        group = self.observations.grouping
        groups = [each if isinstance(each, Grouping) else group(each) for each in labels]
        names = tuple(each.name for each in groups)
        if len(groups) == 2:
            first, second = groups
            groups.append(group(first.codes.astype(np.int64) * second.count + second.codes))
        requests = [_core.Pass(kind=_core.PassKind.clusters, count=each.count) for each in groups]
        partials = [
            self.run(request, model, each.codes)
            for request, each in zip(requests, groups, strict=True)
        ]
        return ClusterSums(names, partials)

    def evaluate(
        self, model: _core.ScaledModel, what: PerRow, positions: Positions | None = None
    ) -> Floats:
        """A matrix with a row for each used row, or for each of `positions`, edited or not."""
        return _core.evaluate(model, self.view(positions), what, self.threads)

    def evaluate_unchanged(
        self, model: _core.ScaledModel, what: PerRow, fingerprint: int
    ) -> Floats:
        """A matrix with a row for each used row, if they still have the given fingerprint."""
        values, found = _core.evaluate_with_fingerprint(model, self.view(), what, self.threads)
        check_unchanged(found, fingerprint)
        return values

    def fingerprint(self) -> int:
        """The hash of the used rows as they are now, which their solution also has."""
        return _core.fingerprint(self.view(), self.threads)

    def check_values(self) -> None:
        """Raise the error for the first unusable value, if there is one."""
        self.run(_core.Pass(kind=_core.PassKind.survey), _core.ScaledModel())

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

    def positions(self, part: slice = slice(None)) -> Positions:
        """The positions in the input of some of the used rows."""
        used = self.observations.used
        return np.arange(*part.indices(self.n_used)) if used is None else used[part]

    def design(self, positions: Positions) -> Floats:
        """The dense design at a few positions, intercept included."""
        request, model = (
            _core.Pass(kind=_core.PassKind.rows),
            _core.unscaled_model(len(self.encoding.names)),
        )
        try:
            return _core.run_pass(request, model, self.design_view(positions), 1).values
        except BadCellError as error:
            raise self.observations.bad_cell(*error.args) from None

    def parts(self) -> Iterator[slice]:
        """The used rows, in runs that are short enough to hold densely."""
        step = max(_CHUNK_CELLS // len(self.encoding.names), 256)
        return (slice(start, start + step) for start in range(0, self.n_used, step))

    def chunks(self) -> Iterator[tuple[slice, Floats]]:
        """The dense design of the used rows, a little at a time."""
        return ((part, self.design(self.positions(part))) for part in self.parts())


class AbsentRows(Rows):
    """What is known of rows that cannot be read again. `reason` completes "..., but the fit"."""

    readable = False

    def __init__(
        self,
        encoding: Encoding,
        reason: str,
        *,
        weighted: bool,
        n_used: int,
        n_dropped: int = 0,
        dropped: tuple[tuple[str, int], ...] = (),
    ) -> None:
        self.encoding = encoding
        self.reason = reason
        self.weighted = weighted
        self.threads = 0
        self._counts = n_used, n_dropped
        self._dropped = dropped

    @property
    def n_used(self) -> int:
        """The number of complete rows, whatever their weights."""
        return self._counts[0]

    @property
    def n_dropped(self) -> int:
        """The number of rows left out for missing values."""
        return self._counts[1]

    @property
    def dropped(self) -> tuple[tuple[str, int], ...]:
        """Each variable with missing values, and the number of rows that lack it."""
        return self._dropped

    def run(self, request: _core.Pass, model: _core.ScaledModel) -> NoReturn:
        """Refuse."""
        self.in_memory("this result")

    def cluster_sums(self, model: _core.ScaledModel, labels: Sequence[Any]) -> NoReturn:
        """Refuse."""
        self.in_memory("a clustered covariance")

    def in_memory(self, purpose: str) -> NoReturn:
        """Refuse."""
        raise InputError(f"{purpose} needs the fitted rows, but the fit {self.reason}")


def check_unchanged(found: int, expected: int) -> None:
    """Compare a later pass's fingerprint with the fit's."""
    if found != expected:
        raise InputError(
            "the data changed after the fit, and this result needs the original rows: fit again, "
            "or fit a copy of data that you mean to edit"
        )


def report_inaccuracy(solution: _core.SolveResult) -> None:
    """Say why a solution does not keep the accuracy promise."""
    if solution.extreme_weights:
        tally = solution.weight_totals
        raise RankError(
            f"the weights run from {tally.least:g} to {tally.greatest:g}, so the light rows are "
            "lost beside the heavy ones: narrow the weights, or state exact rows as constraints"
        )
    warn(
        "the columns are so nearly dependent, or dependent in such different units, that the "
        "result may have fewer correct digits than promised: centre, rescale or drop some of "
        "them, or raise rank_tol",
        AccuracyWarning,
    )
