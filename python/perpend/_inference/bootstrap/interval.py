"""The p-value of a bootstrap of one restriction at any null value, and the interval that follows.

A null value is given by the statistic t that the data have there. A draw's own statistic is then a
line in t over the root of a quadratic, so it is as extreme as t wherever a quartic is not negative.
The p-value is a step function that can change only at the roots of those quartics.
"""

import math
from collections.abc import Iterator

import numpy as np

from perpend._base.arrays import Floats

#: The draws that are worked on at once.
_BLOCK = 2**15
#: A rough search for a limit doubles t at most this often, and then halves its bracket.
_DOUBLINGS, _HALVINGS = 40, 5
#: Roots beyond this are at infinity.
_FARTHEST = 1e30


def quartics(numerators: Floats, squares: Floats, tie: float) -> Floats:
    """The coefficients of ``(n0 + n1 t)² - t² (q0 + 2 q1 t + q2 t²)``, in rising powers.

    Each draw has a column of `numerators` (n0, n1) and of `squares` (q0, q1, q2). A draw that is
    within the relative margin `tie` of t counts as a tie.
    """
    (n0, n1), (q0, q1, q2) = numerators, squares * (1 - 2 * tie)
    # A draw that gives all clusters one weight ties at every t. Its n0, q1 and q2 are rounding
    # errors, which would break the tie at a small or a large t.
    n0 = np.where(n0 * n0 > tie * tie * q0, n0, 0.0)
    q1, q2 = np.where(q2 > tie * tie * q0, [q1, q2], 0.0)
    return np.array([n0 * n0, 2 * n0 * n1, n1 * n1 - q0, -2 * q1, -q2])


def count_extreme(polynomials: Floats, t: float) -> int:
    """The number of draws that are at least as extreme as t."""
    t = min(max(t, -_FARTHEST), _FARTHEST)
    return sum(int(np.count_nonzero(_at(block, t) >= 0)) for block in _blocks(polynomials))


def outermost_accepted(polynomials: Floats, level: float, sign: int) -> float:
    """The farthest t of this sign whose p-value exceeds ``1 - level``. It may be infinite."""
    draws = polynomials.shape[1]
    # The rounding of 1 - level must not decide whether a p-value equal to it rejects.
    needed = min(math.floor(round((1 - level) * draws, 6)) + 1, draws)
    start = _accepted_near_limit(polynomials, needed, sign)
    mirror = float(sign) ** np.arange(5)[:, None]
    found = [_steps(_shifted(block * mirror, start)) for block in _blocks(polynomials)]
    places, steps = np.concatenate(found, axis=1)
    # From infinity inwards. Where steps coincide, gains come first, since ties count.
    order = np.lexsort((-steps, -places))
    reached = places[order][np.cumsum(steps[order]) >= needed]
    return sign * (start + (float(reached[0]) if len(reached) else 0.0))


def _accepted_near_limit(polynomials: Floats, needed: int, sign: int) -> float:
    """The size of a t that the test accepts. Few draws are extreme beyond it."""
    accepted, trial = 0.0, 2.0
    for _ in range(_DOUBLINGS):
        if count_extreme(polynomials, sign * trial) < needed:
            break
        accepted, trial = trial, 2 * trial
    step = trial - accepted
    for _ in range(_HALVINGS):
        step /= 2
        if count_extreme(polynomials, sign * (accepted + step)) >= needed:
            accepted += step
    return accepted


def _steps(polynomials: Floats) -> Floats:
    """Positive places, and the change in the count of extreme draws on passing each downwards."""
    # A polynomial with no positive coefficient stays negative.
    polynomials = polynomials[:, (polynomials[0] >= 0) | (polynomials > 0).any(axis=0)]
    count = polynomials.shape[1]
    # The companion matrix is that of the reciprocal, since the leading coefficient can be 0.
    least = np.finfo(float).eps * np.abs(polynomials).max(axis=0) + np.finfo(float).tiny
    constant = np.where(np.abs(polynomials[0]) > least, polynomials[0], least)
    companion = np.tile(np.eye(4, k=-1), (count, 1, 1))
    companion[:, 0] = (polynomials[1:] / -constant).T
    reciprocals = np.linalg.eigvals(companion).real.T
    roots = 1 / np.sort(np.maximum(reciprocals, 1 / _FARTHEST), axis=0)
    # The signs between roots are evaluated, so a complex or spurious root makes no step.
    lower = np.vstack([roots, np.zeros(count)])
    upper = np.vstack([np.full(count, math.inf), roots])
    extreme = _at(polynomials, np.minimum((lower + upper) / 2, 2 * lower + 1)) >= 0
    steps = np.diff(extreme.astype(float), axis=0, prepend=0.0)
    return np.array([upper[steps != 0], steps[steps != 0]])


def _shifted(polynomials: Floats, origin: float) -> Floats:
    """The same polynomials in the distance from `origin`."""
    shift = [[math.comb(j, i) * origin ** max(j - i, 0) for j in range(5)] for i in range(5)]
    shifted: Floats = np.array(shift) @ polynomials
    return shifted


def _at(polynomials: Floats, t: float | Floats) -> Floats:
    values: Floats = polynomials[4]
    for coefficient in polynomials[3::-1]:
        values = values * t + coefficient
    return values


def _blocks(polynomials: Floats) -> Iterator[Floats]:
    return (polynomials[:, at : at + _BLOCK] for at in range(0, polynomials.shape[1], _BLOCK))
