// The lagged products of the scores, for Newey and West's covariance (Econometrica, 1987).
#include "passes/hac.h"

#include <algorithm>
#include <functional>
#include <limits>

#include "parallel.h"
#include "passes/scores.h"
#include "perpend/lagged_products.h"
#include "sparse/passes.h"

namespace perpend {

using namespace internal;  // NOLINT(google-build-using-namespace)

namespace {

constexpr Index kTimelineBlockRows = 256;
constexpr Index kBlocksPerTask = 32;

// Row t is the sum of the earlier rows of `scores`, each times 1 - l / (lags + 1) if it lies
// l <= lags before row t in time. The times must rise strictly.
template <class TimeOf = std::identity>
Matrix lagged_sums(const Matrix& scores, Index lags, const TimeOf& time_of = {}) {
  Matrix sums(scores.rows(), scores.cols());
  const auto width = static_cast<double>(lags + 1);
  // With each unit of time every weight falls by 1 / width, so two running sums serve any number
  // of lags. They cover the rows from `oldest` on.
  Eigen::RowVectorXd window(scores.cols());
  Eigen::RowVectorXd weighted(scores.cols());
  Index oldest = 0;
  for (Index t = 0; t < scores.rows(); ++t) {
    if (t == 0 || time_of(t) - time_of(t - 1) > lags) {
      sums.row(t).setZero();
      window = scores.row(t);
      weighted = width * window;
      oldest = t;
      continue;
    }
    for (; time_of(t) - time_of(oldest) > lags; ++oldest) {
      const double weight = width - static_cast<double>(time_of(t - 1) - time_of(oldest));
      for (Index j = 0; j < scores.cols(); ++j) {
        weighted[j] -= weight * scores(oldest, j);
        window[j] -= scores(oldest, j);
      }
    }
    const auto gap = static_cast<double>(time_of(t) - time_of(t - 1));
    for (Index j = 0; j < scores.cols(); ++j) {
      const double earlier = weighted[j] - (gap * window[j]);
      sums(t, j) = earlier;
      weighted[j] = earlier + (width * scores(t, j));
      window[j] += scores(t, j);
    }
  }
  sums /= width;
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

// Adds the products of the scores from `first` up to `end` with themselves and with earlier ones.
void add_block(const Eigen::Ref<const Matrix>& scores, Timeline timeline, Index lags, Index first,
               Index end, Matrix& result) {
  constexpr Index kAhead = 16;
  const std::int64_t* const order = timeline.order.data();
  const std::int64_t* const times = timeline.times.data();
  Index start = first;
  while (start > 0 && times[first] - times[start - 1] <= lags) --start;
  Matrix block(end - start, scores.rows());
  for (Index i = start; i < end; ++i) {
    const double* const ahead = scores.col(order[std::min(i + kAhead, end - 1)]).data();
    __builtin_prefetch(ahead);
    __builtin_prefetch(ahead + scores.rows());
    block.row(i - start) = scores.col(order[i]).transpose();
  }
  const Matrix sums = lagged_sums(block, lags, [&](Index t) { return times[start + t]; });
  const auto own = block.bottomRows(end - first);
  add_products(own, sums.bottomRows(end - first) + (0.5 * own), result);
}

}  // namespace

Matrix internal::kernel_sums(const Matrix& scores, Index first, Index lags) {
  return (lagged_sums(scores, lags) + (0.5 * scores)).bottomRows(scores.rows() - first);
}

Matrix lagged_products(const Eigen::Ref<const Matrix>& scores, Timeline timeline, Index lags,
                       const Execution& execution) {
  const Index count = size_of(timeline.order);
  const Index dimension = scores.rows();
  require(lags >= 0 && lags <= std::numeric_limits<int>::max(),
          "the number of lags is out of range");
  require(size_of(timeline.times) == count, "each score needs one time");
  require(std::ranges::all_of(timeline.order, [&](Index i) { return i >= 0 && i < scores.cols(); }),
          "a score is out of range");
  if (count == 0 || dimension == 0) return Matrix::Zero(dimension, dimension);
  require(
      timeline.times.front() >= 0 &&
          std::ranges::adjacent_find(timeline.times, std::greater_equal{}) == timeline.times.end(),
      "the times must rise from 0 or more");

  // Each block starts its running sums afresh, which keeps their rounding errors from growing.
  const Index block_rows = std::max(kTimelineBlockRows, lags);
  const Index task_rows = kBlocksPerTask * block_rows;
  const Index num_tasks = ((count - 1) / task_rows) + 1;
  const double cycles = static_cast<double>(count) * static_cast<double>(dimension) *
                        (8 + (static_cast<double>(dimension) / 8));
  MergeTree<Matrix> tree(num_tasks);
  share_tasks(num_tasks, cycles, execution, [&](Tasks& tasks, Checkpoint& checkpoint) {
    for (Index task = 0; tasks.take(task);) {
      Matrix sum = Matrix::Zero(dimension, dimension);
      const Index end = std::min(count, (task + 1) * task_rows);
      for (Index first = task * task_rows; first < end; first += block_rows) {
        checkpoint.check();
        add_block(scores, timeline, lags, first, std::min(end, first + block_rows), sum);
      }
      tree.add(task, std::move(sum),
               [](Matrix& earlier, const Matrix& later) { earlier += later; });
    }
  });
  return tree.take_root();
}

HacSums HacPass::compute(const ScaledModel& model, const Data& data,
                         const Execution& execution) const {
  require(lags >= 0, "the number of lags must not be negative");
  if (auto sparse = from_nonzeros(*this, model, data, execution)) return *std::move(sparse);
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
    add_products(scores, kernel_sums(scores, 0, lags), piece.lagged_products);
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
