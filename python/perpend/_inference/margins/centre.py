"""The weighted means of the fitted rows, through which a fit with absorbed effects passes."""

from typing import NamedTuple

import numpy as np

from perpend._base.arrays import Flags, Floats
from perpend._engine.rows import MemoryRows
from perpend._inference.estimate import Estimate
from perpend._inference.margins.rows import CountedChunk, fold_counted


class Centre(NamedTuple):
    """The total weight of some rows, and the means of their columns and of their response."""

    weight: float
    columns: Floats
    response: float

    def merge(self, other: "Centre") -> "Centre":
        """The centre of both sets of rows."""
        if not self.weight:
            return other
        share = other.weight / (self.weight + other.weight)
        return Centre(
            self.weight + other.weight,
            self.columns + share * (other.columns - self.columns),
            self.response + share * (other.response - self.response),
        )


def centre_of(estimate: Estimate, purpose: str) -> Centre:
    """Read the rows, in memory or chunk by chunk, for their centre."""
    return fold_counted(estimate, _centre_of_chunk, Centre.merge, purpose)


def _centre_of_chunk(chunk: CountedChunk) -> Centre:
    rows = chunk.rows
    if not chunk.n_rows:
        return Centre(0.0, np.zeros(len(rows.encoding.names)), 0.0)
    weights = rows.weights()
    total = rows.n_used if weights is None else weights.sum()
    return Centre(float(total), column_means(rows)[0], float(_shares(rows) @ rows.response()))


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
