"""Judges many random problems against exact arithmetic, and lists those that break the promise.

Usage: python bench/campaign.py [--cases 100000] [--first 0] [--tall]
"""

import argparse
import multiprocessing
import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "python"))
from support.random_cases import judge


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=100_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--tall", action="store_true", help="repeat rows to a million cells")
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.cases)
    declined, broken, least = 0, 0, [15.0, 15.0]
    with multiprocessing.Pool() as pool:
        results = pool.imap(partial(judge, tall=arguments.tall), seeds, chunksize=50)
        for seed, found in zip(seeds, results, strict=True):
            if found is None:
                declined += 1
                print(f"seed {seed}: said that it falls short", flush=True)
            elif found[0] < 14 or found[1] < 11:
                broken += 1
                print(f"seed {seed}: {found[0]:.1f} and {found[1]:.1f} digits", flush=True)
            else:
                least = [min(pair) for pair in zip(least, found, strict=True)]
    print(
        f"{len(seeds):,} cases: {broken} broke the promise, and {declined} said that they fall "
        f"short. The rest had at least {least[0]:.1f} and {least[1]:.1f} digits."
    )
    return 1 if broken else 0


if __name__ == "__main__":
    sys.exit(main())
