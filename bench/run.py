"""Times every public call beside its fastest peer, and prints the worst ratio first.

Usage: python bench/run.py [--seed 0] [suite ...]
"""

import argparse
import importlib
import platform
import sys
import warnings
from pathlib import Path

from harness import HEADER, Result
from perpend import _core

SUITES = sorted(path.stem for path in (Path(__file__).parent / "suites").glob("[!_]*.py"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="suite", help=f"from {', '.join(SUITES)}")
    parser.add_argument("--seed", type=int, default=0, help="draws the data and the odd shapes")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    results: list[Result] = []
    for suite in arguments.suites or SUITES:
        for result in importlib.import_module(f"suites.{suite}").measure(arguments.seed):
            print(result.row(), file=sys.stderr, flush=True)
            results.append(result)
    print(
        f"\n{platform.machine()}, {_core.instruction_set()}, {_core.default_threads()} threads, "
        f"seed {arguments.seed}\n\n{HEADER}"
    )
    for result in sorted(results, key=lambda result: result.ratio / result.target):
        print(result.row())


if __name__ == "__main__":
    main()
