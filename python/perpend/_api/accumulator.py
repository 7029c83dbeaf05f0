"""A fit from chunks of rows that are seen only once."""

import numbers
import threading
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple, Self, cast

import numpy as np

from perpend._api.fit import Fit
from perpend._api.pipeline import fit_rows
from perpend._base.checks import choice
from perpend._base.errors import InputError
from perpend._base.wording import listed
from perpend._data.array_design import ArrayEncoding, array_encoding
from perpend._data.frames import as_frame, as_new_frame
from perpend._data.observations import Observations
from perpend._data.specification import Roles, Specification
from perpend._engine.observe import observe
from perpend._engine.qr_factor import QrFactor
from perpend._engine.rows import FactoredRows, MemoryRows, RowCounts
from perpend._engine.settings import Collinear, Missing, WeightKind, read_settings
from perpend._inference.covariance.classical import CLASSICAL
from perpend._storage import pickles, pickles_0_2

#: Each merge rounds, and a long chain of merges would hide a dependent column from the rank rule.
#: So factors merge in a tree, with this many to a node and at most this many levels.
_FAN_IN = 32
_LEVELS = 5

_NO_ROWS = "came from an Accumulator, which keeps none: use ols on the data or on their file"


class _Node(NamedTuple):
    factor: QrFactor
    merges: int


class _State(NamedTuple):
    """All that is known of some rows. It is replaced whole, so a failure changes nothing."""

    encoding: ArrayEncoding
    #: The unfinished node at each level of the tree, from the root down.
    nodes: tuple[_Node | None, ...]
    weighted: bool
    counts: RowCounts

    def factor(self) -> QrFactor:
        """The factor of all the rows."""
        return reduce(QrFactor.merge, [node.factor for node in self.nodes if node])


class Accumulator:
    """Gathers chunks of rows in O(p²) memory, for a fit to them all.

    The rows are seen once, so the fit cannot be refined as that of `ols` is. It has ten correct
    digits, or gives an `AccuracyWarning`. It has no per-row results and no robust covariance.

    Parameters
    ----------
    intercept, names, weight_kind, missing, threads
        As for `ols`. The columns of a table have their own names, and are matched by them.

    Examples
    --------
    >>> import perpend
    >>> accumulator = perpend.Accumulator()
    >>> fit = accumulator.update([1, 2, 3], [1, 3, 2]).update([4, 5, 6], [5, 4, 6]).fit()
    >>> round(fit["x0"].estimate, 4), fit.nobs
    (0.8857, 6)
    """

    # A pickle names this module, which must be one that never moves.
    __module__ = "perpend"

    def __init__(
        self,
        intercept: bool = True,
        *,
        names: Any = None,
        weight_kind: WeightKind = "precision",
        missing: Missing = "raise",
        threads: int | None = None,
    ) -> None:
        if intercept not in (True, False):
            raise TypeError(f"intercept must be True or False, not {intercept!r}")
        choice("missing", missing, ("raise", "drop"))
        self._settings = read_settings(threads=threads, weight_kind=weight_kind)
        self._intercept = bool(intercept)
        self._names: Any = names if names is None or isinstance(names, str | set) else list(names)
        self._missing = missing
        self._state: _State | None = None
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        options = {
            "intercept": self._intercept,
            "names": self._names,
            "weight_kind": self._settings.weight_kind,
            "missing": self._missing,
            "threads": self._settings.threads or None,
        }
        state = self._state
        rows = state and pickles.rows_state(state.encoding, state.weighted, state.counts)
        factor = state and state.factor().state()
        return pickles.versioned({"options": options, "rows": rows, "factor": factor})

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = state if "version" in state else pickles_0_2.accumulator_state(state)
        pickles.check_version(state, "Accumulator")
        Accumulator.__init__(self, **state["options"])
        if state["rows"] is not None:
            rows = pickles.rows_from(state["rows"], _NO_ROWS)
            nodes = _tree_of(QrFactor.from_state(state["factor"]), 0)
            encoding = cast(ArrayEncoding, rows.encoding)
            self._state = _State(encoding, nodes, rows.weighted, rows.counts)

    def __repr__(self) -> str:
        if (state := self._state) is None:
            return "<Accumulator: no rows>"
        return (
            f"<Accumulator: {state.counts.n_used:,} rows of {len(state.encoding.names):,} columns>"
        )

    def update(self, X: Any, y: Any, weights: Any = None) -> Self:
        """Add a chunk, which may be empty, and return this accumulator.

        A chunk that is refused changes nothing. Errors count rows from the start of the chunk.

        Parameters
        ----------
        X
            An array, or a table whose columns are matched by name with those of earlier chunks.
        y, weights
            Vectors, or names of columns of `X`. Without weights, each row has weight 1. If `y` is
            one number, `X` is one row.
        """
        is_array = type(X) is type(y) is np.ndarray and X.dtype.names is None
        if not is_array and isinstance(y, numbers.Real):
            X, y, weights = _one_row(X), [y], None if weights is None else np.ravel(weights)
        if isinstance(X, str):
            raise TypeError("X must be an array or a table, not text: ols takes formulas")
        is_table = not is_array and as_frame(X, "X") is not None
        names, roles = None if is_table else self._names, Roles(y, weights)
        observations = observe(
            Specification(
                None, X, roles, self._intercept, names=names, missing=self._missing, offset=0
            )
        )
        if observations.n_rows:
            self._absorb(self._reduce(self._aligned(observations) if is_table else observations))
        return self

    def merge(self, other: "Accumulator") -> Self:
        """Add the rows of another accumulator, which is left as it is, and return this one."""
        if not isinstance(other, Accumulator):
            raise TypeError(f"other must be an Accumulator, not {type(other).__name__}")
        for option, differs in {
            "intercept": self._intercept != other._intercept,
            "weight_kind": self._settings.frequency != other._settings.frequency,
        }.items():
            if differs:
                raise InputError(f"the accumulators differ in {option}: make them with the same")
        if (state := other._state) is not None:
            self._absorb(state)
        return self

    def fit(
        self,
        *,
        sigma: float | None = None,
        collinear: Collinear = "drop",
        constraints: Any = None,
        rank_tol: float | None = None,
    ) -> Fit:
        """Fit the rows so far, with options as for `ols`. More rows may follow."""
        own = self._settings
        settings = read_settings(
            "auto", rank_tol, own.threads or None, collinear, own.weight_kind, sigma
        )
        state = self._state
        if state is None or not state.counts.n_used:
            raise InputError("the accumulator has no complete rows: call update before fit")
        rows = FactoredRows(state.encoding, state.weighted, state.counts, _NO_ROWS, state.factor())
        return fit_rows(CLASSICAL, constraints, rows, settings)

    def _aligned(self, observations: Observations) -> Observations:
        """Put the columns of a table in the order that `names` or earlier chunks set."""
        own = observations.encoding.names[self._intercept :]
        if self._state is None and self._names is None:
            return observations
        expected = (
            self._names if self._state is None else self._state.encoding.names[self._intercept :]
        )
        order = _order(own, [str(name) for name in expected])
        if order == sorted(order):
            return observations
        columns = [own[column] for column in order]
        responses = observations.encoding.response_names
        encoding = array_encoding(columns, self._intercept, responses, named=True)
        return observations._replace(
            column_groups=tuple(observations.column_groups[j] for j in order), encoding=encoding
        )

    def _reduce(self, observations: Observations) -> _State:
        rows = MemoryRows(observations, self._settings.threads, ones_column=True)
        if self._settings.frequency and rows.weighted:
            observations.check_counts()
        encoding = rows.encoding
        assert isinstance(encoding, ArrayEncoding)
        nodes = _tree_of(rows.factorize(), _LEVELS - 1)
        return _State(encoding, nodes, rows.weighted, rows.counts)

    def _absorb(self, later: _State) -> None:
        with self._lock:
            self._state = later if self._state is None else _combined(self._state, later)


def _one_row(X: Any) -> Any:
    frame = as_new_frame(X)
    return np.ma.atleast_2d(X) if frame is None else {name: frame[name] for name in frame.names}


def _order(found: Sequence[str], expected: Sequence[str]) -> list[int]:
    """Where each expected column is among those found."""
    position = {name: j for j, name in enumerate(found)}
    faults = {
        "lack": [name for name in expected if name not in position],
        "also have": sorted(position.keys() - set(expected)),
    }
    if problems := [f"{verb} {listed(names)}" for verb, names in faults.items() if names]:
        raise InputError(f"the new rows {' and '.join(problems)}: give all rows the same columns")
    return [position[name] for name in expected]


def _combined(earlier: _State, later: _State) -> _State:
    factor, expected, found = later.factor(), earlier.encoding, later.encoding
    if found.named:
        factor = factor.reordered(_order(found.names, expected.names))
    elif len(found.names) != len(expected.names):
        raise InputError(
            f"the new rows have {len(found.names) - found.intercept} columns, but the earlier "
            f"ones had {len(expected.names) - expected.intercept}: give all rows the same columns"
        )
    nodes, weighted = _added(earlier.nodes, factor), earlier.weighted or later.weighted
    return _State(expected, nodes, weighted, earlier.counts.merge(later.counts))


def _tree_of(factor: QrFactor, level: int) -> tuple[_Node | None, ...]:
    return (None,) * level + (_Node(factor, 1),) + (None,) * (_LEVELS - level - 1)


def _added(nodes: tuple[_Node | None, ...], factor: QrFactor) -> tuple[_Node | None, ...]:
    """Add a factor to the lowest node, and pass that up to its parent once it is full."""
    higher, lowest = nodes[:-1], nodes[-1]
    if lowest is None:
        return (*higher, _Node(factor, 1))
    merged = _Node(lowest.factor.merge(factor), lowest.merges + 1)
    if merged.merges < _FAN_IN or not higher:
        return (*higher, merged)
    return (*_added(higher, merged.factor), None)
