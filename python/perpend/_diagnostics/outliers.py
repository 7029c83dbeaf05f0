"""Finds outliers, influential rows and rows of high leverage."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from perpend._base.arrays import Flags, Floats, Positions
from perpend._base.wording import counted
from perpend._diagnostics.absorption import spills_over
from perpend._diagnostics.deletion import Deletion
from perpend._diagnostics.finding import ALPHA, Finding, Severity
from perpend._diagnostics.masking import masked_group
from perpend._diagnostics.refit import frequencies, refit, rows_of
from perpend._diagnostics.screening import standardized_at
from perpend._inference.distributions import two_sided_p
from perpend._inference.estimate import Estimate
from perpend._inference.leverage import LEVERAGE_NOISE

_ROUNDS = 4
#: A row has high leverage at this many times the mean, or above a half.
_HIGH_LEVERAGE = 3
#: A row is influential if it moves its own fitted value by this many standard errors.
_LARGE_DFFITS = 2
#: Outliers are isolated if they are this many times as far out as all other rows.
_GAP = 2
#: A row is remote if its h / (1 − h) is this many times the largest in the fit without it.
_REMOTE = 15
#: At this Cook's distance, a row moves the coefficients to about their 50% confidence limit.
_LARGE_COOK = 1


class Suspects(NamedTuple):
    """Rows that were set aside, worst first."""

    positions: Positions
    #: The distance from the fit of the other rows, in standard errors.
    distances: Floats
    influential: Flags
    #: Whether a wide gap separates the row from the rest, so that it is not just a heavy tail.
    isolated: Flags
    #: Whether the row stood out only once others were deleted with it.
    masked: Flags

    def only(self, chosen: Flags) -> "Suspects":
        """The suspects at which `chosen` is true."""
        return Suspects._make(values[chosen] for values in self)


def set_aside(deletion: Deletion) -> tuple[Suspects, Deletion]:
    """Find the outlying rows, and fit the others. A gross outlier can hide lesser ones."""
    trimmed = deletion
    positions, influential = np.empty(0, np.int64), np.empty(0, bool)
    sizes, masked = np.empty(0), np.empty(0, bool)
    for _ in range(_ROUNDS):
        if trimmed.undefined or trimmed.estimate.df_resid < 3:
            break
        entries, new_influential = _outlying(trimmed)
        if in_group := not len(entries) and not masked.any():
            entries = masked_group(trimmed)
            new_influential = np.ones(len(entries), bool)
        if not len(entries):
            break
        masked = np.append(masked, np.full(len(entries), in_group))
        positions = np.append(positions, rows_of(trimmed.estimate).positions()[entries])
        influential = np.append(influential, new_influential)
        sizes = np.append(sizes, np.abs(trimmed.standardized[entries]) * trimmed.estimate.sigma)
        trimmed = trimmed.without(entries)
    if not len(positions) or trimmed.undefined:
        far = np.full(len(positions), np.inf)
        return Suspects(positions, far, influential, np.ones(len(far), bool), masked), trimmed
    distances = np.abs(standardized_at(trimmed.estimate, positions))
    if trimmed.estimate.absorbed is not None:
        # The two rows of a level are equally far out, and without both nothing predicts either.
        distances = np.where(np.isnan(distances), sizes / trimmed.estimate.sigma, distances)
    order = np.argsort(-distances, kind="stable")
    descending = np.append(distances[order], np.nanmax(np.abs(trimmed.standardized)))
    gaps = np.flatnonzero(descending[:-1] > _GAP * descending[1:])
    isolated = np.arange(len(order)) <= gaps.max(initial=-1)
    found = positions[order], descending[:-1], influential[order], isolated, masked[order]
    return Suspects(*found), trimmed


def _outlying(deletion: Deletion) -> tuple[Positions, Flags]:
    """The entries to set aside next, and which of them are influential."""
    estimate, leverage = deletion.estimate, deletion.slope_leverage
    high = np.flatnonzero(leverage > min(_HIGH_LEVERAGE * estimate.rank / estimate.nobs, 0.5))
    influential = high[np.abs(deletion.slope_influence(high).dffits) > _LARGE_DFFITS]
    p = two_sided_p(deletion.studentized[influential], estimate.df_resid - 1)
    influential = influential[p * len(high) < ALPHA / 2]
    entries = np.union1d(_rosner_outliers(deletion), influential)
    if len(entries):
        sizes = np.abs(deletion.standardized[entries])
        # The worst rows inflate their neighbours' residuals, so these wait for the next round.
        waiting = spills_over(estimate, entries, sizes)
        if abs(deletion.slope_influence(entries[[sizes.argmax()]]).dffits[0]) > _LARGE_DFFITS:
            waiting |= ~(sizes > 0.75 * sizes.max())
        entries = entries[~waiting]
    return entries, np.isin(entries, influential)


def _rosner_outliers(deletion: Deletion) -> Positions:
    """Rosner's (1983) stepwise test: each residual is compared with those smaller than itself."""
    estimate, repeats = deletion.estimate, frequencies(deletion.estimate)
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
    n_remaining = estimate.nobs - len(deletion.essential) - removed
    with np.errstate(divide="ignore"):
        t = np.sqrt(largest[:count] * n_remaining / smaller[:count])
    if times[0] == 1:
        t[0] = deletion.studentized[entries[0]]
    p = two_sided_p(t, estimate.df_resid - removed.max(initial=0))
    return entries[: np.flatnonzero(p * estimate.nobs < ALPHA).max(initial=-1) + 1]


def dominant(suspects: Suspects, deletion: Deletion) -> Flags:
    """Flag the influential suspects whose Cook's distance is large, whatever the noise is like."""
    entries = np.searchsorted(rows_of(deletion.estimate).positions(), suspects.positions)
    distances = deletion.slope_influence(entries).cooks_distance
    flags: Flags = suspects.influential & (distances > _LARGE_COOK)
    return flags


def outliers(suspects: Suspects, estimate: Estimate) -> Iterator[Finding]:
    """Report each suspect once, as influential or else as an outlier, with a refit to compare."""
    if not len(suspects.positions):
        return
    used = rows_of(estimate).positions()
    trimmed = refit(estimate, np.delete(used, np.searchsorted(used, suspects.positions)))
    growth = np.inf if trimmed.perfect else estimate.sigma / trimmed.sigma
    influential, plain = suspects.only(suspects.influential), suspects.only(~suspects.influential)
    if len(influential.positions):
        hidden, details = "", "; influence() and dfbetas() give the details"
        if influential.masked.any():
            hidden = "Rows hide each other here, so that deleting one at a time shows less. "
            details = ""
        yield _row_finding(
            estimate,
            influential.positions,
            "influence",
            "serious",
            counted(len(influential.positions), "row has", "rows have")
            + " great influence on the fit",
            f"{_distance_text(influential, estimate)}, and has high leverage. "
            f"{hidden}{_shift_text(estimate, trimmed)}",
            "Check the data for errors. If they are right, report the fit with and without these "
            f"rows{details}.",
        )
    if len(plain.positions):
        yield _row_finding(
            estimate,
            plain.positions,
            "outlier",
            "serious" if growth > 2 else "warning" if growth > 1.02 else "note",
            counted(len(plain.positions), "row is an outlier", "rows are outliers"),
            f"{_distance_text(plain, estimate)}. {_shift_text(estimate, trimmed)}",
            "Check the response for errors, and for codes that stand for missing values. If the "
            "data are right, report the fit with and without these rows.",
        )


def _distance_text(suspects: Suspects, estimate: Estimate) -> str:
    (label,) = rows_of(estimate).observations.row_labels(suspects.positions[:1].tolist())
    if np.isinf(suspects.distances[0]):
        return f"Row {label} is off a fit that is exact for the other rows"
    return f"Row {label} is {suspects.distances[0]:.3g} standard errors from the other rows' fit"


def _shift_text(estimate: Estimate, trimmed: Estimate) -> str:
    text = f"Without the outlying rows, sigma goes from {estimate.sigma:.3g} to "
    text += "0" if trimmed.perfect else f"{trimmed.sigma:.3g}"
    shifts = np.abs(trimmed.coef - estimate.coef) / np.where(
        estimate.unit_errors > 0, estimate.unit_errors, 1
    )
    if not (shifts > estimate.sigma).any():
        return f"{text}, and no coefficient moves by a standard error."
    j = int(np.nanargmax(shifts))
    before, after = estimate.coef[j], trimmed.coef[j]
    return f"{text}, and the coefficient of {estimate.names[j]} from {before:.4g} to {after:.4g}."


def leverage(deletion: Deletion, reported: Sequence[int] | Positions) -> Iterator[Finding]:
    """Report rows of leverage 1 and remote rows, other than the positions in `reported`.

    A row that absorbed effects alone fit exactly has no say in the slopes, and is not reported.
    """
    estimate, essential = deletion.estimate, deletion.essential
    essential = essential[deletion.slope_leverage[essential] > LEVERAGE_NOISE]
    remote = np.empty(0, np.int64) if deletion.undefined else _remote(deletion)
    entries = np.append(essential, remote)
    if not len(entries):
        return
    positions = rows_of(estimate).positions()[entries]
    unreported = np.isin(positions, reported, invert=True)
    if not unreported.any():
        return
    entries, positions = entries[unreported], positions[unreported]
    (label,) = rows_of(estimate).observations.row_labels(positions[:1].tolist())
    mean = estimate.total_rank / estimate.nobs
    evidence = (
        f"Row {label} has leverage {deletion.leverage[entries[0]]:.3g}, where the mean is "
        f"{mean:.2g}, so the fit follows it whether it is right or not."
    )
    if len(essential):
        evidence += " At leverage 1 the residual is always 0, and deletion measures are NaN."
    yield _row_finding(
        estimate,
        positions,
        "leverage",
        "warning" if len(essential) else "note",
        "Part of the fit rests on " + counted(len(positions), "row"),
        evidence,
        "Check the predictors in these rows. Merge a rare category with another, transform a "
        "skewed predictor, or collect more rows like them.",
    )


def _remote(deletion: Deletion) -> Positions:
    """The few entries whose leverage is large, and far above that of all the others."""
    leverage = deletion.slope_leverage
    entries = np.flatnonzero(leverage > 0.2)
    entries = entries[~np.isnan(deletion.one_minus_leverage[entries])]
    entries = entries[np.argsort(deletion.one_minus_leverage[entries], kind="stable")]
    if not len(entries):
        return entries
    other = leverage.max(where=leverage <= 0.2, initial=0)
    odds = np.append(deletion.slope_odds(entries), other / (1 - other))
    gaps = np.flatnonzero(odds[:-1] / _REMOTE > odds[1:])
    entries = entries[: gaps[gaps < deletion.estimate.df_resid / 5].max(initial=-1) + 1]
    if not len(entries):
        return entries
    # A refit tells a remote row from the tail of a skewed column, where the next row is as extreme.
    others = deletion.without(entries).slope_odds()
    greatest = others.max(where=others > 0, initial=0)
    return entries[: np.count_nonzero(odds[: len(entries)] > _REMOTE * greatest)]


def _row_finding(
    estimate: Estimate,
    positions: Positions,
    kind: str,
    severity: Severity,
    title: str,
    evidence: str,
    remedy: str,
) -> Finding:
    listed_positions = tuple(positions.tolist())
    labels = tuple(rows_of(estimate).observations.row_labels(listed_positions))
    return Finding(kind, severity, title, evidence, remedy, rows=labels, positions=listed_positions)
