// Least squares under inequalities, for each kind of source.

#include <pybind11/eigen.h>

#include <algorithm>
#include <utility>

#include "bindings.h"
#include "perpend/inequalities.h"
#include "perpend/long_sums.h"
#include "records.h"

namespace perpend::bindings {
namespace {

namespace py = pybind11;

using Numbers = py::array_t<double, py::array::f_style | py::array::forcecast>;

// `source` is a view, long sums, or a shape and a function that runs a pass.
BoundedSolution solve_any(const py::object& source, const Solution& start,
                          const Inequalities& given, const BoundedOptions& options, int threads) {
  const auto solve_rows = [&](const RowSource& rows, const Execution& run) {
    return solve_bounded(rows, start, given, options, run);
  };
  if (py::isinstance<HeldData>(source)) {
    const Data& data = source.cast<const HeldData&>().data;
    const auto work = [&](const Execution& run) { return solve_rows(source_of(data, run), run); };
    // Many constraints can take long, however few the rows.
    constexpr Index kFewVariables = 64;
    return given.lower.size() <= kFewVariables ? unlocked_unless_tiny(data, threads, work)
                                               : unlocked(threads, work);
  }
  if (py::isinstance<LongSums>(source)) {
    const auto& sums = source.cast<const LongSums&>();
    return unlocked(threads,
                    [&](const Execution& run) { return solve_rows(source_of(sums, run), run); });
  }
  const auto streamed = source.cast<std::pair<DataShape, py::function>>();
  const RowSource rows = python_source(streamed.first, streamed.second);
  return unlocked(threads, [&](const Execution& run) { return solve_rows(rows, run); });
}

// The result is a tuple, because reading each field of a record costs as much as a tiny search.
py::tuple solve_with_bounds(const py::object& source, const Solution& start, const Numbers& rows,
                            const Numbers& lower, const Numbers& upper, double tolerance,
                            bool loadings, int threads) {
  require(rows.ndim() == 2, "the rows of the constraints must be a matrix");
  const Inequalities given{Eigen::Map<const Matrix>(rows.data(), rows.shape(0), rows.shape(1)),
                           Eigen::Map<const Vector>(lower.data(), lower.size()),
                           Eigen::Map<const Vector>(upper.data(), upper.size())};
  BoundedSolution solution = solve_any(source, start, given, {tolerance, loadings}, threads);
  py::list conflict;
  for (const Bound bound : solution.conflict) {
    conflict.append(py::make_tuple(bound.variable, bound.upper));
  }
  const Index count = solution.coef.cols();
  py::array_t<std::int8_t, py::array::f_style> standings({given.lower.size(), count});
  std::ranges::transform(solution.standings, standings.mutable_data(),
                         [](Standing standing) { return static_cast<std::int8_t>(standing); });
  return py::make_tuple(conflict, Numbers({solution.coef.rows(), count}, solution.coef.data()),
                        Numbers(count, solution.residual_norm.data()), standings, solution.accurate,
                        std::move(solution.model), solution.loadings);
}

}  // namespace

void register_inequalities(py::module_& module) { module.def("solve_bounded", &solve_with_bounds); }

}  // namespace perpend::bindings
