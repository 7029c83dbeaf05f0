// Approximate Gaussian elimination of a graph Laplacian (Gao, Kyng and Spielman, arXiv 2303.00709).
//
// Eliminating a vertex joins its neighbours in a clique. A random tree whose expectation is that
// clique takes its place, so the graph never grows. No step subtracts, so any weights will do.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "effects/elimination.h"
#include "parallel.h"

namespace perpend::internal {

struct Edge {
  std::int32_t from = 0;
  std::int32_t to = 0;
  double weight = 0;
};

struct Neighbour {
  std::int32_t vertex = 0;
  double weight = 0;
};

// The steps of an elimination. Step k removes the vertex order[k], and passes a fraction of its
// value to each neighbour in row k of `fractions`.
struct LaplacianFactor {
  std::vector<std::int32_t> order;
  std::vector<double> inverse_pivots;  // 0 for the last vertex of a component, which is grounded.
  SparseRows fractions;

  // Overwrites `values`, which has a number or a fixed-size vector for each vertex.
  template <class Value>
  void solve(std::vector<Value>& values) const {
    for (Index step = 0; step < size_of(order); ++step) {
      const Value value = values[order[step]];
      for (Index k = fractions.starts[step], end = fractions.starts[step + 1]; k < end; ++k) {
        values[fractions.columns[k]] += fractions.values[k] * value;
      }
    }
    for (Index step = size_of(order) - 1; step >= 0; --step) {
      Value value = inverse_pivots[step] * values[order[step]];
      for (Index k = fractions.starts[step]; k < fractions.starts[step + 1]; ++k) {
        value += fractions.values[k] * values[fractions.columns[k]];
      }
      values[order[step]] = value;
    }
  }
};

// Its seed is fixed, and the standard defines its generator, so every run draws the same trees.
class CliqueSampler {  // NOLINT(bugprone-random-generator-seed)
 public:
  // Sorts `star` by weight, and returns a tree whose edge k leads from star[k] to a later
  // neighbour. The expected weight between two neighbours is the product of their weights over
  // `divisor`.
  const std::vector<Edge>& sample(std::vector<Neighbour>& star, double divisor);

 private:
  std::mt19937_64 random_;
  std::vector<double> cumulative_;
  std::vector<Edge> tree_;
};

// The edges must have positive weights and distinct ends. Trees and cycles are factored exactly.
LaplacianFactor approximate_cholesky(Index num_vertices, const std::vector<Edge>& edges,
                                     Checkpoint& checkpoint);

}  // namespace perpend::internal
