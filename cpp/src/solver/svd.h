// One-sided Jacobi SVD, which finds small singular values to high relative accuracy whatever the
// scales of the columns (Demmel and Veselić, 1992). Eigen's SVDs cannot be interrupted, and its
// fast one can crash in version 3.4.0.
#pragma once

#include "perpend/execution.h"
#include "perpend/matrix.h"

namespace perpend::internal {

// Largest first, one for each column.
Vector singular_values_of(Matrix matrix, const Execution& execution);

// V inv(S) U' rhs, from the SVD of a nonsingular `square` with its columns scaled to unit length.
Matrix solve_by_svd(const Matrix& square, const Matrix& rhs, const Execution& execution);

}  // namespace perpend::internal
