// Products with the Schur complement S of elimination.h, straight from the cells. They need no
// sparse matrix, which would take longer to build than most graphs take to solve.
#pragma once

#include <vector>

#include "effects/cells.h"
#include "effects/levels.h"

namespace perpend::internal {

// It keeps references to its arguments. Tables of the largest set's nodes are passed as pointers.
class SchurOperator {
 public:
  SchurOperator(const Cells& cells, const LevelBlocks& largest, Index columns,
                const Execution& execution);

  // product = S remaining.
  void multiply(const NodeTable& remaining, NodeTable& product);

  // D2'WD1 eliminated.
  NodeTable reduce(double* eliminated);

  // Subtracts from `eliminated` the fit of the largest set to D2 remaining.
  void substitute(const NodeTable& remaining, double* eliminated);

 private:
  void run(SchurStep step, const double* remaining, double* eliminated);
  void add_parts(NodeTable& total) const;
  [[nodiscard]] Index table_size() const { return cells_.num_remaining() * columns_; }

  const Cells& cells_;
  const LevelBlocks& largest_;
  Index columns_;
  const Execution& execution_;
  std::vector<const double*> slopes_;  // Those of the largest set.
  std::vector<SchurTerm> terms_;
  Index prefetched_cells_;
  // Each part of the largest set's levels has sums of its own. The parts depend on the graph alone.
  Indices part_starts_;
  std::vector<Buffer<double>> part_sums_;
};

}  // namespace perpend::internal
