// The fits of all groups or windows, as NumPy arrays by name, and rows under their own fits.
#include "perpend/groups.h"

#include <pybind11/eigen.h>

#include <algorithm>
#include <type_traits>

#include "bindings.h"
#include "perpend/own_fits.h"
#include "perpend/windows.h"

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

py::dict solve_each_group(const HeldData& held, Index count, const Options& options, int threads) {
  GroupSolutions found = unlocked(
      threads, [&](const Execution& run) { return solve_groups(held.data, count, options, run); });
  py::dict arrays;
  arrays["outcome"] = to_array<std::underlying_type_t<Outcome>>(found.outcome);
  arrays["rank"] = to_array<Index>(found.rank);
  arrays["fingerprint"] = to_array<std::uint64_t>(found.fingerprint);
  arrays["coef"] = std::move(found.coef);
  arrays["remainders"] = std::move(found.remainders);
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

using Positions = py::array_t<Index, py::array::c_style>;

std::span<const Index> span_of(const Positions& positions) {
  return {positions.data(), static_cast<std::size_t>(positions.size())};
}

py::dict solve_each_window(const HeldData& held, const Positions& starts, const Positions& ends,
                           const Positions& places, Index min_rows, bool remainders,
                           const Options& options, int threads) {
  const Windows windows{span_of(starts), span_of(ends), span_of(places), min_rows, remainders};
  WindowSolutions found = unlocked(threads, [&](const Execution& run) {
    return solve_windows(held.data, windows, options, run);
  });
  py::dict arrays;
  arrays["outcome"] = to_array<std::underlying_type_t<Outcome>>(found.outcome);
  arrays["rank"] = std::move(found.rank);
  arrays["coef"] = std::move(found.coef);
  arrays["remainders"] = std::move(found.remainders);
  arrays["unit_errors"] = std::move(found.unit_errors);
  arrays["residual_norm"] = std::move(found.residual_norm);
  arrays["explained_norm"] = std::move(found.explained_norm);
  arrays["rounding_norm"] = std::move(found.rounding_norm);
  arrays["inflation"] = std::move(found.inflation);
  arrays["evenness"] = std::move(found.evenness);
  return arrays;
}

Vector evaluate_each(const HeldData& held, const Positions& fit_of_row,
                     const Eigen::Ref<const Matrix>& high, const Eigen::Ref<const Matrix>& low,
                     bool residuals, int threads) {
  const std::span<const Index> fits = span_of(fit_of_row);
  return unlocked(threads, [&](const Execution& run) {
    return evaluate_own_fits(held.data, fits, {high, low}, residuals, run);
  });
}

}  // namespace

void register_groups(py::module_& module) {
  module.def("solve_groups", &solve_each_group);
  module.def("solve_windows", &solve_each_window);
  module.def("evaluate_own_fits", &evaluate_each);
}

}  // namespace perpend::bindings
