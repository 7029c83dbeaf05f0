// Compiled once for each instruction set, with PERPEND_VARIANT naming it.
#include "kernels/window_solve.h"

namespace perpend::internal::PERPEND_VARIANT {

static_assert(kLanes <= kMaxLanes);

extern const WindowKernels kWindowKernels;
const WindowKernels kWindowKernels = {kLanes,   sums_size, LaneSolver::scratch_size,
                                      add_rows, add_sums,  solve_lanes};

}  // namespace perpend::internal::PERPEND_VARIANT
