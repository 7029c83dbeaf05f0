"""The labels of absorbed effects at some rows, without the other columns."""

from typing import NamedTuple

import numpy as np

from perpend import _core
from perpend._base.arrays import Floats, Numbers, Positions
from perpend._data.effect_levels import EffectColumn
from perpend._engine.settings import Settings, core_options


class Cells(NamedTuple):
    """The rows themselves or, for rows read in chunks, their distinct labels and slopes."""

    length: int
    sets: tuple[EffectColumn, ...]
    weights: Numbers | None
    #: The positions that count, or None for all.
    used: Positions | None

    @property
    def n_used(self) -> int:
        """The number of cells that count."""
        return self.length if self.used is None else len(self.used)

    def view(self, responses: Floats | None = None) -> _core.Data:
        """The core's view of the used cells."""
        length, sets, weights, used = self
        return _core.view(length, (), responses, weights, False, False, used, None, sets)

    def take(self, values: Numbers) -> Numbers:
        """The entries of the used cells, from an array with an entry for each position."""
        return values if self.used is None else values[self.used]

    def at(self, positions: Positions) -> "Cells":
        """Copies of the cells at some positions, all of which count."""
        sets = tuple(each.take(positions) for each in self.sets)
        weights = None if self.weights is None else self.weights[positions]
        return Cells(len(positions), sets, weights, None)

    def rank(self, threads: int) -> int:
        """The rank of the effects. With over two sets it may be an upper bound."""
        return _core.rank_of_effects(self.view(), threads)

    def project(self, columns: Floats, threads: int) -> Floats:
        """The weighted fit of the effects alone to each column of a matrix over the used cells."""
        if self.used is not None:
            given, columns = columns, np.zeros((self.length, columns.shape[1]))
            columns[self.used] = given
        data = self.view(columns)
        result = _core.solve(data, core_options(Settings(inference=False)), threads)
        return _core.evaluate(result.model, data, "fitted", threads)
