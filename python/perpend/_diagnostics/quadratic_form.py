"""The distribution of a weighted sum of squared standard normal numbers."""

import math

import numpy as np

from perpend._base.arrays import Floats

_STEP = 1 / 32
#: The integral stops once the integrand has fallen by e to this power, which leaves out 1e-15.
_DECAY = 36
#: Every vertical line gives the same integral, so it may miss the saddle by this many widths.
_NEAR_SADDLE = 1e-2
_MOST_STEPS = 60


def chance_of_negative(weights: Floats) -> float:
    """P(Σ weights · z² < 0), with small relative error however far into the tail.

    The moment generating function M is inverted along the vertical line through the saddle point
    of M(s) / s, where the integrand hardly oscillates. With t = width · sinh v, the trapezoid rule
    converges geometrically.
    """
    least = weights.min()
    if least >= 0 or weights.max() <= 0:
        return float(least < 0)
    weights = weights / (-2 * least)
    saddle, tilted, width = _saddle_point(weights)
    # Any m of the weights bound the integrand by (2 t w)^(-m/2), where w is the least of them.
    largest = np.sort(np.abs(tilted))[::-1]
    with np.errstate(divide="ignore"):
        upper_limit = np.min(np.exp(2 * _DECAY / np.arange(1, len(largest) + 1)) / (2 * largest))
    nodes = np.arange(0, min(math.asinh(upper_limit / width), _DECAY), _STEP)
    t = width * np.sinh(nodes)
    slopes = 2 * np.outer(t, tilted)
    log_sizes = -np.log1p(-2 * saddle * weights).sum() / 2 - np.log1p(slopes**2).sum(axis=1) / 4
    with np.errstate(under="ignore"):
        mgf = np.exp(log_sizes + 0.5j * np.arctan(slopes).sum(axis=1))
        heights = (mgf / -(saddle + 1j * t)).real * np.cosh(nodes)
    return min(max(float(heights.sum() - heights[0] / 2) * width * _STEP / math.pi, 0.0), 1.0)


def _saddle_point(weights: Floats) -> tuple[float, Floats, float]:
    """The saddle in (−1, 0) by Newton's method, with the tilted weights and the peak's width."""
    low, high, guess = -1.0, 0.0, -0.5
    for _ in range(_MOST_STEPS):
        saddle = guess
        tilted = weights / (1 - 2 * saddle * weights)
        slope, width = tilted.sum() - 1 / saddle, 1 / math.sqrt(2 * (tilted @ tilted) + saddle**-2)
        if abs(slope) * width <= _NEAR_SADDLE:
            break
        low, high = (low, saddle) if slope > 0 else (saddle, high)
        if not low < (guess := saddle - slope * width**2) < high:
            guess = (low + high) / 2
    return saddle, tilted, width
