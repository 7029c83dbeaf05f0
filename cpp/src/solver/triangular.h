// The O(p³) steps on triangular matrices. They run on the kernels, because Eigen is compiled for
// the baseline instruction set alone and cannot be interrupted. bench/factorizations.cpp compares
// the two.
#pragma once

#include "perpend/execution.h"
#include "perpend/matrix.h"

namespace perpend::internal {

// Overwrites [A B], of which only the upper part of A is read, with [R inv(R')B], where R'R = A.
// A column is skipped, and its row of R left zero, unless its pivot is finite and exceeds
// `negligible` times its diagonal entry. Eigen's LLT would stop at such a column.
void cholesky(Matrix& gram, double negligible, const Execution& execution);

// The inverse of the leading square of `upper`.
Matrix invert_upper(const Matrix& upper, const Execution& execution);

// inv(upper) * rhs, by substitution.
Matrix solve_upper(const Eigen::Ref<const Matrix>& upper, Matrix rhs, const Execution& execution);

// These overwrite a few columns with upper, or its transpose, times them. An empty `upper` stands
// for the identity.
void apply_upper(const Matrix& upper, Eigen::Ref<Matrix> columns, const Execution& execution);
void apply_transposed_upper(const Matrix& upper, Eigen::Ref<Matrix> columns,
                            const Execution& execution);

// left * upper.
Matrix times_upper(const Matrix& left, const Matrix& upper, const Execution& execution);

// An estimate, from below, of the squared 2-norm of diag(row_scales) * upper.
double squared_norm_estimate(const Matrix& upper, const Vector& row_scales,
                             const Execution& execution);

}  // namespace perpend::internal
