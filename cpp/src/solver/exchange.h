// The least norm from a better choice of kept columns.
//
// The rank rule keeps the leftmost columns, in any units. If those are tiny beside the aliased
// ones, their coefficients are far longer than the shortest solution, and the projection cancels.
// Exchanging kept and aliased columns until no dependency has a large weight, in the caller's
// units, makes the start about as short as the result. This is the search for a submatrix of
// locally maximal volume.
#pragma once

#include "perpend/solve.h"
#include "solver/scaling.h"

namespace perpend::internal {

// Sets Solution::coef alone. Returns false, with nothing changed, if the kept columns serve well
// enough or the digits cannot be confirmed.
bool minimise_norm_by_exchange(const RowSource& source, const Moments& moments, bool free_intercept,
                               Solution& solution, const Execution& execution);

}  // namespace perpend::internal
