#include "solver/exchange.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "parallel.h"
#include "solver/dependencies.h"
#include "solver/least_norm.h"
#include "solver/solve_from_factor.h"

namespace perpend::internal {
namespace {

// Dependencies with no weight above this cost the projection too few digits to matter.
constexpr double kHarmlessWeight = 0x1p12;
// Each exchange multiplies the volume by its weight, so stopping at this one ends the search soon.
constexpr double kSettledWeight = 16;
// A weight that an exchange shrinks to this share of itself is the rounding of an exact zero.
constexpr double kCancelled = 0x1p-36;

// The columns to keep, in ascending order, or nothing if the present ones serve.
std::optional<Indices> exchanged_columns(const Solution& solution, bool free_intercept,
                                         const Execution& execution) {
  const Indices& order = solution.model.order;
  const Index rank = solution.rank();
  const Index lost = solution.dependencies.cols();
  Indices kept(order.begin(), order.begin() + rank);
  Indices aliased(order.end() - lost, order.end());
  Matrix weights(rank, lost);
  for (Index d = 0; d < lost; ++d) {
    for (Index i = 0; i < rank; ++i) weights(i, d) = dependency(solution, i, d);
  }
  if (weights.size() == 0) return {};
  if (free_intercept) weights.row(0).setZero();
  if (!(weights.cwiseAbs().maxCoeff() > kHarmlessWeight)) return {};

  Checkpoint checkpoint(execution);
  for (Index step = 0, i = 0, d = 0; step < 8 * std::min(rank, lost); ++step) {
    checkpoint.check();
    if (!weights.allFinite()) return {};
    if (weights.cwiseAbs().maxCoeff(&i, &d) <= kSettledWeight) break;
    const double pivot = weights(i, d);
    const Vector row = weights.row(i) / pivot;
    const Vector column = weights.col(d);
    for (Index j = 0; j < lost; ++j) {
      auto old = weights.col(j).array();
      const auto rest = old - (row[j] * column.array());
      old = (rest.abs() > kCancelled * old.abs()).select(rest, 0);
    }
    weights.row(i) = row;
    weights.col(d) = -column / pivot;
    weights(i, d) = 1 / pivot;
    std::swap(kept[i], aliased[d]);
  }
  std::ranges::sort(kept);
  return kept;
}

// Shifts are multiples of the intercept, so they cannot stay once it is aliased.
void undo_shifts(Matrix& factor, Moments& moments, ColumnScaling& scaling) {
  for (Index j = 1; j < factor.cols(); ++j) factor.col(j) += scaling.shift[j] * factor.col(0);
  scaling.shift.setZero();
  moments.shifted_norms = moments.norms;
}

}  // namespace

bool minimise_norm_by_exchange(const RowSource& source, const Moments& moments, bool free_intercept,
                               Solution& solution, const Execution& execution) {
  const std::optional<Indices> kept = exchanged_columns(solution, free_intercept, execution);
  if (!kept) return false;
  Solution other;
  other.method = Method::qr;
  other.weight_totals = solution.weight_totals;
  other.model.effects = solution.model.effects;
  ColumnScaling& scaling = other.model.scaling = solution.model.scaling;
  const Factoring kind = source.wide ? Factoring::rows : Factoring::triangle;
  Factored factor = factor_once(source, kind, false, other.model);
  factor.moments.norms = moments.norms;
  if (source.shape.intercept && kept->front() != 0) {
    undo_shifts(factor.matrix, factor.moments, scaling);
  }
  const RankRule rule{moments.norms, scaling.shift, kDefaultRankTolerance, &*kept};
  Reduction reduction =
      reveal_rank(std::move(factor.matrix), factor.squares, !source.wide, rule, execution);
  if (reduction.kept != *kept) return false;
  // The margin refines as far as the arithmetic allows, so that the smallest entries are accurate.
  const Options options{.minimum_norm = false,
                        .inference = false,
                        .dependencies = DependencyPrecision::exact,
                        .margin = 0x1p60,
                        .check_range = false};
  solve_from_factor(std::move(reduction), factor.moments, source.shape, &source, options, other,
                    execution);
  if (other.fingerprint != solution.fingerprint) throw DataChanged();
  if (!other.accurate ||
      !minimise_norm_by_dependencies(moments.offsets, free_intercept, other, execution)) {
    return false;
  }
  solution.coef = std::move(other.coef);
  return true;
}

}  // namespace perpend::internal
