// The leverage of clusters.
#include "bindings.h"
#include "perpend/cluster_leverage.h"
#include "records.h"

namespace perpend::bindings {

namespace py = pybind11;

void register_clusters(py::module_& module) {
  bind_record<EffectRows>(module, "EffectRows", PERPEND_FIELD(EffectRows, nodes),
                          PERPEND_FIELD(EffectRows, values));
  module.def("effect_rows", [](const EffectLeverage& leverage, const HeldData& cells, int threads) {
    return unlocked(threads,
                    [&](const Execution& run) { return effect_rows(leverage, cells.data, run); });
  });
  module.def("sparse_basis",
             [](const ScaledModel& model, const HeldData& rows, int threads) -> py::object {
               auto found = unlocked(threads, [&](const Execution& run) {
                 return sparse_basis(model, rows.data, run);
               });
               if (!found) return py::none();
               return py::make_tuple(found->design, std::move(found->factor),
                                     std::move(found->residuals), found->fingerprint);
             });
  module.def("adjust_for_leverage", [](const MatrixView& basis, const CodesView& clusters,
                                       Index num_clusters, double noise,
                                       const EffectLeverage* leverage, const EffectRows* effects,
                                       const std::optional<SparseDesign>& design,
                                       const MatrixView& columns, double power, int threads) {
    const ClusteredBasis rows{
        basis, clusters, num_clusters, noise, leverage, effects, design ? &*design : nullptr};
    auto found = unlocked(threads, [&](const Execution& run) {
      return adjust_for_leverage(rows, columns, power, run);
    });
    return py::make_tuple(std::move(found.columns), std::move(found.least_gaps));
  });
}

}  // namespace perpend::bindings
