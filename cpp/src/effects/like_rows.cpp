#include "effects/like_rows.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "perpend/label_coding.h"
#include "random.h"

namespace perpend::internal {
namespace {

constexpr Index kRowsPerSample = 64;

class Grouper {
 public:
  Grouper(const Data& data, const Index* selection, const Cells& rows)
      : sets_(data.effect_sets), selection_(selection), weights_(rows.weights.data()) {
    double combinations = 1;
    for (const CellSet& set : rows.sets) {
      combinations *= static_cast<double>(set.num_levels | 1);
      for (const Buffer<double>& slope : set.slopes) slopes_.push_back(slope.data());
    }
    keys_are_unique_ = slopes_.empty() && combinations < 0x1p63;
  }

  // Adds the rows from `first` to `end`.
  void add(Index first, Index end) {
    constexpr Index kLookahead = 16;
    find_keys(first, end);
    for (Index row = first; row < end; ++row) {
      table_.prefetch(keys_[std::min(row + kLookahead, end - 1) - first]);
      const std::int32_t number = table_.code(keys_[row - first], [&](std::int32_t known) {
        return keys_are_unique_ || alike(groups[known].first, row);
      });
      if (number == size_of(groups)) groups.push_back({.first = static_cast<std::uint32_t>(row)});
      ++groups[number].count;
      if (weights_ != nullptr) accumulate(groups[number].weight, weights_[row]);
    }
  }

  std::vector<LikeRows> groups;

 private:
  [[nodiscard]] std::int32_t code(const EffectSet& set, Index row) const {
    return set.codes[selection_ != nullptr ? selection_[row] : row];
  }

  // The codes are the digits of a key, and the slopes are hashed into it.
  void find_keys(Index first, Index end) {
    keys_.assign(end - first, 0);
    for (const EffectSet& set : sets_) {
      // An odd base loses no digit when the key wraps around.
      const std::uint64_t base = set.num_levels | 1;
      for (Index i = 0; i < end - first; ++i) keys_[i] = (keys_[i] * base) + code(set, first + i);
    }
    for (const double* const slope : slopes_) {
      for (Index i = 0; i < end - first; ++i) {
        // The rotation brings down the leading bits, which are all that a round number has.
        const auto bits = std::rotl(std::bit_cast<std::uint64_t>(slope[first + i]), 32);
        keys_[i] = (keys_[i] * 0x9e3779b97f4a7c15) + bits;
      }
    }
  }

  [[nodiscard]] bool alike(Index one, Index other) const {
    return std::ranges::all_of(sets_,
                               [&](auto& set) { return code(set, one) == code(set, other); }) &&
           std::ranges::all_of(slopes_, [&](auto* slope) { return slope[one] == slope[other]; });
  }

  const std::vector<EffectSet>& sets_;
  const Index* selection_;
  const double* weights_;
  std::vector<const double*> slopes_;
  bool keys_are_unique_ = false;
  std::vector<std::uint64_t> keys_;
  CodeTable table_;
};

// The groups of one row at random from each stretch of rows.
std::vector<LikeRows> sample_groups(const Data& data, const Index* selection, const Cells& rows,
                                    const Execution& execution) {
  Grouper grouper(data, selection, rows);
  Random random;
  Checkpoint checkpoint(execution);
  for_each_stretch(0, rows.count / kRowsPerSample, checkpoint, [&](Index k, Index end) {
    for (; k < end; ++k) {
      const auto offset = static_cast<Index>(std::abs(random.next()) * (kRowsPerSample - 1));
      const Index row = (k * kRowsPerSample) + offset;
      grouper.add(row, row + 1);
    }
  });
  return std::move(grouper.groups);
}

}  // namespace

std::vector<LikeRows> group_like_rows(const Data& data, const Index* selection, const Cells& rows,
                                      const Execution& execution) {
  const Index samples = rows.count / kRowsPerSample;
  const auto is_large = [&](const EffectSet& set) { return set.num_levels > samples; };
  if (std::ranges::any_of(data.effect_sets, is_large)) return {};
  const std::vector<LikeRows> sample = sample_groups(data, selection, rows, execution);
  if (2 * std::ranges::count(sample, 1U, &LikeRows::count) >= samples) return {};

  // Each part of the rows finds its own groups, which are to stay few beside its rows.
  const Parts parts(rows.count, 16 * size_of(sample));
  std::vector<std::vector<LikeRows>> by_part(parts.count);
  for_each_task(parts.count, 16 * rows.count, execution, [&](Index part, Checkpoint& checkpoint) {
    Grouper grouper(data, selection, rows);
    for_each_stretch(parts.start(part), parts.start(part + 1), checkpoint,
                     [&](Index row, Index end) { grouper.add(row, end); });
    by_part[part] = std::move(grouper.groups);
  });
  std::vector<LikeRows> groups;
  for (const auto& found : by_part) groups.insert(groups.end(), found.begin(), found.end());
  return groups;
}

}  // namespace perpend::internal
