// Compiled once for each instruction set, with PERPEND_VARIANT naming it.
#include "kernels/compensated.h"
#include "kernels/effects.h"
#include "kernels/householder.h"
#include "kernels/long_products.h"
#include "kernels/pack.h"
#include "kernels/products.h"
#include "kernels/schur.h"
#include "kernels/singular.h"

#define PERPEND_QUOTE(name) #name
#define PERPEND_NAME(name) PERPEND_QUOTE(name)

namespace perpend::internal::PERPEND_VARIANT {

extern const SparseKernels kSparseKernels;
extern const WindowKernels kWindowKernels;
extern const Kernels kKernels;
const Kernels kKernels = {PERPEND_NAME(PERPEND_VARIANT),
                          kLanes,
                          kFused,
                          pack,
                          weigh,
                          cross,
                          householder,
                          multiply,
                          combine,
                          weigh_residuals,
                          correlate,
                          subtract_shift,
                          long_cross,
                          add_two_floats,
                          locate_levels,
                          widen_code_range,
                          subtract_effects,
                          sum_by_level,
                          dot,
                          add_multiple,
                          rotate,
                          count_below,
                          apply_schur,
                          &kSparseKernels,
                          &kWindowKernels};

}  // namespace perpend::internal::PERPEND_VARIANT
