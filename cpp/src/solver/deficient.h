#pragma once

#include "perpend/solve.h"

namespace perpend::internal {

// Zeroes each term of a dependency that is within the rank rule's tolerance, and sets the slack.
void tidy_dependencies(double tolerance, Solution& solution);

// Each moves Solution::coef along the null space to its least norm, and returns whether all digits
// were kept. The first is given columns that span the row space. The second takes it from the
// dependencies.
bool minimise_norm_in(const Matrix& row_space, Solution& solution, const Execution& execution);
bool minimise_norm(Solution& solution, const Execution& execution);

}  // namespace perpend::internal
