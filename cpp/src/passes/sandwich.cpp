// The passes over whitened rows: the check of the basis, and the middles of robust covariances.
// In the basis these are well conditioned whatever the design, so forming them squares nothing.
#include <cmath>

#include "passes/reducer.h"
#include "passes/row_model.h"

namespace perpend::internal {
namespace {

using Values = Eigen::Map<Eigen::ArrayXd>;

Workload whitening_work(const Pass& pass, const Whitener& whitener, const Data& data,
                        Index dimension) {
  const Index scratch = whitener.scratch_columns();
  return {.plan = {.weighting = Weighting::indicator,
                   .fingerprint = true,
                   .scratch_columns = scratch,
                   .block_rows = cache_block_rows(size_of(data.columns) + scratch),
                   .products_per_row = whitener.products_per_row() +
                                       (static_cast<double>(dimension * (dimension + 24)) / 2)},
          .partial_rows = pass.as_triangle ? 32 + (dimension / 4) : 48};
}

void scale_rows(Panel panel, Index rows, const double* factors) {
  const Eigen::Map<const Eigen::ArrayXd> column(factors, rows);
  BlockMap values = map(panel, rows);
  for (Index j = 0; j < panel.columns; ++j) values.col(j).array() *= column;
}

void add_gram(Block& block, Panel panel, Matrix& gram) {
  kernels().cross(block.rows(), as_input(panel), as_input(panel), 0, 1, panel_of(gram),
                  block.ahead());
}

// Calls add(block, z, residual, partial) for the first target. `residual` has a spare column.
template <class Add>
Partial reduce_scores(const Pass& pass, const ScaledModel& model, const Data& data,
                      const Execution& execution, Index extra_rows, Index columns, const Add& add) {
  require(model.num_targets() > 0, "the model has no response");
  const Residuals residuals(model);
  const Whitener whitener(model);
  const Index dimension = model.basis.dimension();
  Workload work = whitening_work(pass, whitener, data, dimension);
  work.partial_rows = std::max(work.partial_rows, pass.count);
  return reduce(
      pass, model, data, execution, work, [&] { return zeros(dimension + extra_rows, columns, 1); },
      [&](Block& block, Partial& partial) {
        const Panel residual = residuals.of(0, block);
        add(block, whitener.apply(block), residual, partial);
      });
}

void weigh_scores(const Block& block, Panel whitened, Panel residual) {
  if (block.weights() != nullptr) {
    Values(residual.data, block.rows()) *= Values(block.weights(), block.rows());
  }
  scale_rows(whitened, block.rows(), residual.data);
}

// Divides each residual by a power of 1 - h. A row where that is 0 is set aside.
void inflate_by_leverage(const Pass& pass, const ScaledModel& model, const Block& block,
                         Panel whitened, Panel residual, Partial& partial) {
  double* const squares = residual.data + residual.stride;
  row_squares(whitened, block.rows(), squares);
  partial.reach = std::max(partial.reach, Values(squares, block.count()).maxCoeff());
  const double* const roots = pass.frequency ? nullptr : block.root_weights();
  for (Index i = 0; i < block.count(); ++i) {
    const double root = roots != nullptr ? roots[i] : model.scaling.root_weight_scale;
    const double gap = 1 - (root * root * squares[i]);
    if (gap > pass.unit_gap) {
      residual.data[i] /= pass.power == 1 ? gap : std::sqrt(gap);
    } else {
      residual.data[i] = 0;
      // The leverages add up to the dimension, which bounds how many can be 1.
      if (partial.extra.rows() < whitened.columns) {
        append_rows(partial.extra, root * map(whitened, block.count()).row(i));
      }
    }
  }
}

// Row t is the sum of rows t - l of `scores` times 1 - l / (lags + 1), for l from 1 to `lags`.
Matrix lagged_sums(const Matrix& scores, Index lags) {
  Matrix sums(scores.rows(), scores.cols());
  const auto width = static_cast<double>(lags + 1);
  for (Index j = 0; j < scores.cols(); ++j) {
    // With each step every weight falls by 1 / width, so two running sums serve any number of lags.
    double window = 0;
    double weighted = 0;
    for (Index t = 0; t < scores.rows(); ++t) {
      sums(t, j) = weighted / width;
      weighted += (static_cast<double>(lags) * scores(t, j)) - window;
      window += scores(t, j) - (t >= lags ? scores(t - lags, j) : 0);
    }
  }
  return sums;
}

void add_products(Matrix left, Matrix right, Matrix& result) {
  const Index rows = padded(left.rows());
  left.conservativeResizeLike(Matrix::Zero(rows, left.cols()));
  right.conservativeResizeLike(Matrix::Zero(rows, right.cols()));
  Lookahead nothing;
  kernels().cross(rows, input_of(left), input_of(right), left.cols(), 1, panel_of(result), nothing);
}

Matrix stacked(Matrix top, const Matrix& bottom) {
  append_rows(top, bottom);
  return top;
}

Matrix edges(const Matrix& first, const Matrix& last, Index lags) {
  const Index count = std::min(lags, first.rows());
  return stacked(first.topRows(count), last.bottomRows(count));
}

}  // namespace

Partial run_whitened(const Pass& pass, const ScaledModel& model, const Data& data,
                     const Execution& execution) {
  const Whitener whitener(model);
  const Index dimension = model.basis.dimension();
  return reduce(
      pass, model, data, execution, whitening_work(pass, whitener, data, dimension),
      [&] { return zeros(dimension, dimension); },
      [&](Block& block, Partial& partial) {
        const Panel whitened = whitener.apply(block);
        if (data.weights) scale_rows(whitened, block.rows(), block.root_weights());
        add_gram(block, whitened, partial.values);
      });
}

Partial run_scores(const Pass& pass, const ScaledModel& model, const Data& data,
                   const Execution& execution) {
  const auto add = [&](Block& block, Panel whitened, Panel residual, Partial& partial) {
    if (pass.power > 0) inflate_by_leverage(pass, model, block, whitened, residual, partial);
    Values values(residual.data, block.count());
    if (data.weights) values *= Values(block.root_weights(), block.count());
    partial.squares[0] += values.square().sum();
    if (pass.frequency) {
      values *= model.scaling.root_weight_scale;
    } else if (data.weights) {
      values *= Values(block.root_weights(), block.count());
    }
    scale_rows(whitened, block.rows(), residual.data);
    if (pass.as_triangle) {
      kernels().householder(block.rows(), whitened, 0, whitened.columns, panel_of(partial.values),
                            block.ahead());
    } else {
      add_gram(block, whitened, partial.values);
    }
  };
  return reduce_scores(pass, model, data, execution, 0, model.basis.dimension(), add);
}

Partial run_clusters(const Pass& pass, const ScaledModel& model, const Data& data,
                     const Execution& execution) {
  require(pass.count >= 0 && (data.clusters != nullptr || data.num_rows == 0),
          "the data have no clusters");
  const auto add = [&](Block& block, Panel whitened, Panel residual, Partial& partial) {
    weigh_scores(block, whitened, residual);
    const BlockMap scores = map(whitened, block.count());
    for (Index i = 0; i < block.count(); ++i) {
      const Index cluster = data.clusters[data.position(block.first() + i)];
      require(cluster >= 0 && cluster < pass.count, "a cluster is out of range");
      auto sums = partial.values.col(cluster);
      sums.head(scores.cols()) += scores.row(i).transpose();
      sums[scores.cols()] += !data.weights || block.root_weights()[i] > 0 ? 1 : 0;
    }
  };
  return reduce_scores(pass, model, data, execution, 1, pass.count, add);
}

Partial run_hac(const Pass& pass, const ScaledModel& model, const Data& data,
                const Execution& execution) {
  require(pass.count >= 0, "the number of lags must not be negative");
  const Index dimension = model.basis.dimension();
  const auto add = [&](Block& block, Panel whitened, Panel residual, Partial& partial) {
    weigh_scores(block, whitened, residual);
    // A row of weight 0 is no observation, so it takes no place in the series.
    Matrix scores(block.weight_totals().num_rows, dimension);
    const BlockMap all = map(whitened, block.count());
    if (scores.rows() == block.count()) {
      scores = all;
    } else {
      for (Index i = 0, row = 0; i < block.count() && row < scores.rows(); ++i) {
        if (block.root_weights()[i] > 0) scores.row(row++) = all.row(i);
      }
    }
    Partial piece = zeros(dimension, dimension);
    add_products(scores, lagged_sums(scores, pass.count) + (0.5 * scores), piece.values);
    piece.extra = edges(scores, scores, pass.count);
    merge_hac(pass.count, partial, piece);
  };
  return reduce_scores(pass, model, data, execution, 0, dimension, add);
}

void merge_hac(Index lags, Partial& earlier, const Partial& later) {
  earlier.values += later.values;
  const Index before = earlier.extra.rows() / 2;
  const Index after = later.extra.rows() / 2;
  if (before == 0) earlier.extra = later.extra;
  if (before == 0 || after == 0) return;
  const Index dimension = earlier.values.cols();
  require(earlier.extra.cols() == dimension && later.extra.cols() == dimension,
          "the results differ in shape");
  const Matrix tail = earlier.extra.bottomRows(before);
  const Matrix head = later.extra.topRows(after);
  const Matrix reach = lagged_sums(stacked(tail, Matrix::Zero(after, dimension)), lags);
  add_products(head, reach.bottomRows(after), earlier.values);
  earlier.extra = edges(stacked(earlier.extra.topRows(before), head),
                        stacked(tail, later.extra.bottomRows(after)), lags);
}

}  // namespace perpend::internal
