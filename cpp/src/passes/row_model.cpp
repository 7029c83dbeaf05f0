#include "passes/row_model.h"

namespace perpend::internal {

Panel Residuals::combine(Index target, bool from_target, Block& block) const {
  const Index rank = negated_.high.rows();
  const Panel result = block.scratch(0, kScratchColumns);
  kernels().combine(block.rows(), as_input(block.columns(0, rank)),
                    {negated_.high.col(target).data(), negated_.low.col(target).data()},
                    from_target ? block.columns(rank + target, 1).data : nullptr, three_floats_,
                    result.data, result.data + result.stride, block.ahead());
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
      kernels().combine(rows, as_input(block.columns(0, j + 1)),
                        {unshifted_.high.col(j).data(), unshifted_.low.col(j).data()}, nullptr,
                        false, whitened.data + (j * whitened.stride), discarded, block.ahead());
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
