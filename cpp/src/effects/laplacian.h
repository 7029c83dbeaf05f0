// A preconditioner for the Schur complement S on graphs where its diagonal is too weak.
//
// The block of S for the constants of one set is a graph Laplacian, in which each level of the
// largest set joins its neighbours in a clique. Slopes in the largest set can only lower the block.
// Each large set's Laplacian is factored, and the diagonal of S serves the other nodes.
#pragma once

#include <vector>

#include "effects/approximate_cholesky.h"
#include "effects/elimination.h"

namespace perpend::internal {

class LaplacianPreconditioner {
 public:
  // `widths` has an entry for each set. Nothing refers to the arguments afterwards.
  LaplacianPreconditioner(const Elimination& elimination, const Indices& widths,
                          const Execution& execution);

  // result = M residual, where M is symmetric and positive semidefinite, and stands in for the
  // inverse of S. The two tables have a row for each remaining node, and must be distinct.
  void apply(const NodeTable& residual, NodeTable& result, const Execution& execution = {}) const;

 private:
  // Level k of the set has its constant at the remaining node first + k * width.
  struct FactoredSet {
    Index first = 0;
    Index width = 1;
    LaplacianFactor factor;
    std::vector<std::int32_t> component;  // For each level.
    Index num_components = 0;
    Vector shares;  // Each level's share of the edge weight in its component.
  };

  static void solve(const FactoredSet& set, const NodeTable& residual, Index column,
                    NodeTable& result);

  std::vector<FactoredSet> sets_;
  Vector inverse_diagonal_;
};

}  // namespace perpend::internal
