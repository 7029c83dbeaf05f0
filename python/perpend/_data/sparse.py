"""Reads SciPy's sparse arrays and matrices as compressed rows."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from perpend._base.arrays import Codes, Flags, Floats, Positions
from perpend._base.errors import InputError
from perpend._data import refusals

_MAX_WIDTH = 2**31 - 1


@dataclass(frozen=True, eq=False)
class SparseRows:
    """A matrix whose row i has the entries from ``starts[i]`` up to ``starts[i + 1]``.

    A row's columns are strictly ascending. The arrays are contiguous, and may be the caller's.
    Values may be 0, NaN or infinite: as in a dense array, whatever reads them checks them.
    """

    starts: Positions
    columns: Codes
    values: Floats
    width: int

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return len(self), self.width

    def to_scipy(self) -> Any:
        """The same matrix as a ``csr_array``, which shares the values."""
        from scipy.sparse import csr_array

        return csr_array((self.values, self.columns, self.starts), self.shape)

    def take(self, positions: Positions) -> "SparseRows":
        """A copy of some rows."""
        return _from_csr(self.to_scipy()[positions])

    def column(self, column: int) -> Floats:
        """One column, with its zeros."""
        entries = np.flatnonzero(self.columns == column)
        dense = np.zeros(len(self))
        dense[self.rows_of_entries(entries)] = self.values[entries]
        return dense

    def missing_by_column(self) -> Iterator[tuple[int, Flags]]:
        """Each column that holds NaN, and whether each row does."""
        entries = np.flatnonzero(np.isnan(self.values))
        rows, columns = self.rows_of_entries(entries), self.columns[entries]
        for column in np.unique(columns).tolist():
            lacking = np.zeros(len(self), bool)
            lacking[rows[columns == column]] = True
            yield column, lacking

    def rows_of_entries(self, entries: Positions) -> Positions:
        """The row in which each of some entries of `values` lies."""
        return np.searchsorted(self.starts, entries, side="right") - 1


def is_sparse(values: Any) -> bool:
    """Whether these are a SciPy sparse array or matrix. It does not import SciPy."""
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(values))


def read_sparse(matrix: Any, name: str) -> SparseRows:
    """Read any format as ``toarray`` would, leaving the matrix as it is. A vector is one column.

    The values and columns of a sorted CSR matrix of float64 with 32-bit indices are not copied.
    """
    from scipy.sparse import csr_array

    if matrix.ndim > 2:
        raise InputError(f"{name} must have rows and columns, but has shape {matrix.shape}")
    if matrix.dtype.kind == "c":
        raise refusals.complex_numbers(refusals.Subject(name))
    if matrix.ndim == 2 and matrix.shape[1] > _MAX_WIDTH:
        raise InputError(f"{name} has {matrix.shape[1]:,} columns, and the most is {_MAX_WIDTH:,}")
    if not _is_well_formed(matrix):
        raise InputError(
            f"{name} is a malformed sparse matrix: its indices do not fit its shape "
            f"{matrix.shape} and its values. Build it again"
        )
    given = (matrix.reshape(-1, 1) if matrix.ndim == 1 else matrix).tocsr()
    # SciPy caches `has_canonical_format`, and an edit leaves it stale. A new matrix has no cache.
    rows = csr_array((given.data, given.indices, given.indptr), given.shape)
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return _from_csr(rows)


def _from_csr(matrix: Any) -> SparseRows:
    return SparseRows(
        np.ascontiguousarray(matrix.indptr, np.int64),
        np.ascontiguousarray(matrix.indices, np.int32),
        np.ascontiguousarray(matrix.data, np.float64),
        int(matrix.shape[1]),
    )


def _is_well_formed(matrix: Any) -> bool:
    """Whether the indices fit the shape. If not, SciPy's conversions would write out of bounds."""
    if matrix.format == "coo":
        return all(
            len(indices) == len(matrix.data) and _all_below(indices, size)
            for indices, size in zip(matrix.coords, matrix.shape, strict=True)
        )
    if matrix.format not in ("csr", "csc", "bsr"):
        return True
    shape = np.array((1, *matrix.shape)[-2:]) // getattr(matrix, "blocksize", 1)
    n_lines, length = shape[::-1] if matrix.format == "csc" else shape
    starts = matrix.indptr
    return bool(
        len(starts) == n_lines + 1
        and starts[0] == 0
        and starts[-1] <= min(len(matrix.indices), len(matrix.data))
        and (starts[1:] >= starts[:-1]).all()
        and _all_below(matrix.indices[: starts[-1]], length)
    )


def _all_below(indices: Positions, size: int) -> bool:
    # As unsigned numbers, negative ones are the largest.
    return not len(indices) or bool(indices.view(f"u{indices.itemsize}").max() < size)
