// A singleton row is the only observation of one of its levels, once the singletons found before it
// are set aside. Its effects fit it exactly.
#pragma once

#include "effects/cells.h"
#include "perpend/effect_graph.h"

namespace perpend::internal {

// Fills in `singletons` and `is_singleton`, in linear time. The offsets must be set.
void find_singletons(const Cells& cells, EffectStructure& structure, Checkpoint& checkpoint);

}  // namespace perpend::internal
