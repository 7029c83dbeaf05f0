// The rows of each cluster, found by a counting sort.
#pragma once

#include <cstdint>
#include <numeric>
#include <span>

#include "perpend/errors.h"
#include "perpend/matrix.h"

namespace perpend::internal {

class Members {
 public:
  Members(std::span<const std::int32_t> clusters, Index num_clusters) : rows_(clusters.size()) {
    require(num_clusters >= 0, "the number of clusters must not be negative");
    starts_.resize(num_clusters + 2);
    for (const Index cluster : clusters) {
      require(cluster >= 0 && cluster < num_clusters, "a cluster is out of range");
      ++starts_[cluster + 2];
    }
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    for (Index row = 0; row < size_of(clusters); ++row) rows_[starts_[clusters[row] + 1]++] = row;
  }

  // In ascending order.
  [[nodiscard]] std::span<const Index> of(Index cluster) const {
    return {rows_.data() + starts_[cluster], rows_.data() + starts_[cluster + 1]};
  }

 private:
  Indices starts_;
  Indices rows_;
};

// Copies some rows of `source`, with at least as many columns as `target`, to the top of `target`.
template <class Source, class Target>
void gather(const Source& source, std::span<const Index> rows, Target&& target) {
  for (Index j = 0; j < target.cols(); ++j) {
    for (Index i = 0; i < size_of(rows); ++i) target(i, j) = source(rows[i], j);
  }
}

}  // namespace perpend::internal
