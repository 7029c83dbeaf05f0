// Disjoint sets, for the connected parts of a graph.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

#include "perpend/column.h"

namespace perpend::internal {

// Union-find with path halving. The root of a tree is its least member.
class Forest {
 public:
  explicit Forest(Index size) : parents_(size) { std::iota(parents_.begin(), parents_.end(), 0); }

  void unite(Index a, Index b) {
    if (parents_[a] == parents_[b]) return;
    const std::int32_t left = root(a);
    const std::int32_t right = root(b);
    const std::int32_t least = std::min(left, right);
    parents_[left] = parents_[right] = parents_[a] = parents_[b] = least;
    num_unions_ += left != right ? 1 : 0;
  }

  std::int32_t root(Index member) {
    auto at = static_cast<std::int32_t>(member);
    while (parents_[at] != at) at = parents_[at] = parents_[parents_[at]];
    return at;
  }

  [[nodiscard]] Index num_unions() const { return num_unions_; }

 private:
  std::vector<std::int32_t> parents_;
  Index num_unions_ = 0;
};

}  // namespace perpend::internal
