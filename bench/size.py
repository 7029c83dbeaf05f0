"""How often each clustered 5% test rejects a true null, and whether the summary warned.

A run fits `y ~ treated + x`, where random whole clusters are treated and nothing has an effect.
The exit status is 1 if CR1 rejects over 10% in a design where the summary's note did not cover it.

Usage: python bench/size.py [--runs 2000] [--seed 0]
"""

import argparse
import functools
import math
import multiprocessing
import os
import sys
from typing import NamedTuple

# Each process has a core to itself, and BLAS reads this when it loads.
os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np

import perpend

METHODS = ("CR1", "CR2", "CR3", "bootstrap")
ALPHA, TOO_OFTEN = 0.05, 0.10
MEAN_SIZE = 20
#: The share of the variance, of x and of the noise, that is common to a cluster.
COMMON_SHARE = 0.3
DRAWS = 399


class Design(NamedTuple):
    clusters: int
    uneven: bool
    treated: int

    def sizes(self) -> np.ndarray:
        """Uneven sizes are inversely proportional to their rank, as those of cities are."""
        shares = 1 / np.arange(1, self.clusters + 1) if self.uneven else np.ones(self.clusters)
        return np.round(MEAN_SIZE * shares / shares.mean()).astype(int)


DESIGNS = [
    Design(clusters, uneven, treated)
    for clusters in (5, 10, 20, 50)
    for uneven in (False, True)
    for treated in sorted({1, min(3, clusters // 2), clusters // 2})
]


def run(design: Design, rng: np.random.Generator) -> list[float]:
    """The p-value of each method, and then whether the summary has the note."""
    cluster = np.repeat(np.arange(design.clusters), design.sizes())
    common = rng.standard_normal((2, design.clusters))[:, cluster]
    own = rng.standard_normal(common.shape)
    x, y = math.sqrt(COMMON_SHARE) * common + math.sqrt(1 - COMMON_SHARE) * own
    treated = rng.permutation(design.clusters)[cluster] < design.treated
    X, names = np.column_stack([treated, x]), ["treated", "x"]
    fit = perpend.ols(X, y, names=names, cov=perpend.Cluster(cluster))
    others = [fit.with_cov(perpend.Cluster(cluster, kind=kind)) for kind in ("CR2", "CR3")]
    notes = fit.to_dict()["summary"]["notes"]
    return [
        *(each["treated"].p for each in (fit, *others)),
        fit.bootstrap("treated = 0", draws=DRAWS, seed=rng).p,
        any("'treated'" in note and "CR2" in note for note in notes),
    ]


def simulate(runs: int, seed: int, design: Design) -> np.ndarray:
    rng = np.random.default_rng([seed, *design])
    return np.array([run(design, rng) for _ in range(runs)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000, help="for each design")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print(f"| Clusters | Sizes | Treated | {' | '.join(METHODS)} | Note |")
    print("|--:|---|--:|" + "--:|" * (len(METHODS) + 1))
    excessive, uncovered = 0, []
    with multiprocessing.Pool(min(len(DESIGNS), os.cpu_count() or 1)) as pool:
        found = pool.imap(functools.partial(simulate, arguments.runs, arguments.seed), DESIGNS)
        for design, results in zip(DESIGNS, found, strict=True):
            p, noted = results[:, :-1], results[:, -1]
            rates = (p <= ALPHA).mean(axis=0)
            cells = np.where(np.isnan(p).all(axis=0), "NaN", [f"{100 * r:.1f}" for r in rates])
            sizes = "uneven" if design.uneven else "even"
            row = [design.clusters, sizes, design.treated, *cells, f"{100 * noted.mean():.0f}"]
            print("| " + " | ".join(map(str, row)) + " |", flush=True)
            if rates[0] > TOO_OFTEN:
                excessive += 1
                if not noted.all() or abs(rates[1] - ALPHA) >= rates[0] - ALPHA:
                    uncovered.append(design)
    covered = excessive - len(uncovered)
    print(
        f"\nCR1 rejects over {TOO_OFTEN:.0%} in {excessive} designs. In {covered} "
        f"of them the summary named CR2 in every run, and CR2 came closer to {ALPHA:.0%}."
    )
    if uncovered:
        sys.exit(f"Not covered: {uncovered}")


if __name__ == "__main__":
    main()
