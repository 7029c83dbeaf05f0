"""The work of a pass on one chunk, and how the results of two stretches of rows merge."""

from collections import Counter
from typing import NamedTuple

from perpend import _core
from perpend._engine.chunk_reader import Reading
from perpend._sources.chunks import Piece


class Counts(NamedTuple):
    """How many rows there are, how many are complete, and how many lack each variable."""

    n_rows: int
    n_used: int
    dropped: Counter[str]


class Outcome(NamedTuple):
    """A pass over some chunks."""

    partial: _core.Partial
    counts: Counts


class PassStep(NamedTuple):
    """With `sign`, the result has a fingerprint even if the core takes none in this pass."""

    reading: Reading
    request: _core.Pass
    model: _core.ScaledModel
    sign: bool = False

    def run(self, piece: Piece) -> Outcome:
        """Run the pass on a chunk."""
        rows = self.reading.rows(piece)
        partial = rows.run(self.request, self.model)
        if self.sign:
            partial = partial.replace(fingerprint=rows.fingerprint())
        counts = Counts(rows.observations.n_rows, rows.n_used, Counter(dict(rows.dropped)))
        return Outcome(partial, counts)

    def sample(self, piece: Piece) -> _core.Partial | None:
        """The result on a chunk, if that met a row of positive weight."""
        partial = self.run(piece).partial
        return partial if partial.weight_totals.num_rows else None

    def merge(self, earlier: Outcome, later: Outcome) -> Outcome:
        """The pass over both stretches."""
        first, second = earlier.counts, later.counts
        return Outcome(
            _core.merge(self.request, earlier.partial, later.partial),
            Counts(
                first.n_rows + second.n_rows,
                first.n_used + second.n_used,
                first.dropped + second.dropped,
            ),
        )
