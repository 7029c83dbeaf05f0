"""A fit from chunks of rows that are seen only once."""

import numbers
import os
import threading
from collections.abc import Sequence
from typing import Any, Self, cast

import numpy as np

from perpend._api.fit import Fit
from perpend._api.pipeline import fit_rows
from perpend._base.checks import choice, flag, is_several
from perpend._base.errors import InputError
from perpend._base.saved_values import Section
from perpend._base.wording import listed
from perpend._data.array_design import ArrayEncoding, array_encoding
from perpend._data.frames import as_frame, as_new_frame
from perpend._data.observations import Observations
from perpend._data.specification import Roles, Specification
from perpend._engine.absent_rows import SummedRows
from perpend._engine.observe import observe
from perpend._engine.rows import MemoryRows
from perpend._engine.settings import Collinear, Missing, WeightKind, read_settings
from perpend._inference.covariance.classical import CLASSICAL
from perpend._storage import pickles, pickles_0_2
from perpend._storage.accumulated import read_summed_rows, write_summed_rows
from perpend._storage.envelope import ACCUMULATOR, write_sealed


class Accumulator:
    """Gathers chunks of rows in O(p²) memory, for a fit to them all.

    The fit has the digits and the rank that `ols` gives on the same rows. The rows are not kept,
    so it has no per-row results and no robust covariance.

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
        choice("missing", missing, ("raise", "drop"))
        self._settings = read_settings(threads=threads, weight_kind=weight_kind)
        self._intercept = flag("intercept", intercept)
        self._names: Any = (
            list(names) if is_several(names) and not isinstance(names, set) else names
        )
        self._missing = missing
        # This is replaced whole, so a failure changes nothing.
        self._rows: SummedRows | None = None
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        options = self._options(self._names) | {"threads": self._settings.threads or None}
        return pickles.versioned({"options": options, "rows": write_summed_rows(self._rows)})

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = state if "version" in state else pickles_0_2.accumulator_state(state)
        pickles.check_version(state, "Accumulator")
        Accumulator.__init__(self, **state["options"])
        self._restore_rows(Section(state, "state"))

    def __repr__(self) -> str:
        if (rows := self._rows) is None:
            return "<Accumulator: no rows>"
        return f"<Accumulator: {rows.counts.n_used:,} rows of {len(rows.encoding.names):,} columns>"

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
        if (rows := other._rows) is not None:
            self._absorb(rows)
        return self

    def fit(
        self,
        *,
        sigma: float | None = None,
        collinear: Collinear = "drop",
        constraints: Any = None,
        bounds: Any = None,
        rank_tol: float | None = None,
    ) -> Fit:
        """Fit the rows so far, with options as for `ols`. More rows may follow."""
        own = self._settings
        settings = read_settings(
            "auto", rank_tol, own.threads or None, collinear, own.weight_kind, sigma
        )
        rows = self._rows
        if rows is None or not rows.counts.n_used:
            raise InputError("the accumulator has no complete rows: call update before fit")
        return fit_rows(CLASSICAL, constraints, bounds, rows, settings)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the sums so far as JSON, which `perpend.load` opens to take more rows.

        The file is replaced whole or not at all. It holds every option but `threads`.
        """
        names = self._names
        if isinstance(names, str | set):
            raise TypeError(f"names must be a list of column names, not {type(names).__name__}")
        options = self._options(None if names is None else [str(name) for name in names])
        write_sealed({"options": options, "rows": write_summed_rows(self._rows)}, ACCUMULATOR, path)

    def _options(self, names: Any) -> dict[str, Any]:
        return {
            "intercept": self._intercept,
            "names": names,
            "weight_kind": self._settings.weight_kind,
            "missing": self._missing,
        }

    def _restore_rows(self, saved: Section) -> None:
        self._rows = read_summed_rows(saved, self._intercept, self._settings.frequency)

    def _aligned(self, observations: Observations) -> Observations:
        """Put the columns of a table in the order that `names` or earlier chunks set."""
        own = observations.encoding.names[self._intercept :]
        if self._rows is None and self._names is None:
            return observations
        expected = (
            self._names if self._rows is None else self._rows.encoding.names[self._intercept :]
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

    def _reduce(self, observations: Observations) -> SummedRows:
        rows = MemoryRows(observations, self._settings.threads, ones_column=True)
        if self._settings.frequency and rows.weighted:
            observations.check_counts()
        return SummedRows.of(rows)

    def _absorb(self, later: SummedRows) -> None:
        with self._lock:
            self._rows = later if self._rows is None else _combined(self._rows, later)


def read_accumulator(saved: Section) -> Accumulator:
    """The accumulator that `Accumulator.save` described."""
    options = saved.section("options")
    accumulator = Accumulator(
        options.typed("intercept", bool),
        names=options.items("names", str) if options.has("names") else None,
        weight_kind=cast(WeightKind, options.typed("weight_kind", str)),
        missing=cast(Missing, options.typed("missing", str)),
    )
    accumulator._restore_rows(saved)
    return accumulator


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


def _combined(earlier: SummedRows, later: SummedRows) -> SummedRows:
    sums, expected, found = later.sums, earlier.encoding, later.encoding
    if isinstance(found, ArrayEncoding) and found.named:
        sums = sums.reordered(_order(found.names, expected.names))
    elif len(found.names) != len(expected.names):
        raise InputError(
            f"the new rows have {len(found.names) - found.intercept} columns, but the earlier "
            f"ones had {len(expected.names) - expected.intercept}: give all rows the same columns"
        )
    weighted, counts = earlier.weighted or later.weighted, earlier.counts.merge(later.counts)
    return SummedRows(expected, weighted, counts, earlier.sums.merge(sums))
