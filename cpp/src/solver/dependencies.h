// A dependency writes an aliased column as a combination of the kept ones. The null space and the
// singular values of the whole design follow from the dependencies.
#pragma once

#include "perpend/solve.h"

namespace perpend::internal {

// The position of aliased column d among the predictors.
Index aliased_column(const Solution& solution, Index d);

// The weight of kept column i in aliased column d, in the caller's units.
double dependency(const Solution& solution, Index i, Index d);

// Zeroes each term of a dependency that is within the rank rule's tolerance, and sets the slack.
void tidy_dependencies(double tolerance, Solution& solution);

}  // namespace perpend::internal
