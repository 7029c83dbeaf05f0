#include "passes/row_model.h"

#include <algorithm>
#include <optional>

#include "block_effects.h"
#include "perpend/effect_leverage.h"

namespace perpend::internal {
namespace {

// high + low = the column in slot `start`, if any, plus a combination of the first `count`.
void combine_columns(Block& block, Index count, TwoFloats coefficients, std::optional<Index> start,
                     bool three_floats, double* high, double* low) {
  TwoFloats first{start ? block.columns(*start, 1).data : nullptr, nullptr};
  if (const BlockEffects* const effects = block.effects()) {
    if (start) {
      std::copy_n(effects->low_columns(*start, 1).data, block.rows(), low);
    } else {
      std::fill_n(low, block.rows(), 0);
    }
    for (Index j = 0; j < count; ++j) {
      kernels().add_multiple(block.rows(), coefficients.high[j], effects->low_columns(j, 1).data,
                             low);
    }
    first.low = low;
  }
  kernels().combine(block.rows(), as_input(block.columns(0, count)), coefficients, first,
                    three_floats, high, low, block.ahead());
}

}  // namespace

Panel Residuals::combine(Index target, bool from_target, Block& block) const {
  const Index rank = negated_.high.rows();
  const Panel result = block.scratch(0, kScratchColumns);
  combine_columns(block, rank, {negated_.high.col(target).data(), negated_.low.col(target).data()},
                  from_target ? std::optional(rank + target) : std::nullopt, three_floats_,
                  result.data, result.data + result.stride);
  return result;
}

Whitener::Whitener(const ScaledModel& model) : model_(model), rank_(model.basis.inverse.rows()) {
  require(rank_ == model.rank() && !model.order.empty(), "the model has no basis");
  if (model.basis.compensated) unshifted_ = unshifted_inverse(model);
}

double Whitener::products_per_row() const {
  const auto entries = static_cast<double>(rank_ * rank_) / 2;
  return (model_.basis.compensated ? kCompensatedCost * entries : entries) +
         static_cast<double>(model_.basis.correction.size());
}

Panel Whitener::apply(Block& block) const {
  const OrthonormalBasis& basis = model_.basis;
  const Index rows = block.rows();
  double* const discarded = block.scratch(Residuals::kScratchColumns, 1).data;
  const Panel whitened = block.scratch(Residuals::kScratchColumns + 1, rank_);
  if (basis.compensated) {
    for (Index j = 0; j < rank_; ++j) {
      combine_columns(block, j + 1, {unshifted_.high.col(j).data(), unshifted_.low.col(j).data()},
                      {}, false, whitened.data + (j * whitened.stride), discarded);
    }
  } else {
    const Panel kept = block.columns(0, rank_);
    BlockMap columns = map(kept, rows);
    for (Index j = 1; j < rank_; ++j) {
      // A shift implies that column 0 is the intercept. That is 0 in padding and in rows of weight
      // 0, so those rows stay zero.
      const double shift = model_.scaling.shift[model_.order[j]];
      if (shift != 0) columns.col(j) -= shift * columns.col(0);
    }
    kernels().multiply(rows, as_input(kept), input_of(basis.inverse), true, whitened,
                       block.ahead());
  }
  if (basis.correction.rows() == 0) return whitened;
  const Panel corrected =
      block.scratch(Residuals::kScratchColumns + 1 + rank_, basis.correction.cols());
  kernels().multiply(rows, as_input(whitened), input_of(basis.correction), false, corrected,
                     block.ahead());
  return corrected;
}

void require_leverage(const ScaledModel& model, const Data& data) {
  require(
      model.effects == nullptr || (model.effect_leverage != nullptr && !data.effect_sets.empty()),
      "the leverage of the absorbed effects is not known");
}

void effect_squares(const ScaledModel& model, const Data& data, const Block& block,
                    double* squares) {
  effect_variances(*model.effect_leverage, data, block.first(), block.count(), squares);
  const double unit = 1 / model.scaling.root_weight_scale;
  for (Index i = 0; i < block.count(); ++i) {
    squares[i] = block.has_weight(i) ? squares[i] * unit * unit : 0;
  }
}

void row_squares(Panel panel, Index rows, double* squares) {
  const BlockMap values = map(panel, rows);
  for (Index first = 0; first < rows; first += kRowMultiple) {
    using Strip = Eigen::Array<double, kRowMultiple, 1>;
    Strip sums = Strip::Zero();
    for (Index j = 0; j < panel.columns; ++j) {
      sums += values.col(j).segment<kRowMultiple>(first).array().square();
    }
    Eigen::Map<Strip>{squares + first} = sums;
  }
}

}  // namespace perpend::internal
