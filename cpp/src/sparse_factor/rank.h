// The rank of a sparse design, by the score of solver/rank.h: the norm of a combination of unit
// columns over the sum of its absolute weights. A fill-reducing order has no left and right, so the
// columns are independent if no combination at all scores below the tolerance.
#pragma once

#include "sparse_factor/refine.h"

namespace perpend::internal {

struct Dependency {
  Index column;    // It is omitted from the factor.
  Refined vector;  // A null vector with 1 in that column, and 0 in the other omitted ones.
};

struct SparseRank {
  CheckedFactor checked;  // Its factor is null unless the rank was settled.
  std::vector<Dependency> dependencies;
  Index suspect = -1;     // Otherwise, a column that depends on others or nearly, if one is known.
  bool hopeless = false;  // Whether more floats would fail too.
};

// Factors the independent columns in so many floats. The `anchors` are known to be dependent.
SparseRank settle_rank(const SparseProblem& problem, const ScaledRows& scaled,
                       const OrderedGram& gram, const Omitted& anchors, double tolerance,
                       int floats, Checkpoint& checkpoint);

}  // namespace perpend::internal
