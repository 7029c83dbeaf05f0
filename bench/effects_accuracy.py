"""Digits of absorbed fits against exact arithmetic: the worst over seeds, for each graph.

Usage: python bench/effects_accuracy.py [--seeds 3] [--rows 20000]
"""

import argparse
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "python"))
from support.panels import FAMILIES
from support.planted_digits import planted_digits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rows", type=int, default=20_000, help="each is used twice")
    arguments = parser.parse_args()
    print("| Graph | Slopes | Errors | Robust errors | Residuals |\n|---|--:|--:|--:|--:|")
    for family in FAMILIES:
        found = [
            planted_digits(family, arguments.rows, seed, awkward=awkward)
            for seed in range(arguments.seeds)
            for awkward in (False, True)
        ]
        worst = " | ".join(f"{digits:.1f}" for digits in np.min(found, axis=0))
        print(f"| `{family}` | {worst} |", flush=True)


if __name__ == "__main__":
    main()
