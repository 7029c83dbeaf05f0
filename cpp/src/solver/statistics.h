// Reads the results off a refined model, in the caller's units.
#pragma once

#include "perpend/solve.h"
#include "solver/refine.h"

namespace perpend::internal {

// Sets the coefficients and the residual norms, from the scaled residual sums of squares.
void restore_units(const DataShape& shape, const Vector& squares, bool check_range,
                   Solution& solution);

// Sets Solution::inference. If `spans_constant`, the last target is the column of ones, and
// `source`, if there is one, may be read again.
void add_inference(const DataShape& shape, const RowSource* source, bool spans_constant,
                   const Sensitivity& sensitivity, const Refinement& refinement, Solution& solution,
                   const Execution& execution);

}  // namespace perpend::internal
