#include "passes/reducer.h"

namespace perpend {
namespace internal {

double summation_error(Index num_rows) {
  const Index in_lane = std::min(num_rows, kMostFactoredRows) / kernels().lanes;
  const Index blocks = std::min(num_rows, kMostSegmentRows) / kMostFactoredRows;
  return std::max(4.0, static_cast<double>(in_lane + blocks) / 2);
}

Segments::Segments(const Data& data, const Workload& work) : num_rows_(data.num_rows) {
  const double cycles_per_row = row_cost(data, work.plan) / 8;
  cycles_ = cycles_per_row * static_cast<double>(num_rows_);
  // A power of two of segments divides evenly among the usual numbers of threads. Each doubling is
  // less likely than the last to find an idle thread, so it must add less to the cost of merging.
  constexpr double kSegmentCycles = 2e5;
  constexpr Index kEnough = 32;
  const auto worth_halving = [&] {
    const Index rows = num_rows_ / (2 * count_);
    if (static_cast<double>(rows) * cycles_per_row < kSegmentCycles) return false;
    // Short segments also keep running sums short, and so accurate.
    if (2 * rows > kMostSegmentRows && rows >= 8 * work.merge_rows) return true;
    return count_ < kEnough && rows >= 2 * count_ * count_ * work.merge_rows;
  };
  while (worth_halving()) count_ *= 2;
  length_ = padded((num_rows_ + count_ - 1) / count_);
}

void append_rows(Matrix& earlier, const Matrix& later) {
  if (later.rows() == 0) return;
  require(earlier.rows() == 0 || earlier.cols() == later.cols(), "the results differ in shape");
  earlier.conservativeResize(earlier.rows() + later.rows(), later.cols());
  earlier.bottomRows(later.rows()) = later;
}

}  // namespace internal

WeightTotals& WeightTotals::operator+=(const WeightTotals& other) {
  num_rows += other.num_rows;
  sum += other.sum;
  sum_of_logs += other.sum_of_logs;
  least = std::min(least, other.least);
  greatest = std::max(greatest, other.greatest);
  return *this;
}

PassResult run_pass(const Pass& pass, const ScaledModel& model, const Data& data,
                    const Execution& execution) {
  return std::visit(
      [&](const auto& request) -> PassResult { return run_pass(request, model, data, execution); },
      pass);
}

RowSource source_of(const Data& data, const Execution& execution) {
  return {data.shape,
          [&](const Pass& pass, const ScaledModel& model) {
            return run_pass(pass, model, data, execution);
          },
          data.num_rows < data.shape.num_predictors};
}

}  // namespace perpend
