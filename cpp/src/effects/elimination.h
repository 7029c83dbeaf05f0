// The normal equations of the effects, with the largest set eliminated exactly.
//
// Let D1 be the largest set's columns and D2 the others'. D1'WD1 is block diagonal, with a block
// for each level. The remaining nodes then solve S = B - C'C, where B = D2'WD2 and C = F'D1'WD2,
// and FF' is the pseudoinverse of D1'WD1.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "perpend/effect_graph.h"

namespace perpend::internal {

// Compressed sparse rows. The columns of a row are distinct, in no particular order.
struct SparseRows {
  Indices starts;  // One more than there are rows.
  std::vector<std::int32_t> columns;
  std::vector<double> values;

  [[nodiscard]] double diagonal(Index row) const {
    for (Index k = starts[row]; k < starts[row + 1]; ++k) {
      if (columns[k] == row) return values[k];
    }
    return 0;
  }
};

struct Elimination {
  Index largest = 0;  // The eliminated set.
  // The remaining nodes keep their order, and are numbered from 0. Set s has those from
  // remaining_offsets[s] to remaining_offsets[s + 1], and the largest has none.
  Indices remaining_offsets;
  SparseRows coupling;  // C, with a row for each node of the largest set.
  SparseRows rest;      // B, with both triangles.

  [[nodiscard]] Index num_remaining() const { return remaining_offsets.back(); }
};

struct Cells;
struct LevelBlocks;

// `cells` has two sets or more, and `largest` holds the blocks of its largest.
Elimination eliminate(const Cells& cells, const LevelBlocks& largest, const Execution& execution);

// The set that needs a Laplacian, if the diagonal of B will do for all the others.
std::optional<Index> lone_laplacian_set(const Cells& cells);

// Enough of it for a LaplacianPreconditioner, if there is a `lone` set. C has that set's columns
// alone, and B its diagonal, which comes from the `blocks` of the remaining sets.
Elimination eliminate_roughly(const Cells& cells, const LevelBlocks& largest, Index lone,
                              const std::vector<LevelBlocks>& blocks, const Execution& execution);

}  // namespace perpend::internal
