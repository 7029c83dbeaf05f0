#include "effects/singletons.h"

#include <algorithm>

namespace perpend::internal {
namespace {

// The cells that have not been set aside.
class RemainingCells {
 public:
  explicit RemainingCells(const Cells& cells)
      : cells_(cells), removed_(cells.count), parities_(cells.sets.size()) {
    for (const CellSet& set : cells.sets) counts_.push_back(set.counts);
  }

  [[nodiscard]] Index count(Index s, Index level) const { return counts_[s][level]; }

  // The one cell that a level has left.
  Index last_of(Index s, Index level) {
    if (s == cells_.largest && !cells_.starts.empty()) {
      Index cell = cells_.starts[level];
      while (removed_[cell]) ++cell;
      return cell;
    }
    CellCounts& parities = parities_[s];
    if (parities.empty()) {
      const CellSet& set = cells_.sets[s];
      parities.resize(set.num_levels);
      for (Index cell = 0; cell < cells_.count; ++cell) {
        parities[set.codes[cell]] ^= removed_[cell] ? 0 : static_cast<std::uint32_t>(cell);
      }
    }
    return parities[level];
  }

  void remove(Index cell) {
    removed_[cell] = 1;
    for (Index s = 0; s < size_of(counts_); ++s) {
      const Index level = cells_.sets[s].codes[cell];
      --counts_[s][level];
      if (!parities_[s].empty()) parities_[s][level] ^= static_cast<std::uint32_t>(cell);
    }
  }

 private:
  const Cells& cells_;
  std::vector<std::uint8_t> removed_;
  std::vector<CellCounts> counts_;
  // The exclusive or of the cells of each level, which is the last cell when one is left. It is
  // computed when a set first needs it.
  std::vector<CellCounts> parities_;
};

}  // namespace

void find_singletons(const Cells& cells, EffectStructure& structure, Checkpoint& checkpoint) {
  const Index num_sets = size_of(cells.sets);
  structure.singletons.assign(num_sets, 0);
  structure.is_singleton.assign(structure.num_nodes(), 0);
  std::vector<std::pair<std::int32_t, std::int32_t>> queue;
  for (Index s = 0; s < num_sets; ++s) {
    for (Index level = 0; level < cells.sets[s].num_levels; ++level) {
      if (cells.sets[s].counts[level] == 1) queue.emplace_back(s, level);
    }
  }
  if (queue.empty()) return;

  RemainingCells remaining(cells);
  for (Index next = 0; next < size_of(queue); ++next) {
    if (next % 8192 == 0) checkpoint.check();
    const auto [found_in, lone_level] = queue[next];
    if (remaining.count(found_in, lone_level) == 0) continue;
    const Index cell = remaining.last_of(found_in, lone_level);
    if (cells.repeated.data() != nullptr && cells.repeated[cell]) continue;
    ++structure.singletons[found_in];
    remaining.remove(cell);
    for (Index s = 0; s < num_sets; ++s) {
      const Index level = cells.sets[s].codes[cell];
      const Index width = cells.sets[s].width();
      if (remaining.count(s, level) == 1) queue.emplace_back(s, level);
      if (remaining.count(s, level) == 0) {
        std::fill_n(&structure.is_singleton[structure.offsets[s] + (level * width)], width, 1);
      }
    }
  }
}

}  // namespace perpend::internal
