"""Judges many random problems against exact arithmetic, and lists those that break the promise.

Usage: python bench/campaign.py [--seconds 25] [--first 0] [kind ...]
"""

import argparse
import sys
import time
from itertools import count
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "python"))
from support.campaign import KINDS


def run(name: str, first: int, seconds: float) -> int:
    """Print the failures and the totals of one kind, and return the number of failures."""
    kind, end = KINDS[name], time.process_time() + seconds
    declined, broken = 0, 0
    least: dict[str, float] = {}
    for seed in count(first):
        try:
            found = kind.judge(seed)
        except Exception as error:
            error.add_note(f"in {name}, seed {seed}")
            raise
        declined += found is None
        if found and (short := kind.shortfalls(found)):
            broken += 1
            print(f"  {name}, seed {seed}: {listed(short)}", flush=True)
        for measure, each in (found or {}).items():
            least[measure] = min(each, least.get(measure, each))
        if time.process_time() > end:
            break
    print(
        f"{name}: {seed + 1 - first:,} cases, {broken} broke the promise, {declined} said that "
        f"they fall short. Fewest digits: {listed(least)}",
        flush=True,
    )
    return broken


def listed(digits: dict[str, float]) -> str:
    return ", ".join(f"{measure} {each:.1f}" for measure, each in digits.items())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(KINDS), help=", ".join(KINDS))
    parser.add_argument("--seconds", type=float, default=25, help="of CPU time for each kind")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    arguments = parser.parse_args()
    if unknown := set(arguments.kinds) - set(KINDS):
        parser.error(f"no such kind: {', '.join(sorted(unknown))}")
    broken = sum(run(name, arguments.first, arguments.seconds) for name in arguments.kinds)
    return 1 if broken else 0


if __name__ == "__main__":
    sys.exit(main())
