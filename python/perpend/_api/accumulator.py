"""A fit from chunks of rows that are seen only once."""

import numbers
import threading
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np

from perpend import _core
from perpend._api.fit import Fit
from perpend._api.ols import assemble
from perpend._base.checks import choice
from perpend._base.errors import AccuracyWarning, InputError, warn
from perpend._base.wording import listed
from perpend._data.array_design import ArrayEncoding, array_encoding, observe_arrays
from perpend._data.frames import as_frame, as_new_frame
from perpend._data.observations import Observations
from perpend._engine import linalg
from perpend._engine.observe import is_plain, observe_plain
from perpend._engine.options import FEW_COLUMNS, check_size
from perpend._engine.rows import AbsentRows, MemoryRows
from perpend._inference.collinearity import report_collinearity
from perpend._inference.constraints import ConstrainedEstimate, read_constraints
from perpend._inference.covariance import Covariance
from perpend._inference.equations import Equations
from perpend._inference.estimate import Estimate
from perpend._inference.settings import Collinear, Missing, WeightKind, read_settings
from perpend._inference.single_pass import allow_for_rounding

#: Each merge rounds, and a long chain of them would hide a dependent column from the rank rule. So
#: factors are gathered like the digits of a number, with this base and at most this many places.
_BASE = 32
_PLACES = 5

#: A fit whose relative error may be greater than this warns.
_PROMISE = 1e-10

_NO_ROWS = "came from an Accumulator, which keeps none: use ols on the data or on their file"


class _Place(NamedTuple):
    factor: _core.QrFactor
    merges: int


class _State(NamedTuple):
    """All that is known of some rows. It is replaced whole, so a failure changes nothing."""

    encoding: ArrayEncoding
    #: The latest and lightest comes last.
    places: tuple[_Place | None, ...]
    weighted: bool
    n_used: int
    n_dropped: int
    dropped: dict[str, int]

    def factor(self) -> _core.QrFactor:
        """That of all the rows."""
        return reduce(_core.merge_factors, (place.factor for place in self.places if place))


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
        self._settings = read_settings("auto", None, threads, "drop", weight_kind, None)
        self._intercept = bool(intercept)
        self._names: Any = names if names is None or isinstance(names, str | set) else list(names)
        self._missing = missing
        self._state: _State | None = None
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        state = self._state
        if state is not None:
            state = state._replace(places=_alone(state.factor(), 0))
        members = {name: value for name, value in vars(self).items() if name != "_lock"}
        return members | {"_state": state}

    def __setstate__(self, members: dict[str, Any]) -> None:
        vars(self).update(members, _lock=threading.Lock())

    def __repr__(self) -> str:
        if (state := self._state) is None:
            return "<Accumulator: no rows>"
        return f"<Accumulator: {state.n_used:,} rows of {len(state.encoding.names):,} columns>"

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
        if isinstance(y, numbers.Real):
            X, y, weights = _one_row(X), [y], None if weights is None else np.ravel(weights)
        if isinstance(X, str):
            raise TypeError("X must be an array or a table, not text: ols takes formulas")
        if self._names is None and self._missing == "raise" and is_plain(X, y, weights):
            self._absorb(self._reduce(observe_plain(X, y, weights, self._intercept)))
            return self
        is_table = as_frame(X, "X") is not None
        observations = observe_arrays(
            X,
            y,
            intercept=self._intercept,
            names=None if is_table else self._names,
            weights=weights,
            missing=self._missing,
            groups=(),
            several=False,
            offset=0,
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
        settings = read_settings("auto", rank_tol, None, collinear, "precision", sigma)._replace(
            threads=self._settings.threads, frequency=self._settings.frequency
        )
        state = self._state
        if state is None or not state.n_used:
            raise InputError("the accumulator has no complete rows: call update before fit")
        rows = AbsentRows(
            state.encoding,
            _NO_ROWS,
            weighted=state.weighted,
            n_used=state.n_used,
            n_dropped=state.n_dropped,
            dropped=tuple(state.dropped.items()),
        )
        names = state.encoding.names
        equations = None if constraints is None else read_constraints(constraints, names)
        factor = state.factor()
        solution = _core.solve_factor(factor, settings.options, settings.threads)
        solution, error = allow_for_rounding(Estimate(rows, solution, settings), factor)
        if not solution.extreme_weights:
            # The core's own bound is cruder, but it alone covers the dependencies.
            confirmed = solution.accurate or not len(solution.slack)
            solution = solution.replace(accurate=confirmed and error <= _PROMISE)
        if solution.extreme_weights or solution.accurate:
            return assemble(rows, solution, settings, equations, "classical")
        return _poor_fit(Estimate(rows, solution, settings), equations)

    def _aligned(self, observations: Observations) -> Observations:
        """Put the columns of a table in the order that `names` or earlier chunks set."""
        own = observations.encoding.names[self._intercept :]
        if self._state is None and self._names is None:
            return observations
        known = (
            self._names if self._state is None else self._state.encoding.names[self._intercept :]
        )
        order = _order(own, [str(name) for name in known])
        if order == sorted(order):
            return observations
        columns = [own[column] for column in order]
        responses = observations.encoding.response_names
        encoding = array_encoding(columns, self._intercept, responses, named=True)
        return observations._replace(
            blocks=tuple(observations.blocks[j] for j in order), encoding=encoding
        )

    def _reduce(self, observations: Observations) -> _State:
        encoding, threads = observations.encoding, self._settings.threads
        assert isinstance(encoding, ArrayEncoding)
        if (size := len(encoding.names)) > FEW_COLUMNS:
            check_size(max(size, observations.n_rows), size, threads)
        rows = MemoryRows(observations, threads, ones_column=True)
        if self._settings.frequency and rows.weighted:
            observations.check_counts()
        places = _alone(rows.factorize(), _PLACES - 1)
        counts = rows.n_used, rows.n_dropped, dict(rows.dropped)
        return _State(encoding, places, rows.weighted, *counts)

    def _absorb(self, later: _State) -> None:
        with self._lock:
            self._state = later if self._state is None else _combined(self._state, later)


def _poor_fit(estimate: Estimate, equations: Equations | None) -> Fit:
    """The fit with one warning, which also stands for that of nearly dependent columns."""
    warn(
        "the fit may have fewer than 10 correct digits, because an Accumulator cannot read its "
        "rows again: centre variables before taking their powers, drop nearly dependent columns, "
        "or use ols on the data or on their file",
        AccuracyWarning,
    )
    if equations is not None:
        estimate = ConstrainedEstimate(estimate, equations)
    if estimate.aliased and estimate.settings.collinear != "min_norm":
        report_collinearity(estimate)
    return Fit(estimate, Covariance(estimate))


def _one_row(X: Any) -> Any:
    frame = as_new_frame(X)
    return np.ma.atleast_2d(X) if frame is None else {name: frame[name] for name in frame.names}


def _order(found: Sequence[str], known: Sequence[str]) -> list[int]:
    """Where each known column is among those found."""
    position = {name: j for j, name in enumerate(found)}
    faults = {
        "lack": [name for name in known if name not in position],
        "also have": sorted(position.keys() - set(known)),
    }
    if told := [f"{verb} {listed(names)}" for verb, names in faults.items() if names]:
        raise InputError(f"the new rows {' and '.join(told)}: give all rows the same columns")
    return [position[name] for name in known]


def _combined(earlier: _State, later: _State) -> _State:
    factor, known, found = later.factor(), earlier.encoding, later.encoding
    if found.named:
        factor = _reordered(factor, _order(found.names, known.names))
    elif len(found.names) != len(known.names):
        raise InputError(
            f"the new rows have {len(found.names) - found.intercept} columns, but the earlier "
            f"ones had {len(known.names) - known.intercept}: give all rows the same columns"
        )
    lacking = earlier.dropped | later.dropped
    return _State(
        known,
        _carried(earlier.places, factor),
        earlier.weighted or later.weighted,
        earlier.n_used + later.n_used,
        earlier.n_dropped + later.n_dropped,
        {name: earlier.dropped.get(name, 0) + later.dropped.get(name, 0) for name in lacking},
    )


def _alone(factor: _core.QrFactor, place: int) -> tuple[_Place | None, ...]:
    return tuple(_Place(factor, 1) if each == place else None for each in range(_PLACES))


def _carried(
    places: tuple[_Place | None, ...], factor: _core.QrFactor
) -> tuple[_Place | None, ...]:
    """Add a factor to the last place, and carry that into the one before once it is full."""
    higher, last = places[:-1], places[-1]
    if last is None:
        return (*higher, _Place(factor, 1))
    merged = _Place(_core.merge_factors(last.factor, factor), last.merges + 1)
    if merged.merges < _BASE or not higher:
        return (*higher, merged)
    return (*_carried(higher, merged.factor), None)


def _reordered(factor: _core.QrFactor, order: list[int]) -> _core.QrFactor:
    """The factor that the same rows give with their predictors in another order."""
    if order == sorted(order):
        return factor
    frame, old, size = factor.scaling, factor.triangle, len(order)
    order = [*order, *range(size, len(frame.scale))]
    values = old.values[:, order]
    new = _core.run_pass(
        _core.Pass(kind=_core.PassKind.triangle),
        _core.unscaled_model(len(order)),
        linalg.view(values[:, :size], values[:, size:]),
        1,
    )
    return factor.replace(
        scaling=frame.replace(scale=frame.scale[order], shift=frame.shift[order]),
        triangle=old.replace(values=new.values, squares=old.squares + new.squares),
    )
