#include "windows/careful_fitter.h"

#include <utility>

#include "solver/stacking.h"

namespace perpend::internal {
namespace {

// Up to about this length, reading a window's rows costs less than merging and solving long sums.
constexpr Index kShortWindow = 512;
constexpr Index kLeastStretch = 16;

// The triangle is of the shifted columns, so without its first row they are centred.
double total_inflation(const Solution& solution, bool intercept) {
  const Index size = solution.rank() - (intercept ? 1 : 0);
  if (size <= 0) return 0;
  const Matrix triangle =
      solution.triangle.bottomRightCorner(size, size).triangularView<Eigen::Upper>();
  const Matrix inverse =
      solution.model.basis.inverse.bottomRightCorner(size, size).triangularView<Eigen::Upper>();
  return triangle.colwise().squaredNorm().dot(inverse.rowwise().squaredNorm());
}

}  // namespace

void record_failure(Index place, Outcome outcome, WindowSolutions& results) {
  results.outcome[place] = outcome;
  results.rank[place] = 0;
  for (Matrix* matrix : {&results.coef, &results.remainders, &results.unit_errors}) {
    matrix->col(place).setConstant(kNaN);
  }
  for (Vector* vector : {&results.residual_norm, &results.explained_norm, &results.rounding_norm,
                         &results.inflation, &results.evenness}) {
    if (vector->size() > 0) (*vector)[place] = kNaN;
  }
}

CarefulFitter::CarefulFitter(const Data& data, Options options, WindowSolutions& results,
                             const Execution& execution)
    : data_(data),
      options_(std::move(options)),
      results_(results),
      execution_(execution),
      part_(data) {
  options_.minimum_norm = false;
}

void CarefulFitter::solve(std::span<const Window> windows) {
  std::vector<Window> longer;
  for (const Window& window : windows) {
    if (window.end - window.start > kShortWindow) {
      longer.push_back(window);
    } else {
      attempt(rows(window.start, window.end), window.place);
    }
  }
  Sweep(*this, kLeastStretch).fit(longer);
}

void CarefulFitter::start_run(Index /*pivot*/, Index num_slots) { slots_.resize(num_slots); }

void CarefulFitter::extend(Index to, Index from, Index first, Index end) {
  LongSums more = long_sums(rows(first, end), execution_);
  const std::optional<LongSums>& earlier = slots_[from];
  slots_[to] = earlier ? merge(std::move(more), *earlier) : std::move(more);
}

void CarefulFitter::fit(const Window& window, Index suffix, Index prefix) {
  const std::optional<LongSums>& left = slots_[suffix];
  const std::optional<LongSums>& right = slots_[prefix];
  if (!left) return;  // A suffix holds at least the pivot.
  const LongSums sums = right ? merge(*left, *right) : *left;
  attempt(source_of(sums, execution_), window.place);
}

const Data& CarefulFitter::rows(Index first, Index end) {
  positions_.resize(end - first);
  for (Index row = first; row < end; ++row) positions_[row - first] = data_.position(row);
  part_.num_rows = end - first;
  part_.selection = positions_.data();
  return part_;
}

template <class Source>
void CarefulFitter::attempt(const Source& source, Index place) {
  if (execution_.poll) execution_.poll();
  try {
    record(perpend::solve(source, options_, execution_), place);
  } catch (const std::range_error&) {
    record_failure(place, Outcome::out_of_range, results_);
  }
}

void CarefulFitter::record(const Solution& solution, Index place) {
  const Outcome outcome = outcome_of(solution);
  if (outcome == Outcome::extreme_weights) {
    record_failure(place, outcome, results_);
    return;
  }
  const FitStatistics& inference = solution.inference;
  results_.outcome[place] = outcome;
  results_.rank[place] = solution.rank();
  results_.coef.col(place) = inference.unit_errors.array().isNaN().select(kNaN, solution.coef);
  if (results_.remainders.rows() > 0) results_.remainders.col(place) = coef_remainders(solution);
  results_.unit_errors.col(place) = inference.unit_errors;
  results_.residual_norm[place] = solution.residual_norm[0];
  results_.explained_norm[place] = inference.explained_norm[0];
  results_.rounding_norm[place] = inference.rounding_norm[0];
  results_.inflation[place] = total_inflation(solution, data_.shape.intercept);
  if (data_.weights) {
    results_.evenness[place] = solution.weight_totals.least / solution.weight_totals.greatest;
  }
}

}  // namespace perpend::internal
