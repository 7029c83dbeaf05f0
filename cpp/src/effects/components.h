// The connected parts of the graph of levels, and of each pair of sets.
//
// Each connected part of a pair gives a null vector of D: 1 at the constants of one set's levels,
// and -1 at those of the other's. For two sets without slopes there are no others.
#pragma once

#include <cstdint>
#include <vector>

#include "effects/cells.h"

namespace perpend::internal {

// The number of a connected part for each level, or -1 for an empty one.
using Labels = std::vector<std::int32_t>;

struct SetPair {
  struct Side {
    Index set;
    Labels labels;
  };

  std::vector<Side> sides;  // The earlier set comes first.
  Index num_components = 0;
};

std::vector<SetPair> connect_pairs(const Cells& cells, const Execution& execution);

// The connected part of each node in the whole graph, numbered in the order of the nodes.
Labels connect_nodes(const Cells& cells, const std::vector<SetPair>& pairs);

// The number of independent null vectors that the pairs among the first `num_sets` sets give. For
// four sets or more it may fall short, where counting them would take too long.
Index pairwise_nullity(const std::vector<SetPair>& pairs, Index num_sets, Checkpoint& checkpoint);

}  // namespace perpend::internal
