#include "effects/elimination.h"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <span>

#include "effects/cells.h"
#include "effects/laplacian.h"
#include "effects/levels.h"
#include "two_float.h"

namespace perpend::internal {
namespace {

// Sums rows of D2, in the columns of some sets, into the rows of a sparse matrix. Several of those
// can be open at once.
class RowSums {
 public:
  RowSums(const Cells& cells, const Indices& sets, Index open_rows, Index expected_entries)
      : terms_(terms_of(cells, sets, 1)),
        stride_(cells.num_remaining()),
        entries_(open_rows * stride_),
        columns_(open_rows) {
    rows_.starts = {0};
    rows_.columns.reserve(expected_entries);
    rows_.values.reserve(expected_entries);
    prefer_large_pages(rows_.columns.data(), expected_entries / 2);
    prefer_large_pages(rows_.values.data(), expected_entries);
  }

  void prefetch(Index cell) const {
    for (const SchurTerm& term : terms_) {
      __builtin_prefetch(term.codes + cell);
      if (term.slope != nullptr) __builtin_prefetch(term.slope + cell);
    }
  }

  // Adds a multiple of a cell's row to an open row.
  void add(Index row, Index cell, double multiple) {
    Entry* const entries = entries_.data() + (row * stride_);
    for (const SchurTerm& term : terms_) {
      const Index node = term.start + (term.codes[cell] * term.step);
      const double value = term.slope != nullptr ? multiple * term.slope[cell] : multiple;
      Entry& entry = entries[node];
      if (entry.used) {
        accumulate(entry.sum, value);
      } else {
        entry = {{value, 0}, true};
        columns_[row].push_back(static_cast<std::int32_t>(node));
      }
    }
  }

  // Appends the first `count` open rows to the matrix, and empties them.
  void close(Index count) {
    for (Index row = 0; row < count; ++row) {
      for (const std::int32_t node : columns_[row]) {
        Entry& entry = entries_[(row * stride_) + node];
        rows_.columns.push_back(node);
        rows_.values.push_back(rounded(entry.sum));
        entry.used = false;
      }
      columns_[row].clear();
      rows_.starts.push_back(size_of(rows_.columns));
    }
  }

  SparseRows take() { return std::move(rows_); }

 private:
  struct Entry {
    TwoFloat sum;  // Like terms round the same way, and a plain sum's error would pass for rank.
    bool used = false;
  };

  std::vector<SchurTerm> terms_;  // For a table of one column.
  Index stride_;
  std::vector<Entry> entries_;
  std::vector<std::vector<std::int32_t>> columns_;  // Those that each open row has used.
  SparseRows rows_;
};

SparseRows coupling_of(const Cells& cells, const LevelBlocks& blocks, const Indices& sets,
                       Checkpoint& checkpoint) {
  const CellSet& largest = cells.sets[cells.largest];
  const Index width = largest.width();
  RowSums rows(cells, sets, 1, cells.count * size_of(sets) * width);
  for_each_stretch(0, largest.num_nodes(), checkpoint, [&](Index node, Index end) {
    for (; node < end; ++node) {
      const Index level = node / width;
      const Index k = node % width;
      const double* const direction = &blocks.whitening[node * width];
      const Index last = direction[k] == 0 ? 0 : cells.starts[level + 1];
      for (Index cell = cells.starts[level]; cell < last; ++cell) {
        double value = direction[0];
        for (Index j = 1; j <= k; ++j) value += direction[j] * largest.slopes[j - 1][cell];
        rows.add(0, cell, cells.weight(cell) * value);
      }
      rows.close(1);
    }
  });
  return rows.take();
}

// One set's rows of B. Its levels are taken in slices whose rows fit in the cache together, so the
// cells of a small set are read in order.
SparseRows rest_of(const Cells& cells, const CellSet& set, Checkpoint& checkpoint) {
  constexpr Index kCachedEntries = Index{1} << 17;
  constexpr Index kLookahead = 24;
  const Index width = set.width();
  const Index fitting =
      std::min(kCachedEntries, cells.count) / (width * (cells.num_remaining() + 1));
  const Index slice = std::max<Index>(std::min(fitting, set.num_levels), 1);
  const Index slices = (set.num_levels + slice - 1) / slice;
  std::vector<std::int32_t> slice_of(set.num_levels);
  CellCounts next(slices + 1);
  for (Index level = 0; level < set.num_levels; ++level) {
    slice_of[level] = static_cast<std::int32_t>(level / slice);
    next[slice_of[level] + 1] += set.counts[level];
  }
  std::partial_sum(next.begin(), next.end(), next.begin());
  const Buffer<std::uint32_t> order(cells.count);
  for_each_stretch(0, cells.count, checkpoint, [&](Index cell, Index end) {
    for (; cell < end; ++cell) {
      order[next[slice_of[set.codes[cell]]]++] = static_cast<std::uint32_t>(cell);
    }
  });

  RowSums rows(cells, remaining_sets(cells), slice * width, set.num_nodes());
  for (Index part = 0; part < slices; ++part) {
    const Index first = part * slice;
    const Index start = part > 0 ? next[part - 1] : 0;
    for_each_stretch(start, next[part], checkpoint, [&](Index i, Index end) {
      for (; i < end; ++i) {
        if (slices > 1) rows.prefetch(order[std::min(i + kLookahead, cells.count - 1)]);
        const Index cell = order[i];
        const Index row = (set.codes[cell] - first) * width;
        const double weight = cells.weight(cell);
        rows.add(row, cell, weight);
        for (Index k = 1; k < width; ++k) rows.add(row + k, cell, weight * set.slopes[k - 1][cell]);
      }
    });
    rows.close(std::min(slice, set.num_levels - first) * width);
  }
  return rows.take();
}

void append(const SparseRows& rows, SparseRows& matrix) {
  const Index offset = size_of(matrix.columns);
  for (const Index start : std::span(rows.starts).subspan(1))
    matrix.starts.push_back(offset + start);
  matrix.columns.insert(matrix.columns.end(), rows.columns.begin(), rows.columns.end());
  matrix.values.insert(matrix.values.end(), rows.values.begin(), rows.values.end());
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

}  // namespace

std::optional<Index> lone_laplacian_set(const Cells& cells) {
  Indices sets = remaining_sets(cells);
  std::erase_if(sets, [&](Index s) { return is_small_and_crossed(cells, cells.sets[s]); });
  const bool slopes = std::ranges::any_of(cells.sets, [](auto& set) { return set.width() > 1; });
  if (slopes || sets.size() != 1 ||
      (cells.sets.size() > 2 && cells.sets[sets[0]].num_levels < kLeastFactoredLevels)) {
    return std::nullopt;
  }
  return sets[0];
}

Elimination eliminate_roughly(const Cells& cells, const LevelBlocks& largest, Index lone,
                              const std::vector<LevelBlocks>& blocks, const Execution& execution) {
  SparseRows diagonal{
      Indices(cells.num_remaining() + 1), std::vector<std::int32_t>(cells.num_remaining()), {}};
  std::iota(diagonal.starts.begin(), diagonal.starts.end(), 0);
  std::iota(diagonal.columns.begin(), diagonal.columns.end(), 0);
  for (const Index s : remaining_sets(cells)) {
    std::ranges::copy(blocks[s].weights, std::back_inserter(diagonal.values));
  }
  Checkpoint checkpoint(execution);
  return {cells.largest, cells.remaining_offsets, coupling_of(cells, largest, {lone}, checkpoint),
          std::move(diagonal)};
}

Elimination eliminate(const Cells& cells, const LevelBlocks& largest, const Execution& execution) {
  Elimination result{cells.largest, cells.remaining_offsets, {}, {.starts = {0}}};
  const Indices sets = remaining_sets(cells);
  std::vector<SparseRows> by_set(sets.size());
  const Index tasks = size_of(sets) + 1;
  for_each_task(tasks, 10 * tasks * cells.count, execution,
                [&](Index task, Checkpoint& checkpoint) {
                  if (task == 0) {
                    result.coupling = coupling_of(cells, largest, sets, checkpoint);
                  } else {
                    by_set[task - 1] = rest_of(cells, cells.sets[sets[task - 1]], checkpoint);
                  }
                });
  for (const SparseRows& rows : by_set) append(rows, result.rest);
  return result;
}

}  // namespace perpend::internal
