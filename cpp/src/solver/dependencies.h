// What the aliased columns are made of, and the null space and singular values that follow.
#pragma once

#include "perpend/solve.h"

namespace perpend::internal {

// Where aliased column d is among the predictors.
Index aliased_column(const Solution& solution, Index d);

// The weight of kept column i in aliased column d, in the caller's units.
double dependency(const Solution& solution, Index i, Index d);

// Zeroes each term of a dependency that is within the rank rule's tolerance, and sets the slack.
void tidy_dependencies(double tolerance, Solution& solution);

}  // namespace perpend::internal
