// The O(p³) steps on the small factor. They run on the kernels, because Eigen is compiled for the
// baseline instruction set alone and cannot be interrupted.
#pragma once

#include "perpend/execution.h"
#include "perpend/matrix.h"

namespace perpend::internal {

// Overwrites [A B], of which only the upper part of A is read, with [R inv(R')B], where R'R = A.
// A column is passed over, and its row left zero, unless its pivot is finite and more than the
// share `negligible` of its diagonal entry.
void cholesky(Matrix& gram, double negligible, const Execution& execution);

// Of the leading square of `upper`.
Matrix invert_upper(const Matrix& upper, const Execution& execution);

// inv(upper) * rhs, by substitution.
Matrix solve_upper(const Eigen::Ref<const Matrix>& upper, Matrix rhs, const Execution& execution);

Matrix times_upper(const Matrix& left, const Matrix& upper, const Execution& execution);

// An estimate, from below, of the squared 2-norm of diag(row_scales) * upper.
double squared_norm_estimate(const Matrix& upper, const Vector& row_scales);

}  // namespace perpend::internal
