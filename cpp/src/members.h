// The rows of each group or cluster, found by a counting sort.
#pragma once

#include <cstdint>
#include <numeric>
#include <span>

#include "block.h"
#include "perpend/data.h"
#include "perpend/errors.h"

namespace perpend::internal {

class Members {
 public:
  Members(std::span<const std::int32_t> codes, Index num_groups)
      : Members(codes.data(), size_of(codes), num_groups, [](Index row) { return row; }) {}

  // The positions of the selected rows, by their codes in Data::clusters.
  Members(const Data& data, Index num_groups)
      : Members(data.clusters, data.num_rows, num_groups,
                [&](Index row) { return data.position(row); }) {}

  // The rows keep their order.
  [[nodiscard]] std::span<const Index> of(Index group) const {
    return {positions_.data() + starts_[group], positions_.data() + starts_[group + 1]};
  }

 private:
  template <class Position>
  Members(const std::int32_t* codes, Index num_rows, Index num_groups, const Position& position_of)
      : positions_(num_rows) {
    require(num_groups >= 0, "the number of groups must not be negative");
    starts_.resize(num_groups + 1);
    for (Index row = 0; row < num_rows; ++row) {
      const Index group = codes[position_of(row)];
      require(group >= 0 && group < num_groups, "a group code is out of range");
      ++starts_[group + 1];
    }
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    Indices next(starts_.begin(), starts_.end() - 1);
    prefer_large_pages(positions_.data(), positions_.size());
    for (Index row = 0; row < num_rows; ++row) {
      const Index position = position_of(row);
      const Index group = codes[position];
      // The codes may lie in an array that another thread of the caller's can write.
      require(group >= 0 && group < num_groups && next[group] < starts_[group + 1],
              "the group codes changed while they were being sorted");
      positions_[next[group]++] = position;
    }
  }

  Indices starts_;
  IndexVector positions_;
};

// Copies some rows of `source`, with at least as many columns as `target`, to the top of `target`.
template <class Source, class Target>
void gather(const Source& source, std::span<const Index> rows, Target&& target) {
  for (Index j = 0; j < target.cols(); ++j) {
    for (Index i = 0; i < size_of(rows); ++i) target(i, j) = source(rows[i], j);
  }
}

}  // namespace perpend::internal
