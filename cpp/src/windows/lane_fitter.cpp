#include "windows/lane_fitter.h"

#include <algorithm>
#include <cmath>

namespace perpend::internal {
namespace {

// Within these ranges no product of shifted values and weights overflows or loses its low float.
constexpr double kValueRange = 0x1p150;
constexpr double kWeightRange = 0x1p100;

// Up to this many doubles, storing a run's suffixes is faster than summing them twice.
constexpr Index kStretchDoubles = Index{1} << 18;
constexpr Index kProductsPerCheck = Index{1} << 20;
constexpr Index kScalarOutputs = 6;

// A value out of range becomes NaN, which leaves exactly the windows that hold it unconfirmed. One
// scale for a column would not do, since values of any size may pass through a window.
double within(double range, double value) {
  const double size = std::abs(value);
  const bool usable = size <= range && (size * range >= 1 || size == 0);
  return usable ? value : kNaN;
}

double* start_of(const Scratch& scratch) { return scratch.columns(0, 1).data; }

Scratch zeros(Index count) {
  Scratch scratch(count, 1);
  std::fill_n(start_of(scratch), count, 0.0);
  return scratch;
}

}  // namespace

LaneFitter::LaneFitter(const Data& data, const Options& options, WindowSolutions& results,
                       Checkpoint& stop)
    : shape_{data.shape.num_predictors, data.shape.num_columns(), data.shape.intercept,
             data.weights.has_value()},
      size_(kernels_.sums_size(shape_.num_columns)),
      results_(results),
      stop_(stop),
      block_(data, {}, {.block_rows = cache_block_rows(shape_.num_columns)}),
      shift_(shape_.num_columns + kMaxLanes),
      slots_(0, 1),
      lane_shifts_(shape_.num_columns * kernels_.lanes),
      lane_sums_(zeros(size_ * kernels_.lanes)),
      scratch_(kernels_.scratch_size(shape_.num_columns), 1),
      outputs_(kernels_.lanes, kScalarOutputs + (3 * shape_.num_predictors)),
      batch_{.sums = start_of(lane_sums_),
             .shifts = lane_shifts_.data(),
             .num_rows = num_rows_.data(),
             .evenness = evenness_.data(),
             .rank_tolerance = options.rank_tolerance,
             .constant_tolerance = kDefaultRankTolerance,
             .spans_constant = options.terms.constant >= 0,
             .has_categories = !options.terms.categories.empty(),
             .scratch = start_of(scratch_),
             .confirmed = &outputs_(0, 0),
             .rank = &outputs_(0, 1),
             .coef = &outputs_(0, kScalarOutputs),
             .remainders = &outputs_(0, kScalarOutputs + shape_.num_predictors),
             .unit_errors = &outputs_(0, kScalarOutputs + (2 * shape_.num_predictors)),
             .residual_norm = &outputs_(0, 2),
             .explained_norm = &outputs_(0, 3),
             .rounding_norm = &outputs_(0, 4),
             .inflation = &outputs_(0, 5)} {}

std::span<const Window> LaneFitter::solve(std::span<const Window> windows) {
  unconfirmed_.clear();
  if (windows.empty()) return {};
  read_rows(windows.front().start, windows.back().end);
  Sweep(*this, std::max<Index>(kStretchDoubles / size_, 1)).fit(windows);
  if (num_waiting_ > 0) solve_batch();
  return unconfirmed_;
}

void LaneFitter::read_rows(Index first, Index end) {
  const Index columns = shape_.num_columns;
  const Index stride = columns + 1;
  first_row_ = first;
  rows_.resize(((end - first) * stride) + kMaxLanes);
  for (; first < end; first += block_.count()) {
    stop_.check();
    block_.read(first, end);
    double* const rows = rows_.data() + ((first - first_row_) * stride);
    for (Index j = 0; j < (shape_.weighted ? stride : columns); ++j) {
      const double* const values = j < columns ? block_.columns(j, 1).data : block_.weights();
      const double range = j < columns ? kValueRange : kWeightRange;
      for (Index i = 0; i < block_.count(); ++i) rows[(i * stride) + j] = within(range, values[i]);
    }
  }
}

void LaneFitter::start_run(Index pivot, Index num_slots) {
  if (shape_.intercept) std::copy_n(row(pivot) + 1, shape_.num_columns - 1, shift_.begin() + 1);
  if (num_slots <= size_of(weight_ranges_)) return;
  slots_ = zeros(num_slots * size_);
  weight_ranges_.assign(num_slots, {kInfinity, 0});
}

void LaneFitter::extend(Index to, Index from, Index first, Index end) {
  if (shape_.weighted) {
    WeightRange range = weight_ranges_[from];
    for (Index i = first; i < end; ++i) {
      const double weight = row(i)[shape_.num_columns];
      range = {std::min(range.least, weight), std::max(range.greatest, weight)};
    }
    weight_ranges_[to] = range;
  }
  for (; first < end; first += kMaxBlockRows, from = to) {
    const Index count = std::min(end - first, kMaxBlockRows);
    kernels_.add_rows(shape_,
                      {row(first), count, shift_.data(), slot(from), slot(to), batch_.scratch});
    products_since_check_ += count * size_;
    if (products_since_check_ > kProductsPerCheck) {
      products_since_check_ = 0;
      stop_.check();
    }
  }
}

void LaneFitter::fit(const Window& window, Index suffix, Index prefix) {
  const Index lane = num_waiting_++;
  waiting_[lane] = window;
  kernels_.add_sums(size_, slot(suffix), slot(prefix), start_of(lane_sums_) + (lane * size_));
  for (Index j = 0; j < shape_.num_columns; ++j) {
    lane_shifts_[(j * kernels_.lanes) + lane] = shift_[j];
  }
  num_rows_[lane] = static_cast<double>(window.end - window.start);
  const WeightRange& left = weight_ranges_[suffix];
  const WeightRange& right = weight_ranges_[prefix];
  evenness_[lane] =
      shape_.weighted ? std::min(left.least, right.least) / std::max(left.greatest, right.greatest)
                      : 1;
  if (num_waiting_ == kernels_.lanes) solve_batch();
}

void LaneFitter::solve_batch() {
  kernels_.solve(shape_, batch_);
  products_since_check_ += shape_.num_columns * size_;
  for (Index lane = 0; lane < num_waiting_; ++lane) {
    if (batch_.confirmed[lane] > 0) {
      record(lane);
    } else {
      unconfirmed_.push_back(waiting_[lane]);
    }
  }
  num_waiting_ = 0;
}

void LaneFitter::record(Index lane) {
  const Index place = waiting_[lane].place;
  const auto copy = [&](const double* lanes, Matrix& result) {
    for (Index j = 0; j < result.rows(); ++j) result(j, place) = lanes[(j * kernels_.lanes) + lane];
  };
  results_.outcome[place] = Outcome::solved;
  results_.rank[place] = static_cast<Index>(batch_.rank[lane]);
  copy(batch_.coef, results_.coef);
  copy(batch_.remainders, results_.remainders);
  copy(batch_.unit_errors, results_.unit_errors);
  results_.residual_norm[place] = batch_.residual_norm[lane];
  results_.explained_norm[place] = batch_.explained_norm[lane];
  results_.rounding_norm[place] = batch_.rounding_norm[lane];
  results_.inflation[place] = batch_.inflation[lane];
  if (shape_.weighted) results_.evenness[place] = evenness_[lane];
}

}  // namespace perpend::internal
