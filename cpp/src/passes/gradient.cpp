// The pass that refinement repeats: residuals, and their products with the columns, both from the
// original values and in two floats.
#include "block_effects.h"
#include "passes/reducer.h"
#include "passes/row_model.h"
#include "sparse/passes.h"
#include "two_float.h"

namespace perpend {

using namespace internal;  // NOLINT(google-build-using-namespace)

namespace {

// Adds the products of the residuals with the low floats of the within columns.
void correlate_low_floats(Block& block, Index rank, TwoFloats residual, bool three_floats,
                          ThreeFloatSums sums) {
  const BlockEffects& effects = *block.effects();
  if (three_floats) {
    kernels().correlate(block.rows(), as_input(effects.low_columns(0, rank)), residual, false, sums,
                        block.ahead());
    return;
  }
  for (Index i = 0; i < rank; ++i) {
    sums.low[i] += kernels().dot(block.rows(), effects.low_columns(i, 1).data, residual.high);
  }
}

}  // namespace

GradientSums GradientPass::compute(const ScaledModel& model, const Data& data,
                                   const Execution& execution) const {
  require_effects(model, data);
  if (auto sparse = from_nonzeros(*this, model, data, execution)) return *std::move(sparse);
  const Index rank = model.rank();
  const Index targets = model.num_targets();
  const Residuals residuals(model, three_floats);
  const Workload work{
      .plan = {.weighting = Weighting::indicator,
               .fingerprint = true,
               .scratch_columns = Residuals::kScratchColumns,
               .block_rows = cache_block_rows(size_of(data.columns)),
               .products_per_row = 2.0 * kCompensatedCost * static_cast<double>(rank * targets)}};
  return reduce(
      *this, model, data, execution, work,
      [&] { return GradientSums{{}, zeros(padded(rank), 3 * targets), Vector::Zero(targets)}; },
      [&](Block& block, GradientSums& result) {
        const auto sums = [&](Index j) { return result.gradients.col(j).data(); };
        for (Index j = 0; j < targets; ++j) {
          const Panel residual = residuals.of(j, block);
          double* const high = residual.data;
          double* const low = residual.data + residual.stride;
          result.residual_squares[j] +=
              kernels().weigh_residuals(block.rows(), block.weights(), high, low);
          const ThreeFloatSums totals{sums(j), sums(targets + j), sums((2 * targets) + j)};
          kernels().correlate(block.rows(), as_input(block.columns(0, rank)), {high, low},
                              three_floats, totals, block.ahead());
          if (block.effects() != nullptr) {
            correlate_low_floats(block, rank, {high, low}, three_floats, totals);
          }
        }
      });
}

void GradientPass::combine(GradientSums& earlier, const GradientSums& later,
                           const Execution& /*execution*/) {
  require_same_shape(earlier.gradients, later.gradients);
  add_to(earlier.residual_squares, later.residual_squares);
  Matrix& sums = earlier.gradients;
  const Matrix& terms = later.gradients;
  const Index targets = sums.cols() / 3;
  for (Index j = 0; j < targets; ++j) {
    const Index middle = targets + j;
    const Index low = (2 * targets) + j;
    for (Index i = 0; i < sums.rows(); ++i) {
      const TwoFloat highs = exact_sum(sums(i, j), terms(i, j));
      const TwoFloat middles = exact_sum(sums(i, middle), terms(i, middle));
      const TwoFloat carried = exact_sum(middles.high, highs.low);
      sums(i, j) = highs.high;
      sums(i, middle) = carried.high;
      sums(i, low) += terms(i, low) + (middles.low + carried.low);
    }
  }
}

}  // namespace perpend
