// Applies a ScaledModel to a block of scaled, unshifted, unweighted rows.
#pragma once

#include "block.h"

namespace perpend::internal {

// Computes the residuals or the fitted values of a target, in two floats.
class Residuals {
 public:
  static constexpr Index kScratchColumns = 2;

  explicit Residuals(const ScaledModel& model, bool three_floats = false)
      : negated_{-model.coef.high, -model.coef.low}, three_floats_(three_floats) {}

  // Each returns the two floats of its result, in the block's first scratch columns.
  Panel of(Index target, Block& block) const { return combine(target, true, block); }
  Panel negated_fit(Index target, Block& block) const { return combine(target, false, block); }

 private:
  Panel combine(Index target, bool from_target, Block& block) const;

  TwoFloatMatrix negated_;
  bool three_floats_;
};

// Computes the rows z of the OrthonormalBasis.
class Whitener {
 public:
  explicit Whitener(const ScaledModel& model);

  // The count includes the scratch columns of Residuals, which apply() does not overwrite.
  [[nodiscard]] Index scratch_columns() const {
    return Residuals::kScratchColumns + 1 + rank_ + model_.basis.correction.cols();
  }
  [[nodiscard]] double products_per_row() const;

  // Returns the rows z. It may shift the block's columns, so residuals must be taken first.
  Panel apply(Block& block) const;

 private:
  const ScaledModel& model_;
  Index rank_;
  TwoFloatMatrix unshifted_;
};

// Throws std::invalid_argument if a leverage would ignore the model's absorbed effects.
void require_leverage(const ScaledModel& model, const Data& data);

// Writes what absorbed effects add to each row's |z|². A row of weight 0 gets 0.
void effect_squares(const ScaledModel& model, const Data& data, const Block& block,
                    double* squares);

// Writes the squared norm of each row of `panel`.
void row_squares(Panel panel, Index rows, double* squares);

}  // namespace perpend::internal
