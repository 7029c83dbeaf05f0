// What a stack of many fits keeps of each Solution, beyond its fields.
#pragma once

#include <cmath>

#include "perpend/groups.h"

namespace perpend::internal {

inline Outcome outcome_of(const Solution& solution) {
  if (solution.accurate) return Outcome::solved;
  return solution.extreme_weights ? Outcome::extreme_weights : Outcome::inaccurate;
}

// What rounding took from the first response's coefficients on the kept columns, in the caller's
// units.
inline Vector coef_remainders(const Solution& solution) {
  const ScaledModel& model = solution.model;
  const Index p = solution.coef.rows();
  Vector remainders = Vector::Zero(p);
  for (Index i = 0; i < model.rank(); ++i) {
    const Index j = model.order[i];
    remainders[j] = std::ldexp(model.coef.low(i, 0), model.scaling.coef_exponent(j, p));
  }
  return remainders;
}

}  // namespace perpend::internal
