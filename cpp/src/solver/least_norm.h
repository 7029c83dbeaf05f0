// Moves Solution::coef along the null space to its least norm.
#pragma once

#include "perpend/solve.h"

namespace perpend::internal {

// As a sum of rows, the coefficient of a large column cancels by the square of the units' ratio.
inline constexpr double kAlikeUnits = 0x1p16;

// The greatest of the columns' sizes over the least that is not zero.
double spread_of(const Vector& sizes);

// Each returns whether all digits were kept. This one is given rows that span the row space, in the
// caller's units, which must be alike. That of a free intercept may be any power of two.
// Without one, it also confirms the rank from the rows.
bool minimise_norm_in(const Matrix& rows, bool free_intercept, Solution& solution,
                      const Execution& execution);

// From the dependencies. Unless `offsets` is empty, it is that of Moments, and the intercept is
// free.
bool minimise_norm(const Vector& offsets, Solution& solution, const Execution& execution);

}  // namespace perpend::internal
