// The O(p³) steps on the small factor. They run on the kernels, because Eigen is compiled for the
// baseline instruction set alone and cannot be interrupted.
#pragma once

#include "perpend/execution.h"
#include "perpend/matrix.h"

namespace perpend::internal {

// Overwrites [A B], of which only the upper part of A is read, with [R inv(R')B], where R'R = A.
// Returns false if A is not positive definite, or not finite.
bool cholesky(Matrix& gram, const Execution& execution);

// Of the leading square of `upper`.
Matrix invert_upper(const Matrix& upper, const Execution& execution);

// inv(upper) * rhs, by substitution.
Matrix solve_upper(const Matrix& upper, const Matrix& rhs, const Execution& execution);

Matrix times_upper(const Matrix& left, const Matrix& upper, const Execution& execution);

// An estimate, from below, of the squared 2-norm of diag(row_scales) * upper.
double squared_norm_estimate(const Matrix& upper, const Vector& row_scales);

}  // namespace perpend::internal
