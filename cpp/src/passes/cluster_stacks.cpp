// Rows are appended as they come. When their matrix is full, each cluster that has more rows than
// columns is reduced to its triangle.
#include <algorithm>

#include "members.h"
#include "passes/scores.h"

namespace perpend {

using namespace internal;  // NOLINT(google-build-using-namespace)

namespace {

// Enough rows between reductions that each cluster has a block of them, and few enough to stay in
// the cache.
constexpr Index kSpareRows = 4096;

// Rows past those that have a cluster are spare. With `growing`, the result has some too.
void reduce_to_triangles(ClusterStacks& stacks, Index num_clusters, bool growing,
                         Checkpoint& checkpoint) {
  const Members members(stacks.clusters, num_clusters);
  const Index width = stacks.rows.cols();
  stacks.clusters.clear();
  for (Index cluster = 0; cluster < num_clusters; ++cluster) {
    stacks.clusters.insert(stacks.clusters.end(), std::min(size_of(members.of(cluster)), width),
                           static_cast<std::int32_t>(cluster));
  }
  const Index count = size_of(stacks.clusters);
  Matrix reduced(growing ? (3 * count) + kSpareRows : count, width);
  const Scratch scratch(kMostFactoredRows, width);
  const Panel block = scratch.columns(0, width);
  Lookahead nothing;
  for (Index first = 0; first < count;) {
    std::span<const Index> rows = members.of(stacks.clusters[first]);
    auto target = reduced.middleRows(first, std::min(size_of(rows), width));
    first += target.rows();
    if (size_of(rows) == target.rows()) {
      gather(stacks.rows, rows, target);
      continue;
    }
    target.setZero();
    while (!rows.empty()) {
      checkpoint.check();
      const Index height = std::min(size_of(rows), kMostFactoredRows);
      gather(stacks.rows, rows.first(height), map(block, height));
      map(block, padded(height)).bottomRows(padded(height) - height).setZero();
      kernels().householder(padded(height), block, 0, width, {target.data(), reduced.rows(), width},
                            nothing);
      rows = rows.subspan(height);
    }
  }
  stacks.rows = std::move(reduced);
}

}  // namespace

ClusterStacks ClusterStackPass::compute(const ScaledModel& model, const Data& data,
                                        const Execution& execution) const {
  require(num_clusters >= 0 && (data.clusters != nullptr || data.num_rows == 0),
          "the data have no clusters");
  const Index dimension = model.basis.dimension();
  const Execution uninterrupted{1};
  const auto start = [&] {
    return ClusterStacks{{}, Matrix(std::min(data.num_rows, kSpareRows), dimension + 1)};
  };
  const auto add = [&](Block& block, Panel whitened, Panel residual, ClusterStacks& stacks) {
    const Index count = block.count();
    if (size_of(stacks.clusters) + count > stacks.rows.rows()) {
      Checkpoint checkpoint(uninterrupted);
      reduce_to_triangles(stacks, num_clusters, true, checkpoint);
    }
    auto added = stacks.rows.middleRows(size_of(stacks.clusters), count);
    added << map(whitened, count), Values(residual.data, count).matrix();
    if (data.weights) added.array().colwise() *= Values(block.root_weights(), count);
    for (Index i = 0; i < count; ++i) {
      stacks.clusters.push_back(data.clusters[data.position(block.first() + i)]);
    }
  };
  const Index merge_rows = std::max(kSpareRows, num_clusters * (dimension + 1));
  ClusterStacks stacks = reduce_scores(*this, model, data, execution, merge_rows, start, add);
  Checkpoint checkpoint(execution);
  reduce_to_triangles(stacks, num_clusters, false, checkpoint);
  return stacks;
}

void ClusterStackPass::combine(ClusterStacks& earlier, const ClusterStacks& later,
                               const Execution& execution) const {
  const Index before = size_of(earlier.clusters);
  const Index after = size_of(later.clusters);
  require(earlier.rows.cols() == later.rows.cols() && before <= earlier.rows.rows() &&
              after <= later.rows.rows(),
          "the results differ in shape");
  Matrix joined(before + after, later.rows.cols());
  joined << earlier.rows.topRows(before), later.rows.topRows(after);
  earlier.rows = std::move(joined);
  earlier.clusters.insert(earlier.clusters.end(), later.clusters.begin(), later.clusters.end());
  Checkpoint checkpoint(execution);
  reduce_to_triangles(earlier, num_clusters, false, checkpoint);
}

}  // namespace perpend
