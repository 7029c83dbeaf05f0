// Chooses scales and shifts, and factors the rows in them.
#pragma once

#include "perpend/pass.h"

namespace perpend::internal {

// Of each scaled, weighted column.
struct Moments {
  Vector shifted_norms;
  Vector norms;
  Vector offsets;  // The mean of the shifted column; zero without an intercept.
};

Moments moments_of(PassKind kind, const Partial& factor, const ColumnScaling& scaling,
                   bool intercept);

struct Factored {
  Partial factor;
  Moments moments;
};

// Runs a gram, triangle or rows pass. A scaling that `model` lacks is guessed from a sample. The
// factor then shows whether the scaling suited all the rows, and is made again if it did not.
Factored factor_rows(const RowSource& source, const Pass& pass, ScaledModel& model);

}  // namespace perpend::internal
