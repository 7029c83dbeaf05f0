#pragma once

#include "perpend/solve.h"

namespace perpend::internal {

// Zeroes each term of a dependency that is within the rank rule's tolerance, and sets the slack.
void tidy_dependencies(double tolerance, Solution& solution);

// Moves Solution::coef along the null space to its least norm, and returns whether all digits were
// kept. If `rows` is set, its columns span the row space. Otherwise the dependencies give it, and
// `remainders` holds what rounding took from them, if that is known.
bool minimise_norm(const Matrix* rows, const Matrix& remainders, Solution& solution,
                   const Execution& execution);

}  // namespace perpend::internal
