// The short route for a wide design whose dependencies are not needed. Its first columns nearly
// always span all the others, which then have no part but in the projection on the rows.
#pragma once

#include <optional>

#include "perpend/solve.h"

namespace perpend::internal {

// Gives nothing where the route does not apply, or cannot confirm its result.
std::optional<Solution> solve_by_leading_columns(const Data& data, const Options& options,
                                                 const Execution& execution);

}  // namespace perpend::internal
