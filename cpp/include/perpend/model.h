// The part of a fit that a pass over the rows needs.
//
// The core works on scaled columns, x * scale, and on scaled weights, w * root_weight_scale². All
// scales are powers of two, so they change no digit, and they keep squares within range.
#pragma once

#include <cmath>
#include <memory>

#include "perpend/execution.h"
#include "perpend/matrix.h"

namespace perpend {

struct EffectValues;
struct EffectLeverage;

// One entry for each of Data::columns. A scaled column is factored less its shift, which is near
// its mean if there is an intercept and zero otherwise.
struct ColumnScaling {
  Vector scale;
  Vector shift;
  double root_weight_scale = 1;

  // The scaled coefficient of a predictor, times 2 to this power, is in the caller's units. The
  // ratio of the two scales may itself be out of range.
  [[nodiscard]] int coef_exponent(Index predictor, Index target) const {
    return std::ilogb(scale[predictor]) - std::ilogb(scale[target]);
  }
};

// Z = X * inverse * correction has orthonormal columns under the weights, where X is the kept
// columns, scaled and shifted. The two factors stay apart because their product, once rounded,
// would spoil Z by the condition number times the roundoff.
struct OrthonormalBasis {
  Matrix inverse;            // The inverse of the triangular factor.
  Matrix correction;         // An empty matrix stands for the identity.
  bool compensated = false;  // X * inverse cancels, and has to be formed in two floats.

  [[nodiscard]] Index dimension() const {
    return correction.rows() > 0 ? correction.cols() : inverse.cols();
  }
};

struct ScaledModel {
  ColumnScaling scaling;
  // A permutation of the columns: the kept predictors, then the targets, then the rest. A target is
  // a column that is fitted, such as a response. An empty order means that of the data.
  Indices order;
  // The coefficients of each scaled target on the scaled, unshifted, kept columns.
  TwoFloatMatrix coef;
  OrthonormalBasis basis;
  // If these are set, passes read the within parts of data that have effect sets. See effects.h.
  std::shared_ptr<const EffectValues> effects;
  std::shared_ptr<const EffectLeverage> effect_leverage;  // Set by with_effect_leverage().

  [[nodiscard]] Index rank() const { return coef.high.rows(); }
  [[nodiscard]] Index num_targets() const { return coef.high.cols(); }
};

// A model with unit scales and zero shifts for `num_columns` columns.
ScaledModel unscaled_model(Index num_columns);

// Throws std::invalid_argument unless the parts fit together.
void validate(const ScaledModel& model);

// OrthonormalBasis::inverse for columns that are not shifted. Only the intercept's row differs.
TwoFloatMatrix unshifted_inverse(const ScaledModel& model);

// The model in which the scaled fitted values of the first target gain Z * step.
ScaledModel moved(ScaledModel model, const Vector& step, const Execution& execution = {});

// The model whose basis is Z * directions.
ScaledModel rotated(ScaledModel model, const Matrix& directions, const Execution& execution = {});

}  // namespace perpend
