// The rows and the constraints, in the scaled units that a search works in.
#pragma once

#include "inequalities/active_set.h"

namespace perpend::internal {

// The rows, reduced. With shifts, a last variable is the intercept of the shifted columns.
struct Reduced {
  ScaledModel model;  // It has the scaling and any effects.
  DesignFactor design;
  Matrix responses;  // Each response, unshifted, in the rows of DesignFactor::columns.
  Vector norms;      // Of all the columns, as in Solution.
  bool shifted = false;
};

// `start` is the solution without constraints. A pass is run only if that has lost rank.
Reduced reduce_rows(const RowSource& source, const Solution& start, Index num_variables);

// The constraints on the scaled coefficients of response k. Only exponents change.
Tableau scaled_tableau(const Inequalities& given, const Reduced& reduced, Index k);

[[noreturn]] void throw_out_of_range();

}  // namespace perpend::internal
