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
  // less likely than the last to find idle ones, and so has to cost less.
  constexpr double kSegmentCycles = 2e5;
  constexpr Index kEnough = 32;
  const auto worth_halving = [&] {
    const Index rows = num_rows_ / (2 * count_);
    if (static_cast<double>(rows) * cycles_per_row < kSegmentCycles) return false;
    // Short segments also keep running sums short, and so accurate.
    if (2 * rows > kMostSegmentRows && rows >= 8 * work.partial_rows) return true;
    return count_ < kEnough && rows >= 2 * count_ * count_ * work.partial_rows;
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

namespace {

PassFunction* function_for(PassKind kind) {
  switch (kind) {
    case PassKind::sample:
      return run_sample;
    case PassKind::survey:
      return run_survey;
    case PassKind::gram:
      return run_gram;
    case PassKind::triangle:
      return run_triangle;
    case PassKind::rows:
      return run_rows;
    case PassKind::gradient:
      return run_gradient;
    case PassKind::whitened:
      return run_whitened;
    case PassKind::scores:
      return run_scores;
    case PassKind::clusters:
      return run_clusters;
    case PassKind::hac:
      return run_hac;
  }
  throw std::invalid_argument("unknown kind of pass");
}

}  // namespace
}  // namespace internal

WeightTotals& WeightTotals::operator+=(const WeightTotals& other) {
  num_rows += other.num_rows;
  sum += other.sum;
  sum_of_logs += other.sum_of_logs;
  least = std::min(least, other.least);
  greatest = std::max(greatest, other.greatest);
  return *this;
}

Partial run_pass(const Pass& pass, const ScaledModel& model, const Data& data,
                 const Execution& execution) {
  const DataShape& shape = data.shape;
  require(data.num_rows >= 0 && shape.num_predictors >= (shape.intercept ? 1 : 0) &&
              shape.num_responses >= 0 && shape.num_columns() == size_of(data.columns),
          "the columns do not match the shape");
  validate(model);
  const bool raw = pass.kind == PassKind::sample || pass.kind == PassKind::survey;
  require(raw || model.scaling.scale.size() == shape.num_columns(),
          "the data do not have the model's columns");

  Partial partial = internal::function_for(pass.kind)(pass, model, data, execution);
  // A bad value spreads to every sum that it enters, so checking the sums checks each cell. Only
  // then are the rows searched, and overflow is all that remains if they are clean.
  const bool factoring = !raw && pass.kind < PassKind::gradient;
  if (factoring && !(std::isfinite(partial.values.sum()) && std::isfinite(partial.squares.sum()))) {
    internal::run_survey(pass, model, data, execution);
  }
  return partial;
}

void merge(const Pass& pass, Partial& earlier, const Partial& later, const Execution& execution) {
  require((pass.kind == PassKind::rows || earlier.values.rows() == later.values.rows()) &&
              earlier.values.cols() == later.values.cols() &&
              earlier.squares.size() == later.squares.size(),
          "the results differ in shape");
  earlier.squares += later.squares;
  if (pass.kind == PassKind::sample) {
    if (earlier.weight_totals.num_rows == 0) earlier.values = later.values;
  } else if (pass.kind == PassKind::survey) {
    earlier.values = earlier.values.cwiseMax(later.values);
  } else if (pass.kind == PassKind::rows) {
    internal::append_rows(earlier.values, later.values);
  } else if (pass.kind == PassKind::triangle || pass.as_triangle) {
    internal::merge_triangles(earlier, later, execution);
  } else if (pass.kind == PassKind::gradient) {
    internal::merge_gradients(earlier.values, later.values);
  } else if (pass.kind == PassKind::hac) {
    internal::merge_hac(pass.count, earlier, later);
  } else {
    earlier.values += later.values;
  }
  if (pass.kind == PassKind::scores) internal::append_rows(earlier.extra, later.extra);
  earlier.reach = std::max(earlier.reach, later.reach);
  earlier.weight_totals += later.weight_totals;
  earlier.fingerprint += later.fingerprint;
}

RowSource source_of(const Data& data, const Execution& execution) {
  return {data.shape,
          [&](const Pass& pass, const ScaledModel& model) {
            return run_pass(pass, model, data, execution);
          },
          data.num_rows < data.shape.num_predictors};
}

}  // namespace perpend
