// The dependencies that differences leave. An island is a connected set of columns in which every
// row sums to 0, so that a constant can be added to its coefficients. An empty column is one too.
// Islands cost no factorization to find, and there may be any number of them.
#pragma once

#include "sparse_factor/refine.h"

namespace perpend::internal {

class Islands {
 public:
  Islands(const SparseProblem& problem, const ScaledRows& scaled, Checkpoint& checkpoint);

  // One column of each island.
  [[nodiscard]] Omitted anchors() const;

  // Whether an island has more than one column.
  [[nodiscard]] bool any_joined() const { return any_joined_; }

  // Gives each island a mean coefficient of 0, in the caller's units.
  void centre(Refined& refined) const;

 private:
  const std::vector<int>& exponents_;
  std::vector<std::int32_t> anchor_of_;  // -1 for a column in no island.
  bool any_joined_ = false;
};

}  // namespace perpend::internal
