// The solvers, and the functions of their results.
#include <pybind11/eigen.h>
#include <pybind11/stl.h>

#include "bindings.h"
#include "perpend/effects.h"
#include "perpend/factor.h"
#include "perpend/long_sums.h"
#include "records.h"

namespace perpend::bindings {
namespace {

namespace py = pybind11;

// The fields that nearly every fit reads, for the first response. One call returns them all,
// because a call from Python costs as much as the arithmetic of a tiny fit.
py::tuple key_results(const py::object& self) {
  const auto& solution = self.cast<const Solution&>();
  const FitStatistics& inference = solution.inference;
  require(solution.coef.cols() > 0 && solution.residual_norm.size() > 0, "the solution is empty");
  const auto frozen = [&](const double* values, Index size) {
    // A map of constants becomes a read-only array.
    return py::cast(Eigen::Map<const Vector>(values, size),
                    py::return_value_policy::reference_internal, self);
  };
  const bool inferred = inference.rounding_norm.size() > 0;
  return py::make_tuple(
      frozen(solution.coef.data(), solution.coef.rows()), solution.rank(), solution.accurate,
      solution.residual_norm[0], solution.weight_totals.num_rows,
      solution.independence.size() > 0 ? solution.independence.minCoeff() : 1,
      inferred ? inference.rounding_norm[0] : 0,
      inferred ? frozen(inference.unit_errors.data(), inference.unit_errors.size())
               : py::object(py::none()));
}

Solution solve_source(const DataShape& shape, const py::function& run_pass, const Options& options,
                      int threads, const HeldData* cells,
                      const std::optional<py::array_t<double, py::array::c_style>>& repeats) {
  const RowSource source = python_source(shape, run_pass);
  if (cells == nullptr) {
    return unlocked(threads, [&](const Execution& run) { return solve(source, options, run); });
  }
  Column counts;
  if (repeats) {
    require(repeats->ndim() == 1 && repeats->size() == cells->data.num_rows &&
                cells->data.selection == nullptr,
            "there must be a number of repeats for each cell");
    counts = {.values = repeats->data(), .stride = sizeof(double)};
  }
  require(!cells->data.effect_sets.empty(), "the cells have no effect sets");
  return unlocked(threads, [&](const Execution& run) {
    EffectGraph graph(cells->data, repeats ? &counts : nullptr, run);
    return solve(source, graph, options, run);
  });
}

}  // namespace

RowSource python_source(const DataShape& shape, const py::function& run_pass) {
  return {shape, [&run_pass](const Pass& pass, const ScaledModel& model) {
            const py::gil_scoped_acquire gil;
            return to_variant<PassResult>(run_pass(Pass(pass), ScaledModel(model)));
          }};
}

void register_solvers(py::module_& module) {
  module.def("solve", [](const HeldData& held, const Options& options, int threads) {
    return unlocked_unless_tiny(
        held.data, threads, [&](const Execution& run) { return solve(held.data, options, run); });
  });
  module.def("solve_source", &solve_source, py::arg("shape"), py::arg("run"), py::arg("options"),
             py::arg("threads"), py::arg("cells") = py::none(), py::arg("repeats") = py::none());
  module.def("solve_factor", [](const QrFactor& factor, const Options& options, int threads) {
    return unlocked(threads, [&](const Execution& run) { return solve(factor, options, run); });
  });
  module.def("factorize", [](const HeldData& held, int threads) {
    return unlocked_unless_tiny(held.data, threads,
                                [&](const Execution& run) { return factorize(held.data, run); });
  });
  module.def("merge_factors", [](const QrFactor& earlier, const QrFactor& later) {
    return unlocked(1, [&](const Execution& run) { return merge(earlier, later, run); });
  });
  module.def("long_sums", [](const HeldData& held, int threads) {
    return unlocked_unless_tiny(held.data, threads,
                                [&](const Execution& run) { return long_sums(held.data, run); });
  });
  module.def("sums_of_factor", [](const QrFactor& factor) {
    return unlocked(1, [&](const Execution& run) { return long_sums(factor, run); });
  });
  module.def("merge_sums",
             [](const LongSums& earlier, const LongSums& later) { return merge(earlier, later); });
  module.def("reordered", &reordered);
  module.def("solve_sums", [](const LongSums& sums, const Options& options, int threads) {
    return unlocked(
        threads, [&](const Execution& run) { return solve(source_of(sums, run), options, run); });
  });
}

void register_results(py::module_& module) {
  module.def("key_results", &key_results);
  module.def("validate", py::overload_cast<const Solution&>(&validate));
  module.def(
      "null_space",
      [](const Solution& solution, bool scaled) {
        return scaled ? scaled_null_space(solution) : null_space(solution);
      },
      py::arg("solution"), py::arg("scaled"));
  module.def("compress", &compress);
  module.def("select_response", &select_response);
  module.def(
      "singular_values",
      [](const Solution& solution, bool centred) {
        return unlocked(1, [&](const Execution& run) {
          return centred ? centred_singular_values(solution, run) : singular_values(solution, run);
        });
      },
      py::arg("solution"), py::arg("centred"));
  module.def("moved", [](const ScaledModel& model, const Vector& step) {
    return unlocked(0, [&](const Execution& run) { return moved(model, step, run); });
  });
  module.def("rotated", [](const ScaledModel& model, const Matrix& directions) {
    return unlocked(1, [&](const Execution& run) { return rotated(model, directions, run); });
  });
  module.def("unshifted_inverse", [](const ScaledModel& model) {
    validate(model);
    return unshifted_inverse(model).high;
  });
}

}  // namespace perpend::bindings
