// Moves Solution::coef along the null space to its least norm.
#pragma once

#include "perpend/solve.h"

namespace perpend::internal {

// Projection on the rows needs columns whose sizes are within this ratio. The coefficient of a
// large column is a sum over the rows, which cancels by the square of the ratio.
inline constexpr double kAlikeUnits = 0x1p16;

// The largest of `sizes` divided by the smallest that is not zero.
double spread_of(const Vector& sizes);

// Both of these return whether all digits were kept. A free intercept does not count in the norm.

// Projects on `rows`, which span the row space and are in the caller's units. The column of a free
// intercept may be scaled by any power of two. Without one, this also confirms the rank.
bool minimise_norm_by_rows(const Matrix& rows, bool free_intercept, Solution& solution,
                           const Execution& execution);

// Projects with a basis built from the dependencies. `offsets` is Moments::offsets.
bool minimise_norm_by_dependencies(const Vector& offsets, bool free_intercept, Solution& solution,
                                   const Execution& execution);

}  // namespace perpend::internal
