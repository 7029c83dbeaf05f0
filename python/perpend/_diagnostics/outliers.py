"""Rows that stand apart: in the response, in the columns, or in both."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from perpend._base.arrays import Flags, Floats, Positions
from perpend._base.wording import counted
from perpend._diagnostics.deletion import Deletion
from perpend._diagnostics.finding import Finding, Severity
from perpend._diagnostics.refit import counts, refit, rows_of
from perpend._diagnostics.screening import deviations
from perpend._diagnostics.thresholds import LEVEL
from perpend._inference.distributions import two_sided_p
from perpend._inference.estimate import Estimate

_ROUNDS = 4
#: A row has high leverage at this many times the mean, or above a half.
_HIGH_LEVERAGE = 3
#: A row is influential if it moves its own fitted value by this many standard errors.
_LARGE_DFFITS = 2
#: Outliers are isolated if they are this many times as far out as all other rows.
_GAP = 2
#: A row is remote if its odds h / (1 − h) are this many times any in the fit without it.
_REMOTE = 15
#: At this Cook's distance, a row moves the coefficients to about their 50% confidence limit.
_LARGE_COOK = 1


class Suspects(NamedTuple):
    """Rows that were set aside, worst first."""

    positions: Positions
    #: The distance from the fit of the other rows, in standard errors.
    distances: Floats
    influential: Flags
    #: Whether a row is too far out to be the tail of the others.
    isolated: Flags

    def only(self, chosen: Flags) -> "Suspects":
        """Some of the rows."""
        positions, distances, influential, isolated = self
        return Suspects(positions[chosen], distances[chosen], influential[chosen], isolated[chosen])


def set_aside(whole: Deletion) -> tuple[Suspects, Deletion]:
    """Find the outlying rows, and fit the others. A gross outlier can hide lesser ones."""
    rest = whole
    positions, influential = np.empty(0, np.int64), np.empty(0, bool)
    for _ in range(_ROUNDS):
        if rest.undefined or rest.estimate.df_resid < 3:
            break
        entries, pulls = _outlying(rest)
        if not len(entries):
            break
        positions = np.append(positions, rows_of(rest.estimate).positions()[entries])
        influential = np.append(influential, pulls)
        rest = rest.without(entries)
    if not len(positions) or rest.undefined:
        far = np.full(len(positions), np.inf)
        return Suspects(positions, far, influential, np.ones(len(far), bool)), rest
    distances = np.abs(deviations(rest.estimate, positions))
    order = np.argsort(-distances, kind="stable")
    ladder = np.append(distances[order], np.nanmax(np.abs(rest.standardized)))
    gaps = np.flatnonzero(ladder[:-1] > _GAP * ladder[1:])
    isolated = np.arange(len(order)) <= gaps.max(initial=-1)
    return Suspects(positions[order], ladder[:-1], influential[order], isolated), rest


def _outlying(deletion: Deletion) -> tuple[Positions, Flags]:
    """The entries to set aside next, and which of them are influential."""
    estimate, leverage = deletion.estimate, deletion.leverage
    high = np.flatnonzero(leverage > min(_HIGH_LEVERAGE * estimate.rank / estimate.nobs, 0.5))
    pulling = high[_dffits(deletion, high) > _LARGE_DFFITS]
    p = two_sided_p(deletion.studentized[pulling], estimate.df_resid - 1)
    pulling = pulling[p * len(high) < LEVEL / 2]
    entries = np.union1d(_extreme(deletion), pulling)
    if len(entries):
        sizes = np.abs(deletion.standardized[entries])
        if _dffits(deletion, entries[[sizes.argmax()]])[0] > _LARGE_DFFITS:
            # The worst row drags the fit from its neighbours, which are judged once it is gone.
            entries = entries[sizes > 0.75 * sizes.max()]
    return entries, np.isin(entries, pulling)


def _dffits(deletion: Deletion, entries: Positions) -> Floats:
    with np.errstate(invalid="ignore"):
        odds = deletion.leverage[entries] / deletion.slack[entries]
        return np.abs(deletion.studentized[entries] * np.sqrt(odds))


def _extreme(deletion: Deletion) -> Positions:
    """Rosner's (1983) stepwise test: each residual is compared with those smaller than itself."""
    estimate, repeats = deletion.estimate, counts(deletion.estimate)
    squares = np.square(deletion.standardized)
    squares[np.isnan(squares)] = 0
    entries = np.flatnonzero(squares >= min(6, squares.max() / 2))
    entries = entries[np.argsort(-squares[entries], kind="stable")]
    times = np.ones(len(entries)) if repeats is None else repeats[entries]
    largest, removed = squares[entries], np.cumsum(times)
    squares[entries] = 0
    smaller = np.cumsum(np.append(0, (largest * times)[:0:-1]))[::-1]
    smaller += squares.sum() if repeats is None else squares @ repeats
    count = np.searchsorted(removed, max(estimate.df_resid / 5, 1), side="right")
    removed = removed[:count]
    left = estimate.nobs - len(deletion.essential) - removed
    with np.errstate(divide="ignore"):
        t = np.sqrt(largest[:count] * left / smaller[:count])
    if times[0] == 1:
        t[0] = deletion.studentized[entries[0]]
    p = two_sided_p(t, estimate.df_resid - removed.max(initial=0))
    return entries[: np.flatnonzero(p * estimate.nobs < LEVEL).max(initial=-1) + 1]


def dominant(suspects: Suspects, whole: Deletion) -> Flags:
    """Which suspects move the fit so far that they matter, whatever kind of noise they are from."""
    entries = np.searchsorted(rows_of(whole.estimate).positions(), suspects.positions)
    odds = whole.leverage[entries] / whole.slack[entries]
    distances = np.square(whole.standardized[entries]) * odds
    flags: Flags = suspects.influential & (distances > _LARGE_COOK * whole.estimate.rank)
    return flags


def outliers(suspects: Suspects, whole: Estimate) -> Iterator[Finding]:
    """Report each suspect once, as influential or else as an outlier, with a refit to compare."""
    if not len(suspects.positions):
        return
    used = rows_of(whole).positions()
    rest = refit(whole, np.delete(used, np.searchsorted(used, suspects.positions)))
    growth = np.inf if rest.perfect else whole.sigma / rest.sigma
    pulling, plain = suspects.only(suspects.influential), suspects.only(~suspects.influential)
    if len(pulling.positions):
        yield _about(
            whole,
            pulling.positions,
            "influence",
            "serious",
            counted(len(pulling.positions), "row has", "rows have") + " great influence on the fit",
            f"{_distance(pulling, whole)}, and has high leverage. {_largest_shift(whole, rest)}",
            "Check the data for errors. If they are right, report the fit with and without these "
            "rows; influence() and dfbetas() give the details.",
        )
    if len(plain.positions):
        yield _about(
            whole,
            plain.positions,
            "outlier",
            "serious" if growth > 2 else "warning" if growth > 1.02 else "note",
            counted(len(plain.positions), "row is an outlier", "rows are outliers"),
            f"{_distance(plain, whole)}. {_largest_shift(whole, rest)}",
            "Check the response for errors, and for codes that stand for missing values. If the "
            "data are right, report the fit with and without these rows.",
        )


def _distance(suspects: Suspects, estimate: Estimate) -> str:
    (label,) = rows_of(estimate).observations.row_labels(suspects.positions[:1].tolist())
    if np.isinf(suspects.distances[0]):
        return f"Row {label} is off a fit that is exact for the other rows"
    return f"Row {label} is {suspects.distances[0]:.3g} standard errors from the other rows' fit"


def _largest_shift(whole: Estimate, rest: Estimate) -> str:
    text = f"Without the outlying rows, sigma goes from {whole.sigma:.3g} to "
    text += "0" if rest.perfect else f"{rest.sigma:.3g}"
    shifts = np.abs(rest.coef - whole.coef) / np.where(whole.unit_errors > 0, whole.unit_errors, 1)
    if not (shifts > whole.sigma).any():
        return f"{text}, and no coefficient moves by a standard error."
    j = int(np.nanargmax(shifts))
    before, after = whole.coef[j], rest.coef[j]
    return f"{text}, and the coefficient of {whole.names[j]} from {before:.4g} to {after:.4g}."


def leverage(deletion: Deletion, reported: Sequence[int] | Positions) -> Iterator[Finding]:
    """Rows on which a part of the fit rests, so that the others cannot contradict them."""
    estimate = deletion.estimate
    remote = np.empty(0, np.int64) if deletion.undefined else _remote(deletion)
    entries = np.append(deletion.essential, remote)
    if not len(entries):
        return
    positions = rows_of(estimate).positions()[entries]
    fresh = np.isin(positions, reported, invert=True)
    if not fresh.any():
        return
    entries, positions = entries[fresh], positions[fresh]
    (label,) = rows_of(estimate).observations.row_labels(positions[:1].tolist())
    evidence = (
        f"Row {label} has leverage {deletion.leverage[entries[0]]:.3g}, where the mean is "
        f"{estimate.rank / estimate.nobs:.2g}, so the fit follows it whether it is right or not."
    )
    if len(deletion.essential):
        evidence += " At leverage 1 the residual is always 0, and deletion measures are NaN."
    yield _about(
        estimate,
        positions,
        "leverage",
        "warning" if len(deletion.essential) else "note",
        "Part of the fit rests on " + counted(len(positions), "row"),
        evidence,
        "Check the predictors in these rows. Merge a rare category with another, transform a "
        "skewed predictor, or collect more rows like them.",
    )


def _remote(deletion: Deletion) -> Positions:
    """The few entries whose leverage is large, and far above that of all the others."""
    entries = np.flatnonzero(deletion.leverage > 0.2)
    entries = entries[~np.isnan(deletion.slack[entries])]
    entries = entries[np.argsort(deletion.slack[entries], kind="stable")]
    if not len(entries):
        return entries
    other = deletion.leverage.max(where=deletion.leverage <= 0.2, initial=0)
    odds = np.append(deletion.leverage[entries] / deletion.slack[entries], other / (1 - other))
    gaps = np.flatnonzero(odds[:-1] / _REMOTE > odds[1:])
    entries = entries[: gaps[gaps < deletion.estimate.df_resid / 5].max(initial=-1) + 1]
    if not len(entries):
        return entries
    # The far end of a skewed column also overshadows the rest, but another row takes its place.
    rest = deletion.without(entries)
    others = rest.leverage / rest.slack
    greatest = others.max(where=others > 0, initial=0)
    return entries[: np.count_nonzero(odds[: len(entries)] > _REMOTE * greatest)]


def _about(
    estimate: Estimate,
    positions: Positions,
    kind: str,
    severity: Severity,
    title: str,
    evidence: str,
    remedy: str,
) -> Finding:
    places = tuple(positions.tolist())
    labels = tuple(rows_of(estimate).observations.row_labels(places))
    return Finding(kind, severity, title, evidence, remedy, rows=labels, positions=places)
