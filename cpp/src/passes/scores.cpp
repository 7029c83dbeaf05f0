// The passes that sum whitened rows z: the check of the basis, and the middle factors of the HC and
// clustered covariances. Z is well conditioned whatever the design, so these sums lose no digits to
// a squared condition number.
#include <array>
#include <cmath>
#include <span>

#include "passes/scores.h"
#include "sparse/passes.h"

namespace perpend {

using namespace internal;  // NOLINT(google-build-using-namespace)

namespace {

void add_gram(Block& block, Panel panel, Matrix& gram) {
  kernels().cross(block.rows(), as_input(panel), as_input(panel), 0, 1, panel_of(gram),
                  block.ahead());
}

// Divides each residual by a power of 1 - h. A row of leverage 1 gets a residual of 0, and is
// recorded in `sums`.
void inflate_by_leverage(const ScoresPass& pass, const ScaledModel& model, const Data& data,
                         Block& block, Panel whitened, Panel residual, ScoreSums& sums) {
  double* const squares = residual.data + residual.stride;
  row_squares(whitened, block.rows(), squares);
  std::array<double, kMaxBlockRows> absorbed;  // NOLINT(*-member-init): set before each use.
  const bool absorbing = block.effects() != nullptr;
  if (absorbing) effect_squares(model, data, block, absorbed.data());
  const double* const informative = absorbing ? block.effects()->informative_rows(block) : nullptr;
  const double* const roots = pass.frequency ? nullptr : block.root_weights();
  double max_square = 0;
  for (Index i = 0; i < block.count(); ++i) {
    max_square = std::max(max_square, squares[i] + (absorbing ? absorbed.at(i) : 0));
    const double root = roots != nullptr ? roots[i] : model.scaling.root_weight_scale;
    const double room = absorbing ? 1 - (root * root * absorbed.at(i)) : 1;
    const double gap = room - (root * root * squares[i]);
    if (absorbing && (room <= pass.unit_gap || (informative != nullptr && informative[i] == 0))) {
      residual.data[i] = 0;
      ++sums.num_saturated_rows;
    } else if (gap > pass.unit_gap) {
      residual.data[i] /= pass.power == 1 ? gap : std::sqrt(gap);
    } else {
      residual.data[i] = 0;
      // The leverages add up to the dimension, which bounds how many can be 1. Absorbed effects
      // add leverage of their own.
      if (absorbing || sums.unit_leverage_rows.rows() < whitened.columns) {
        append_rows(sums.unit_leverage_rows, root * map(whitened, block.count()).row(i));
      }
    }
  }
  sums.max_row_norm = std::max(sums.max_row_norm, std::sqrt(max_square));
}

Panel backwards(Panel panel) {
  const Index last = std::max<Index>(panel.columns - 1, 0);
  return {panel.data + (last * panel.stride), -panel.stride, panel.columns};
}

// Adds each row to the column of its cluster. `transform_of(row)` gives a function to apply first.
template <class Transforms>
void add_by_cluster(Panel values, std::span<const Index> clusters, Matrix& sums,
                    const Transforms& transform_of) {
  // The sums of many clusters lie far apart, so they are fetched this many rows ahead.
  constexpr Index kRowsAhead = 12;
  constexpr Index kLineDoubles = 8;
  const Index width = values.columns;
  const Index count = size_of(clusters);
  double* const first = sums.data();
  for (Index i = 0; i < count; ++i) {
    const double* const coming = first + (width * clusters[std::min(i + kRowsAhead, count - 1)]);
    for (Index j = 0; j < width; j += kLineDoubles) __builtin_prefetch(coming + j);
    __builtin_prefetch(coming + width);
    const auto transform = transform_of(i);
    double* const sum = first + (width * clusters[i]);
    const double* value = values.data + i;
    for (Index j = 0; j + 1 < width; j += 2, value += 2 * values.stride) {
      Eigen::Map<Eigen::Array2d>(sum + j) +=
          transform(Eigen::Array2d(*value, value[values.stride]));
    }
    if (width % 2 != 0) sum[width - 1] += transform(*value);
  }
}

}  // namespace

WhitenedGram WhitenedPass::compute(const ScaledModel& model, const Data& data,
                                   const Execution& execution) {
  require_effects(model, data);
  if (auto sparse = from_nonzeros(WhitenedPass{}, model, data, execution))
    return *std::move(sparse);
  const Whitener whitener(model);
  const Index dimension = model.basis.dimension();
  return reduce(
      WhitenedPass{}, model, data, execution, whitening_work(whitener, data, dimension),
      [&] { return WhitenedGram{{}, zeros(dimension, dimension)}; },
      [&](Block& block, WhitenedGram& gram) {
        const Panel whitened = whitener.apply(block);
        if (data.weights) scale_rows(whitened, block.rows(), block.root_weights());
        add_gram(block, whitened, gram.products);
      });
}

void WhitenedPass::combine(WhitenedGram& earlier, const WhitenedGram& later,
                           const Execution& /*execution*/) {
  add_to(earlier.products, later.products);
}

ScoreSums ScoresPass::compute(const ScaledModel& model, const Data& data,
                              const Execution& execution) const {
  if (power > 0) require_leverage(model, data);
  require_effects(model, data);
  if (auto sparse = from_nonzeros(*this, model, data, execution)) return *std::move(sparse);
  const Index dimension = model.basis.dimension();
  const auto start = [&] { return ScoreSums{{}, zeros(dimension, dimension), Vector::Zero(1)}; };
  const auto add = [&](Block& block, Panel whitened, Panel residual, ScoreSums& sums) {
    if (power > 0) inflate_by_leverage(*this, model, data, block, whitened, residual, sums);
    Values values(residual.data, block.count());
    if (data.weights) values *= Values(block.root_weights(), block.count());
    sums.squared_errors[0] += values.square().sum();
    if (frequency) {
      values *= model.scaling.root_weight_scale;
    } else if (data.weights) {
      values *= Values(block.root_weights(), block.count());
    }
    scale_rows(whitened, block.rows(), residual.data);
    if (as_triangle) {
      kernels().householder(block.rows(), whitened, 0, whitened.columns, panel_of(sums.products),
                            block.ahead());
    } else {
      add_gram(block, whitened, sums.products);
    }
  };
  const Index merge_rows = as_triangle ? 32 + (dimension / 4) : kWhitenedMergeRows;
  return reduce_scores(*this, model, data, execution, merge_rows, start, add);
}

void ScoresPass::combine(ScoreSums& earlier, const ScoreSums& later,
                         const Execution& execution) const {
  add_to(earlier.squared_errors, later.squared_errors);
  if (as_triangle) {
    Vector no_leftovers;
    merge_triangles(earlier.products, later.products, no_leftovers, execution);
  } else {
    add_to(earlier.products, later.products);
  }
  append_rows(earlier.unit_leverage_rows, later.unit_leverage_rows);
  earlier.max_row_norm = std::max(earlier.max_row_norm, later.max_row_norm);
  earlier.num_saturated_rows += later.num_saturated_rows;
}

ClusterSums ClusterPass::compute(const ScaledModel& model, const Data& data,
                                 const Execution& execution) const {
  require(num_clusters >= 0 && (data.clusters != nullptr || data.num_rows == 0),
          "the data have no clusters");
  const Index dimension = model.basis.dimension();
  const Index num_functions = functions.cols();
  require(num_functions == 0 || functions.rows() == dimension,
          "the functions are not in the model's basis");
  require_effects(model, data);
  if (auto sparse = from_nonzeros(*this, model, data, execution)) return *std::move(sparse);
  const Index first_extra = Whitener(model).scratch_columns();
  // The coefficients' functions are a lower triangle. Backwards it is upper, and costs half.
  const Matrix reversed = functions.reverse();
  const bool is_upper = num_functions == dimension && reversed.isUpperTriangular(0);
  const auto start = [&] {
    return ClusterSums{{},
                       zeros(dimension, num_clusters),
                       Vector::Zero(num_clusters),
                       zeros(num_functions, num_clusters)};
  };
  const auto add = [&](Block& block, Panel whitened, Panel residual, ClusterSums& sums) {
    std::array<Index, kMaxBlockRows> clusters;  // NOLINT(*-member-init): set before each use.
    const double* const informative =
        block.effects() != nullptr ? block.effects()->informative_rows(block) : nullptr;
    for (Index i = 0; i < block.count(); ++i) {
      const Index cluster = data.clusters[data.position(block.first() + i)];
      require(cluster >= 0 && cluster < num_clusters, "a cluster is out of range");
      clusters.at(i) = cluster;
      const double size = informative != nullptr ? informative[i] : 1;
      sums.sizes[cluster] += block.has_weight(i) ? size : 0;
    }
    const auto own = std::span(clusters).first(block.count());
    if (num_functions > 0) {
      const Panel values = block.scratch(first_extra, num_functions);
      kernels().multiply(block.rows(), as_input(backwards(whitened)), input_of(reversed), is_upper,
                         backwards(values), block.ahead());
      if (data.weights) scale_rows(values, block.rows(), block.root_weights());
      add_by_cluster(values, own, sums.shares,
                     [](Index /*row*/) { return [](const auto& x) { return x * x; }; });
    }
    if (data.weights) Values(residual.data, block.rows()) *= Values(block.weights(), block.rows());
    add_by_cluster(whitened, own, sums.scores, [&](Index row) {
      return [factor = residual.data[row]](const auto& z) { return z * factor; };
    });
  };
  const Index merge_rows = std::max(kWhitenedMergeRows, num_clusters);
  return reduce_scores(*this, model, data, execution, merge_rows, start, add, num_functions);
}

void ClusterPass::combine(ClusterSums& earlier, const ClusterSums& later,
                          const Execution& /*execution*/) {
  add_to(earlier.scores, later.scores);
  add_to(earlier.sizes, later.sizes);
  add_to(earlier.shares, later.shares);
}

}  // namespace perpend
