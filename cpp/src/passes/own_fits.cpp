#include "perpend/own_fits.h"

#include <algorithm>

#include "block.h"
#include "parallel.h"
#include "two_float.h"

namespace perpend {
namespace internal {
namespace {

double evaluate_row(const BlockMap& block, Index row, const StackedCoefficients& coef, Index fit,
                    bool residual) {
  require(fit >= 0 && fit < coef.high.cols(), "a row's fit is out of range");
  const Index p = coef.high.rows();
  TwoFloat fitted;
  for (Index j = 0; j < p; ++j) {
    if (std::isnan(coef.high(j, fit))) continue;
    fitted = fitted + (TwoFloat{coef.high(j, fit), coef.low(j, fit)} * block(row, j));
  }
  return rounded(residual ? TwoFloat{block(row, p)} - fitted : fitted);
}

}  // namespace
}  // namespace internal

Vector evaluate_own_fits(const Data& data, std::span<const Index> fit_of_row,
                         const StackedCoefficients& coef, bool residuals,
                         const Execution& execution) {
  validate(data);
  const Index p = data.shape.num_predictors;
  require(data.shape.num_responses == 1 && data.effect_sets.empty() &&
              size_of(fit_of_row) == data.num_rows && coef.high.rows() == p &&
              coef.low.rows() == p && coef.low.cols() == coef.high.cols(),
          "the fits do not match the data");
  Vector values(data.num_rows);
  const Index height = internal::cache_block_rows(p + 1);
  const auto work = [&](internal::Tasks& tasks, internal::Checkpoint& stop) {
    internal::Block block(data, {}, {.block_rows = height});
    for (Index task = 0; tasks.take(task);) {
      stop.check();
      block.read(task * height, data.num_rows);
      const internal::BlockMap rows = internal::map(block.columns(0, p + 1), block.count());
      for (Index i = 0; i < block.count(); ++i) {
        const Index row = block.first() + i;
        values[row] = internal::evaluate_row(rows, i, coef, fit_of_row[row], residuals);
      }
    }
  };
  const double cycles = 20 * static_cast<double>(data.num_rows * p);
  internal::share_tasks((data.num_rows + height - 1) / height, cycles, execution, work);
  return values;
}

}  // namespace perpend
