#pragma once

#include "perpend/solve.h"
#include "solver/rank.h"
#include "solver/scaling.h"

namespace perpend::internal {

void validate(const Options& options, const DataShape& shape);
void require_observations(const WeightTotals& weight_totals);

// Takes a solution that has its method, scaling and weight_totals from its reduction to its end.
// Without a `source` to read again, nothing is corrected or refined. Returns false, with the
// solution unfinished, if one of the reduction's short cuts fails.
bool solve_from_factor(Reduction reduction, const Moments& moments, const DataShape& shape,
                       const RowSource* source, const Options& options, Solution& solution,
                       const Execution& execution);

}  // namespace perpend::internal
