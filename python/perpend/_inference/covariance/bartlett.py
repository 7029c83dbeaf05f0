"""Sums of lagged products under Bartlett's kernel, which HAC and Driscoll-Kraay share."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from perpend._base.arrays import Floats, Positions
from perpend._base.checks import whole_number
from perpend._base.wording import counted
from perpend._engine import linalg
from perpend._inference.covariance.sandwich import GRAM_RANGE, gram_factor

MAX_LAGS = 10_000
#: An axis is scaled as if it had at least this share of the largest one's size. The products of an
#: axis of no variance are rounding errors, which at full size would make the sum indefinite.
_LEAST_UNIT = 2.0**-23


def check_lags(lags: int | None) -> None:
    """Refuse a number of lags that is out of range."""
    if lags is not None:
        whole_number("lags", lags, 0, MAX_LAGS)


def chosen_lags(lags: int | None, n_periods: int) -> int:
    """The lags that were asked for, or else those of Newey and West's rule (1994)."""
    return math.floor(4 * (n_periods / 100) ** (2 / 9)) if lags is None else int(lags)


def accurate_factor(gram: Floats, rotated_gram: Callable[[Floats], Floats]) -> Floats:
    """F for which F'F is the sum `gram`. `rotated_gram` sums it again along other axes."""
    factor, spread = gram_factor(gram)
    if spread <= GRAM_RANGE:
        return factor
    # Summed along its eigenvectors, the matrix keeps its small variances apart from large ones.
    axes = np.linalg.eigh(gram).eigenvectors
    gram = rotated_gram(axes)
    sizes = np.sqrt(np.abs(gram.diagonal()))
    units = np.maximum(sizes, _LEAST_UNIT * sizes.max() or 1.0)
    factor = gram_factor(gram / units / units[:, None])[0]
    refined: Floats = factor * np.where(sizes > 0, units, 0.0) @ axes.T
    return refined


class ScoreSeries(NamedTuple):
    """Some rows of a matrix of scores, in time order."""

    rows: Positions
    #: The time from each row to the next. All steps beyond `lags` are equivalent.
    steps: Positions
    lags: int

    def factor(self, scores: Floats, threads: int) -> Floats:
        """F for which F'F sums the products of the scores that are up to `lags` apart."""
        times = np.zeros(len(self.rows), np.int64)
        np.cumsum(self.steps, out=times[1:])

        def gram(values: Floats) -> Floats:
            half = linalg.lagged_products(values.T, self.rows, times, self.lags, threads)
            return half + half.T

        return accurate_factor(gram(scores), lambda axes: gram(scores @ axes))

    def describe(self, time: str) -> str:
        """The lags, as the summary states them."""
        text = f"{counted(self.lags, 'lag')} of {time}"
        if self.lags and len(self.steps) and self.steps.min() > self.lags:
            return f"{text}, though no two times are that close"
        return text
