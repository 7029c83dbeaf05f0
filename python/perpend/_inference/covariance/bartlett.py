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
        return accurate_factor(
            self._gram(scores, threads), lambda axes: self._gram(scores @ axes, threads)
        )

    def gram_in_runs(
        self, scores_at: Callable[[Positions], Floats], length: int, threads: int
    ) -> Floats:
        """The same sum of products, from the scores of about `length` rows at a time."""
        length, total = max(length, 8 * self.lags), np.zeros(())
        for start in range(0, len(self.rows), length):
            # A run takes in the rows that a lag can reach, but not their products with each other.
            first = max(start - self.lags, 0)
            scores = scores_at(self.rows[first : start + length])
            for count, sign in (len(scores), 1), (start - first, -1):
                if count:
                    run = ScoreSeries(np.arange(count), self.steps[first:][: count - 1], self.lags)
                    total = total + sign * run._gram(scores, threads)
            del scores
        return total

    def _gram(self, scores: Floats, threads: int) -> Floats:
        times = np.zeros(len(self.rows), np.int64)
        np.cumsum(self.steps, out=times[1:])
        half = linalg.lagged_products(scores.T, self.rows, times, self.lags, threads)
        return half + half.T

    def describe(self, time: str) -> str:
        """The lags, as the summary states them."""
        text = f"{counted(self.lags, 'lag')} of {time}"
        if self.lags and len(self.steps) and self.steps.min() > self.lags:
            return f"{text}, though no two times are that close"
        return text
