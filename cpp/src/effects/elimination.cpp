#include "effects/elimination.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>

#include "effects/cells.h"
#include "effects/laplacian.h"
#include "effects/levels.h"
#include "effects/random.h"
#include "two_float.h"

namespace perpend::internal {
namespace {

Indices remaining_sets(const Cells& cells) {
  Indices sets(cells.sets.size());
  std::iota(sets.begin(), sets.end(), 0);
  std::erase(sets, cells.largest);
  return sets;
}

// Appends rows of the form sum(factor(cell) * D2's row of the cell) to a sparse matrix, in the
// columns of some sets.
class RowSums {
 public:
  RowSums(const Cells& cells, Indices sets, Index expected_entries)
      : cells_(cells),
        sets_(std::move(sets)),
        places_(cells.num_remaining(), -1),
        sums_(cells.num_remaining()) {
    rows_.starts = {0};
    rows_.columns.reserve(expected_entries);
    rows_.values.reserve(expected_entries);
    prefer_large_pages(rows_.columns.data(), expected_entries / 2);
    prefer_large_pages(rows_.values.data(), expected_entries);
  }

  template <class Factor>
  void add_row(Index first, Index end, const Factor& factor) {
    const Index start = rows_.starts.back();
    Index count = start;
    const auto add = [&](Index node, double value) {
      if (places_[node] >= start) {
        accumulate(sums_[places_[node] - start], value);
        return;
      }
      sums_[count - start] = {value, 0};
      places_[node] = count++;
      rows_.columns.push_back(static_cast<std::int32_t>(node));
    };
    for (const Index s : sets_) {
      const CellSet& set = cells_.sets[s];
      const Index width = set.width();
      const Index offset = cells_.remaining_offsets[s];
      for (Index i = first; i < end; ++i) {
        const auto [cell, value] = factor(i);
        const Index node = offset + (set.codes[cell] * width);
        add(node, value);
        for (Index k = 1; k < width; ++k) add(node + k, value * set.slopes[k - 1][cell]);
      }
    }
    for (Index k = 0; k < count - start; ++k) rows_.values.push_back(rounded(sums_[k]));
    rows_.starts.push_back(size_of(rows_.columns));
  }

  SparseRows take() { return std::move(rows_); }

 private:
  const Cells& cells_;
  Indices sets_;
  Indices places_;  // The latest entry of each column.
  // The entries of the current row. Like terms round the same way, and in a plain sum their error
  // would pass for rank.
  std::vector<TwoFloat> sums_;
  SparseRows rows_;
};

SparseRows coupling_of(const Cells& cells, const LevelBlocks& blocks, const Indices& sets,
                       Checkpoint& checkpoint) {
  const CellSet& largest = cells.sets[cells.largest];
  const Index width = largest.width();
  RowSums rows(cells, sets, cells.count * size_of(sets));
  for_each_stretch(0, largest.num_levels, checkpoint, [&](Index level, Index end) {
    for (; level < end; ++level) {
      for (Index k = 0; k < width; ++k) {
        const double* const direction = &blocks.whitening[((level * width) + k) * width];
        const Index first = cells.starts[level];
        rows.add_row(first, direction[k] == 0 ? first : cells.starts[level + 1], [&](Index cell) {
          double value = direction[0];
          for (Index j = 1; j <= k; ++j) value += direction[j] * largest.slopes[j - 1][cell];
          return std::pair{cell, cells.weight(cell) * value};
        });
      }
    }
  });
  return rows.take();
}

void prefetch_cell(const Cells& cells, Index cell) {
  if (cells.weights.data() != nullptr) __builtin_prefetch(&cells.weights[cell]);
  for (const CellSet& set : cells.sets) {
    if (&set == &cells.sets[cells.largest]) continue;
    __builtin_prefetch(&set.codes[cell]);
    for (const Buffer<double>& slope : set.slopes) __builtin_prefetch(&slope[cell]);
  }
}

SparseRows rest_of(const Cells& cells, Checkpoint& checkpoint) {
  constexpr Index kLookahead = 24;
  RowSums rows(cells, remaining_sets(cells), cells.num_remaining());
  const Buffer<std::uint32_t> order(cells.count);
  for (const CellSet& set : cells.sets) {
    if (&set == &cells.sets[cells.largest]) continue;
    CellCounts next(set.num_levels);
    std::exclusive_scan(set.counts.begin(), set.counts.end(), next.begin(), 0U);
    for_each_stretch(0, cells.count, checkpoint, [&](Index cell, Index end) {
      for (; cell < end; ++cell) order[next[set.codes[cell]]++] = static_cast<std::uint32_t>(cell);
    });
    for (Index level = 0; level < set.num_levels; ++level) {
      if (level % 256 == 0) checkpoint.check();
      for (Index k = 0; k < set.width(); ++k) {
        rows.add_row(next[level] - set.counts[level], next[level], [&](Index i) {
          prefetch_cell(cells, order[std::min(i + kLookahead, cells.count - 1)]);
          const Index cell = order[i];
          return std::pair{cell, cells.weight(cell) * (k == 0 ? 1 : set.slopes[k - 1][cell])};
        });
      }
    }
  }
  return rows.take();
}

// Whether a set is like the years of a panel: it has few levels, and varies so freely within those
// of the largest that the diagonal of B is nearly that of S.
bool is_small_and_crossed(const Cells& cells, const CellSet& set) {
  constexpr Index kSamples = 1024;
  if (set.num_levels >= kLeastFactoredLevels) return false;
  Index changes = 0;
  for (Index k = 0; k < kSamples; ++k) {
    const Index cell = cells.count * k / kSamples;
    const Index first = cells.starts[cells.sets[cells.largest].codes[cell]];
    changes += set.codes[cell] != set.codes[first] ? 1 : 0;
  }
  return changes > kSamples / 4;
}

// A *link* joins two levels of a set that follow each other in a level of the largest.
struct Links {
  double count;
  double distinct;
};

// The number of distinct links is judged from how often a sample draws one twice.
Links estimate_links(const Cells& cells, const CellSet& set) {
  const auto total = static_cast<double>(cells.count);
  const auto samples = static_cast<Index>(2 * std::sqrt(total));
  const Buffer<std::int32_t>& largest = cells.sets[cells.largest].codes;
  std::vector<std::pair<std::int32_t, std::int32_t>> links;
  Random random;
  for (Index k = 0; k < samples; ++k) {
    const auto cell = static_cast<Index>(std::abs(random.next()) * (total - 1));
    if (cell == 0 || largest[cell - 1] != largest[cell]) continue;
    if (set.codes[cell - 1] != set.codes[cell]) {
      links.emplace_back(std::minmax(set.codes[cell - 1], set.codes[cell]));
    }
  }
  const auto drawn = static_cast<double>(links.size());
  std::ranges::sort(links);
  const auto repeats = static_cast<double>(std::ranges::unique(links).size());
  const double count = total * drawn / static_cast<double>(samples);
  return {count, repeats > 0 ? std::min(count, drawn * drawn / (2 * repeats)) : count};
}

}  // namespace

double laplacian_cost(const Cells& cells) {
  // These were measured against the time that a product spends on one cell.
  constexpr double kPerLink = 40;
  constexpr double kPerDistinctLink = 400;
  constexpr Index kPerNode = 8;
  double cost = 0;
  for (const Index s : remaining_sets(cells)) {
    if (cells.sets[s].num_levels < kLeastFactoredLevels) continue;
    const Links links = estimate_links(cells, cells.sets[s]);
    cost += (kPerLink * links.count) + (kPerDistinctLink * links.distinct);
  }
  return cost / static_cast<double>(cells.count + (kPerNode * cells.num_remaining()));
}

Elimination eliminate_roughly(const Cells& cells, const std::vector<LevelBlocks>& blocks,
                              const Execution& execution) {
  const LevelBlocks& largest = blocks[cells.largest];
  Indices sets = remaining_sets(cells);
  std::erase_if(sets, [&](Index s) { return is_small_and_crossed(cells, cells.sets[s]); });
  const bool slopes = std::ranges::any_of(cells.sets, [](auto& set) { return set.width() > 1; });
  if (slopes || sets.size() != 1 ||
      (blocks.size() > 2 && cells.sets[sets[0]].num_levels < kLeastFactoredLevels)) {
    return eliminate(cells, largest, execution);
  }
  SparseRows diagonal{
      Indices(cells.num_remaining() + 1), std::vector<std::int32_t>(cells.num_remaining()), {}};
  std::iota(diagonal.starts.begin(), diagonal.starts.end(), 0);
  std::iota(diagonal.columns.begin(), diagonal.columns.end(), 0);
  for (const Index s : remaining_sets(cells)) {
    std::ranges::copy(blocks[s].weights, std::back_inserter(diagonal.values));
  }
  Checkpoint checkpoint(execution);
  return {cells.largest, cells.remaining_offsets, coupling_of(cells, largest, sets, checkpoint),
          std::move(diagonal)};
}

Elimination eliminate(const Cells& cells, const LevelBlocks& largest, const Execution& execution) {
  Elimination result{cells.largest, cells.remaining_offsets, {}, {}};
  for_each_task(2, 20 * cells.count, execution, [&](Index task, Checkpoint& checkpoint) {
    if (task == 0) {
      result.coupling = coupling_of(cells, largest, remaining_sets(cells), checkpoint);
    } else {
      result.rest = rest_of(cells, checkpoint);
    }
  });
  return result;
}

}  // namespace perpend::internal
