// Generalised least squares, for noise whose covariance V is known up to a factor.
//
// Whitening X itself would round it, which an ill-conditioned design amplifies. So solve() first
// fits the rows as if they were independent. That decides the rank, and gives a basis Z and
// residuals e. Only those are whitened, and their fit is as well conditioned as V is.
#pragma once

#include "perpend/solve.h"

namespace perpend {

// Fits one response. `covariance` has a row and a column for each position in the data's columns,
// and only those of the selected rows are read. The data's weights should be the reciprocals of its
// diagonal. They serve the first fit alone.
//
// In the result, inv(V) takes the place of the weights in the basis and in every norm, and
// WeightTotals::sum_of_logs is its log determinant. It is not `accurate` if V is so nearly singular
// that fewer than about 7 digits remain.
//
// Throws as solve() does, and std::invalid_argument unless V is symmetric and positive definite.
Solution solve_correlated(const Data& data, const Eigen::Ref<const Matrix>& covariance,
                          Options options = {}, const Execution& execution = {});

}  // namespace perpend
