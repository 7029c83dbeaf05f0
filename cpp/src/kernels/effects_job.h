// The arguments of the kernels that move values between a block and a table with a row for each
// node of the absorbed effects.
#pragma once

#include "perpend/column.h"

namespace perpend::internal {

// Kernels take the rows of a table this many columns at a time.
inline constexpr Index kTableMultiple = 4;

// Scattered nodes are prefetched this many rows ahead. EffectTerm::offsets has room for that.
inline constexpr Index kNodeLookahead = 32;

// Where the levels [first, end) of a set lie in a table. A level starts `code * step` doubles after
// `below` if its code is less than `boundary`, and otherwise after `above`.
struct LevelPlaces {
  Index first;
  Index boundary;
  Index end;
  Index step;
  Index below;
  Index above;
};

// The constant or one slope of a set, for each row of a block.
struct EffectTerm {
  const Index* offsets;  // The row's node starts `start + offsets[row]` doubles into the table.
  Index start;
  const double* high;  // The row's entry in the node's column of D. Both are null for a constant.
  const double* low;
  bool scattered;  // The nodes lie so far apart that they are worth prefetching.
};

struct EffectsJob {
  Index rows;
  const EffectTerm* terms;
  Index num_terms;
  // The two floats of each column of the block, in the table's order.
  double* const* high;
  double* const* low;
  Index num_columns;
  const double* multipliers;  // One for each row, or null for ones.
};

}  // namespace perpend::internal
