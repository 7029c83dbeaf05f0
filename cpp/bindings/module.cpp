// The module perpend._core. Each binding converts its arguments, releases the GIL and calls the
// core.
#include <pybind11/stl.h>

#include <utility>

#include "bindings.h"
#include "perpend/solve.h"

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
  } catch (const NotConverged& failure) {
    py::set_error(error("RankError"), failure.what());
  } catch (const std::range_error& range) {
    py::set_error(error("OutOfRangeError"), range.what());
  }
}

}  // namespace
}  // namespace perpend::bindings

PYBIND11_MODULE(_core, module) {
  using namespace perpend::bindings;  // NOLINT(google-build-using-namespace)
  pybind11::register_local_exception_translator(translate);
  register_effect_records(module);
  register_records(module);
  register_data(module);
  register_solvers(module);
  register_correlated(module);
  register_inequalities(module);
  register_groups(module);
  register_windows(module);
  register_labels(module);
  register_passes(module);
  register_evaluation(module);
  register_dense(module);
  register_results(module);
  register_effects(module);
  register_clusters(module);
  register_sparse_solver(module);
  module.def("default_threads", &perpend::default_threads);
  module.def("instruction_sets", &perpend::instruction_sets);
  module.def("instruction_set", &perpend::instruction_set);
  module.def("use_instruction_set", &perpend::use_instruction_set);
  module.attr("DEFAULT_RANK_TOLERANCE") = perpend::kDefaultRankTolerance;
}
