#include "effects/laplacian_cost.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "effects/laplacian.h"
#include "random.h"

namespace perpend::internal {
namespace {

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
  for (const CellSet& set : cells.sets) {
    if (&set == &cells.sets[cells.largest] || set.num_levels < kLeastFactoredLevels) continue;
    const Links links = estimate_links(cells, set);
    cost += (kPerLink * links.count) + (kPerDistinctLink * links.distinct);
  }
  return cost / static_cast<double>(cells.count + (kPerNode * cells.num_remaining()));
}

}  // namespace perpend::internal
