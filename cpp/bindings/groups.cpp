// The fits of all groups, as NumPy arrays by name.
#include "perpend/groups.h"

#include <pybind11/eigen.h>

#include <algorithm>
#include <type_traits>

#include "bindings.h"

namespace perpend::bindings {
namespace {

namespace py = pybind11;

template <class Number, class Entry = Number>
py::array_t<Number> to_array(const std::vector<Entry>& entries) {
  py::array_t<Number> array(size_of(entries));
  std::ranges::transform(entries, array.mutable_data(),
                         [](Entry entry) { return static_cast<Number>(entry); });
  return array;
}

py::dict solve_each(const HeldData& held, Index count, const Options& options, int threads) {
  GroupSolutions found = unlocked(
      threads, [&](const Execution& run) { return solve_groups(held.data, count, options, run); });
  py::dict arrays;
  arrays["outcome"] = to_array<std::underlying_type_t<Outcome>>(found.outcome);
  arrays["rank"] = to_array<Index>(found.rank);
  arrays["fingerprint"] = to_array<std::uint64_t>(found.fingerprint);
  arrays["coef"] = std::move(found.coef);
  arrays["unit_errors"] = std::move(found.unit_errors);
  arrays["residual_norm"] = std::move(found.residual_norm);
  arrays["explained_norm"] = std::move(found.explained_norm);
  arrays["rounding_norm"] = std::move(found.rounding_norm);
  arrays["least_independence"] = std::move(found.least_independence);
  arrays["num_rows"] = to_array<Index>(found.num_rows);
  arrays["weight_sum"] = std::move(found.weight_sum);
  arrays["least_weight"] = std::move(found.least_weight);
  arrays["greatest_weight"] = std::move(found.greatest_weight);
  return arrays;
}

}  // namespace

void register_groups(py::module_& module) { module.def("solve_groups", &solve_each); }

}  // namespace perpend::bindings
