"""The weighted means of the fitted rows, through which a fit with absorbed effects passes."""

import numpy as np

from perpend._base.arrays import Flags, Floats
from perpend._engine.rows import MemoryRows


def column_means(rows: MemoryRows) -> tuple[Floats, Flags]:
    """The weighted column means, exact for a constant column, and whether each column varies."""
    shares = _shares(rows)
    heaviest = int(shares.argmax())
    origin = rows.design(rows.positions(slice(heaviest, heaviest + 1)))[0]
    offsets, varies = np.zeros(len(origin)), np.zeros(len(origin), bool)
    for part, design in rows.chunks():
        deviations = design - origin
        offsets += shares[part] @ deviations
        varies |= deviations.any(axis=0)
    return origin + offsets, varies


def _shares(rows: MemoryRows) -> Floats:
    """The weights, scaled to add up to 1."""
    weights = rows.weights()
    shares: Floats = np.ones(rows.n_used) if weights is None else weights / weights.max()
    shares /= shares.sum()
    return shares
