"""Linear hypotheses, as orthonormal directions in the basis."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.errors import BadCellError, InputError, RankError
from perpend._base.wording import listed
from perpend._engine import linalg
from perpend._inference.estimate import Estimate, Projection

if TYPE_CHECKING:
    from perpend._inference.parsing.equations import Equations

#: A rank tolerance for null components and for numbers that users type, which have few digits.
LOOSE_TOLERANCE = 1e-10
#: Mixing loadings with weights up to this size loses no digits that matter.
_WELL_CONDITIONED = 1e3


class Hypothesis(NamedTuple):
    """Orthonormal rows of `directions` in the basis, and the fit's discrepancy along each."""

    directions: Floats
    discrepancies: Floats

    def beyond(self, other: "Hypothesis") -> "Hypothesis":
        """The part of this hypothesis that is orthogonal to `other`, which it must imply."""
        if not len(other.discrepancies):
            return self
        return self.without(self.directions @ other.directions.T)

    def without(self, coordinates: Floats) -> "Hypothesis":
        """The part orthogonal to the independent columns of `coordinates`, in these directions."""
        rest = np.linalg.qr(coordinates, mode="complete").Q[:, coordinates.shape[1] :]
        return Hypothesis(rest.T @ self.directions, rest.T @ self.discrepancies)


@contextmanager
def within_range(argument: str) -> Iterator[None]:
    """Turn an overflow into an `InputError` that names the argument with the equations."""
    try:
        with np.errstate(over="raise", invalid="raise", divide="raise"):
            yield
    except (FloatingPointError, np.linalg.LinAlgError, BadCellError):
        raise InputError(
            f"{argument} has numbers too large or too small beside the data: rescale it"
        ) from None


class Separated(NamedTuple):
    """Equations ``[matrix, targets] = high + low``, whose loadings are far from parallel."""

    high: Floats
    low: Floats
    #: The combinations of them whose loadings are the directions of `hypothesis`.
    mixing: Floats
    hypothesis: Hypothesis
    #: If requested, orthonormal columns that span the rest of the basis.
    complement: Floats


def orthonormal(estimate: Estimate, matrix: Floats, targets: Floats | None = None) -> Hypothesis:
    """Restate independent, estimable equations as orthonormal ones."""
    return separate(estimate, with_targets(matrix, targets)).hypothesis


def with_targets(matrix: Floats, targets: Floats | None) -> Floats:
    """Equations as one matrix, whose last column is their targets."""
    return np.column_stack([matrix, np.zeros(len(matrix)) if targets is None else targets])


def separate(estimate: Estimate, *parts: Floats, complete: bool = False) -> Separated:
    """Recombine independent, estimable equations until their loadings are well conditioned.

    The equations are the sum of `parts`, which are one or two matrices from `with_targets`. The
    result has a `complement` only if `complete` is set.
    """
    high, low = (*parts, np.zeros_like(parts[0]))[:2]
    count = len(high)
    if not count:
        nothing = Hypothesis(np.empty((0, estimate.rank)), np.empty(0))
        everything = np.eye(estimate.rank, estimate.rank if complete else 0)
        return Separated(high, low, np.empty((0, 0)), nothing, everything)
    values, loadings, _ = project_parts(estimate.project, *parts)
    for _ in range(4):
        sizes = linalg.row_norms(loadings)
        columns = (loadings / sizes[:, None]).T
        directions, triangle = np.linalg.qr(columns, "complete" if complete else "reduced")
        mixing = np.linalg.inv(triangle[:count]).T
        if np.abs(mixing).max() <= _WELL_CONDITIONED:
            hypothesis = Hypothesis(directions[:, :count].T, mixing @ (values / sizes))
            return Separated(high, low, mixing / sizes, hypothesis, directions[:, count:])
        # Nearly parallel rows, as for raw powers of a year, are mixed in two floats and evaluated
        # afresh. Mixing their rounded loadings would lose what tells them apart.
        mixing = mixing / sizes
        carried = mixing @ low
        high, low = linalg.long_product(mixing, high)
        low += carried
        values, loadings, _ = project_parts(estimate.project, high, low)
    raise RankError("the equations are too nearly the same to be told apart: leave one out")


def project_parts(project: Callable[[Floats, Floats], Projection], *parts: Floats) -> Projection:
    """Project the sum of matrices, each with targets as its last column."""
    needed = (parts[0], *filter(np.any, parts[1:]))
    found = [project(part[:, :-1], part[:, -1]) for part in needed]
    return Projection(*(reduce(np.add, members) for members in zip(*found, strict=True)))


def estimable_part(estimate: Estimate, matrix: Floats) -> Hypothesis:
    """The hypothesis that all estimable combinations of independent rows are zero."""
    if estimate.aliased and len(matrix):
        components = estimate.project(matrix).null_components
        matrix = linalg.independent_columns(components.T, LOOSE_TOLERANCE).null_space.T @ matrix
    return orthonormal(estimate, matrix)


def independent_equations(equations: "Equations", argument: str) -> list[int]:
    """The positions of the equations that earlier ones do not imply. A contradiction raises."""
    matrix, targets, labels = equations
    kept, implied, relations = linalg.independent_columns(matrix.T)
    for position, relation in zip(implied, relations.T, strict=True):
        if abs(relation @ targets) > LOOSE_TOLERANCE * (np.abs(relation) @ np.abs(targets)):
            others = [labels[other] for other in np.flatnonzero(relation) if other != position]
            problem = f"contradicts {listed(others)}" if others else "can never hold"
            raise InputError(f"{argument} is inconsistent: {labels[position]!r} {problem}")
    return kept
