// Singular values to 12 digits each, whatever the scales of the rows and columns.
//
// One-sided Jacobi rotations keep that relative accuracy, and a pivoted QR first saves most of
// their sweeps. Reduction to bidiagonal form is several times faster, but its errors are relative
// to the largest value, so its result is used only if the values are close enough together.
// bench/factorizations.cpp compares both with Eigen's SVDs, which also cannot be interrupted.
#pragma once

#include "perpend/execution.h"
#include "perpend/matrix.h"

namespace perpend::internal {

// The `count` largest singular values, in descending order. `count` exceeds neither dimension.
// If an entry has overflowed, they are all infinite.
Vector singular_values_of(Matrix matrix, Index count, const Execution& execution);

// V inv(S) U' rhs, from the SVD of a nonsingular `square` with its columns scaled to unit length.
Matrix solve_by_svd(const Matrix& square, const Matrix& rhs, const Execution& execution);

}  // namespace perpend::internal
