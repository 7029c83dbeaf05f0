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
  module.def("adjust_for_leverage",
             [](const MatrixView& basis, const CodesView& clusters, Index num_clusters,
                double noise, const EffectLeverage* leverage, const EffectRows* effects,
                const MatrixView& columns, double power, int threads) {
               const ClusteredBasis rows{basis, clusters, num_clusters, noise, leverage, effects};
               return unlocked(threads, [&](const Execution& run) {
                 return adjust_for_leverage(rows, columns, power, run);
               });
             });
}

}  // namespace perpend::bindings
