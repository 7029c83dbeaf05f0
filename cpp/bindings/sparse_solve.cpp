// Least squares by a sparse factor. The problem is a copy, so no other thread can edit it.
#include "perpend/sparse_solve.h"

#include <pybind11/eigen.h>
#include <pybind11/numpy.h>

#include <array>
#include <utility>

#include "bindings.h"

namespace perpend::bindings {
namespace {

namespace py = pybind11;

template <class Number>
std::vector<Number> copy_of(py::handle object) {
  const auto array = py::cast<py::array_t<Number, py::array::c_style>>(object);
  return {array.data(), array.data() + array.size()};
}

py::tuple solve_copy(py::handle matrix, Matrix responses, Vector weights, double rank_tolerance,
                     double bytes, double products, int threads) {
  constexpr std::array kOutcomes{"solved", "rounded_dependency", "inaccurate", "dependent",
                                 "over_budget"};
  const SparseProblem problem{py::cast<Index>(matrix.attr("width")),
                              copy_of<Index>(matrix.attr("starts")),
                              copy_of<std::int32_t>(matrix.attr("columns")),
                              copy_of<double>(matrix.attr("values")),
                              std::move(responses),
                              std::move(weights)};
  SparseSolution found = unlocked(threads, [&](const Execution& run) {
    return solve_sparse(problem, rank_tolerance, {bytes, products}, run);
  });
  return py::make_tuple(kOutcomes.at(static_cast<std::size_t>(found.outcome)), found.column,
                        found.cost.bytes, found.rank, std::move(found.coef),
                        std::move(found.residuals), std::move(found.residual_norms));
}

}  // namespace

void register_sparse_solver(py::module_& module) {
  module.def("solve_sparse", &solve_copy);
  module.attr("MOST_SPARSE_DEPENDENCIES") = kMostSparseDependencies;
}

}  // namespace perpend::bindings
