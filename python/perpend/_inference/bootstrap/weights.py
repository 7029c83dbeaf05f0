"""The random weights by which a wild bootstrap multiplies each cluster's residuals."""

from collections.abc import Iterator

import numpy as np

from perpend._base.arrays import Floats

_RADEMACHER = np.array([1.0, -1.0])
_WEBB = np.outer(_RADEMACHER, np.sqrt([0.5, 1.0, 1.5])).ravel()
#: Fewer clusters have too few patterns of signs for a p-value, and get Webb's six points.
_LEAST_FOR_SIGNS = 10


class WildWeights:
    """Every pattern of weights once, if there are at most `draws`, and otherwise random ones."""

    def __init__(self, clusters: int, draws: int, random: "np.random.Generator") -> None:
        self._clusters, self._random = clusters, random
        self._points = _WEBB if clusters < _LEAST_FOR_SIGNS else _RADEMACHER
        patterns = len(self._points) ** min(clusters, draws.bit_length())
        self._exhaustive = patterns <= draws
        self.draws: int = min(patterns, draws)

    def blocks(self, width: int) -> Iterator[Floats]:
        """Yield a row for each draw, `width` at a time. The draws do not depend on `width`."""
        for start in range(0, self.draws, width):
            yield self._block(start, min(width, self.draws - start))

    def _block(self, start: int, count: int) -> Floats:
        base, clusters = len(self._points), self._clusters
        if self._exhaustive:
            digits = np.arange(start, start + count)[:, None] // base ** np.arange(clusters) % base
            return self._points.take(digits)
        if self._points is _WEBB:
            return _WEBB.take(self._random.integers(base, size=(count, clusters)))
        words = self._random.integers(2**64, size=(count, -(-clusters // 64)), dtype=np.uint64)
        bits = np.unpackbits(words.astype("<u8").view(np.uint8), axis=1, count=clusters)
        return (1 - 2 * bits.view(np.int8)).astype(np.float64)
