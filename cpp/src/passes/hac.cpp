// The lagged products of the scores, for Newey and West's covariance (Econometrica, 1987).
#include "passes/scores.h"

namespace perpend {

using namespace internal;  // NOLINT(google-build-using-namespace)

namespace {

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

HacSums HacPass::compute(const ScaledModel& model, const Data& data,
                         const Execution& execution) const {
  require(lags >= 0, "the number of lags must not be negative");
  const Index dimension = model.basis.dimension();
  const auto start = [&] { return HacSums{{}, zeros(dimension, dimension)}; };
  const auto add = [&](Block& block, Panel whitened, Panel residual, HacSums& sums) {
    weigh_scores(block, whitened, residual);
    // A row of weight 0 is not an observation, so it does not count as a lag.
    Matrix scores(block.weight_totals().num_rows, dimension);
    const BlockMap all = map(whitened, block.count());
    if (scores.rows() == block.count()) {
      scores = all;
    } else {
      for (Index i = 0, row = 0; i < block.count() && row < scores.rows(); ++i) {
        if (block.root_weights()[i] > 0) scores.row(row++) = all.row(i);
      }
    }
    HacSums piece = start();
    add_products(scores, lagged_sums(scores, lags) + (0.5 * scores), piece.lagged_products);
    piece.edge_scores = edges(scores, scores, lags);
    combine(sums, piece, execution);
  };
  const Index merge_rows = std::max(kWhitenedMergeRows, lags);
  return reduce_scores(*this, model, data, execution, merge_rows, start, add);
}

void HacPass::combine(HacSums& earlier, const HacSums& later,
                      const Execution& /*execution*/) const {
  require(lags >= 0, "the number of lags must not be negative");
  add_to(earlier.lagged_products, later.lagged_products);
  const Index before = earlier.edge_scores.rows() / 2;
  const Index after = later.edge_scores.rows() / 2;
  if (before == 0) earlier.edge_scores = later.edge_scores;
  if (before == 0 || after == 0) return;
  const Index dimension = earlier.lagged_products.cols();
  require(earlier.lagged_products.rows() == dimension && earlier.edge_scores.cols() == dimension &&
              later.edge_scores.cols() == dimension,
          "the results differ in shape");
  const Matrix tail = earlier.edge_scores.bottomRows(before);
  const Matrix head = later.edge_scores.topRows(after);
  const Matrix carried = lagged_sums(stacked(tail, Matrix::Zero(after, dimension)), lags);
  add_products(head, carried.bottomRows(after), earlier.lagged_products);
  earlier.edge_scores = edges(stacked(earlier.edge_scores.topRows(before), head),
                              stacked(tail, later.edge_scores.bottomRows(after)), lags);
}

}  // namespace perpend
