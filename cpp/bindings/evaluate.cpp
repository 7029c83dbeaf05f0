// The functions that read rows without fitting them.
#include "perpend/evaluate.h"

#include <pybind11/eigen.h>
#include <pybind11/stl.h>

#include <string_view>
#include <utility>

#include "bindings.h"
#include "perpend/dense.h"
#include "perpend/lagged_products.h"

namespace perpend::bindings {
namespace {

namespace py = pybind11;

using RowValues = py::array_t<double, py::array::f_style>;
using Integers = py::array_t<std::int64_t, py::array::c_style>;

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
  } else if (what == "within") {
    output = &results.within;
    columns = held.data.shape.num_predictors;
  } else {
    require(what == "fitted", "unknown per-row result");
  }
  RowValues values({held.data.num_rows, columns});
  *output = values.mutable_data();
  return {values, unlocked(threads, [&](const Execution& run) {
            return evaluate(model, held.data, results, run);
          })};
}

}  // namespace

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
  module.def("lagged_products", [](const Eigen::Ref<const Matrix>& scores, const Integers& order,
                                   const Integers& times, Index lags, int threads) {
    const Timeline timeline{{order.data(), static_cast<std::size_t>(order.size())},
                            {times.data(), static_cast<std::size_t>(times.size())}};
    return unlocked(threads, [&](const Execution& run) {
      return lagged_products(scores, timeline, lags, run);
    });
  });
  module.def("long_product", [](py::handle left, const Matrix& right) {
    const HeldData held = view_matrix(left);
    TwoFloatMatrix product =
        unlocked(0, [&](const Execution& run) { return long_product(held.data, right, run); });
    return std::pair{std::move(product.high), std::move(product.low)};
  });
}

}  // namespace perpend::bindings
