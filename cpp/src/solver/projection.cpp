#include "solver/projection.h"

#include <vector>

#include "perpend/evaluate.h"
#include "perpend/solve.h"
#include "two_float.h"

namespace perpend::internal {
namespace {

// Subtracts a multiple of the last target from each other one, so that its first fitted value is
// zero. Returns the multiples, in the caller's units.
std::vector<TwoFloat> cancel_first_entries(ScaledModel& model) {
  const auto first_entry = [&](Index k) {
    TwoFloat sum;
    for (Index i = 0; i < model.rank(); ++i) {
      sum = sum + (entry(model.coef, i, k) * model.scaling.scale[model.order[i]]);
    }
    return sum;
  };
  const Index axis = model.num_targets() - 1;
  const TwoFloat unit = first_entry(axis);
  const auto scale = [&](Index k) { return model.scaling.scale[model.order[model.rank() + k]]; };
  std::vector<TwoFloat> multiples;
  for (Index k = 0; k < axis; ++k) {
    TwoFloat multiple = first_entry(k) / unit.high;
    multiple = multiple - (multiple * (unit.low / unit.high));
    for (Index i = 0; i < model.rank(); ++i) {
      const TwoFloat step = entry(model.coef, i, axis);
      const TwoFloat change = (multiple * step.high) + (multiple * step.low);
      assign(model.coef, i, k, entry(model.coef, i, k) - change);
    }
    multiples.push_back(multiple * scale(axis) / scale(k));
  }
  return multiples;
}

}  // namespace

std::optional<Matrix> project(const Data& data, const Projection& projection,
                              const Execution& execution) {
  const auto [side, dimension, least_score] = projection;
  const bool independent = dimension == data.shape.num_predictors;
  // The margin refines further than usual, so that the smallest entries are accurate too.
  const Options options{.rank_tolerance = independent ? kRoundoff : kDefaultRankTolerance,
                        .minimum_norm = false,
                        .inference = false,
                        .margin = 0x1p30,
                        .check_range = false};
  Solution fit;
  try {
    fit = solve(data, options, execution);
  } catch (const BadValue&) {
    return {};
  }
  if (!fit.accurate || fit.rank() != dimension) return {};
  for (Index i = 0; i < dimension; ++i) {
    if (fit.independence[fit.model.order[i]] < least_score) return {};
  }
  std::vector<TwoFloat> multiples;
  if (side == Side::onto_free_first) multiples = cancel_first_entries(fit.model);
  Matrix parts(data.num_rows, data.shape.num_responses);
  RowResults results{.fingerprint = false};
  (side == Side::off ? results.residuals : results.fitted) = parts.data();
  evaluate(fit.model, data, results, execution);
  const Index count = parts.cols() / 2;
  Matrix sums = parts.leftCols(count) + parts.middleCols(count, count);
  for (Index k = 0; k < size_of(multiples) / 2; ++k) {
    sums(0, k) = (multiples[k] + multiples[count + k]).high;
  }
  if (!sums.allFinite()) return {};
  return sums;
}

}  // namespace perpend::internal
