// The steps after the rank is decided: correct the basis, refine, and minimise the norm.
#pragma once

#include "perpend/solve.h"
#include "solver/rank.h"
#include "solver/scaling.h"

namespace perpend::internal {

class SinglePass;

void validate(const Options& options, const DataShape& shape, bool absorbing = false);
void require_observations(const WeightTotals& weight_totals);

// Completes `solution`, whose method, scaling and weight_totals must be set. Without a `source` to
// read again, nothing is corrected or refined. Returns false, and leaves `solution` incomplete, if
// one of the reduction's shortcuts fails, or if a Cholesky factor is too inaccurate to refine. The
// sums of a `single_pass` are tried before the rows.
bool solve_from_factor(Reduction reduction, const Moments& moments, const DataShape& shape,
                       const RowSource* source, const Options& options, Solution& solution,
                       const Execution& execution, const SinglePass* single_pass = nullptr);

}  // namespace perpend::internal
