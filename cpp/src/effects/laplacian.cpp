#include "effects/laplacian.h"

#include <Eigen/SparseCholesky>
#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <optional>

namespace perpend::internal {
namespace {

// A smaller set adds only a few steps, and its cliques are dense.
constexpr Index kLeastFactoredLevels = 128;

// Small cliques are formed in full for as long as they keep the graph this sparse.
constexpr Index kMaxCliqueSize = 16;
constexpr Index kMaxEdgesPerVertex = 16;

// The diagonal of S is a difference, and is taken to be at least this share of that of B.
constexpr double kLeastDiagonal = 1e-6;

// Sums the weights of the edges between each pair of vertices, in a hash table.
class EdgeTable {
 public:
  explicit EdgeTable(Index num_vertices)
      : slots_(std::bit_ceil(static_cast<std::size_t>(num_vertices)) << shift_) {}

  [[nodiscard]] Index size() const { return size_; }

  void add(std::int32_t one, std::int32_t other, double weight) {
    const std::int32_t from = std::min(one, other);
    const std::int32_t to = std::max(one, other);
    Edge& slot = find(from, to);
    slot.weight += weight;
    if (slot.to != 0) return;
    slot = {from, to, weight};
    if (2 * ++size_ > size_of(slots_)) grow();
  }

  std::vector<Edge> take() {
    std::erase_if(slots_, [](const Edge& edge) { return !(edge.weight > 0); });
    return std::move(slots_);
  }

 private:
  // The first slot tried lies among those of `from`, so edges that share a vertex share the cache.
  Edge& find(std::int32_t from, std::int32_t to) {
    const auto low = static_cast<std::uint64_t>(from);
    const auto high = static_cast<std::uint64_t>(to);
    std::uint64_t place = (low << shift_) | (high & ((std::uint64_t{1} << shift_) - 1));
    while ((slots_[place].to != to || slots_[place].from != from) && slots_[place].to != 0) {
      const std::uint64_t step = (((low << 32) | high) * 0x9e3779b97f4a7c15 >> 32) | 1;
      place = (place + step) & (slots_.size() - 1);
    }
    return slots_[place];
  }

  void grow() {
    const std::vector<Edge> old = std::exchange(slots_, std::vector<Edge>(2 * slots_.size()));
    ++shift_;
    for (const Edge& edge : old) {
      if (edge.to != 0) find(edge.from, edge.to) = edge;
    }
  }

  int shift_ = 2;
  std::vector<Edge> slots_;  // A free slot has `to` 0.
  Index size_ = 0;
};

// The graph of the constants of a set, whose level k has the remaining node first + k * width.
std::vector<Edge> edges_of(const SparseRows& coupling, Index largest_width, Index first,
                           Index width, Index num_levels, Checkpoint& checkpoint) {
  EdgeTable table(num_levels);
  CliqueSampler sampler;
  std::vector<Neighbour> star;
  for (Index row = 0; row + 1 < size_of(coupling.starts); row += largest_width) {
    if (row % 256 == 0) checkpoint.check();
    star.clear();
    for (Index k = coupling.starts[row]; k < coupling.starts[row + 1]; ++k) {
      const Index node = coupling.columns[k] - first;
      if (node < 0 || node >= num_levels * width || (width > 1 && node % width != 0)) continue;
      Neighbour& neighbour = star.emplace_back();
      neighbour.vertex = static_cast<std::int32_t>(width > 1 ? node / width : node);
      neighbour.weight = std::abs(coupling.values[k]);
    }
    const Index degree = size_of(star);
    const bool is_sparse = table.size() < kMaxEdgesPerVertex * num_levels;
    if (degree > (is_sparse ? kMaxCliqueSize : 3)) {
      for (const Edge& edge : sampler.sample(star, 1)) table.add(edge.from, edge.to, edge.weight);
      continue;
    }
    for (Index i = 0; i + 1 < degree; ++i) {
      const Neighbour one = star[i];
      for (Index j = i + 1; j < degree; ++j) {
        table.add(one.vertex, star[j].vertex, one.weight * star[j].weight);
      }
    }
  }
  return table.take();
}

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

struct Search {
  std::vector<std::int32_t> component;
  std::vector<std::int32_t> roots;  // The first vertex of each component.
  // The reverse of the order of a breadth-first search, in which each component ends at its root.
  std::vector<std::int32_t> order;
};

Search search(const SparseRows& graph, Checkpoint& checkpoint) {
  const Index num_vertices = size_of(graph.starts) - 1;
  Search found{std::vector<std::int32_t>(num_vertices, -1), {}, {}};
  const auto visit = [&](std::int32_t vertex) {
    if (found.component[vertex] >= 0) return;
    found.component[vertex] = static_cast<std::int32_t>(found.roots.size() - 1);
    found.order.push_back(vertex);
  };
  Index next = 0;
  for (std::int32_t root = 0; root < num_vertices; ++root) {
    if (found.component[root] >= 0) continue;
    found.roots.push_back(root);
    for (visit(root); next < size_of(found.order); ++next) {
      if (next % 4096 == 0) checkpoint.check();
      const std::int32_t vertex = found.order[next];
      for (Index k = graph.starts[vertex]; k < graph.starts[vertex + 1]; ++k) {
        visit(graph.columns[k]);
      }
    }
  }
  std::ranges::reverse(found.order);
  return found;
}

// Fill stays inside the envelope of a matrix, which can be measured in linear time. Eigen's own
// analysis takes as long as the fill is large, and cannot be interrupted.
bool has_small_fill(const SparseRows& graph, const std::vector<std::int32_t>& steps,
                    double max_products) {
  Indices changes(steps.size() + 1);
  for (Index vertex = 0; vertex < size_of(steps); ++vertex) {
    std::int32_t earliest = steps[vertex];
    for (Index k = graph.starts[vertex]; k < graph.starts[vertex + 1]; ++k) {
      earliest = std::min(earliest, steps[graph.columns[k]]);
    }
    ++changes[earliest];
    --changes[steps[vertex]];
  }
  double products = 0;
  double height = 0;
  for (const Index change : changes) {
    height += static_cast<double>(change);
    products += height * height / 2;
  }
  return products <= max_products;
}

// The exact factor, unless it would fill in or lose its digits to uneven weights.
std::optional<LaplacianFactor> exact_cholesky(const SparseRows& graph, const Search& found,
                                              double max_products) {
  using Sparse = Eigen::SparseMatrix<double>;
  const Index size = size_of(found.order);
  std::vector<std::int32_t> steps(size);
  for (std::int32_t step = 0; step < size; ++step) steps[found.order[step]] = step;
  if (!has_small_fill(graph, steps, max_products)) return std::nullopt;

  // A root is grounded: it keeps only a 1 on the diagonal.
  const auto is_root = [&](Index vertex) { return found.roots[found.component[vertex]] == vertex; };
  std::vector<Eigen::Triplet<double>> entries;
  entries.reserve(size + (graph.columns.size() / 2));
  Vector row_sums = Vector::Zero(size);
  for (Index vertex = 0; vertex < size; ++vertex) {
    const std::int32_t step = steps[vertex];
    if (is_root(vertex)) {
      entries.emplace_back(step, step, row_sums[step] = 1);
      continue;
    }
    double degree = 0;
    for (Index k = graph.starts[vertex]; k < graph.starts[vertex + 1]; ++k) {
      const std::int32_t other = steps[graph.columns[k]];
      degree += graph.values[k];
      if (is_root(graph.columns[k])) row_sums[step] += graph.values[k];
      if (other < step) entries.emplace_back(other, step, -graph.values[k]);
    }
    entries.emplace_back(step, step, degree);
  }
  Sparse laplacian(size, size);
  laplacian.setFromTriplets(entries.begin(), entries.end());
  const Eigen::SimplicialLDLT<Sparse, Eigen::Upper, Eigen::NaturalOrdering<int>> ldlt(laplacian);
  if (ldlt.info() != Eigen::Success) return std::nullopt;
  const Vector pivots = ldlt.vectorD();
  const Vector ones = ldlt.solve(row_sums);
  if (!(pivots.array() > 0 && (ones.array() - 1).abs() < 1e-4).all()) return std::nullopt;

  LaplacianFactor factor{found.order, {}, {{0}, {}, {}}};
  const Sparse& lower = ldlt.matrixL().nestedExpression();
  factor.fractions.columns.reserve(lower.nonZeros());
  factor.fractions.values.reserve(lower.nonZeros());
  for (Index step = 0; step < size; ++step) {
    factor.inverse_pivots.push_back(is_root(found.order[step]) ? 0 : 1 / pivots[step]);
    for (Sparse::InnerIterator entry(lower, step); entry; ++entry) {
      factor.fractions.columns.push_back(found.order[entry.row()]);
      factor.fractions.values.push_back(-entry.value());
    }
    factor.fractions.starts.push_back(size_of(factor.fractions.columns));
  }
  return factor;
}

Vector degree_shares(const SparseRows& graph, const Search& found) {
  Vector shares(size_of(found.order));
  Vector totals = Vector::Zero(size_of(found.roots));
  for (Index vertex = 0; vertex < shares.size(); ++vertex) {
    shares[vertex] = std::accumulate(graph.values.begin() + graph.starts[vertex],
                                     graph.values.begin() + graph.starts[vertex + 1], 0.0);
    totals[found.component[vertex]] += shares[vertex];
  }
  for (Index vertex = 0; vertex < shares.size(); ++vertex) {
    if (shares[vertex] > 0) shares[vertex] /= totals[found.component[vertex]];
  }
  return shares;
}

Vector inverse_diagonal_of(const Elimination& elimination) {
  const SparseRows& coupling = elimination.coupling;
  Vector diagonal(elimination.num_remaining());
  for (Index node = 0; node < diagonal.size(); ++node)
    diagonal[node] = elimination.rest.diagonal(node);
  const Vector least = kLeastDiagonal * diagonal;
  for (Index k = 0; k < size_of(coupling.columns); ++k) {
    diagonal[coupling.columns[k]] -= coupling.values[k] * coupling.values[k];
  }
  return (least.array() >= std::numeric_limits<double>::min())
      .select(diagonal.cwiseMax(least).cwiseInverse(), 0);
}

}  // namespace

LaplacianPreconditioner::LaplacianPreconditioner(const Elimination& elimination,
                                                 const Indices& widths, const Execution& execution)
    : inverse_diagonal_(inverse_diagonal_of(elimination)) {
  const Indices& offsets = elimination.remaining_offsets;
  Indices levels;
  for (Index set = 0; set < size_of(widths); ++set) {
    levels.push_back((offsets[set + 1] - offsets[set]) / widths[set]);
  }
  const Index least_levels = std::clamp<Index>(std::ranges::max(levels), 1, kLeastFactoredLevels);
  // An exact factor may cost as much as a few products with S, and at most a moment.
  const double max_products =
      std::min(1e5 + (4 * static_cast<double>(elimination.coupling.columns.size())), 2e8);
  Checkpoint checkpoint(execution);
  for (Index set = 0; set < size_of(widths); ++set) {
    if (levels[set] < least_levels) continue;
    const std::vector<Edge> edges = edges_of(elimination.coupling, widths[elimination.largest],
                                             offsets[set], widths[set], levels[set], checkpoint);
    const SparseRows graph = adjacency_of(levels[set], edges);
    Search found = search(graph, checkpoint);
    std::optional<LaplacianFactor> factor = exact_cholesky(graph, found, max_products);
    if (!factor) factor = approximate_cholesky(levels[set], edges, checkpoint);
    Vector shares = degree_shares(graph, found);
    sets_.push_back({offsets[set], widths[set], std::move(*factor), std::move(found.component),
                     size_of(found.roots), std::move(shares)});
  }
}

// The sum of a component's residuals is rounding. It is spread over the component by degree, and
// the solution is centred to match, since a weakly linked ground would magnify it.
void LaplacianPreconditioner::solve(const FactoredSet& set, const NodeTable& residual, Index column,
                                    NodeTable& result) {
  using Lanes = Eigen::Matrix<double, 1, kNodeTableMultiple>;
  const auto& [order, inverse_pivots, fractions] = set.factor;
  const Index size = size_of(order);
  const auto lanes_of = [&](auto& table, Index level) {
    return table.template block<1, kNodeTableMultiple>(set.first + (level * set.width), column);
  };
  std::vector<Lanes> values(size);
  std::vector<Lanes> sums(set.num_components, Lanes::Zero());
  for (Index level = 0; level < size; ++level) {
    values[level] = lanes_of(residual, level);
    sums[set.component[level]] += values[level];
  }
  for (Index level = 0; level < size; ++level) {
    values[level] -= set.shares[level] * sums[set.component[level]];
  }
  for (Index step = 0; step < size; ++step) {
    const Lanes value = values[order[step]];
    for (Index k = fractions.starts[step], end = fractions.starts[step + 1]; k < end; ++k) {
      values[fractions.columns[k]] += fractions.values[k] * value;
    }
  }
  std::ranges::fill(sums, Lanes::Zero());
  for (Index step = size - 1; step >= 0; --step) {
    const Index level = order[step];
    Lanes value = inverse_pivots[step] * values[level];
    for (Index k = fractions.starts[step]; k < fractions.starts[step + 1]; ++k) {
      value += fractions.values[k] * values[fractions.columns[k]];
    }
    values[level] = value;
    sums[set.component[level]] += set.shares[level] * value;
  }
  for (Index level = 0; level < size; ++level) {
    lanes_of(result, level) = values[level] - sums[set.component[level]];
  }
}

void LaplacianPreconditioner::apply(const NodeTable& residual, NodeTable& result,
                                    const Execution& execution) const {
  require(residual.rows() == inverse_diagonal_.size() && residual.cols() % kNodeTableMultiple == 0,
          "the table does not fit the remaining nodes");
  result.noalias() = inverse_diagonal_.asDiagonal() * residual;
  const Index groups = residual.cols() / kNodeTableMultiple;
  Index entries = 0;
  for (const FactoredSet& set : sets_) entries += size_of(set.factor.fractions.values);
  const auto cycles = static_cast<double>(8 * groups * entries);
  share_tasks(groups * size_of(sets_), cycles, execution,
              [&](Tasks& tasks, Checkpoint& checkpoint) {
                for (Index task = 0; tasks.take(task);) {
                  checkpoint.check();
                  solve(sets_[task / groups], residual, task % groups * kNodeTableMultiple, result);
                }
              });
}

}  // namespace perpend::internal
