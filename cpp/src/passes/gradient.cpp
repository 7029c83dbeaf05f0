// The pass that refinement repeats: residuals, and their products with the columns, both from the
// original values and in two floats.
#include "passes/reducer.h"
#include "passes/row_model.h"
#include "two_float.h"

namespace perpend::internal {

Partial run_gradient(const Pass& pass, const ScaledModel& model, const Data& data,
                     const Execution& execution) {
  const Index rank = model.rank();
  const Index targets = model.num_targets();
  const Residuals residuals(model, pass.three_floats);
  const Workload work{
      .plan = {.weighting = Weighting::indicator,
               .fingerprint = true,
               .scratch_columns = Residuals::kScratchColumns,
               .block_rows = cache_block_rows(size_of(data.columns)),
               .products_per_row = 2.0 * kCompensatedCost * static_cast<double>(rank * targets)}};
  return reduce(
      pass, model, data, execution, work, [&] { return zeros(padded(rank), 3 * targets, targets); },
      [&](Block& block, Partial& partial) {
        const auto sums = [&](Index j) { return partial.values.col(j).data(); };
        for (Index j = 0; j < targets; ++j) {
          const Panel residual = residuals.of(j, block);
          double* const high = residual.data;
          double* const low = residual.data + residual.stride;
          partial.squares[j] += kernels().weigh_residuals(block.rows(), block.weights(), high, low);
          kernels().correlate(block.rows(), as_input(block.columns(0, rank)), {high, low},
                              pass.three_floats,
                              {sums(j), sums(targets + j), sums((2 * targets) + j)}, block.ahead());
        }
      });
}

void merge_gradients(Matrix& earlier, const Matrix& later) {
  const Index targets = earlier.cols() / 3;
  for (Index j = 0; j < targets; ++j) {
    const Index middle = targets + j;
    const Index low = (2 * targets) + j;
    for (Index i = 0; i < earlier.rows(); ++i) {
      const TwoFloat highs = exact_sum(earlier(i, j), later(i, j));
      const TwoFloat middles = exact_sum(earlier(i, middle), later(i, middle));
      const TwoFloat carried = exact_sum(middles.high, highs.low);
      earlier(i, j) = highs.high;
      earlier(i, middle) = carried.high;
      earlier(i, low) += later(i, low) + (middles.low + carried.low);
    }
  }
}

}  // namespace perpend::internal
