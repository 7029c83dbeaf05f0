// Moves Solution::coef along the null space to its least norm.
#pragma once

#include "perpend/solve.h"

namespace perpend::internal {

// As a sum of rows, the coefficient of a large column cancels by the square of the units' ratio.
inline constexpr double kAlikeUnits = 0x1p16;

// The greatest of the columns' sizes over the least that is not zero.
double spread_of(const Vector& sizes);

// In the caller's units, from the norms of the scaled predictors.
inline double spread_of(const Vector& norms, const Frame& frame, Index num_predictors) {
  return spread_of(norms.cwiseQuotient(frame.scale).head(num_predictors));
}

// Each returns whether all digits were kept. The first is given rows that span the row space, in
// the caller's units, which must be alike. The second takes it from the dependencies.
bool minimise_norm_in(const Matrix& rows, Solution& solution, const Execution& execution);
bool minimise_norm(Solution& solution, const Execution& execution);

}  // namespace perpend::internal
