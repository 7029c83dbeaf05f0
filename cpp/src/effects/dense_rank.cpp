#include "effects/dense_rank.h"

namespace perpend::internal {
namespace {

// A kept pivot with a larger error than this is within a hundredfold of counting as zero.
constexpr double kClearPivotError = 1e-5;

struct Unweighted {
  DenseSchur schur;
  Index largest_rank;
};

Unweighted factor_unweighted(const Cells& cells, Index num_sets, LevelOrder order,
                             const Execution& execution) {
  Data data;
  data.num_rows = cells.count;
  for (Index s = 0; s < num_sets; ++s) {
    const CellSet& set = cells.sets[s];
    data.effect_sets.push_back({set.codes.data(), set.num_levels, {}});
    for (const Buffer<double>& slope : set.slopes) {
      data.effect_sets[s].slopes.push_back({.values = slope.data(), .stride = sizeof(double)});
    }
  }
  Cells copy = read_cells(data, nullptr, execution);
  const std::vector<LevelBlocks> blocks = whiten_levels(copy, execution);
  const LevelBlocks& largest = blocks[copy.largest];
  return {
      DenseSchur(eliminate(copy, largest, execution), widths_of(copy), execution, nullptr, order),
      (copy.sets[copy.largest].num_occupied * largest.width) - largest.num_dependent};
}

}  // namespace

Indices widths_of(const Cells& cells) {
  Indices widths;
  for (const CellSet& set : cells.sets) widths.push_back(set.width());
  return widths;
}

DenseSchur factor_densely(const Cells& cells, const Elimination& elimination, LevelOrder order,
                          const Execution& execution) {
  const Indices widths = widths_of(cells);
  // No weights can hide the rank of a Laplacian.
  if (cells.weight_ratio == 1 || widths.size() == 1 || widths == Indices{1, 1}) {
    return {elimination, widths, execution, nullptr, order};
  }
  const Indices redundant =
      factor_unweighted(cells, size_of(cells.sets), order, execution).schur.redundant();
  return {elimination, widths, execution, &redundant, order};
}

bool rank_is_clear(const Cells& cells, const DenseSchur& schur, const Execution& execution) {
  if (schur.pivot_error() <= kClearPivotError) return true;
  // Uneven weights can shrink a pivot that is clear without them.
  return cells.weight_ratio != 1 &&
         factor_unweighted(cells, size_of(cells.sets), LevelOrder::ascending, execution)
                 .schur.pivot_error() <= kClearPivotError;
}

Index dense_rank(const Cells& cells, Index num_sets, const Execution& execution) {
  const Unweighted unweighted =
      factor_unweighted(cells, num_sets, LevelOrder::ascending, execution);
  return unweighted.largest_rank + unweighted.schur.rank();
}

}  // namespace perpend::internal
