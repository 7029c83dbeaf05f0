// perpend._core: convert, release the GIL, call, return.
#include <pybind11/eigen.h>
#include <pybind11/stl.h>

#include <string_view>
#include <utility>

#include "bindings.h"
#include "perpend/dense.h"
#include "perpend/evaluate.h"
#include "perpend/factor.h"

namespace perpend::bindings {
namespace {

namespace py = pybind11;

void translate(std::exception_ptr thrown) {
  const auto error = [](const char* name) {
    return py::module_::import("perpend._base.errors").attr(name);
  };
  try {
    std::rethrow_exception(std::move(thrown));
  } catch (const BadValue& bad) {
    py::set_error(error("BadCellError"), py::make_tuple(bad.row, bad.column));
  } catch (const std::invalid_argument& invalid) {
    py::set_error(error("InputError"), invalid.what());
  } catch (const std::range_error& range) {
    py::set_error(error("InputError"), range.what());
  }
}

// What nearly every fit reads, in one call, because each call costs as much as a tiny fit's row
// work. The vectors are those of the first response.
py::tuple headline(const py::object& self) {
  const auto& solution = self.cast<const Solution&>();
  const FitStatistics& inference = solution.inference;
  require(solution.coef.cols() > 0 && solution.residual_norm.size() > 0 &&
              solution.independence.size() > 0,
          "the solution is empty");
  const auto frozen = [&](const double* values, Index size) {
    py::array_t<double> array(size, values, self);
    py::detail::array_proxy(array.ptr())->flags &= ~py::detail::npy_api::NPY_ARRAY_WRITEABLE_;
    return array;
  };
  const bool inferred = inference.rounding_norm.size() > 0;
  return py::make_tuple(
      frozen(solution.coef.data(), solution.coef.rows()), solution.rank(), solution.accurate,
      solution.residual_norm[0], solution.weight_totals.num_rows, solution.independence.minCoeff(),
      inferred ? inference.rounding_norm[0] : 0,
      inferred ? py::object(frozen(inference.unit_errors.data(), inference.unit_errors.size()))
               : py::none());
}

using RowValues = py::array_t<double, py::array::f_style>;

std::pair<RowValues, std::uint64_t> evaluate_rows(const ScaledModel& model, const HeldData& held,
                                                  std::string_view what, bool fingerprint,
                                                  int threads) {
  RowResults results{.fingerprint = fingerprint};
  double** output = &results.fitted;
  Index columns = model.num_targets();
  if (what == "residuals") {
    output = &results.residuals;
  } else if (what == "leverage") {
    output = &results.leverage;
    columns = 1;
  } else if (what == "whitened") {
    output = &results.whitened;
    columns = model.basis.dimension();
  } else {
    require(what == "fitted", "unknown per-row result");
  }
  RowValues values({held.data.num_rows, columns});
  *output = values.mutable_data();
  return {values, unlocked(threads, [&](const Execution& run) {
            return evaluate(model, held.data, results, run);
          })};
}

void register_solvers(py::module_& module) {
  module.def("solve", [](const HeldData& held, const Options& options, int threads) {
    return unlocked(threads, [&](const Execution& run) { return solve(held.data, options, run); });
  });
  module.def("solve_source", [](const DataShape& shape, const py::function& run_pass,
                                const Options& options, int threads) {
    const RowSource source{shape, [&](const Pass& pass, const ScaledModel& model) {
                             const py::gil_scoped_acquire gil;
                             return run_pass(Pass(pass), ScaledModel(model)).cast<PassResult>();
                           }};
    return unlocked(threads, [&](const Execution& run) { return solve(source, options, run); });
  });
  module.def("solve_factor", [](const QrFactor& factor, const Options& options, int threads) {
    return unlocked(threads, [&](const Execution& run) { return solve(factor, options, run); });
  });
  module.def("factorize", [](const HeldData& held, int threads) {
    return unlocked(threads, [&](const Execution& run) { return factorize(held.data, run); });
  });
  module.def("merge_factors", [](const QrFactor& earlier, const QrFactor& later) {
    return unlocked(1, [&](const Execution& run) { return merge(earlier, later, run); });
  });
  module.def("reordered", [](const QrFactor& factor, const Indices& order) {
    return unlocked(1, [&](const Execution& run) { return reordered(factor, order, run); });
  });
}

void register_evaluation(py::module_& module) {
  module.def("evaluate",
             [](const ScaledModel& model, const HeldData& held, std::string_view what,
                int threads) { return evaluate_rows(model, held, what, false, threads).first; });
  module.def("evaluate_with_fingerprint",
             [](const ScaledModel& model, const HeldData& held, std::string_view what,
                int threads) { return evaluate_rows(model, held, what, true, threads); });
  module.def("fingerprint", [](const HeldData& held, int threads) {
    return unlocked(threads, [&](const Execution& run) { return fingerprint(held.data, run); });
  });
}

void register_dense(py::module_& module) {
  module.def("design", [](const HeldData& held) {
    return unlocked(1, [&](const Execution& run) { return design(held.data, run); });
  });
  module.def("check_values", [](const HeldData& held, int threads) {
    unlocked(threads, [&](const Execution& run) { check_values(held.data, run); });
  });
  module.def("triangle", [](py::handle matrix, int threads) {
    const HeldData held = view_matrix(matrix);
    return unlocked(threads, [&](const Execution& run) { return triangle(held.data, run); });
  });
  module.def("long_product", [](py::handle left, const Matrix& right) {
    const HeldData held = view_matrix(left);
    TwoFloatMatrix product =
        unlocked(0, [&](const Execution& run) { return long_product(held.data, right, run); });
    return std::pair{std::move(product.high), std::move(product.low)};
  });
}

void register_results(py::module_& module) {
  module.def("headline", &headline);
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

}  // namespace
}  // namespace perpend::bindings

PYBIND11_MODULE(_core, module) {
  using namespace perpend::bindings;  // NOLINT(google-build-using-namespace)
  pybind11::register_local_exception_translator(translate);
  register_records(module);
  register_data(module);
  register_solvers(module);
  register_groups(module);
  register_passes(module);
  register_evaluation(module);
  register_dense(module);
  register_results(module);
  module.def("default_threads", &perpend::default_threads);
  module.def("instruction_sets", &perpend::instruction_sets);
  module.def("instruction_set", &perpend::instruction_set);
  module.def("use_instruction_set", &perpend::use_instruction_set);
  module.attr("DEFAULT_RANK_TOLERANCE") = perpend::kDefaultRankTolerance;
}
