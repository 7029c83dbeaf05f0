"""Labels with many levels, and problems on them whose exact answer is known at any size.

Each family takes a number of rows and a generator, and gives an integer vector for each set.
"""

from typing import NamedTuple

import numpy as np

YEARS = 10


def _worker_years(rows):
    workers = rows // YEARS
    return np.repeat(np.arange(workers), YEARS), np.tile(np.arange(YEARS), workers)


def one_way(rows, rng):
    """Scattered groups of about 20 rows."""
    return {"unit": rng.integers(0, max(rows // 20, 2), rows)}


def unit_time(rows, rng):
    """Units over 40 periods, with a fifth of the cells empty."""
    cells = np.sort(rng.choice(rows * 5 // 4, rows, replace=False))
    return {"unit": cells // 40, "period": cells % 40}


def mixed(rows, rng):
    """Workers who draw a new firm each year, so that the graph is well connected."""
    worker, year = _worker_years(rows)
    return {"worker": worker, "firm": rng.integers(0, max(rows // 230, 2), len(year)), "year": year}


def ring(rows, rng):
    """Workers who step to the next firm each year, so that the graph is long and thin."""
    worker, year = _worker_years(rows)
    return {"worker": worker, "firm": np.arange(len(year)) % max(rows // 230, 2), "year": year}


def movers(rows, rng):
    """Workers who seldom move, and mostly not far, among firms of very uneven size."""
    worker, year = _worker_years(rows)
    workers = rows // YEARS
    edges = np.cumsum(rng.pareto(1.5, max(workers // 10, 2)) + 1)
    edges /= edges[-1]
    moves = rng.random((workers, YEARS)) < 0.05
    reach = np.where(rng.random(moves.shape) < 0.01, 1, 30 / len(edges))
    place = rng.random((workers, 1)) + np.cumsum(moves * reach * rng.normal(size=moves.shape), 1)
    return {"worker": worker, "firm": np.searchsorted(edges, place.ravel() % 1), "year": year}


def islands(rows, rng):
    """Pupils and teachers in schools that share nobody, so that there are many components."""
    pupil = rng.integers(0, max(rows // 8, 2), rows)
    return {"pupil": pupil, "teacher": pupil // 300 * 15 + rng.integers(0, 15, rows)}


def trade(rows, rng):
    """Three large sets, with more redundant levels than components."""
    countries = int((rows / 15) ** 0.5) + 2
    cells = np.sort(rng.choice(countries**2 * 20, rows, replace=False))
    pair, year = np.divmod(cells, 20)
    exporter, importer = np.divmod(pair, countries)
    return {
        "pair": pair,
        "exporter_year": exporter * 20 + year,
        "importer_year": importer * 20 + year,
    }


def ratings(rows, rng):
    """Buyers and items in no order, both with a few giants and many that occur once."""
    counts = {"buyer": max(rows // 10, 2), "item": max(rows // 50, 2)}
    return {name: (n * rng.random(rows) ** 3).astype(np.int64) for name, n in counts.items()}


def chain(rows, rng):
    """One path through all the levels: the worst-conditioned graph of its size."""
    steps = np.arange(rows)
    return {"worker": steps // 2, "firm": rng.permutation(rows // 2 + 1)[(steps + 1) // 2]}


def clumps(rows, rng):
    """Two well-connected halves that a single row joins."""
    workers, firms = max(rows // 20, 2), max(rows // 100, 2)
    half = np.arange(rows) % 2
    worker = rng.integers(0, workers, rows) + half * workers
    firm = rng.integers(0, firms, rows) + half * firms
    firm[0] = firm[1]
    return {"worker": worker, "firm": firm}


USUAL = {
    family.__name__: family
    for family in (one_way, unit_time, mixed, ring, movers, islands, trade, ratings)
}
FAMILIES = USUAL | {"chain": chain, "clumps": clumps}


def formula(labels, slopes):
    return f"y ~ {' + '.join(f'x{j}' for j in range(slopes))} | {' + '.join(labels)}"


def _effects(codes, rng):
    """An effect for each row. Half of it drifts with the label, as when workers sort into firms."""
    count = codes.max() + 1
    drift = np.sin(np.arange(count) * (2 * np.pi / count) + rng.uniform(0, 6))
    return (drift + rng.normal(size=count))[codes]


def ordinary(labels, slopes, rng):
    """A table with the labels, `y`, and `x0`, `x1`, ... that are correlated with the effects."""

    def column():
        effects = sum(_effects(codes, rng) for codes in labels.values())
        return effects + rng.normal(size=len(effects))

    xs = {f"x{j}": column() for j in range(slopes)}
    return labels | xs | {"y": sum(xs.values()) + column()}


class Planted(NamedTuple):
    """A table, and what the effects leave of its predictors and its response."""

    table: dict
    X: np.ndarray
    y: np.ndarray


def planted(labels, slopes, rng, strength=100):
    """Whole numbers on two copies of each row of labels, with effects `strength` times the rest.

    The within parts are opposite in the two copies, and so exactly orthogonal to every effect
    under any weights that the copies share.
    """
    rows = len(next(iter(labels.values())))

    def within():
        half = np.round(rng.normal(size=rows) * 1024)
        return np.column_stack([half, -half]).ravel()

    def between():
        parts = (np.round(_effects(codes, rng) * 1024 * strength) for codes in labels.values())
        return np.repeat(sum(parts), 2)

    X = np.column_stack([within() for _ in range(slopes)])
    y = X @ rng.integers(1, 4, slopes) + within()
    table = {name: np.repeat(codes, 2) for name, codes in labels.items()}
    table |= {f"x{j}": X[:, j] + between() for j in range(slopes)}
    return Planted(table | {"y": y + between()}, X, y)
