#pragma once

#include "perpend/solve.h"
#include "solver/framing.h"
#include "solver/rank.h"

namespace perpend::internal {

void validate(const Options& options, const Shape& shape);
void require_observations(const Tally& tally);

// Takes a solution that has its method, frame and tally from its reduction to its end. Without a
// `source` to read again, nothing is corrected or refined. Returns false, with the solution
// unfinished, if one of the reduction's short cuts fails.
bool finish(Reduction reduction, const Moments& moments, const Shape& shape, const Source* source,
            const Options& options, Solution& solution, const Execution& execution);

}  // namespace perpend::internal
