// The fits of all groups or windows, as NumPy arrays by name.
#pragma once

#include <pybind11/eigen.h>

#include <algorithm>
#include <type_traits>
#include <utility>

#include "perpend/groups.h"

namespace perpend::bindings {

// Moves the fields that groups and windows share into arrays.
inline pybind11::dict take_shared_fields(StackedSolutions& found) {
  using Code = std::underlying_type_t<Outcome>;
  pybind11::array_t<Code> outcomes(size_of(found.outcome));
  std::ranges::transform(found.outcome, outcomes.mutable_data(),
                         [](Outcome outcome) { return static_cast<Code>(outcome); });
  pybind11::dict arrays;
  arrays["outcome"] = outcomes;
  arrays["rank"] = std::move(found.rank);
  arrays["coef"] = std::move(found.coef);
  arrays["remainders"] = std::move(found.remainders);
  arrays["unit_errors"] = std::move(found.unit_errors);
  arrays["residual_norm"] = std::move(found.residual_norm);
  arrays["explained_norm"] = std::move(found.explained_norm);
  arrays["rounding_norm"] = std::move(found.rounding_norm);
  return arrays;
}

}  // namespace perpend::bindings
