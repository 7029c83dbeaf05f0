// Rows that have the same levels and slopes, as a survey has in each state and year. The graph
// needs only one of them, with their joint weight.
#pragma once

#include <vector>

#include "effects/cells.h"
#include "two_float.h"

namespace perpend::internal {

struct LikeRows {
  std::uint32_t first = 0;  // A number of a row, as in Cells.
  std::uint32_t count = 0;
  TwoFloat weight;  // Their sum, if the rows have weights.
};

// Puts every row in a group, or returns none if a sample finds most rows unlike the others. The
// groups are in the order of their first rows, and several may be alike.
//
// `rows` has its weights and slopes. Its codes are those of `data` at `selection`, which may be
// null.
std::vector<LikeRows> group_like_rows(const Data& data, const Index* selection, const Cells& rows,
                                      const Execution& execution);

}  // namespace perpend::internal
