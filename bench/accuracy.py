"""Digits against the exact solution: the worst over seeds, for each hard family and method.

Usage: python bench/accuracy.py [--seeds 20] [--rows 2000]
"""

import argparse
import sys
import warnings
from pathlib import Path

import numpy as np

import perpend

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "python"))
from support import hard_cases
from support.exact import digits, exact_fit

METHODS = ("auto", "qr", "svd")


def worst_digits(family: str, seeds: int, rows: int) -> np.ndarray:
    worst = np.full((len(METHODS), 3), 15.0)
    for seed in range(seeds):
        case = hard_cases.make(family, seed, rows)
        truth = exact_fit(case.X, case.y, case.weights)
        for method, row in zip(METHODS, worst, strict=True):
            options = {"weights": case.weights, "method": method}
            design = case.X[:, 1:] if case.intercept else case.X
            fit = perpend.ols(design, case.y, intercept=case.intercept, **options)
            bare = perpend.solve(case.X, case.y, **options)
            found = [(bare.coef, truth.coef), (fit.coef, truth.coef), (fit.se, truth.stderr)]
            np.minimum(row, [digits(*pair) for pair in found], out=row)
    return worst


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--rows", type=int, default=2000)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", perpend.CollinearityWarning)
    print(f"{'solve, ols, se':18}", *(f"{method:>16}" for method in METHODS))
    for family in hard_cases.FULL_RANK:
        worst = worst_digits(family, arguments.seeds, arguments.rows)
        print(f"{family:18}", *(" ".join(f"{d:4.1f}" for d in row).rjust(16) for row in worst))


if __name__ == "__main__":
    main()
