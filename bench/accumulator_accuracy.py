"""An Accumulator's fewest correct digits on each hard family, and how often it warns.

Usage: python bench/accumulator_accuracy.py
"""

import itertools
import sys
import warnings
from pathlib import Path

import numpy as np

import perpend

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "python"))
from support import hard_cases
from support.exact import digits, exact_fit

SEEDS = range(5)
ROWS_AND_CHUNKS = [(45, 7), (300, 1), (2000, 137), (2000, 2000)]


def trial(family: str, seed: int, rows: int, step: int) -> tuple[float, float, bool]:
    case = hard_cases.make(family, seed, rows)
    accumulator = perpend.Accumulator(case.intercept)
    for start in range(0, rows, step):
        part = slice(start, start + step)
        weights = None if case.weights is None else case.weights[part]
        accumulator.update(case.X[part, int(case.intercept) :], case.y[part], weights)
    with warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("always")
        fit = accumulator.fit()
    warned = any(each.category is perpend.AccuracyWarning for each in given)
    truth = exact_fit(case.X, case.y, case.weights)
    return digits(fit.coef, truth.coef), digits(fit.se, truth.stderr), warned


if __name__ == "__main__":
    print(f"{'':18} coef   se  warned")
    for family in hard_cases.FULL_RANK:
        runs = itertools.product(SEEDS, ROWS_AND_CHUNKS)
        coef, se, warned = np.array([trial(family, seed, *sizes) for seed, sizes in runs]).T
        print(f"{family:18} {coef.min():4.1f} {se.min():4.1f}  {warned.sum():.0f} of {len(warned)}")
