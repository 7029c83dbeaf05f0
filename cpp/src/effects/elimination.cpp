#include "effects/elimination.h"

#include <algorithm>
#include <numeric>

#include "effects/cells.h"
#include "effects/levels.h"
#include "two_float.h"

namespace perpend::internal {
namespace {

// Appends rows of the form sum(factor(cell) * D2's row of the cell) to a sparse matrix.
class RowSums {
 public:
  RowSums(const Cells& cells, Index expected_entries)
      : cells_(cells),
        sums_(cells.num_remaining()),
        last_row_(cells.num_remaining(), -1),
        touched_(cells.num_remaining() + 1) {
    rows_.starts = {0};
    rows_.columns.reserve(expected_entries);
    rows_.values.reserve(expected_entries);
    prefer_large_pages(rows_.columns.data(), expected_entries / 2);
    prefer_large_pages(rows_.values.data(), expected_entries);
  }

  template <class Factor>
  void add_row(Index first, Index end, const Factor& factor) {
    const auto row = static_cast<std::int32_t>(rows_.starts.size());
    Index count = 0;
    const auto add = [&](Index node, double value) {
      touched_[count] = static_cast<std::int32_t>(node);
      count += last_row_[node] != row ? 1 : 0;
      last_row_[node] = row;
      accumulate(sums_[node], value);
    };
    for (Index s = 0; s < size_of(cells_.sets); ++s) {
      if (s == cells_.largest) continue;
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
    rows_.columns.insert(rows_.columns.end(), touched_.begin(), touched_.begin() + count);
    for (Index k = 0; k < count; ++k)
      rows_.values.push_back(rounded(std::exchange(sums_[touched_[k]], {})));
    rows_.starts.push_back(size_of(rows_.columns));
  }

  SparseRows take() { return std::move(rows_); }

 private:
  const Cells& cells_;
  // Like terms round the same way, and in a plain sum their error would pass for rank.
  std::vector<TwoFloat> sums_;
  std::vector<std::int32_t> last_row_;
  std::vector<std::int32_t> touched_;
  SparseRows rows_;
};

SparseRows coupling_of(const Cells& cells, const LevelBlocks& blocks, Checkpoint& checkpoint) {
  const CellSet& largest = cells.sets[cells.largest];
  const Index width = largest.width();
  RowSums rows(cells, cells.count * (size_of(cells.sets) - 1));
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

SparseRows rest_of(const Cells& cells, Checkpoint& checkpoint) {
  RowSums rows(cells, cells.num_remaining());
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
          const Index cell = order[i];
          return std::pair{cell, cells.weight(cell) * (k == 0 ? 1 : set.slopes[k - 1][cell])};
        });
      }
    }
  }
  return rows.take();
}

}  // namespace

Elimination eliminate(const Cells& cells, const LevelBlocks& largest, const Execution& execution) {
  Elimination result{cells.largest, cells.remaining_offsets, largest.whitening, {}, {}};
  for_each_task(2, 20 * cells.count, execution, [&](Index task, Checkpoint& checkpoint) {
    if (task == 0) {
      result.coupling = coupling_of(cells, largest, checkpoint);
    } else {
      result.rest = rest_of(cells, checkpoint);
    }
  });
  return result;
}

}  // namespace perpend::internal
