// X'W times a few dense vectors, from the nonzeros of X.
#pragma once

#include "sparse/reader.h"
#include "sums/three_float.h"

namespace perpend::internal {

struct TableSums : PassTotals {
  Table table;     // In three floats, with a row for each slot.
  Vector squares;  // The weighted sum of squares of each lane.

  TableSums() = default;
  explicit TableSums(const SparsePlan& plan)
      : table(3 * plan.width, size_of(plan.slots)), squares(Vector::Zero(plan.width)) {}

  [[nodiscard]] ThreeFloat at(Index slot, Index lane) const {
    const Index width = squares.size();
    return {table.at(slot, lane), table.at(slot, width + lane), table.at(slot, (2 * width) + lane)};
  }

  // Adds the products of a block's nonzeros with its table, which this multiplies by the weights.
  void add_block(SparseReader& reader, const double* weights) {
    double* const vectors = reader.table().data();
    sparse_kernels().weigh(reader.count(), squares.size(), weights, vectors, squares.data());
    sparse_kernels().correlate(reader.nonzeros(), squares.size(), vectors, table.data());
  }

  // Merges the sums of later rows, of which the first `lanes` lanes are in use.
  void combine(const TableSums& later, Index lanes) {
    const Index width = squares.size();
    squares += later.squares;
    for (Index slot = 0; slot < table.num_rows(); ++slot) {
      for (Index lane = 0; lane < lanes; ++lane) {
        const ThreeFloat sum = at(slot, lane) + later.at(slot, lane);
        table.at(slot, lane) = sum.high;
        table.at(slot, width + lane) = sum.middle;
        table.at(slot, (2 * width) + lane) = sum.low;
      }
    }
  }
};

// Starting and merging a slot's sums costs as much as several nonzeros do.
inline Workload table_work(const SparseRows& rows, const SparsePlan& plan) {
  const double slots_per_row = static_cast<double>(plan.slots.size()) / rows.layout.row_size;
  return {.merge_rows = 16 + static_cast<Index>(8 * slots_per_row)};
}

}  // namespace perpend::internal
