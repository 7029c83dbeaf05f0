#include "effects/twins.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <string_view>

#include "perpend/label_coding.h"

namespace perpend::internal {
namespace {

// After a sixteenth of the levels, the search ends unless a sixteenth of those were twins.
constexpr Index kTrialDivisor = 16;
// Merging pays if it leaves at most this share of the cells.
constexpr double kMostCellsLeft = 0.75;

// Compares levels by the bytes of all that they bring to S.
class LevelContents {
 public:
  LevelContents(const Cells& cells, const LevelBlocks& largest) : starts_(cells.starts) {
    if (cells.weights.data() != nullptr) add(cells.weights.data(), 1, true);
    if (largest.width > 1) add(largest.whitening.data(), largest.width * largest.width, false);
    for (const CellSet& set : cells.sets) {
      if (&set != &cells.sets[cells.largest]) add(set.codes.data(), 1, true);
      for (const Buffer<double>& slope : set.slopes) add(slope.data(), 1, true);
    }
  }

  [[nodiscard]] std::uint64_t hash(Index level) const {
    std::uint64_t hash = 0;
    for (const Array& array : arrays_) {
      hash = (31 * hash) + std::hash<std::string_view>{}(bytes(array, level));
    }
    return hash;
  }

  [[nodiscard]] bool equal(Index one, Index other) const {
    return std::ranges::all_of(
        arrays_, [&](const Array& array) { return bytes(array, one) == bytes(array, other); });
  }

 private:
  struct Array {
    const char* data;
    std::size_t entry_bytes;
    bool by_cell;  // Or else it has an entry for each level.
  };

  template <class Value>
  void add(const Value* values, Index per_entry, bool by_cell) {
    arrays_.push_back({reinterpret_cast<const char*>(values), per_entry * sizeof(Value), by_cell});
  }

  [[nodiscard]] std::string_view bytes(const Array& array, Index level) const {
    const Index first = array.by_cell ? starts_[level] : level;
    const Index end = array.by_cell ? starts_[level + 1] : level + 1;
    return {array.data + (first * array.entry_bytes), (end - first) * array.entry_bytes};
  }

  const CellCounts& starts_;
  std::vector<Array> arrays_;
};

// The first level of a kind, and how many levels are of that kind.
struct Kind {
  Index level = 0;
  double copies = 0;
};

std::optional<std::vector<Kind>> find_kinds(const Cells& cells, const LevelBlocks& largest,
                                            Checkpoint& checkpoint) {
  const CellSet& set = cells.sets[cells.largest];
  const LevelContents contents(cells, largest);
  std::vector<Kind> kinds;
  CodeTable table;
  const Index trial = set.num_occupied / kTrialDivisor;
  Index seen = 0;
  for (Index level = 0; level < set.num_levels; ++level) {
    if (level % 4096 == 0) checkpoint.check();
    if (set.counts[level] == 0) continue;
    const std::int32_t kind = table.code(contents.hash(level), [&](std::int32_t known) {
      return contents.equal(kinds[known].level, level);
    });
    if (kind == size_of(kinds)) kinds.push_back({level, 0});
    ++kinds[kind].copies;
    if (++seen == trial && seen - size_of(kinds) < seen / kTrialDivisor) return std::nullopt;
  }
  return kinds;
}

// One level of each kind, whose cells are yet to be filled in.
Cells lay_out(const Cells& cells, const std::vector<Kind>& kinds) {
  Cells merged;
  merged.largest = cells.largest;
  merged.remaining_offsets = cells.remaining_offsets;
  merged.starts = {0};
  for (const Kind& kind : kinds) {
    merged.starts.push_back(merged.starts.back() + cells.sets[cells.largest].counts[kind.level]);
  }
  merged.count = merged.starts.back();
  return merged;
}

}  // namespace

std::optional<DistinctLevels> merge_twins(const Cells& cells, const LevelBlocks& largest,
                                          Checkpoint& checkpoint) {
  const std::optional<std::vector<Kind>> found = find_kinds(cells, largest, checkpoint);
  if (!found) return std::nullopt;
  const std::vector<Kind>& kinds = *found;
  Cells merged = lay_out(cells, kinds);
  if (merged.count > kMostCellsLeft * static_cast<double>(cells.count)) return std::nullopt;

  // An array with value(kind, cell) for each cell that is kept.
  const auto kept = [&](const auto& value) {
    Buffer<decltype(value(0, 0))> values(merged.count);
    for_each_stretch(0, size_of(kinds), checkpoint, [&](Index kind, Index end) {
      for (; kind < end; ++kind) {
        Index cell = cells.starts[kinds[kind].level];
        for (Index i = merged.starts[kind], last = merged.starts[kind + 1]; i < last; ++i) {
          values[i] = value(kind, cell++);
        }
      }
    });
    return values;
  };
  merged.weights =
      kept([&](Index kind, Index cell) { return kinds[kind].copies * cells.weight(cell); });
  for (const CellSet& set : cells.sets) {
    CellSet& copy = merged.sets.emplace_back();
    const bool is_largest = &set == &cells.sets[cells.largest];
    copy.num_levels = is_largest ? size_of(kinds) : set.num_levels;
    copy.num_occupied = is_largest ? size_of(kinds) : set.num_occupied;
    copy.counts.resize(copy.num_levels);
    copy.codes = kept([&](Index kind, Index cell) {
      const std::int32_t code = is_largest ? static_cast<std::int32_t>(kind) : set.codes[cell];
      ++copy.counts[code];
      return code;
    });
    for (const Buffer<double>& slope : set.slopes) {
      copy.slopes.push_back(kept([&](Index, Index cell) { return slope[cell]; }));
    }
  }

  LevelBlocks blocks{.width = largest.width};
  const Index square = largest.width * largest.width;
  for (const auto& [level, copies] : kinds) {
    for (Index k = 0; k < square; ++k) {
      blocks.whitening.push_back(largest.whitening[(level * square) + k] / std::sqrt(copies));
    }
  }
  return DistinctLevels{std::move(merged), std::move(blocks)};
}

}  // namespace perpend::internal
