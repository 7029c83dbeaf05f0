"""The degrees of freedom of CR2 (Pustejovsky and Tipton, J. Bus. Econ. Stat., 2018).

Under independent errors of equal variance, the covariance V of q orthonormal functions has mean I.
Its degrees of freedom are those of the Wishart matrix whose entries have the same total variance.

With x_g the adjusted pieces of the functions, let P_gh = x_g'(I − H)x_h, which is q × q. The
*moments* are the sums over g and h of P_gh[s, t] P_gh[u, v], and any variance of V follows.
"""

import math
from itertools import chain
from typing import Any

import numpy as np

from perpend._base.arrays import Flags, Floats
from perpend._base.frozen import lazy
from perpend._engine import linalg
from perpend._engine.clusters.rows import ClusterRows

#: With up to this many functions in all, their moments are kept and saved, and serve every test.
MAX_KEPT_FUNCTIONS = 20
#: The moments of a joint test may have this many functions, and take this many multiplications.
_MAX_JOINT_FUNCTIONS, _MAX_PRODUCTS = 64, 3e11
#: The widest matrix that the sum over coordinates may square, and the numbers in one block of work.
_MAX_WIDTH, _BLOCK_CELLS = 6000, 1 << 22
#: A cluster whose pieces grow by more than this when adjusted would cancel in that sum.
_MAX_INFLATION = 10


class Satterthwaite:
    """The degrees of freedom of functions in the span of some orthonormal `axes` of the basis."""

    def __init__(self, axes: Floats, rows: ClusterRows | None, kept: Floats | None = None) -> None:
        self.axes = axes
        self._rows = rows
        if rows is None:
            self.__dict__["kept"] = kept

    def __reduce__(self) -> tuple[Any, ...]:
        return Satterthwaite, (self.axes, self._rows if self.kept is None else None, self.kept)

    @lazy
    def kept(self) -> Floats | None:
        """The moments of all the axes, if those are few."""
        count = self.axes.shape[1]
        return self._moments(np.eye(count)) if count <= MAX_KEPT_FUNCTIONS else None

    @property
    def why_unknown(self) -> str:
        """Why a number of degrees of freedom can be NaN."""
        if self._rows is None and self.kept is None:
            return "its CR2 degrees of freedom need the fitted rows, which the model no longer has"
        return "its CR2 degrees of freedom would take too long for so many restrictions: use CR3"

    def separate(self, loadings: Floats) -> Floats:
        """The degrees of freedom of each function by itself."""
        loadings = loadings @ self.axes
        sizes = linalg.row_norms(loadings)
        units = loadings / np.where(sizes > 0, sizes, np.nan)[:, None]
        if (kept := self.kept) is None:
            return 1 / self._separate_moments(units)
        squares = kept.reshape(units.shape[1] ** 2, units.shape[1] ** 2)
        variances = np.empty(len(units))
        for part in _slices(len(units), _BLOCK_CELLS // (len(squares) + 1)):
            pairs = (units[part, :, None] * units[part, None]).reshape(len(units[part]), -1)
            variances[part] = ((pairs @ squares) * pairs).sum(axis=1)
        return 1 / np.where(variances > 0, variances, np.nan)

    def joint(self, directions: Floats) -> float:
        """The degrees of freedom of the covariance of orthonormal functions."""
        return self._of(directions @ self.axes)

    def _of(self, directions: Floats) -> float:
        if not directions.size or np.isnan(directions).any():
            return math.nan
        if (moments := self.kept) is not None:
            for _ in range(4):
                moments = np.tensordot(moments, directions, (0, 1))
        elif (moments := self._moments(directions)) is None:
            return math.nan
        count = len(directions)
        return count * (count + 1) / float(np.einsum("stts", moments) + np.einsum("sstt", moments))

    @lazy
    def _adjusted(self) -> Floats:
        """The functions along the axes at each row, as CR2 adjusts them."""
        assert self._rows is not None
        return self._rows.adjusted(self._rows.along(self.axes), 0.5)

    def _pieces(self, directions: Floats) -> tuple[Floats, Floats]:
        """The columns of the functions in some directions, and their adjusted pieces."""
        assert self._rows is not None
        return self._rows.along(self.axes @ directions.T), (directions @ self._adjusted.T).T

    def _separate_moments(self, units: Floats) -> Floats:
        """The one moment of each function. Many are taken at once, since that reads the rows."""
        rows, moments = self._rows, np.full(len(units), np.nan)
        if rows is None or not units.size:
            return moments
        # A function of norm 0 is all NaN, and without axes it has no entries.
        known = np.flatnonzero(np.isfinite(units).any(axis=1))
        for part in _slices(len(known), _BLOCK_CELLS // len(rows.residuals)):
            columns, pieces = self._pieces(units[known[part]])
            blocks = _slices(pieces.shape[1], _BLOCK_CELLS // (rows.count * rows.dimension + 1))
            each = chain.from_iterable(rows.coordinates_of_each(pieces[:, at]) for at in blocks)
            for j, coordinates in enumerate(each):
                found = _moments_of(rows, columns[:, j, None], pieces[:, j, None], [coordinates])
                moments[known[part][j]] = found.item()
        return moments

    def _moments(self, directions: Floats) -> Floats | None:
        rows, count = self._rows, len(directions)
        if rows is None or not count or count > _MAX_JOINT_FUNCTIONS:
            return None
        if _goes_by_pairs(rows, count):
            products = (rows.count * count) ** 2 * (count**2 + min(rows.dimension, 100))
        else:
            products = (rows.dimension * count) ** 2 * (rows.count + count**2)
        if count > 1 and products > _MAX_PRODUCTS:
            return None
        columns, pieces = self._pieces(directions)
        return _moments_of(rows, columns, pieces, rows.coordinates_of_each(pieces))


def _goes_by_pairs(rows: ClusterRows, count: int) -> bool:
    """Whether the moments of so many functions are best summed over all pairs of clusters."""
    return bool(rows.count <= rows.dimension or rows.dimension * count > _MAX_WIDTH)


def _moments_of(
    rows: ClusterRows, columns: Floats, pieces: Floats, coordinates: list[Any]
) -> Floats:
    """The moments of some functions, from their columns and their adjusted pieces."""
    count = len(coordinates)
    own, squares = _products(rows, columns), _products(rows, pieces)
    diagonal = np.arange(count) * (count + 1)
    inflated = (squares[:, diagonal] > _MAX_INFLATION * own[:, diagonal]).any(axis=1)
    paired: Flags = np.logical_or(inflated, _goes_by_pairs(rows, count))
    # P_gg needs no adjustment, which is what makes CR2 unbiased.
    moments = own.T @ own + _sum_by_pairs(rows, coordinates, paired)
    if not paired.all():
        leverage = (squares - own)[~paired]
        moments += _sum_by_coordinates(rows, coordinates, ~paired) - leverage.T @ leverage
    return np.reshape(moments, (count,) * 4)


def _products(rows: ClusterRows, columns: Floats) -> Floats:
    """Each cluster's Gram matrix of the columns, as a row."""
    return np.hstack([rows.sums(columns * column[:, None]) for column in columns.T])


def _sum_by_pairs(rows: ClusterRows, coordinates: list[Any], chosen: Flags) -> Floats:
    """The moments of all pairs of different clusters of which at least one is chosen."""
    count, clusters = len(coordinates), np.flatnonzero(chosen)
    moments = np.zeros((count * count, count * count))
    step = _BLOCK_CELLS // (count * max(count * rows.count, rows.dimension))
    for part in _slices(len(clusters), step):
        block = clusters[part]
        images = rows.metric(np.hstack([_dense(each[block]).T for each in coordinates]))
        overlaps = np.array([each @ images for each in coordinates])
        overlaps = overlaps.reshape(count, rows.count, count, len(block))
        overlaps[:, block, :, np.arange(len(block))] = 0
        # The loop never visits a cluster that is not chosen, so its pairs count in both orders.
        for ordered in overlaps.transpose(2, 0, 1, 3), overlaps[:, ~chosen].transpose(0, 2, 1, 3):
            flat = ordered.reshape(count * count, -1)
            moments += flat @ flat.T
    return moments


def _sum_by_coordinates(rows: ClusterRows, coordinates: list[Any], chosen: Flags) -> Floats:
    """The sums of products of x_g'Hx_h over all chosen g and h, with no loop over pairs."""
    count, size, clusters = len(coordinates), rows.dimension, np.flatnonzero(chosen)
    gram = np.zeros((count * size, count * size))
    for part in _slices(len(clusters), _BLOCK_CELLS // len(gram)):
        block = np.hstack([_dense(each[clusters[part]]) for each in coordinates])
        gram += block.T @ block
    images = np.array([rows.metric(strip) for strip in np.split(gram, count)])
    images = images.reshape(count, size, count, size)
    moments = np.einsum("tivj,ujsi->stuv", images, images, optimize=True)
    return np.reshape(moments, (count * count, count * count))


def _dense(matrix: Any) -> Floats:
    return matrix if isinstance(matrix, np.ndarray) else np.asarray(matrix.toarray())


def _slices(length: int, step: int) -> list[slice]:
    step = max(step, 1)
    return [slice(start, start + step) for start in range(0, length, step)]
