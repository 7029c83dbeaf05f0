// Iterative refinement through the semi-normal equations (Björck, 1987): b += inv(R'R) X'We, with
// b, e and X'We all in two floats. Each step shrinks the error by the error of the basis.
#pragma once

#include "perpend/pass.h"
#include "solver/basis.h"

namespace perpend::internal {

struct Refinement {
  Vector squares;     // The residual sum of squares of each target, at the solution.
  Vector magnitudes;  // The norm of the target plus those of the terms of its fit.
  bool converged = false;
  std::uint64_t fingerprint = 0;
};

// Adds coefficients on the shifted columns to those of target k.
void add_step(const Eigen::Ref<const Vector>& step, Index k, ScaledModel& model);

// Turns coefficients of shifted targets on shifted columns into ScaledModel::coef.
void set_coefficients(const Matrix& shifted, ScaledModel& model);

// Refinement::magnitudes, for the coefficients that `model` has now.
Vector magnitudes_of(const ScaledModel& model, const Vector& norms);

// When refinement stops. The first `num_exact` targets are refined until every coefficient is
// right, however small it is. The rest stop once their error is a roundoff of their magnitude.
// `margin` and `margin_of_rest` divide the errors allowed for the two kinds.
struct Aim {
  Index num_exact = 0;
  double margin = 1;
  double margin_of_rest = 1;
};

// Whether `aim` allows an error of this weighted norm in the fitted values of target k.
bool is_within_aim(double error, Index k, const Vector& norms, const Sensitivity& sensitivity,
                   Aim aim, const ScaledModel& model);

// `contraction` bounds the share of the error that a step leaves.
Refinement refine(const RowSource& source, const Vector& norms, const Sensitivity& sensitivity,
                  double contraction, Aim aim, ScaledModel& model, const Execution& execution);

}  // namespace perpend::internal
