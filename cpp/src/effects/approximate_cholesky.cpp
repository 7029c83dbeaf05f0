#include "effects/approximate_cholesky.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

namespace perpend::internal {
namespace {

constexpr std::int32_t kNone = -1;

// Hands out a vertex of the least degree. A vertex is filed again whenever its degree changes, and
// its stale entries are dropped as they come up.
class DegreeQueue {
 public:
  explicit DegreeQueue(std::vector<Index> degrees) : degrees_(std::move(degrees)) {
    for (auto vertex = static_cast<std::int32_t>(degrees_.size()); vertex-- > 0;) file(vertex);
  }

  void add(std::int32_t vertex, Index change) {
    const Index before = bucket(vertex);
    degrees_[vertex] += change;
    if (bucket(vertex) != before) file(vertex);
  }

  std::int32_t take() {
    for (;;) {
      while (buckets_[least_].empty()) ++least_;
      const std::int32_t vertex = buckets_[least_].back();
      buckets_[least_].pop_back();
      if (bucket(vertex) != least_) continue;
      degrees_[vertex] = kNone;
      return vertex;
    }
  }

 private:
  // Greater degrees share a bucket for each power of two.
  static constexpr Index kExactDegrees = 64;

  [[nodiscard]] Index bucket(std::int32_t vertex) const {
    const Index degree = degrees_[vertex];
    if (degree < kExactDegrees) return degree;
    return kExactDegrees + static_cast<Index>(std::bit_width(static_cast<std::uint64_t>(degree)));
  }

  void file(std::int32_t vertex) {
    buckets_[bucket(vertex)].push_back(vertex);
    least_ = std::min(least_, bucket(vertex));
  }

  std::vector<Index> degrees_;
  std::vector<std::vector<std::int32_t>> buckets_{kExactDegrees + 64};
  Index least_ = 0;
};

std::vector<Index> degrees_of(Index num_vertices, const std::vector<Edge>& edges) {
  std::vector<Index> degrees(num_vertices);
  for (const Edge& edge : edges) {
    ++degrees[edge.from];
    ++degrees[edge.to];
  }
  return degrees;
}

// A graph that loses one vertex at a time. An edge is the two links 2k and 2k + 1, each in the list
// of one end. A new edge takes over the links of one that has gone.
class ShrinkingGraph {
 public:
  ShrinkingGraph(Index num_vertices, const std::vector<Edge>& edges)
      : queue_(degrees_of(num_vertices, edges)),
        heads_(num_vertices, kNone),
        outgoing_(num_vertices, kNone) {
    links_.reserve(2 * edges.size());
    weights_.reserve(edges.size());
    for (const Edge& edge : edges) {
      const auto link = static_cast<std::int32_t>(links_.size());
      links_.push_back({edge.to, std::exchange(heads_[edge.from], link)});
      links_.push_back({edge.from, std::exchange(heads_[edge.to], link + 1)});
      weights_.push_back(edge.weight);
    }
  }

  // Takes a vertex of the least degree, and lists its distinct neighbours in `star`.
  std::int32_t take(std::vector<Neighbour>& star) {
    const std::int32_t vertex = queue_.take();
    star.clear();
    for (std::int32_t link = heads_[vertex]; link != kNone; link = links_[link].next) {
      double& weight = weights_[link / 2];
      if (weight == 0) continue;
      const std::int32_t neighbour = links_[link].to;
      if (outgoing_[neighbour] == kNone) {
        outgoing_[neighbour] = link;
        star.push_back({neighbour});
      } else {
        weights_[outgoing_[neighbour] / 2] += std::exchange(weight, 0);
        queue_.add(neighbour, -1);
      }
    }
    for (Neighbour& each : star) each.weight = weights_[outgoing_[each.vertex] / 2];
    return vertex;
  }

  // Puts `tree` in the place of the edges of the vertex just taken. No edge leads from `root`.
  void replace(const std::vector<Edge>& tree, std::int32_t root) {
    for (const Edge& edge : tree) {
      const std::int32_t link = std::exchange(outgoing_[edge.from], kNone);
      links_[link].next = std::exchange(heads_[edge.to], link);
      links_[link ^ 1].to = edge.to;
      weights_[link / 2] = edge.weight;
      queue_.add(edge.to, 1);
    }
    weights_[std::exchange(outgoing_[root], kNone) / 2] = 0;
    queue_.add(root, -1);
  }

 private:
  struct Link {
    std::int32_t to;
    std::int32_t next;
  };

  DegreeQueue queue_;
  std::vector<std::int32_t> heads_;
  std::vector<std::int32_t> outgoing_;  // The link from the vertex just taken to each neighbour.
  std::vector<Link> links_;
  std::vector<double> weights_;  // 0 for an edge that has gone.
};

}  // namespace

const std::vector<Edge>& CliqueSampler::sample(std::vector<Neighbour>& star, double divisor) {
  // Ties go by vertex, so that the order does not depend on the standard library.
  std::ranges::sort(star, [](const Neighbour& a, const Neighbour& b) {
    return a.weight != b.weight ? a.weight < b.weight : a.vertex < b.vertex;
  });
  cumulative_.clear();
  double total = 0;
  for (const Neighbour& each : star) cumulative_.push_back(total += each.weight);
  tree_.clear();
  for (Index k = 0; k + 1 < size_of(star); ++k) {
    const double later = total - cumulative_[k];
    const double draw = cumulative_[k] + (later * static_cast<double>(random_() >> 11) * 0x1p-53);
    const Index other = std::upper_bound(cumulative_.begin() + k + 1, cumulative_.end() - 1, draw) -
                        cumulative_.begin();
    tree_.push_back({star[k].vertex, star[other].vertex, star[k].weight * (later / divisor)});
  }
  return tree_;
}

LaplacianFactor approximate_cholesky(Index num_vertices, const std::vector<Edge>& edges,
                                     Checkpoint& checkpoint) {
  require(size_of(edges) <= std::numeric_limits<std::int32_t>::max() / 2,
          "the absorbed effects link too many pairs of levels");
  ShrinkingGraph graph(num_vertices, edges);
  CliqueSampler sampler;
  std::vector<Neighbour> star;
  LaplacianFactor factor;
  SparseRows& fractions = factor.fractions;
  fractions.starts.push_back(0);
  fractions.columns.reserve(3 * edges.size());
  fractions.values.reserve(3 * edges.size());
  for (Index step = 0; step < num_vertices; ++step) {
    if (step % 256 == 0) checkpoint.check();
    factor.order.push_back(graph.take(star));
    double pivot = 0;
    for (const Neighbour& each : star) pivot += each.weight;
    factor.inverse_pivots.push_back(pivot >= std::numeric_limits<double>::min() ? 1 / pivot : 0);
    for (const Neighbour& each : star) {
      fractions.columns.push_back(each.vertex);
      fractions.values.push_back(each.weight / pivot);
    }
    fractions.starts.push_back(size_of(fractions.columns));
    if (star.empty()) continue;
    const std::vector<Edge>& tree = sampler.sample(star, pivot);
    graph.replace(tree, star.back().vertex);
  }
  return factor;
}

}  // namespace perpend::internal
