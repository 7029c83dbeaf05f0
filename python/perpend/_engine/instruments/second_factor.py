"""The factor of the second stage of two-stage least squares, found without a pass.

The model has the columns X = [W D], and X̂ = [W D̂] is their fit on the first stages' design. X̂ is
never formed: rounding it would cost the digits that tell a weak D̂ from W. It is a small matrix in
the first stages' basis Q, and the factor of that matrix is the factor of X̂. Units and coefficients
are as in `first_stages`.
"""

import numpy as np

from perpend import _core
from perpend._base.arrays import Flags, Floats
from perpend._engine.instruments.first_stages import FirstStages, Shifting
from perpend._engine.two_floats import NOISE, ROUNDOFF, TwoFloats


class Unidentified(Exception):
    """D̂ fails the rank rule. The argument is the position of the column in D."""


class SecondFactor:
    """The basis ``X̂ @ shifting @ inverse @ correction``, which is ``Q @ directions``."""

    def __init__(self, first: FirstStages, rank_tol: float) -> None:
        self.first, record = first, first.system.record
        start, rank = first.exogenous_rank, first.system.rank
        #: The columns of X and y among those of the first stages' rows.
        self.columns = [*range(first.n_exogenous), *first.responses]
        kept = first.system.kept[:start] + first.responses[:-1]
        self.norms, size = record.norms[kept], len(kept)
        self.shifting = Shifting(record.model.scaling.shift[kept])
        #: D̂, as combinations of the first stages' columns.
        self._fits = first.coef[:, :-1]
        # W comes first in both stages, so its part of the factor is known.
        known, added = slice(start), slice(start, None)
        self.inverse, self.correction, self.triangle = (
            np.zeros((size, size), order="F") for _ in range(3)
        )
        self.inverse[known, known] = inverse = first.inverse[known, known]
        self.correction[known, known] = correction = first.correction[known, known]
        self.triangle[known, known] = record.triangle[known, known]

        endogenous = TwoFloats.of(np.eye(size, size - start, -start))
        rough = self._coordinates(self.shifting.times(endogenous))
        triangle = _positive_qr(rough[added])[1]
        _require_identified(triangle.diagonal() > NOISE * self.norms[added])
        self.inverse[added, added] = last = np.triu(np.linalg.inv(triangle))
        #: By how much the instruments' parts of D̂ cancel each other, at worst.
        self.cancellation = float((np.linalg.norm(triangle, axis=0) @ np.abs(last)).max())
        self.inverse[known, added] = -inverse @ (correction @ rough[known]) @ last
        unshifted = self.shifting.times(TwoFloats.of(self.inverse[:, added]))
        #: The score of each column of D̂ under the rank rule.
        self.independence = 1 / (self.norms @ np.abs(unshifted.high))
        _require_identified(self.independence > max(rank_tol, ROUNDOFF))

        # The rounded inverse leaves these columns nearly orthonormal, whatever the condition of X̂.
        image = self._coordinates(unshifted)
        axes, again = _positive_qr(image[added])
        self.correction[added, added] = last = np.triu(np.linalg.inv(again))
        self.correction[known, added] = -correction @ image[known] @ last
        self.triangle[known, added], self.triangle[added, added] = rough[known], again @ triangle
        whole = np.eye(rank)
        whole[added, added] = axes
        #: The directions of Q that X̂ spans, and the spare ones that are orthogonal to it.
        self.directions, self.spare = whole[:, :size], whole[:, size:]

    def whitened(self, products: TwoFloats) -> Floats:
        """A vector's products with this basis, from those with the first stages' kept columns."""
        unshifted = products[: self.first.exogenous_rank].above(self._fits.T @ products)
        on_fits = self.shifting.transposed_times(unshifted)
        whitened: Floats = (TwoFloats.of(self.inverse.T) @ on_fits).high[:, 0] @ self.correction
        return whitened

    def model_of_zeros(self) -> _core.ScaledModel:
        """The model of y on the columns of X, before it has coefficients or absorbed effects."""
        first, columns = self.first, self.columns
        scaling, p = first.system.record.model.scaling, len(columns) - 1
        kept = [*first.system.kept[: first.exogenous_rank], *range(first.n_exogenous, p)]
        zeros = np.zeros((len(kept), 1))
        return _core.ScaledModel(
            scaling=scaling.replace(scale=scaling.scale[columns], shift=scaling.shift[columns]),
            order=[*kept, p, *sorted(set(range(p)).difference(kept))],
            coef=_core.TwoFloats(high=zeros, low=zeros),
            basis=_core.OrthonormalBasis(
                inverse=self.inverse, correction=self.correction, compensated=True
            ),
        )

    def _coordinates(self, coef: TwoFloats) -> Floats:
        """Combinations of the columns of X̂ in Q."""
        start = self.first.exogenous_rank
        fitted = self._fits @ coef[start:]
        return self.first.coordinates((fitted[:start] + coef[:start]).above(fitted[start:]))


def _require_identified(flags: Flags) -> None:
    if not flags.all():
        raise Unidentified(int(flags.argmin()))


def _positive_qr(matrix: Floats) -> tuple[Floats, Floats]:
    """The complete Q, and the square R with no negative entry on its diagonal."""
    axes, triangle = np.linalg.qr(matrix, mode="complete")
    count = matrix.shape[1]
    signs = np.where(triangle.diagonal() < 0, -1.0, 1.0)
    axes[:, :count] *= signs
    return axes, triangle[:count] * signs[:, None]
