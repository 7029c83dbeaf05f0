// Evaluates each row by its own one of many fits.
#pragma once

#include <span>

#include "perpend/data.h"
#include "perpend/execution.h"

namespace perpend {

// The coefficients of each fit, one fit to a column, as unevaluated sums. Rounded ones would lose
// the residuals of a design whose terms cancel, such as a timestamp's with the intercept.
struct StackedCoefficients {
  Eigen::Ref<const Matrix> high;
  Eigen::Ref<const Matrix> low;
};

// The fitted value or the residual of row i under the fit fit_of_row[i], for data with one
// response. A NaN coefficient is an aliased column's, and counts as 0.
Vector evaluate_own_fits(const Data& data, std::span<const Index> fit_of_row,
                         const StackedCoefficients& coef, bool residuals,
                         const Execution& execution = {});

}  // namespace perpend
