// The Cholesky factor of the Schur complement S, formed densely. It finds every dependency among
// the remaining nodes, including the linear trends that no pair of sets shows.
//
// Nodes are taken from left to right. Let x be the combination of a node with those before it that
// has the least x'Sx, which is the node's pivot. The node is redundant if the pivot is within the
// rounding of x' diag(B) x. That ratio has no units, and falls only as the square of a chain's
// length.
//
// Positive weights cannot change the rank, but very uneven ones can hide it in rounding. So for
// weighted rows, take the redundant nodes from an Elimination in which every positive weight is 1.
#pragma once

#include "effects/elimination.h"

namespace perpend::internal {

// The last levels of a set are the ones found redundant. `spread` takes each set's levels as cyclic
// reduction does, so that those lie far apart: two neighbouring periods hardly pin down a trend,
// and make the inverse large.
enum class LevelOrder : std::uint8_t { ascending, spread };

// Nodes are numbered as the remaining nodes of the Elimination. `widths` has an entry for each set.
class DenseSchur {
 public:
  // Finds the redundant nodes, unless `redundant` gives them.
  DenseSchur(const Elimination& elimination, const Indices& widths, const Execution& execution,
             const Indices* redundant = nullptr, LevelOrder order = LevelOrder::ascending);

  [[nodiscard]] Index rank() const { return size_of(positions_) - size_of(redundant_); }

  // The nodes that add nothing to the largest set and the nodes taken earlier, in ascending order.
  // Those of empty levels are among them.
  [[nodiscard]] const Indices& redundant() const { return redundant_; }

  // An estimate of the greatest relative error of a pivot that was kept.
  [[nodiscard]] double pivot_error() const { return pivot_error_; }

  // The vectors that S sends to zero and that equal `free_values` at the redundant nodes.
  // `free_values` has a row for each of those.
  [[nodiscard]] Matrix null_vectors(const Matrix& free_values) const;

  // Overwrites `table` with a solution a of S a = table, which is 0 at the redundant nodes.
  void solve(NodeTable& table) const;

  // The place of each node in the dense matrices, or -1 if its column of D is zero.
  [[nodiscard]] const std::vector<std::int32_t>& positions() const { return positions_; }

  // The lower triangle T for which T'T is a generalized inverse of S.
  [[nodiscard]] Matrix inverse_factor(const Execution& execution) const;

 private:
  void factor(const Elimination& elimination, const Indices& widths, const Execution& execution,
              const Indices* redundant);

  Indices nodes_;  // The node at each position.
  std::vector<std::int32_t> positions_;
  Matrix upper_;     // R, for which R'R = S. A skipped row is that of the identity.
  Indices skipped_;  // The positions of redundant nodes.
  Indices redundant_;
  double pivot_error_ = 0;
};

}  // namespace perpend::internal
