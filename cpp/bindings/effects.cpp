// The records and functions of absorbed effects. Models share the records, so that passing one to
// or from Python copies no table.
#include "perpend/effects.h"

#include "bindings.h"
#include "perpend/effect_leverage.h"
#include "records.h"

namespace perpend::bindings {

namespace py = pybind11;

template <class Record, class... Fields>
void bind_shared(py::module_& module, const char* name, Fields... fields) {
  bind_record<Record, std::shared_ptr<Record>>(module, name, fields...);
}

void register_effect_records(py::module_& module) {
  bind_shared<EffectStructure>(
      module, "EffectStructure", PERPEND_ARRAY(EffectStructure, offsets),
      PERPEND_ARRAY(EffectStructure, widths), PERPEND_ARRAY(EffectStructure, levels),
      PERPEND_ARRAY(EffectStructure, redundant), PERPEND_ARRAY(EffectStructure, singletons),
      PERPEND_FIELD(EffectStructure, rank), PERPEND_FIELD(EffectStructure, rank_is_exact),
      PERPEND_FIELD(EffectStructure, centres), PERPEND_ARRAY(EffectStructure, component),
      PERPEND_ARRAY(EffectStructure, is_singleton), PERPEND_FIELD(EffectStructure, null_vectors));
  bind_shared<EffectValues>(module, "EffectValues", PERPEND_FIELD(EffectValues, structure),
                            PERPEND_FIELD(EffectValues, shift), PERPEND_FIELD(EffectValues, high),
                            PERPEND_FIELD(EffectValues, low));
  bind_shared<EffectLeverage>(
      module, "EffectLeverage", PERPEND_ARRAY(EffectLeverage, offsets),
      PERPEND_ARRAY(EffectLeverage, widths), PERPEND_FIELD(EffectLeverage, largest),
      PERPEND_FIELD(EffectLeverage, root_weight_scale), PERPEND_FIELD(EffectLeverage, centres),
      PERPEND_FIELD(EffectLeverage, whitening), PERPEND_ARRAY(EffectLeverage, starts),
      PERPEND_ARRAY(EffectLeverage, columns), PERPEND_FIELD(EffectLeverage, coupling),
      PERPEND_FIELD(EffectLeverage, coupling_products),
      PERPEND_FIELD(EffectLeverage, level_products), PERPEND_FIELD(EffectLeverage, coupling_bounds),
      PERPEND_ARRAY(EffectLeverage, positions), PERPEND_FIELD(EffectLeverage, inverse),
      PERPEND_FIELD(EffectLeverage, inverse_diagonal));
  bind_record<AbsorbedNorms>(module, "AbsorbedNorms", PERPEND_FIELD(AbsorbedNorms, total_norm),
                             PERPEND_FIELD(AbsorbedNorms, within_norm));
}

void register_effects(py::module_& module) {
  module.def("effects_of", [](const ScaledModel& model, const std::optional<Vector>& weights) {
    return unlocked(0, [&](const Execution& run) { return effects_of(model, weights, run); });
  });
  module.def("rank_of_effects", [](const HeldData& cells, int threads) {
    return unlocked(threads, [&](const Execution& run) {
      EffectGraph graph(cells.data, nullptr, run);
      const EffectStructure& structure = *graph.structure();
      // The first solve settles the rank, whatever it solves for.
      if (!structure.rank_is_exact) {
        graph.solve(NodeTable::Zero(structure.num_nodes(), kNodeTableMultiple), {}, 0, run);
      }
      return structure.rank;
    });
  });
  module.def("with_effect_leverage",
             [](const ScaledModel& model, const HeldData& cells, int threads) {
               return unlocked(threads, [&](const Execution& run) {
                 return with_effect_leverage(model, cells.data, run);
               });
             });
}

}  // namespace perpend::bindings
