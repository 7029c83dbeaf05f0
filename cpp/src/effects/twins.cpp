#include "effects/twins.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <functional>
#include <string_view>
#include <utility>

#include "perpend/label_coding.h"

namespace perpend::internal {
namespace {

// The search ends unless it spares a sixteenth of the cells in the first sixteenth of the levels.
constexpr Index kTrialDivisor = 16;
// Merging pays if it spares a quarter of all the cells.
constexpr Index kPayingDivisor = 4;

// Calls visit(i) for each i below `count`, on several threads.
template <class Visit>
void for_each_level(Index count, const Execution& execution, const Visit& visit) {
  constexpr Index kSlice = 4096;
  constexpr Index kCyclesPerLevel = 50;
  for_each_task((count / kSlice) + 1, kCyclesPerLevel * count, execution,
                [&](Index slice, Checkpoint& checkpoint) {
                  checkpoint.check();
                  const Index end = std::min((slice + 1) * kSlice, count);
                  for (Index i = slice * kSlice; i < end; ++i) visit(i);
                });
}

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

// One level of a kind, and how many levels are of that kind.
struct Kind {
  std::int32_t level = 0;
  std::int32_t copies = 0;
  std::int32_t first_code = 0;
};

// The kinds among so many of the first levels, if merging them spares one cell in `divisor`.
std::optional<std::vector<Kind>> find_kinds(const Cells& cells, const LevelContents& contents,
                                            Index num_levels, Index divisor,
                                            const Execution& execution) {
  std::vector<std::int64_t> hashes(num_levels);
  for_each_level(num_levels, execution, [&](Index level) {
    hashes[level] = static_cast<std::int64_t>(contents.hash(level));
  });
  std::vector<std::int32_t> kind_of(num_levels);
  std::vector<Kind> kinds(code_integers(hashes, kind_of).count);
  const CellCounts& counts = cells.sets[cells.largest].counts;
  Index spared = 0;
  for (std::int32_t level = 0; level < num_levels; ++level) {
    Kind& kind = kinds[kind_of[level]];
    const bool is_first = kind.copies++ == 0;
    kind.level = is_first ? level : kind.level;
    spared += is_first ? 0 : counts[level];
  }
  if (spared < cells.starts[num_levels] / divisor) return std::nullopt;

  // Different levels all but never share a hash, so one that does ends the search.
  std::atomic<bool> collided = false;
  for_each_level(num_levels, execution, [&](Index level) {
    if (!contents.equal(kinds[kind_of[level]].level, level)) collided = true;
  });
  if (collided) return std::nullopt;
  std::erase_if(kinds,
                [&](const Kind& kind) { return kind.copies == 0 || counts[kind.level] == 0; });
  return kinds;
}

// Puts kinds together that start at the same level of the next largest set. They then mostly touch
// the same nodes, which matters once those outgrow the cache.
void order_by_nodes(const Cells& cells, std::vector<Kind>& kinds) {
  constexpr Index kCachedNodes = Index{1} << 14;
  if (cells.num_remaining() <= kCachedNodes) return;
  const auto nodes = [&](Index s) { return cells.sets[s].num_nodes(); };
  const CellSet& set = cells.sets[std::ranges::max(remaining_sets(cells), {}, nodes)];
  for (Kind& kind : kinds) kind.first_code = set.codes[cells.starts[kind.level]];
  std::ranges::sort(kinds, {},
                    [](const Kind& kind) { return std::pair{kind.first_code, kind.level}; });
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
                                          const Execution& execution) {
  const LevelContents contents(cells, largest);
  const Index levels = cells.sets[cells.largest].num_levels;
  if (!find_kinds(cells, contents, levels / kTrialDivisor, kTrialDivisor, execution))
    return std::nullopt;
  std::optional<std::vector<Kind>> found =
      find_kinds(cells, contents, levels, kPayingDivisor, execution);
  if (!found) return std::nullopt;
  std::vector<Kind>& kinds = *found;
  order_by_nodes(cells, kinds);
  Cells merged = lay_out(cells, kinds);

  // An array with value(kind, cell) for each cell that is kept.
  const auto kept = [&](const auto& value) {
    Buffer<decltype(value(0, 0))> values(merged.count);
    for_each_level(size_of(kinds), execution, [&](Index kind) {
      Index cell = cells.starts[kinds[kind].level];
      for (Index i = merged.starts[kind], end = merged.starts[kind + 1]; i < end; ++i) {
        values[i] = value(kind, cell++);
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
    copy.codes = kept([&](Index kind, Index cell) {
      return is_largest ? static_cast<std::int32_t>(kind) : set.codes[cell];
    });
    copy.counts.resize(copy.num_levels);
    for (Index cell = 0; cell < merged.count; ++cell) ++copy.counts[copy.codes[cell]];
    copy.num_occupied = copy.num_levels - std::ranges::count(copy.counts, 0U);
    for (const Buffer<double>& slope : set.slopes) {
      copy.slopes.push_back(kept([&](Index, Index cell) { return slope[cell]; }));
    }
  }

  LevelBlocks blocks{.width = largest.width};
  const Index square = largest.width * largest.width;
  for (const Kind& kind : kinds) {
    for (Index k = 0; k < square; ++k) {
      blocks.whitening.push_back(largest.whitening[(kind.level * square) + k] /
                                 std::sqrt(kind.copies));
    }
  }
  return DistinctLevels{std::move(merged), std::move(blocks)};
}

}  // namespace perpend::internal
