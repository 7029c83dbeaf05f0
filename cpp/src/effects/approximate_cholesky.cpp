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

// A graph that loses one vertex at a time. Parallel edges are merged only when one end is taken.
class ShrinkingGraph {
 public:
  ShrinkingGraph(const std::vector<Index>& degrees, const std::vector<Edge>& edges)
      : queue_(degrees), lists_(degrees.size()), places_(degrees.size(), kNone) {
    for (std::size_t vertex = 0; vertex < degrees.size(); ++vertex) {
      lists_[vertex].reserve(2 * degrees[vertex]);
    }
    for (const Edge& edge : edges) link(edge);
  }

  // Takes a vertex of the least degree, and lists its distinct neighbours in `star`.
  std::int32_t take(std::vector<Neighbour>& star) {
    const std::int32_t vertex = queue_.take();
    places_[vertex] = kTaken;
    star.clear();
    for (const Neighbour& each : std::exchange(lists_[vertex], {})) {
      std::int32_t& place = places_[each.vertex];
      if (place == kNone) {
        place = static_cast<std::int32_t>(star.size());
        star.push_back(each);
      } else if (place != kTaken) {
        star[place].weight += each.weight;
        queue_.add(each.vertex, -1);
      }
    }
    for (const Neighbour& each : star) places_[each.vertex] = kNone;
    return vertex;
  }

  // Puts `tree` in the place of the edges of the vertex just taken. No edge leads from `root`.
  void replace(const std::vector<Edge>& tree, std::int32_t root) {
    for (const Edge& edge : tree) {
      link(edge);
      queue_.add(edge.to, 1);
    }
    queue_.add(root, -1);
  }

 private:
  static constexpr std::int32_t kTaken = -2;

  void link(const Edge& edge) {
    const double weight = std::max(edge.weight, std::numeric_limits<double>::min());
    lists_[edge.from].push_back({edge.to, weight});
    lists_[edge.to].push_back({edge.from, weight});
  }

  DegreeQueue queue_;
  std::vector<std::vector<Neighbour>> lists_;
  std::vector<std::int32_t> places_;  // Of each vertex in the star that is being listed.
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
  ShrinkingGraph graph(degrees_of(num_vertices, edges), edges);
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
    factor.inverse_pivots.push_back(star.empty() ? 0 : 1 / pivot);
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
