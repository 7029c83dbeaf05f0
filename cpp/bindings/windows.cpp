// One fit for each window of rows, and rows under their own fits.
#include "perpend/windows.h"

#include "bindings.h"
#include "perpend/own_fits.h"
#include "stacked_solutions.h"

namespace perpend::bindings {
namespace {

namespace py = pybind11;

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
  py::dict arrays = take_shared_fields(found);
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

void register_windows(py::module_& module) {
  module.def("solve_windows", &solve_each_window);
  module.def("evaluate_own_fits", &evaluate_each);
}

}  // namespace perpend::bindings
