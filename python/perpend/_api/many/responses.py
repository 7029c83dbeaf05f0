"""Many responses on one design."""

import numbers
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from perpend import _core
from perpend._api.many.fits import Fits
from perpend._api.many.gaps import observe_responses
from perpend._api.many.members import Members, rows_of, without_labels
from perpend._api.many.stack import Outcome, Stack
from perpend._base.arrays import Numbers, Positions
from perpend._base.errors import InputError
from perpend._base.frozen import lazy
from perpend._base.wording import counted
from perpend._data.encoding import Encoding
from perpend._data.observations import Observations
from perpend._data.places import RowError
from perpend._engine import linalg
from perpend._engine.observe import caller_namespace
from perpend._engine.options import MethodName
from perpend._engine.rows import MemoryRows, check_unchanged, report_inaccuracy
from perpend._inference.collinearity import near_dependencies, report_collinearity
from perpend._inference.estimate import Estimate
from perpend._inference.robust import Cluster, Cov, check_cov
from perpend._inference.settings import Collinear, Missing, Settings, WeightKind, read_settings

#: More responses at once would not stay in cache.
_BATCH_RESPONSES = 512
_FEW_ROWS = 4096


def ols_many(
    X: Any,
    Y: Any = None,
    *,
    data: Any = None,
    intercept: bool = True,
    names: Any = None,
    weights: Any = None,
    weight_kind: WeightKind = "precision",
    sigma: float | None = None,
    cov: Cov = "classical",
    missing: Missing = "raise",
    collinear: Collinear = "drop",
    method: MethodName = "auto",
    rank_tol: float | None = None,
    threads: int | None = None,
) -> Fits:
    """Fit many responses to one design, whose factorization they share.

    Parameters
    ----------
    X
        An array or table of numbers, or a formula such as ``"a + log(b) ~ x + C(g)"``.
    Y
        The responses: an n × k array, a table, or a list of names of columns of `X`. After a
        formula, the table.
    missing
        With ``"drop"``, each response keeps every row that is complete for it, as in `ols`.
        Responses that lack the same rows share a factorization.
    data, intercept, names, weights, weight_kind, sigma, cov, collinear, method, rank_tol, threads
        As for `ols`. A robust `cov` takes the responses one at a time, which is slower.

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
    settings = read_settings(method, rank_tol, threads, collinear, weight_kind, sigma)
    if (Y is None) == (data is None) or (data is not None and not isinstance(X, str)):
        raise TypeError("ols_many takes a design and responses, or a formula and a table")
    check_cov(cov, settings.sigma)
    observations, gaps = observe_responses(
        X,
        Y if data is None else data,
        intercept=intercept,
        names=names,
        weights=weights,
        missing=missing,
        groups=cov.labels if isinstance(cov, Cluster) else (),
        context=caller_namespace() if isinstance(X, str) else {},
    )
    try:
        stack, batches = _solve(observations, gaps, settings)
    except RowError:
        if not gaps:
            # A later batch may have an earlier bad row.
            rows_of(observations, settings).check_values()
        raise
    responses = Responses(observations, settings, without_labels(cov), stack, gaps, batches)
    return Fits(responses, responses.errors())


class _Batch(NamedTuple):
    """Responses that lack the same rows, and the fingerprint of their solution."""

    columns: list[int]
    fingerprint: int


@dataclass(frozen=True, eq=False)
class Responses(Members):
    """The responses of one design, whose used rows are those that are complete but for them."""

    #: The rows that a response lacks, for each that lacks any.
    gaps: dict[int, Positions]
    batches: list[_Batch]

    @property
    def keys(self) -> tuple[str, ...]:
        """The name of each response."""
        return self.observations.encoding.response_names

    @property
    def key_names(self) -> tuple[str, ...]:
        """The heading over the keys."""
        return ("response",)

    def describe(self) -> str:
        """The numbers of responses and columns."""
        size = len(self.observations.encoding.names)
        return f"{counted(len(self.keys), 'response')} on {size:,} columns"

    def position(self, key: Any) -> int | None:
        """Where the response with this name or position is, if anywhere."""
        if isinstance(key, numbers.Integral):
            count = len(self.keys)
            return int(key) % count if -count <= int(key) < count else None
        return self._positions.get(key)

    def rows(self, position: int) -> Positions:
        """All rows."""
        return np.arange(self.observations.n_rows)

    def dropped_rows(self) -> Positions:
        """The rows that lack a predictor, a weight, a label or every response."""
        n_rows = self.observations.n_rows
        lacking = np.zeros(n_rows, np.int64)
        for gaps in self.gaps.values():
            lacking[gaps] += 1
        lacking[rows_of(self.observations, self.settings).dropped_rows()] = len(self.keys)
        return np.flatnonzero(lacking == len(self.keys))

    def estimate(self, position: int) -> Estimate:
        """Solve a copy of one response, which like the design must be unchanged."""
        observations, settings = self.observations, self.settings
        design, responses = self._fingerprints
        response = observations.response[:, position].copy()
        check_unchanged(_design_fingerprint(observations, settings), design)
        check_unchanged(_response_fingerprint(response, settings), responses[position])
        alone = observations._replace(
            response=response, encoding=_only(observations.encoding, position)
        )
        rows = rows_of(_without(alone, self.gaps.get(position)), settings)
        return Estimate(rows, rows.solve(settings.options), settings)

    @lazy
    def _fingerprints(self) -> tuple[int, list[int]]:
        """Those of the design and of each response, once all the data are seen to be unchanged.

        They wait for the first full fit, since most calls ask for none. Later ones then read only
        their own response.
        """
        observations, settings = self.observations, self.settings
        for columns, expected in self.batches:
            rows = _batch_rows(observations, columns, self.gaps, settings)
            check_unchanged(rows.fingerprint(), expected)
        responses = [
            _response_fingerprint(response, settings) for response in observations.response.T
        ]
        return _design_fingerprint(observations, settings), responses

    @lazy
    def _positions(self) -> dict[str, int]:
        return {key: position for position, key in enumerate(self.keys)}


def _solve(
    observations: Observations, gaps: dict[int, Positions], settings: Settings
) -> tuple[Stack, list[_Batch]]:
    count, size = observations.response.shape[1], len(observations.encoding.names)
    stack = Stack(
        np.full(count, Outcome.NO_ROWS, np.uint8),
        np.zeros(count, np.int64),
        np.zeros(count, np.int64),
        np.full((count, size), np.nan),
        np.full((count, size), np.nan),
        *np.full((4, count), np.nan),
    )
    if settings.frequency:
        observations.check_counts()
    batches = []
    # Each thing is said once, however many batches it concerns.
    inaccurate = deficient = nearly = None
    for columns, estimate in _estimates(observations, gaps, settings):
        if estimate is None:
            continue
        _record(estimate, np.array(columns), stack)
        batches.append(_Batch(columns, estimate.solution.fingerprint))
        if not estimate.accurate and (inaccurate is None or estimate.solution.extreme_weights):
            inaccurate = estimate
        if deficient is None and estimate.aliased:
            deficient = estimate
        if nearly is None and near_dependencies(estimate):
            nearly = estimate
    if not batches:
        raise InputError("no response has a complete row of positive weight: a fit needs one")
    if inaccurate is not None:
        report_inaccuracy(inaccurate.solution)
    if deficient is not None:
        report_collinearity(deficient)
    if nearly is not None and not nearly.aliased:
        report_collinearity(nearly)
    return stack, batches


def _estimates(
    observations: Observations, gaps: dict[int, Positions], settings: Settings
) -> Iterator[tuple[list[int], Estimate | None]]:
    """Solve the responses in batches that lack the same rows. One with no rows gives None."""
    count, size = observations.response.shape[1], len(observations.encoding.names)
    alike = {b"": [column for column in range(count) if column not in gaps]}
    for column, lacking in gaps.items():
        alike.setdefault(lacking.tobytes(), []).append(column)
    width = max(_BATCH_RESPONSES, 16 * size)
    batches = [
        each[at : at + width] for each in alike.values() for at in range(0, len(each), width)
    ]
    # The core shares rows among threads, so where these are few, the batches are shared instead.
    shared = count > 2 * width and observations.n_rows <= _FEW_ROWS

    def solve(columns: list[int]) -> tuple[list[int], Estimate | None]:
        rows = _batch_rows(
            observations, columns, gaps, settings._replace(threads=1) if shared else settings
        )
        if gaps and not _has_observations(rows):
            return columns, None
        return columns, Estimate(rows, rows.solve(settings.options), settings)

    if not shared:
        yield from map(solve, batches)
        return
    with ThreadPoolExecutor(settings.threads or _core.default_threads()) as pool:
        yield from pool.map(solve, batches)


def _batch_rows(
    observations: Observations, columns: list[int], gaps: dict[int, Positions], settings: Settings
) -> MemoryRows:
    return rows_of(_without(_some(observations, columns), gaps.get(columns[0])), settings)


def _record(estimate: Estimate, columns: Positions, stack: Stack) -> None:
    solution = estimate.solution
    stack.outcome[columns] = Outcome.SOLVED if estimate.accurate else Outcome.INACCURATE
    stack.rank[columns] = estimate.rank
    stack.nobs[columns] = estimate.nobs
    stack.coef[columns] = np.where(np.isnan(estimate.coef), np.nan, solution.coef.T)
    stack.unit_errors[columns] = estimate.unit_errors
    stack.residual_norm[columns] = solution.residual_norm
    stack.explained_norm[columns] = solution.inference.explained_norm
    stack.rounding_norm[columns] = solution.inference.rounding_norm
    stack.evenness[columns] = solution.weight_totals.least / solution.weight_totals.greatest


def _has_observations(rows: MemoryRows) -> bool:
    weights = rows.weights()
    return rows.n_used > 0 and (weights is None or bool(weights.any()))


def _some(observations: Observations, columns: list[int]) -> Observations:
    names = observations.encoding.response_names
    if len(columns) == len(names):
        return observations
    encoding = replace(
        observations.encoding, response_names=tuple(names[column] for column in columns)
    )
    first, stop = columns[0], columns[-1] + 1
    chosen = slice(first, stop) if stop - first == len(columns) else columns
    return observations._replace(response=observations.response[:, chosen], encoding=encoding)


def _without(observations: Observations, gaps: Positions | None) -> Observations:
    """Also leave out the rows that the responses lack."""
    if gaps is None:
        return observations
    complete = np.full(observations.n_rows, observations.used is None)
    if observations.used is not None:
        complete[observations.used] = True
    complete[gaps] = False
    dropped = (*observations.dropped, (observations.encoding.response_names[0], len(gaps)))
    return observations._replace(used=np.flatnonzero(complete), dropped=dropped)


def _only(encoding: Encoding, position: int) -> Encoding:
    """The encoding that a fit of one of the responses would have."""
    alone = replace(encoding, response_names=(encoding.response_names[position],))
    if encoding.formula is None:
        return alone
    from perpend._formula.encoding import FormulaEncoding
    from perpend._formula.parse import term_name

    assert isinstance(encoding, FormulaEncoding)
    model = encoding.recipe.model
    response = model.responses[position]
    terms = ["1" if model.intercept else "0", *map(term_name, model.terms)]
    right = " + ".join(terms).removeprefix("1 + ")
    model = model._replace(responses=(response,))
    recipe = replace(encoding.recipe, formula=f"{response.text} ~ {right}", model=model)
    return FormulaEncoding.of(recipe, encoding.codings, encoding.layout)


def _design_fingerprint(observations: Observations, settings: Settings) -> int:
    no_responses = observations.response[:, :0]
    return rows_of(observations._replace(response=no_responses), settings).fingerprint()


def _response_fingerprint(response: Numbers, settings: Settings) -> int:
    return _core.fingerprint(linalg.view(response), settings.threads)
