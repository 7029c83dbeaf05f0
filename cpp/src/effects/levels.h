// The diagonal blocks of D'WD, one for each level, and what each level's own rows determine.
#pragma once

#include <vector>

#include "effects/cells.h"
#include "perpend/effect_graph.h"

namespace perpend::internal {

struct LevelBlocks {
  Index width = 1;
  std::vector<double> weights;  // The total of each level.
  // F, as a column-major upper triangular square for each level: FF' is a generalised inverse of
  // the level's block. A slope that the earlier nodes of its level explain has a column of zeros.
  std::vector<double> whitening;

  // These are empty without slopes.
  std::vector<double> centres;          // By node.
  std::vector<double> null_directions;  // Laid out as F, and not zero where F's column is.
  Index num_dependent = 0;              // The number of those directions.
};

// Also takes each slope of `cells` about its centres. It becomes 0 where it does not vary.
std::vector<LevelBlocks> whiten_levels(Cells& cells, const Execution& execution);

// Whether some slope appears to have one value in each level of another set, as the trend does in
// `unit[year] + year`. Such a slope adds a dependency that no pair of constants shows.
bool has_shared_trend(const Cells& cells, const std::vector<LevelBlocks>& blocks,
                      Checkpoint& checkpoint);

// Writes FF' sums for the nodes of one set, and adds the squares of F' sums to `squares`. Both
// tables have a row for each node and a column for each entry of `squares`.
void solve_levels(const LevelBlocks& blocks, const double* sums, double* solution, Vector& squares);

}  // namespace perpend::internal
