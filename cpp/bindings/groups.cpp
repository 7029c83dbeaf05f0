// One fit for each group of rows.
#include "perpend/groups.h"

#include "bindings.h"
#include "stacked_solutions.h"

namespace perpend::bindings {
namespace {

namespace py = pybind11;

py::dict solve_each_group(const HeldData& held, Index count, const Options& options, int threads) {
  GroupSolutions found = unlocked(
      threads, [&](const Execution& run) { return solve_groups(held.data, count, options, run); });
  py::dict arrays = take_shared_fields(found);
  arrays["fingerprint"] =
      py::array_t<std::uint64_t>(size_of(found.fingerprint), found.fingerprint.data());
  arrays["least_independence"] = std::move(found.least_independence);
  arrays["num_rows"] = std::move(found.num_rows);
  arrays["weight_sum"] = std::move(found.weight_sum);
  arrays["least_weight"] = std::move(found.least_weight);
  arrays["greatest_weight"] = std::move(found.greatest_weight);
  return arrays;
}

}  // namespace

void register_groups(py::module_& module) { module.def("solve_groups", &solve_each_group); }

}  // namespace perpend::bindings
