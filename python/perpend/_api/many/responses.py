"""Many responses on one design."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from perpend._api.many.fit_set import FitSet, RowValues, as_position, has_observations
from perpend._api.many.fits import Fits
from perpend._api.many.missing_responses import observe_responses
from perpend._api.pipeline import response_or_table, specify, warn_cancelling, with_covariance
from perpend._base.arrays import Floats, Positions
from perpend._base.errors import EstimabilityWarning, InputError, warn
from perpend._base.frozen import lazy
from perpend._base.wording import counted
from perpend._data.known_errors import weighting
from perpend._data.specification import Specification
from perpend._engine import linalg
from perpend._engine.fingerprints import check_unchanged
from perpend._engine.reading import with_table
from perpend._engine.rows import MemoryRows, rows_to_fit
from perpend._engine.settings import (
    Collinear,
    MethodName,
    Missing,
    Settings,
    WeightKind,
    read_settings,
)
from perpend._engine.system import SolvedSystem
from perpend._inference import prediction
from perpend._inference.collinearity import near_dependencies, report_collinearity
from perpend._inference.covariance.classical import CLASSICAL, CovarianceKind
from perpend._inference.covariance.kinds import Cov, read_cov
from perpend._inference.estimate import Estimate
from perpend._inference.ordinary import OrdinaryEstimate
from perpend._inference.stacked import StackedEstimates


def ols_many(
    X: Any,
    Y: Any = None,
    *,
    data: Any = None,
    intercept: bool = True,
    names: Any = None,
    absorb: Any = None,
    weights: Any = None,
    weight_kind: WeightKind = "precision",
    sigma: Any = None,
    cov: Cov = "classical",
    missing: Missing = "raise",
    collinear: Collinear = "drop",
    method: MethodName = "auto",
    rank_tol: float | None = None,
    threads: int | None = None,
    progress: bool = True,
) -> Fits:
    """Fit many responses to one design, whose factorization they share.

    Parameters
    ----------
    X
        An array or table of numbers, a SciPy sparse array, or a formula such as
        ``"a + log(b) ~ x + C(g)"``.
    Y
        The responses: an n × k array, a table, or a list of names of columns of `X`. After a
        formula, the table. Of files, a LazyFrame or a Dask data frame, the columns that are used
        are loaded into memory.
    missing
        With ``"drop"``, each response keeps every row that is complete for it, as in `ols`.
        Responses that lack the same rows share a factorization.
    data, intercept, names, absorb, weights, weight_kind, sigma, collinear, method, rank_tol
        As for `ols`.
    cov, threads
        As for `ols`. A robust `cov` takes the responses one at a time, which is slower.
    progress
        Whether a long read of files shows a bar.

    Returns
    -------
    Fits
        Its keys are the names of the responses, which for an array are ``y0``, ``y1``, …
        A position serves as a key too.

    Examples
    --------
    >>> import perpend
    >>> fits = perpend.ols_many([1, 2, 3], {"a": [1, 3, 2], "b": [5, 4, 1]})
    >>> fits.keys, fits.coef[:, 1].tolist()
    (('a', 'b'), [0.5, -2.0])
    """
    weights, sigma, source = weighting(weights, sigma)
    settings = read_settings(method, rank_tol, threads, collinear, weight_kind, sigma, source)
    Y = response_or_table(X, Y, data, "ols_many takes a design and responses")
    kind = read_cov(cov, settings.sigma)
    specification = specify(
        X,
        Y,
        weights,
        kind,
        intercept=intercept,
        several_responses=True,
        progress=progress,
        names=names,
        missing=missing,
        absorb=absorb,
    )
    return with_table(specification, settings, partial(_fit_responses, kind, settings))


def _fit_responses(kind: CovarianceKind, settings: Settings, specification: Specification) -> Fits:
    observations, missing_rows = observe_responses(specification)
    rows = rows_to_fit(observations, settings)
    stack, batches = _solve(rows, missing_rows, settings)
    responses = Responses(
        rows, settings, kind.with_groupings(rows.groupings), stack, missing_rows, batches
    )
    return Fits(responses, responses.errors())


class _Batch(NamedTuple):
    """Responses that lack the same rows, and the fingerprint of their solution."""

    columns: list[int]
    fingerprint: int


@dataclass(frozen=True, eq=False)
class Responses(FitSet):
    """The responses of one design. `all_rows` uses rows even where a response is missing."""

    #: The rows that a response lacks, for each that lacks any.
    missing_rows: dict[int, Positions]
    batches: list[_Batch]

    @property
    def keys(self) -> tuple[str, ...]:
        return self.all_rows.encoding.response_names

    @property
    def key_names(self) -> tuple[str, ...]:
        return ("response",)

    def describe(self) -> str:
        size = len(self.all_rows.encoding.names)
        return f"{counted(len(self.keys), 'response')} on {size:,} columns"

    def position(self, key: Any) -> int | None:
        if isinstance(key, str):
            return self._positions.get(key)
        return as_position(key, len(self.keys))

    def rows(self, position: int) -> Positions:
        return np.arange(self.all_rows.observations.n_rows)

    def dropped_rows(self) -> Positions:
        """The rows that lack a predictor, a weight, a label or every response."""
        n_rows = self.all_rows.observations.n_rows
        lacking = np.zeros(n_rows, np.int64)
        for missing_rows in self.missing_rows.values():
            lacking[missing_rows] += 1
        lacking[self.all_rows.dropped_rows()] = len(self.keys)
        return np.flatnonzero(lacking == len(self.keys))

    def own_rows(self, position: int) -> MemoryRows:
        """The design, with a copy of one response. Both must be unchanged."""
        rows, (design, responses) = self.all_rows, self._fingerprints
        response = rows.observations.response[:, position].copy()
        check_unchanged(_design_fingerprint(rows), design)
        check_unchanged(linalg.fingerprint(response, rows.threads), responses[position])
        alone = rows.replace(response=response, encoding=rows.encoding.for_response(position))
        return _without(alone, self.missing_rows.get(position))

    def estimates(self) -> Iterator[tuple[int, Estimate]]:
        """With absorbed effects, responses that lack the same rows are solved on one graph."""
        if not self.all_rows.encoding.absorbed:
            yield from super().estimates()
            return
        for columns, _, system in self._solve_again():
            for within_batch, position in enumerate(columns):
                yield position, self._of_batch(system, within_batch, position)

    def per_row(self, what: RowValues) -> Floats:
        values = np.full((self.all_rows.observations.n_rows, len(self.keys)), np.nan)
        if self.all_rows.encoding.absorbed:
            for position, estimate in self.estimates():
                values[:, position] = getattr(with_covariance(estimate, CLASSICAL), what)
            return values
        for columns, rows, system in self._solve_again():
            own = rows.spread(rows.evaluate(system.model, what))
            if len(columns) == len(self.keys):
                return own
            values[:, columns] = own
        return values

    def predict(self, new: Any, keys: Any) -> Floats:
        if keys is not None:
            raise TypeError("keys is for groups and windows: ols_many predicts every response")
        rows = MemoryRows(self.all_rows.encoding.encode(new), self.all_rows.threads)
        rows.check_values()
        values, reason = np.full((rows.n_used, len(self.keys)), np.nan), None
        for columns, fitted_rows, system in self._solve_again():
            estimate: Estimate = OrdinaryEstimate(fitted_rows, system, self.settings)
            if estimate.full_rank and estimate.absorbed is None:
                values[:, columns] = rows.evaluate_as_new(system.model, "fitted", rows.positions())
                continue
            for within_batch, position in enumerate(columns):
                estimate = self._of_batch(system, within_batch, position)
                own = rows if estimate.absorbed is None else prediction.read_new(estimate, new)
                values[:, position] = prediction.predict_used(estimate, own)
                if reason is None and len(lost := np.flatnonzero(np.isnan(values[:, position]))):
                    why = prediction.why_inestimable(estimate, own, int(lost[0]))
                    reason = f"{self.keys[position]!r} in row {own.positions()[lost[0]]}: {why}"
        if reason is not None:
            message = f"some predictions are not estimable and are NaN, such as that of {reason}"
            warn(message, EstimabilityWarning)
        return rows.spread(values)

    def _solve_again(self) -> Iterator[tuple[list[int], MemoryRows, SolvedSystem]]:
        """The responses of each batch, with its rows, which must be unchanged, and its solution."""
        for columns, expected in self.batches:
            rows = _batch_rows(self.all_rows, columns, self.missing_rows)
            check_unchanged(rows.fingerprint(), expected)
            yield columns, rows, rows.solve(self.settings)

    def _of_batch(self, system: SolvedSystem, within_batch: int, position: int) -> Estimate:
        rows = self.own_rows(position)
        own = system.for_response(within_batch, rows.fingerprint())
        return OrdinaryEstimate(rows, own, self.settings)

    @lazy
    def _fingerprints(self) -> tuple[int, list[int]]:
        """Check that the data are unchanged, and hash the design and each response separately.

        This waits for the first full fit, since most calls ask for none. Later fits then read only
        their own response.
        """
        rows = self.all_rows
        for columns, expected in self.batches:
            check_unchanged(_batch_rows(rows, columns, self.missing_rows).fingerprint(), expected)
        responses = rows.observations.response.T
        return _design_fingerprint(rows), [linalg.fingerprint(y, rows.threads) for y in responses]

    @lazy
    def _positions(self) -> dict[str, int]:
        return {key: position for position, key in enumerate(self.keys)}


def _solve(
    rows: MemoryRows, missing_rows: dict[int, Positions], settings: Settings
) -> tuple[StackedEstimates, list[_Batch]]:
    count, size = len(rows.encoding.response_names), len(rows.encoding.names)
    stack = StackedEstimates.unsolved(count, size)
    alike = {b"": [column for column in range(count) if column not in missing_rows]}
    for column, lacking in missing_rows.items():
        alike.setdefault(lacking.tobytes(), []).append(column)
    batches = []
    # Each fault is reported once, however many batches have it.
    inaccurate = deficient = nearly_dependent = None
    cancelling = False
    for columns in filter(None, alike.values()):
        own = _batch_rows(rows, columns, missing_rows)
        if missing_rows and not has_observations(own):
            continue
        system = own.solve(settings)
        estimate = OrdinaryEstimate(own, system, settings)
        stack.fill(estimate, np.array(columns), estimate.names)
        batches.append(_Batch(columns, system.model.fingerprint))
        if not system.accurate and (inaccurate is None or system.extreme_weights):
            inaccurate = system
        cancelling |= settings.collinear == "min_norm" and system.least_norm_cancels()
        if deficient is None and estimate.aliased:
            deficient = estimate
        if nearly_dependent is None and near_dependencies(estimate):
            nearly_dependent = estimate
    if not batches:
        raise InputError("no response has a complete row of positive weight: a fit needs one")
    if inaccurate is not None:
        rows.report_inaccuracy(inaccurate)
    if cancelling:
        warn_cancelling()
    if deficient is not None:
        report_collinearity(deficient)
    if nearly_dependent is not None and not nearly_dependent.aliased:
        report_collinearity(nearly_dependent)
    return stack, batches


def _batch_rows(
    rows: MemoryRows, columns: list[int], missing_rows: dict[int, Positions]
) -> MemoryRows:
    """The rows of some responses, which all lack the same ones."""
    names = rows.encoding.response_names
    if len(columns) < len(names):
        encoding = replace(rows.encoding, response_names=tuple(names[j] for j in columns))
        first, stop = columns[0], columns[-1] + 1
        chosen = slice(first, stop) if stop - first == len(columns) else columns
        rows = rows.replace(response=rows.observations.response[:, chosen], encoding=encoding)
    return _without(rows, missing_rows.get(columns[0]))


def _without(rows: MemoryRows, missing_rows: Positions | None) -> MemoryRows:
    """Also leave out the rows that the responses lack."""
    if missing_rows is None:
        return rows
    complete = rows.is_used()
    complete[missing_rows] = False
    dropped = (*rows.observations.dropped, (rows.encoding.response_names[0], len(missing_rows)))
    return rows.replace(used=np.flatnonzero(complete), dropped=dropped)


def _design_fingerprint(rows: MemoryRows) -> int:
    # The core needs a column, and absorbed effects may be all that the design has.
    return rows.replace(response=np.broadcast_to(0.0, rows.observations.n_rows)).fingerprint()
