// The graph's own copy of the rows of positive weight: their codes, slopes and weights. A *cell*
// is one row, or several with the same codes and slopes.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

#include "effects/buffer.h"
#include "parallel.h"
#include "perpend/data.h"

namespace perpend::internal {

// Numbers and counts of cells take 32 bits, which keeps the tables by level in the cache.
using CellCounts = std::vector<std::uint32_t>;

struct CellSet {
  Index num_levels = 0;
  Index num_occupied = 0;  // The levels that are not empty.
  Buffer<std::int32_t> codes;
  std::vector<Buffer<double>> slopes;
  CellCounts counts;  // The cells of each level.

  [[nodiscard]] Index width() const { return 1 + size_of(slopes); }
  [[nodiscard]] Index num_nodes() const { return num_levels * width(); }
};

struct Cells {
  Index count = 0;
  std::vector<CellSet> sets;
  Buffer<double> weights;         // Scaled, or null for ones.
  Buffer<std::uint8_t> repeated;  // Whether a cell holds several observations. Null if none does.
  double root_weight_scale = 1;
  double weight_ratio = 1;  // The greatest weight of a row over the least.

  Index largest = 0;  // The set with the most nodes in occupied levels.
  // With several sets, level l of the largest has the cells from starts[l] to starts[l + 1], and
  // the heaviest of them comes first.
  CellCounts starts;
  Indices remaining_offsets;  // As in Elimination.

  [[nodiscard]] Index num_remaining() const { return remaining_offsets.back(); }
  [[nodiscard]] double weight(Index cell) const {
    return weights.data() != nullptr ? weights[cell] : 1;
  }
};

// The arguments and the errors are those of EffectGraph's constructor.
Cells read_cells(const Data& data, const Column* repeats, const Execution& execution);

// All the sets but the largest.
Indices remaining_sets(const Cells& cells);

// A term for each node of a level of these remaining sets, in a table of so many columns.
std::vector<SchurTerm> terms_of(const Cells& cells, const Indices& sets, Index columns);

// Equal ranges of rows, each with a table of `table_size` entries that stays small beside it.
struct Parts {
  static constexpr Index kLeastRows = Index{1} << 17;
  static constexpr Index kMostParts = 8;

  Parts(Index num_rows, Index table_size)
      : rows(num_rows),
        count(static_cast<Index>(std::bit_floor(static_cast<std::size_t>(
            std::clamp<Index>(num_rows / std::max(kLeastRows, 2 * table_size), 1, kMostParts))))) {}

  [[nodiscard]] Index start(Index part) const { return rows * part / count; }

  Index rows;
  Index count;
};

// Calls work(task, checkpoint) for each task, on as many threads as `cycles` can use.
template <class Work>
void for_each_task(Index count, Index cycles, const Execution& execution, const Work& work) {
  share_tasks(count, static_cast<double>(cycles), execution,
              [&](Tasks& tasks, Checkpoint& checkpoint) {
                for (Index task = 0; tasks.take(task);) work(task, checkpoint);
              });
}

// Calls work(from, to) on stretches of a range, short enough that an interrupt is seen in time.
template <class Work>
void for_each_stretch(Index first, Index end, Checkpoint& checkpoint, const Work& work) {
  constexpr Index kStretch = 8192;
  for (Index from = first; from < end; from += kStretch) {
    checkpoint.check();
    work(from, std::min(from + kStretch, end));
  }
}

}  // namespace perpend::internal
