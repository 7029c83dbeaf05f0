"""The rows from which a formula learns its levels and the state of its transforms."""

from typing import NamedTuple

import numpy as np

from perpend._base.arrays import Floats, Numbers, Positions


class CountedRows(NamedTuple):
    """The complete rows that count: weight 0 removes a row, and a frequency repeats it."""

    #: Their positions in the input, and among the complete rows. None stands for all.
    positions: Positions | None
    among_used: Positions | None = None
    #: How often each of them occurred, or None for once.
    repeats: Floats | None = None

    @classmethod
    def of(cls, used: Positions | None, weights: Numbers | None, frequency: bool) -> "CountedRows":
        """Count the `used` rows. Bad weights count as 1 here, since the fit will refuse them."""
        if weights is None:
            return cls(used)
        own = weights if used is None else weights[used]
        least = own.min(initial=1)
        if not least >= 0 or (frequency and own.max(initial=1) == np.inf):
            return cls(used)
        repeats = np.asarray(own, np.float64) if frequency else None
        if least > 0:
            return cls(used, None, repeats)
        kept = np.flatnonzero(own)
        positions = kept if used is None else used[kept]
        return cls(positions, kept, None if repeats is None else repeats[kept])

    @property
    def is_plain(self) -> bool:
        """Whether every complete row counts once."""
        return self.among_used is None and self.repeats is None
