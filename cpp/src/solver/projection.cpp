#include "solver/projection.h"

#include "perpend/evaluate.h"
#include "perpend/solve.h"
#include "two_float.h"

namespace perpend::internal {
namespace {

// Takes from each target the multiple of the last that makes its first fitted value zero.
void cancel_first_entries(Model& model) {
  const auto first_entry = [&](Index k) {
    TwoFloat sum;
    for (Index i = 0; i < model.rank(); ++i) {
      sum = sum + (entry(model.coef, i, k) * model.frame.scale[model.order[i]]);
    }
    return sum;
  };
  const Index axis = model.num_targets() - 1;
  const TwoFloat unit = first_entry(axis);
  for (Index k = 0; k < axis; ++k) {
    TwoFloat multiple = first_entry(k) / unit.high;
    multiple = multiple - (multiple * (unit.low / unit.high));
    for (Index i = 0; i < model.rank(); ++i) {
      const TwoFloat step = entry(model.coef, i, axis);
      const TwoFloat change = (multiple * step.high) + (multiple * step.low);
      assign(model.coef, i, k, entry(model.coef, i, k) - change);
    }
  }
}

}  // namespace

std::optional<Matrix> project(const Data& data, Index dimension, Side side,
                              const Execution& execution) {
  const bool independent = dimension == data.shape.num_predictors;
  // The smallest entries need their digits too.
  const Options options{.rank_tolerance = independent ? kRoundoff : kDefaultRankTolerance,
                        .minimum_norm = false,
                        .inference = false,
                        .margin = 0x1p30};
  Solution fit;
  try {
    fit = solve(data, options, execution);
  } catch (const std::range_error&) {
    return {};
  } catch (const BadValue&) {
    return {};
  }
  if (!fit.accurate || fit.rank() != dimension) return {};
  if (side == Side::onto_rest) cancel_first_entries(fit.model);
  Matrix parts(data.num_rows, data.shape.num_responses);
  RowResults results{.fingerprint = false};
  (side == Side::off ? results.residuals : results.fitted) = parts.data();
  evaluate(fit.model, data, results, execution);
  const Index count = parts.cols() / 2;
  Matrix sums = parts.leftCols(count) + parts.middleCols(count, count);
  if (!sums.allFinite()) return {};
  return sums;
}

}  // namespace perpend::internal
