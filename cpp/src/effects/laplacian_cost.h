// Estimates from a sample what a LaplacianPreconditioner would cost to build.
#pragma once

#include "effects/cells.h"

namespace perpend::internal {

// The unit is the time of one product of S with kNodeTableMultiple columns.
double laplacian_cost(const Cells& cells);

}  // namespace perpend::internal
