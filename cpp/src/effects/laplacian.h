// A preconditioner for the Schur complement S on graphs where its diagonal is too weak.
//
// The block of S for the constants of one set is a graph Laplacian, in which each level of the
// largest set joins its neighbours in a clique. Slopes in the largest set can only lower the block.
// Each large set's Laplacian is factored, and the diagonal of S serves the other nodes.
//
// Two more kinds of weak direction get factors of their own. Slopes can make a thin graph far
// weaker than its Laplacian, so there the set's whole block is factored. Two remaining sets can
// nearly cancel each other, so the inverse of their part of B is added where its graph is sparse.
#pragma once

#include <vector>

#include "effects/approximate_cholesky.h"
#include "effects/elimination.h"

namespace perpend::internal {

// A smaller set adds only a few steps, and its cliques are dense.
inline constexpr Index kLeastFactoredLevels = 128;

class LaplacianPreconditioner {
 public:
  // `widths` has an entry for each set. Nothing refers to the arguments afterwards.
  LaplacianPreconditioner(const Elimination& elimination, const Indices& widths,
                          const Execution& execution);

  // result = M residual, where M is symmetric and positive semidefinite, and stands in for the
  // inverse of S. The two tables have a row for each remaining node, and must be distinct.
  void apply(const NodeTable& residual, NodeTable& result, const Execution& execution = {}) const;

 private:
  class Builder;

  // A factored matrix, whose inverse is a term of M.
  struct Term {
    LaplacianFactor factor;
    std::vector<std::int32_t> nodes;  // The remaining node of each vertex.
    Index num_positive = 0;           // The vertices after so many have their signs reversed.
    // These are empty unless the matrix is a Laplacian.
    std::vector<std::int32_t> components;
    Index num_components = 0;
    Vector shares;  // Each vertex's share of the edge weight in its component.

    void add_solution(const NodeTable& residual, Index column, NodeTable& result) const;
  };

  std::vector<Term> terms_;
  Vector inverse_diagonal_;
};

}  // namespace perpend::internal
