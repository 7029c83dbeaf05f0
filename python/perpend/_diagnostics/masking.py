"""Finds rows of high leverage that hide each other from the measures that delete one row.

Deleting a group with residuals e and hat block H lowers the residual sum of squares by
e'(I − H)⁻¹e. The groups are chosen by the design alone, so the F test of that drop is exact.
"""

from typing import NamedTuple

import numpy as np

from perpend._base.arrays import Floats, Positions
from perpend._diagnostics.deletion import Deletion
from perpend._diagnostics.finding import ALPHA
from perpend._diagnostics.refit import frequencies, precisions, rows_of, without
from perpend._diagnostics.screening import standardized_at
from perpend._inference.distributions import f_test, special

#: Groups are drawn from this many rows of the highest leverage.
_MOST_ROWS, _LARGEST_GROUP = 40, 20
#: Both rows of a pair, and the row that others lie near, have this many times the mean leverage.
_HIGH_LEVERAGE = 2
#: A row is near another within this share of that one's distance from the origin of the basis.
_NEAR = 0.5
#: A group is influential if it moves some function of the coefficients by this many errors.
_LARGE_SHIFT = 2
#: Each of its rows must be this many standard errors from the fit without the group.
_FAR = 2
#: This keeps I − H definite for a group that alone determines a coefficient.
_RIDGE = 1e-8
_LEVEL = ALPHA / 2


class _Group(NamedTuple):
    """Some of the candidates, with the test that chose them."""

    members: Positions
    p: float
    #: The number of groups that were tested alike.
    tries: int
    df: int


def masked_group(deletion: Deletion) -> Positions:
    """The entries of the most significant group that is off the others' fit and moves it."""
    estimate, none = deletion.estimate, np.empty(0, np.int64)
    least = min(_HIGH_LEVERAGE * estimate.rank / estimate.nobs, 0.3)
    entries = _candidates(deletion, least)
    high = int(np.count_nonzero(deletion.slope_leverage[entries] > least))
    largest = min(len(entries), _LARGEST_GROUP, estimate.df_resid // 5)
    if min(high, largest) < 2:
        return none
    basis = estimate.basis_rows(rows_of(estimate).positions()[entries], "a test")
    weights = precisions(estimate)
    if estimate.absorbed is not None:
        # The effects span a constant, which stands for them until the refit.
        constant = (estimate.nobs if weights is None else weights.sum()) ** -0.5
        basis = np.column_stack([basis, np.full(len(basis), constant)])
    if weights is not None:
        basis *= np.sqrt(weights[entries, None])
    hat = basis @ basis.T
    residuals = deletion.standardized[entries] * np.sqrt((1 - hat.diagonal()).clip(0))
    df = estimate.df_resid
    found = [
        _best_pair(hat[:high, :high], residuals, df),
        _best_neighbours(hat, residuals, df, high, largest),
    ]
    best = min(found, key=lambda each: each.p * each.tries)
    group = np.unique(entries[best.members])
    return group if best.p * best.tries < _LEVEL and _confirmed(deletion, group, best) else none


def _candidates(deletion: Deletion, least: float) -> Positions:
    """The entries of highest leverage, each as often as its frequency weight repeats it."""
    estimate, leverage = deletion.estimate, deletion.slope_leverage
    entries = np.flatnonzero(leverage > least)
    if len(entries) < _MOST_ROWS:
        entries = np.flatnonzero(leverage > least / _HIGH_LEVERAGE)
    entries = entries[~np.isnan(deletion.standardized[entries])]
    if len(entries) > _MOST_ROWS:
        entries = entries[np.argpartition(-leverage[entries], _MOST_ROWS)[:_MOST_ROWS]]
    entries = entries[np.argsort(-leverage[entries], kind="stable")]
    if (repeats := frequencies(estimate)) is not None:
        entries = np.repeat(entries, np.minimum(repeats[entries], _MOST_ROWS).astype(np.int64))
    return entries[:_MOST_ROWS]


def _best_pair(hat: Floats, residuals: Floats, df: int) -> _Group:
    """Test every pair. Its rows may lie on opposite sides and tilt the fit the same way."""
    i, j = np.triu_indices(len(hat), 1)
    left, cross = 1 + _RIDGE - hat.diagonal(), hat[i, j]
    determinants = np.maximum(left[i] * left[j] - cross * cross, _RIDGE)
    # The residuals from the fit without the pair are d = (I − H)⁻¹e, and the fit moves by √(d'Hd).
    first = (left[j] * residuals[i] + cross * residuals[j]) / determinants
    second = (left[i] * residuals[j] + cross * residuals[i]) / determinants
    drops = first * residuals[i] + second * residuals[j]
    p = _p_values(drops, first * first + second * second - drops, 2, df)
    best = p.argmin()
    return _Group(np.array([i[best], j[best]]), p[best], len(p), 2)


def _best_neighbours(hat: Floats, residuals: Floats, df: int, high: int, largest: int) -> _Group:
    """Test each of the first `high` rows with those near it, for a shift that they share."""
    own = hat.diagonal()[:high, None]
    squares = own + hat.diagonal() - 2 * hat[:high]
    groups = np.argsort(squares, axis=1, kind="stable")[:, :largest]
    near = np.take_along_axis(squares, groups[:, 1:], 1) < _NEAR**2 * own
    blocks = hat[groups[:, :, None], groups[:, None, :]].cumsum(axis=1).cumsum(axis=2)
    explained, sums = blocks.diagonal(0, 1, 2)[:, 1:], residuals[groups].cumsum(axis=1)[:, 1:]
    shifts = sums / np.maximum(np.arange(2, largest + 1) - explained, _RIDGE)
    p = _p_values(shifts * sums, shifts * shifts * explained, 1, df)
    p[~near] = 1
    row, last = np.unravel_index(p.argmin(), p.shape)
    return _Group(groups[row, : last + 2], p[row, last], max(int(near.sum()), 1), 1)


def _p_values(drops: Floats, moves: Floats, count: int, df: int) -> Floats:
    """The p-value of each drop in the residuals' squares, or 1 if the fit moves too little.

    `drops`, and the squared `moves` of the fitted values, are multiples of sigma².
    """
    variances = np.maximum(df - drops, 1e-12) / (df - count)
    p = special().fdtrc(count, df - count, drops.clip(0) / count / variances)
    return np.where(moves > _LARGE_SHIFT**2 * variances, p, 1.0)


def _confirmed(deletion: Deletion, group: Positions, test: _Group) -> bool:
    """Whether a real refit agrees, which counts any absorbed effects in."""
    estimate = deletion.estimate
    rest = without(estimate, group)
    if rest.rank < estimate.rank or not 0 < rest.df_resid < estimate.df_resid:
        return False
    if rest.perfect:
        return True
    gain = (estimate.residual_norm / rest.residual_norm) ** 2 - 1
    distances = np.abs(standardized_at(rest, rows_of(estimate).positions()[group]))
    p = f_test(gain * rest.df_resid / test.df, test.df, rest.df_resid).p
    return p * test.tries < _LEVEL and bool((distances > _FAR).all())
