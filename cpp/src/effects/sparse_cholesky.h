// Exact factors of sparse symmetric matrices whose graphs are thin, by Eigen's SimplicialLLT.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "effects/approximate_cholesky.h"
#include "sparse_factor/fill.h"

namespace perpend::internal {

// A graph, ordered by breadth-first search for little fill (reverse Cuthill-McKee). Its matrices
// have the negated weights of its edges off the diagonal.
class OrderedGraph {
 public:
  OrderedGraph(Index num_vertices, const std::vector<Edge>& edges, Checkpoint& checkpoint);

  [[nodiscard]] const std::vector<std::int32_t>& components() const { return components_; }
  [[nodiscard]] Index num_components() const { return size_of(roots_); }
  [[nodiscard]] Index num_edges() const { return size_of(neighbours_.columns) / 2; }
  [[nodiscard]] Vector weighted_degrees() const;

  // Reorders by minimum degree. That takes longer, but a few long edges no longer fill the factor.
  void order_by_degree(Checkpoint& checkpoint);

  [[nodiscard]] const Fill& fill() const { return fill_; }

  // The factor of the Laplacian, unless uneven weights take its digits.
  [[nodiscard]] std::optional<LaplacianFactor> factor_laplacian(Checkpoint& checkpoint) const;

  // The factor of a semidefinite matrix whose null vectors are unknown. Its rounding is in
  // proportion to the positive `scales`, which also stand in for the pivots that vanish.
  [[nodiscard]] std::optional<LaplacianFactor> factor_semidefinite(
      const Vector& diagonal, const Vector& scales, const Execution& execution) const;

 private:
  void use_order(std::vector<std::int32_t> order, Checkpoint& checkpoint);
  [[nodiscard]] bool is_root(Index vertex) const { return roots_[components_[vertex]] == vertex; }

  // If `grounded`, the edges of each root are left out. The result is empty if a pivot is not
  // positive.
  [[nodiscard]] std::optional<LaplacianFactor> factor(const Vector& diagonal, bool grounded,
                                                      Checkpoint& checkpoint) const;

  SparseRows neighbours_;
  std::vector<std::int32_t> components_;
  std::vector<std::int32_t> roots_;  // The vertex at which each component is grounded.
  std::vector<std::int32_t> order_;
  std::vector<std::int32_t> steps_;  // The place of each vertex in the order.
  Fill fill_;
};

}  // namespace perpend::internal
