#include "effects/sparse_cholesky.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "sparse_factor/ordering.h"
#include "sparse_factor/polled_llt.h"

namespace perpend::internal {
namespace {

// This share of each scale is added to the diagonal, which lifts every pivot above its rounding.
constexpr double kShift = 0x1p-44;

SparseRows adjacency_of(Index num_vertices, const std::vector<Edge>& edges) {
  SparseRows graph{Indices(num_vertices + 1), std::vector<std::int32_t>(2 * edges.size()),
                   std::vector<double>(2 * edges.size())};
  for (const Edge& edge : edges) {
    ++graph.starts[edge.from];
    ++graph.starts[edge.to];
  }
  std::partial_sum(graph.starts.begin(), graph.starts.end(), graph.starts.begin());
  for (const Edge& edge : edges) {
    for (const auto& [from, to] : {std::pair{edge.from, edge.to}, std::pair{edge.to, edge.from}}) {
      const Index place = --graph.starts[from];
      graph.columns[place] = to;
      graph.values[place] = edge.weight;
    }
  }
  return graph;
}

}  // namespace

OrderedGraph::OrderedGraph(Index num_vertices, const std::vector<Edge>& edges,
                           Checkpoint& checkpoint)
    : neighbours_(adjacency_of(num_vertices, edges)), components_(num_vertices, -1) {
  std::vector<std::int32_t> order;
  const auto visit = [&](std::int32_t vertex) {
    if (components_[vertex] >= 0) return;
    components_[vertex] = static_cast<std::int32_t>(roots_.size() - 1);
    order.push_back(vertex);
  };
  Index next = 0;
  for (std::int32_t root = 0; root < num_vertices; ++root) {
    if (components_[root] >= 0) continue;
    roots_.push_back(root);
    for (visit(root); next < size_of(order); ++next) {
      if (next % 4096 == 0) checkpoint.check();
      const std::int32_t vertex = order[next];
      for (Index k = neighbours_.starts[vertex]; k < neighbours_.starts[vertex + 1]; ++k) {
        visit(neighbours_.columns[k]);
      }
    }
  }
  std::ranges::reverse(order);
  use_order(std::move(order), checkpoint);
}

void OrderedGraph::order_by_degree(Checkpoint& checkpoint) {
  use_order(minimum_degree_order(neighbours_.starts, neighbours_.columns, checkpoint), checkpoint);
}

void OrderedGraph::use_order(std::vector<std::int32_t> order, Checkpoint& checkpoint) {
  order_ = std::move(order);
  steps_ = steps_of(order_);
  fill_ = count_fill(neighbours_.starts, neighbours_.columns, order_, checkpoint);
}

Vector OrderedGraph::weighted_degrees() const {
  Vector degrees(size_of(order_));
  const auto values = neighbours_.values.begin();
  for (Index vertex = 0; vertex < degrees.size(); ++vertex) {
    degrees[vertex] = std::accumulate(values + neighbours_.starts[vertex],
                                      values + neighbours_.starts[vertex + 1], 0.0);
  }
  return degrees;
}

std::optional<LaplacianFactor> OrderedGraph::factor(const Vector& diagonal, bool grounded,
                                                    Checkpoint& checkpoint) const {
  using Sparse = Eigen::SparseMatrix<Polled<double>>;
  const Index size = size_of(order_);
  std::vector<Eigen::Triplet<Polled<double>>> entries;
  entries.reserve(size + (neighbours_.columns.size() / 2));
  for (Index vertex = 0; vertex < size; ++vertex) {
    const std::int32_t step = steps_[vertex];
    const bool is_ground = grounded && is_root(vertex);
    entries.emplace_back(step, step, is_ground ? 1 : diagonal[vertex]);
    if (is_ground) continue;
    for (Index k = neighbours_.starts[vertex]; k < neighbours_.starts[vertex + 1]; ++k) {
      const std::int32_t other = steps_[neighbours_.columns[k]];
      if (other > step || (grounded && is_root(neighbours_.columns[k]))) continue;
      entries.emplace_back(other, step, -neighbours_.values[k]);
    }
  }
  Sparse matrix(size, size);
  matrix.setFromTriplets(entries.begin(), entries.end());
  PolledLLT<double> llt;
  factor_polled(matrix, checkpoint, llt);
  if (llt.info() != Eigen::Success) return std::nullopt;

  LaplacianFactor result{order_, {}, {{0}, {}, {}}};
  SparseRows& fractions = result.fractions;
  const Sparse& lower = llt.matrixL().nestedExpression();
  fractions.columns.reserve(lower.nonZeros());
  fractions.values.reserve(lower.nonZeros());
  for (Index step = 0; step < size; ++step) {
    Sparse::InnerIterator entry(lower, step);  // It starts at the diagonal.
    const double inverse_root = 1 / entry.value().value;
    result.inverse_pivots.push_back(inverse_root * inverse_root);
    while (++entry) {
      fractions.columns.push_back(order_[entry.row()]);
      fractions.values.push_back(-entry.value().value * inverse_root);
    }
    fractions.starts.push_back(size_of(fractions.columns));
  }
  return result;
}

std::optional<LaplacianFactor> OrderedGraph::factor_laplacian(Checkpoint& checkpoint) const {
  std::optional<LaplacianFactor> result = factor(weighted_degrees(), true, checkpoint);
  if (!result) return result;
  // With 1 at the ground and no current elsewhere, the solution is 1 everywhere.
  std::vector<double> ones(order_.size());
  for (const std::int32_t root : roots_) {
    result->inverse_pivots[steps_[root]] = 0;
    for (Index k = neighbours_.starts[root]; k < neighbours_.starts[root + 1]; ++k) {
      ones[neighbours_.columns[k]] += neighbours_.values[k];
    }
  }
  result->solve(ones);
  for (Index vertex = 0; vertex < size_of(ones); ++vertex) {
    if (!is_root(vertex) && !(std::abs(ones[vertex] - 1) < 1e-4)) return std::nullopt;
  }
  return result;
}

// A pivot that the shift alone supports grows with it, which tells it from a small true pivot.
std::optional<LaplacianFactor> OrderedGraph::factor_semidefinite(const Vector& diagonal,
                                                                 const Vector& scales,
                                                                 const Execution& execution) const {
  std::array<std::optional<LaplacianFactor>, 2> factors;
  share_tasks(2, 4 * fill_.products, execution, [&](Tasks& tasks, Checkpoint& checkpoint) {
    for (Index k = 0; tasks.take(k);) {
      factors[k] = factor(diagonal + ((k == 0 ? 1 : 4) * kShift * scales), false, checkpoint);
    }
  });
  std::optional<LaplacianFactor> result = std::move(factors[0]);
  const std::optional<LaplacianFactor>& shifted = factors[1];
  if (!result || !shifted) return std::nullopt;
  for (Index step = 0; step < size_of(order_); ++step) {
    double& inverse = result->inverse_pivots[step];
    if (!std::isfinite(inverse)) return std::nullopt;
    if (inverse > 3 * shifted->inverse_pivots[step]) inverse = 1 / scales[order_[step]];
  }
  return result;
}

}  // namespace perpend::internal
