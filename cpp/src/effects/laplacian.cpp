#include "effects/laplacian.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>

#include "effects/sparse_cholesky.h"

namespace perpend::internal {
namespace {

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

  // Joins each two neighbours with the product of their weights.
  void add_clique(const std::vector<Neighbour>& star) {
    for (auto one = star.begin(); one != star.end(); ++one) {
      const auto [vertex, weight] = *one;
      for (auto other = one + 1; other != star.end(); ++other) {
        add(vertex, other->vertex, weight * other->weight);
      }
    }
  }

  std::vector<Edge> take() {
    std::erase_if(slots_, [](const Edge& edge) { return edge.weight == 0; });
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

// Some evenly spaced remaining nodes, as the vertices of a graph.
struct NodeRange {
  Index first = 0;
  Index stride = 1;
  Index count = 0;

  void append_to(std::vector<std::int32_t>& nodes) const {
    for (Index k = 0; k < count; ++k)
      nodes.push_back(static_cast<std::int32_t>(first + (k * stride)));
  }

  // Lists the entries of one row of `matrix` that lie at these nodes.
  void gather(const SparseRows& matrix, Index row, std::vector<Neighbour>& star) const {
    const Index end = matrix.starts[row + 1];
    star.resize(end - matrix.starts[row]);
    Neighbour* next = star.data();
    for (Index k = matrix.starts[row]; k < end; ++k) {
      const Index offset = matrix.columns[k] - first;
      if (offset < 0 || offset >= count * stride || (stride > 1 && offset % stride != 0)) continue;
      next->vertex = static_cast<std::int32_t>(stride > 1 ? offset / stride : offset);
      next++->weight = matrix.values[k];
    }
    star.resize(next - star.data());
  }
};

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

class LaplacianPreconditioner::Builder {
 public:
  Builder(const Elimination& elimination, const Indices& widths, const Execution& execution)
      : elimination_(elimination),
        widths_(widths),
        execution_(execution),
        checkpoint_(execution),
        num_entries_(static_cast<double>(elimination.coupling.columns.size())) {}

  [[nodiscard]] NodeRange constants(Index set) const {
    const Indices& offsets = elimination_.remaining_offsets;
    return {offsets[set], widths_[set], (offsets[set + 1] - offsets[set]) / widths_[set]};
  }

  Term set_term(Index set) {
    const NodeRange range = constants(set);
    const std::vector<Edge> edges = clique_edges(range);
    OrderedGraph graph(range.count, edges, checkpoint_);
    if (widths_[set] * widths_[elimination_.largest] > 1) {
      const bool twice = widths_[set] > 1 && widths_[elimination_.largest] > 1;
      const double effort = twice ? kTwoSlopesEffort : kBlockEffort;
      // A block with w nodes to a level takes w³ times the products of its constants.
      if (make_affordable(graph, effort / std::pow(range.stride, 3))) {
        std::optional<Term> term = block_term({range.first, 1, range.count * range.stride}, effort);
        if (term) return std::move(*term);
      }
    }
    Term term = laplacian_term(graph, edges);
    range.append_to(term.nodes);
    term.num_positive = range.count;
    return term;
  }

  // With the signs of one set reversed, the constants of two sets have a Laplacian in B.
  std::optional<Term> pair_term(Index earlier, Index later) {
    const NodeRange one = constants(earlier);
    const NodeRange other = constants(later);
    std::vector<Edge> edges;
    for (std::int32_t level = 0; level < one.count; ++level) {
      if (level % 256 == 0) checkpoint_.check();
      other.gather(elimination_.rest, one.first + (level * one.stride), star_);
      for (const auto& [vertex, weight] : star_) {
        edges.push_back({level, static_cast<std::int32_t>(one.count + vertex), weight});
      }
      if (size_of(edges) > kMaxEdgesPerVertex * (one.count + other.count)) return std::nullopt;
    }
    Term term = laplacian_term(OrderedGraph(one.count + other.count, edges, checkpoint_), edges);
    one.append_to(term.nodes);
    other.append_to(term.nodes);
    term.num_positive = one.count;
    return term;
  }

 private:
  // The multiply-adds that an exact factor may take for each entry of C, of which an edge counts as
  // several. They grow as the Laplacian, with its approximate factor, becomes a poorer stand-in.
  // With slopes in both sets it is hardly better than the diagonal.
  static constexpr double kLaplacianEffort = 4;
  static constexpr double kBlockEffort = 64;
  static constexpr double kTwoSlopesEffort = 2048;
  static constexpr double kEntriesPerEdge = 8;
  // Several copies of a factor are in memory at once.
  static constexpr double kMostFill = 1e8;

  [[nodiscard]] bool is_affordable(const OrderedGraph& graph, double effort) const {
    const double size = num_entries_ + (kEntriesPerEdge * static_cast<double>(graph.num_edges()));
    return graph.fill().products <= 1e5 + (effort * size) && graph.fill().entries <= kMostFill;
  }

  // Tries a better order, unless the factor is already as cheap as finding one.
  bool make_affordable(OrderedGraph& graph, double effort) {
    if (is_affordable(graph, std::min(effort, kLaplacianEffort))) return true;
    graph.order_by_degree(checkpoint_);
    return is_affordable(graph, effort);
  }

  // The levels of the largest set are split into parts that depend on the graph alone, and are few
  // enough that their tables stay small beside C.
  [[nodiscard]] std::vector<Edge> clique_edges(const NodeRange& range) const {
    const Index num_levels =
        (size_of(elimination_.coupling.starts) - 1) / widths_[elimination_.largest];
    const Index parts = num_entries_ > 1e5 + (64 * static_cast<double>(range.count)) ? 2 : 1;
    std::vector<EdgeTable> tables(parts, EdgeTable(0));
    share_tasks(parts, 8 * num_entries_, execution_, [&](Tasks& tasks, Checkpoint& checkpoint) {
      for (Index part = 0; tasks.take(part);) {
        tables[part] = cliques_of(range, num_levels * part / parts, num_levels * (part + 1) / parts,
                                  checkpoint);
      }
    });
    for (Index part = 1; part < parts; ++part) {
      for (const Edge& edge : tables[part].take()) tables[0].add(edge.from, edge.to, edge.weight);
    }
    return tables[0].take();
  }

  EdgeTable cliques_of(const NodeRange& range, Index first, Index end,
                       Checkpoint& checkpoint) const {
    EdgeTable table(range.count);
    CliqueSampler sampler;
    std::vector<Neighbour> star;
    for (Index level = first; level < end; ++level) {
      if (level % 256 == 0) checkpoint.check();
      range.gather(elimination_.coupling, level * widths_[elimination_.largest], star);
      const bool is_sparse = table.size() < kMaxEdgesPerVertex * range.count;
      if (size_of(star) <= (is_sparse ? kMaxCliqueSize : 3)) {
        table.add_clique(star);
        continue;
      }
      for (const Edge& edge : sampler.sample(star, 1)) table.add(edge.from, edge.to, edge.weight);
    }
    return table;
  }

  Term laplacian_term(const OrderedGraph& graph, const std::vector<Edge>& edges) {
    Term term{.components = graph.components(),
              .num_components = graph.num_components(),
              .shares = graph.weighted_degrees()};
    std::optional<LaplacianFactor> exact;
    if (is_affordable(graph, kLaplacianEffort)) exact = graph.factor_laplacian(checkpoint_);
    const Index size = term.shares.size();
    term.factor = exact ? std::move(*exact) : approximate_cholesky(size, edges, checkpoint_);
    Vector totals = Vector::Zero(term.num_components);
    for (Index vertex = 0; vertex < size; ++vertex)
      totals[term.components[vertex]] += term.shares[vertex];
    for (Index vertex = 0; vertex < size; ++vertex) {
      if (term.shares[vertex] > 0) term.shares[vertex] /= totals[term.components[vertex]];
    }
    return term;
  }

  // The exact factor of a diagonal block of S, if it is cheap.
  std::optional<Term> block_term(const NodeRange& range, double effort) {
    EdgeTable table(range.count);
    Vector scales(range.count);
    for (std::int32_t vertex = 0; vertex < range.count; ++vertex) {
      const double scale = elimination_.rest.diagonal(range.first + vertex);
      scales[vertex] = scale > 0 ? scale : 1;
      range.gather(elimination_.rest, range.first + vertex, star_);
      for (const Neighbour& each : star_) {
        if (each.vertex < vertex) table.add(vertex, each.vertex, -each.weight);
      }
    }
    Vector diagonal = scales;
    double products = 0;
    for (Index row = 0; row + 1 < size_of(elimination_.coupling.starts); ++row) {
      if (row % 64 == 0) checkpoint_.check();
      range.gather(elimination_.coupling, row, star_);
      products += static_cast<double>(star_.size() * star_.size()) / 2;
      if (products > kBlockEffort * num_entries_) return std::nullopt;
      table.add_clique(star_);
      for (const Neighbour& each : star_) diagonal[each.vertex] -= each.weight * each.weight;
    }
    OrderedGraph graph(range.count, table.take(), checkpoint_);
    if (!make_affordable(graph, effort)) return std::nullopt;
    std::optional<LaplacianFactor> factor = graph.factor_semidefinite(diagonal, scales, execution_);
    if (!factor) return std::nullopt;
    Term term{.factor = std::move(*factor), .num_positive = range.count};
    range.append_to(term.nodes);
    return term;
  }

  const Elimination& elimination_;
  const Indices& widths_;
  const Execution& execution_;
  Checkpoint checkpoint_;
  double num_entries_;
  std::vector<Neighbour> star_;
};

LaplacianPreconditioner::LaplacianPreconditioner(const Elimination& elimination,
                                                 const Indices& widths, const Execution& execution)
    : inverse_diagonal_(inverse_diagonal_of(elimination)) {
  Builder builder(elimination, widths, execution);
  Index most_levels = 1;
  for (Index set = 0; set < size_of(widths); ++set)
    most_levels = std::max(most_levels, builder.constants(set).count);
  Indices factored;
  for (Index set = 0; set < size_of(widths); ++set) {
    if (builder.constants(set).count < std::min(most_levels, kLeastFactoredLevels)) continue;
    terms_.push_back(builder.set_term(set));
    inverse_diagonal_(terms_.back().nodes).setZero();
    for (const Index earlier : factored) {
      if (std::optional<Term> term = builder.pair_term(earlier, set))
        terms_.push_back(std::move(*term));
    }
    factored.push_back(set);
  }
}

// The sum of a component's residuals is rounding. It is spread over the component by degree, and
// the solution is centred to match, since a weakly linked ground would magnify it.
void LaplacianPreconditioner::Term::add_solution(const NodeTable& residual, Index column,
                                                 NodeTable& result) const {
  using Lanes = Eigen::Matrix<double, 1, kNodeTableMultiple>;
  const auto sign = [&](Index vertex) { return vertex < num_positive ? 1.0 : -1.0; };
  std::vector<Lanes> values(nodes.size());
  for (Index v = 0; v < size_of(nodes); ++v)
    values[v] = sign(v) * residual.block<1, kNodeTableMultiple>(nodes[v], column);
  std::vector<Lanes> sums(num_components, Lanes::Zero());
  for (Index v = 0; v < shares.size(); ++v) sums[components[v]] += values[v];
  for (Index v = 0; v < shares.size(); ++v) values[v] -= shares[v] * sums[components[v]];
  factor.solve(values);
  std::ranges::fill(sums, Lanes::Zero());
  for (Index v = 0; v < shares.size(); ++v) sums[components[v]] += shares[v] * values[v];
  for (Index v = 0; v < shares.size(); ++v) values[v] -= sums[components[v]];
  for (Index v = 0; v < size_of(nodes); ++v)
    result.block<1, kNodeTableMultiple>(nodes[v], column) += sign(v) * values[v];
}

void LaplacianPreconditioner::apply(const NodeTable& residual, NodeTable& result,
                                    const Execution& execution) const {
  require(residual.rows() == inverse_diagonal_.size() && residual.cols() % kNodeTableMultiple == 0,
          "the table does not fit the remaining nodes");
  result.noalias() = inverse_diagonal_.asDiagonal() * residual;
  const Index groups = residual.cols() / kNodeTableMultiple;
  Index entries = 0;
  for (const Term& term : terms_) entries += size_of(term.factor.fractions.values);
  const auto cycles = static_cast<double>(8 * groups * entries);
  share_tasks(groups, cycles, execution, [&](Tasks& tasks, Checkpoint& checkpoint) {
    for (Index group = 0; tasks.take(group);) {
      for (const Term& term : terms_) {
        checkpoint.check();
        term.add_solution(residual, group * kNodeTableMultiple, result);
      }
    }
  });
}

}  // namespace perpend::internal
