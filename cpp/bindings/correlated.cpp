// Generalised least squares.

#include <pybind11/eigen.h>

#include "bindings.h"
#include "perpend/correlated.h"

namespace perpend::bindings {

void register_correlated(pybind11::module_& module) {
  module.def("solve_correlated",
             [](const HeldData& held, const Eigen::Ref<const Matrix>& covariance,
                const Options& options, int threads) {
               return unlocked(threads, [&](const Execution& run) {
                 return solve_correlated(held.data, covariance, options, run);
               });
             });
}

}  // namespace perpend::bindings
