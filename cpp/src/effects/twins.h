// Levels of the largest set that have the same cells, as do the workers who spend every year at one
// firm. Such twins add the same term to S, so one of them can stand for all with their joint
// weight.
#pragma once

#include <optional>

#include "effects/cells.h"
#include "effects/levels.h"

namespace perpend::internal {

// Fewer cells with the same remaining nodes, and the same S.
struct DistinctLevels {
  Cells cells;
  LevelBlocks largest;  // It has only its width and its whitening.
};

// Returns nothing if twins are too few to matter. `cells` has two sets or more.
std::optional<DistinctLevels> merge_twins(const Cells& cells, const LevelBlocks& largest,
                                          const Execution& execution);

}  // namespace perpend::internal
