"""The largest singular value of a factor, in less time than the factor took."""

from collections.abc import Callable

import numpy as np

from perpend._base.arrays import Floats

#: With more rows than this, finding all the eigenvalues takes far longer than the fit did.
_MOST_DECOMPOSED = 1000
#: Iteration ends when an eigenvalue is known to lie within this share of the estimate.
_TOLERANCE = 1e-10
#: A panel of this many numbers stays in a core's cache between its two products.
_PANEL_CELLS = 1 << 16


def spectral_norm(matrix: Floats) -> float:
    """The largest singular value, to at least 10 digits."""
    size = len(matrix)
    square = _lanczos(_gram_product(matrix), size) if size > _MOST_DECOMPOSED else None
    return float(np.sqrt(np.linalg.eigvalsh(matrix.T @ matrix)[-1] if square is None else square))


def _gram_product(matrix: Floats) -> Callable[[Floats], Floats]:
    """Multiplies by the Gram matrix of the rows. Reading memory is the cost, so zeros are cut."""
    matrix, width = np.asfortranarray(matrix), max(_PANEL_CELLS // len(matrix), 8)
    panels = []
    for start in range(0, matrix.shape[1], width):
        panel = matrix[:, start : start + width]
        if len(filled := np.flatnonzero(panel.any(axis=1))):
            rows = slice(filled[0], filled[-1] + 1)
            panels.append((rows, panel[rows]))

    def product(vector: Floats) -> Floats:
        total = np.zeros(len(vector))
        for rows, panel in panels:
            total[rows] += panel @ (vector[rows] @ panel)
        return total

    return product


def _lanczos(product: Callable[[Floats], Floats], size: int) -> float | None:
    """The largest eigenvalue, or None after about the time of a full decomposition.

    That happens if the largest values crowd together, as for differences along a chain. ARPACK
    would test for convergence only at a restart, long after most designs have converged. The
    vectors lose their orthogonality only as an eigenvalue converges, so none need be kept.
    """
    from scipy.linalg import eigh_tridiagonal

    diagonal, beside = np.empty((2, size // 6))
    vector, previous = np.random.default_rng(0).standard_normal(size), np.zeros(size)
    length = float(np.linalg.norm(vector))
    for step in range(len(diagonal)):
        current = vector / length
        vector = product(current) - length * previous
        diagonal[step] = vector @ current
        vector -= diagonal[step] * current
        beside[step] = length = float(np.linalg.norm(vector))
        values, axes = eigh_tridiagonal(
            diagonal[: step + 1], beside[:step], select="i", select_range=(step, step)
        )
        if length * abs(axes[-1, 0]) <= _TOLERANCE * values[0]:
            return float(values[0])
        previous = current
    return None
