#pragma once

#include "perpend/effects.h"

namespace perpend::internal {

// What the solver needs to know of within columns, beyond their rows.
struct WithinColumns {
  const ScaledModel& model;  // Their scaling and their effects.
  // The norms of the original columns. The rank rule and the rounding of the inputs go by these.
  const Vector& norms;
};

// The ordinary solver, on the within columns of `source`.
Solution solve_within(const RowSource& source, const WithinColumns& within, const Options& options,
                      const Execution& execution);

// Solves data that have effect sets.
Solution solve_absorbing(const Data& data, const Options& options, const Execution& execution);

}  // namespace perpend::internal
