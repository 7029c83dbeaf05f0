// Shortcuts for a design with fewer rows than predictors, whose solution of least norm is a
// projection on its rows.
#pragma once

#include <optional>

#include "perpend/solve.h"

namespace perpend::internal {

// The unweighted rows in the caller's units. A row of weight 0 is all zeros.
struct WideRows {
  Matrix predictors;
  Matrix responses;
  double spread = 1;  // The ratio between the sizes of the largest and smallest nonzero predictors.
};

// A free intercept is outside the norm, so its column is scaled to match the others.
WideRows read_wide_rows(const RowSource& source, bool free_intercept);

// Whether the design is wide and plain, and the caller wants only the solution of least norm.
bool can_solve_by_leading_columns(const Data& data, const Options& options);

// Factors only the leading square, whose columns nearly always span the others. Gives nothing if it
// cannot confirm the result, and otherwise moves from `rows`.
std::optional<Solution> solve_by_leading_columns(WideRows& rows, const Data& data,
                                                 const Options& options,
                                                 const Execution& execution);

}  // namespace perpend::internal
