#pragma once

#include "perpend/solve.h"

namespace perpend::internal {

// Zeroes each term of a dependency that is within the rank rule's tolerance, and sets the slack.
void tidy_dependencies(double tolerance, Solution& solution);

// Moves Solution::coef along the null space to its least norm. If `rows` is set, its columns span
// the row space, and the dependencies are not needed. Returns whether all digits were kept.
bool minimise_norm(const Matrix* rows, Solution& solution, const Execution& execution);

}  // namespace perpend::internal
