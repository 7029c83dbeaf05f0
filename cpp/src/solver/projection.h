// Orthogonal projection of a few vectors, with every entry right. That is itself least squares,
// with the fitted values or the residuals as its answer.
#pragma once

#include <cstdint>
#include <optional>

#include "perpend/data.h"
#include "perpend/execution.h"

namespace perpend::internal {

enum class Side : std::uint8_t {
  off,
  onto,
  // Onto the part of the span whose first entry is zero. The span's first row must be constant
  // where it is not zero, and the last response must be the first axis, which gets no result.
  onto_rest,
};

// The predictors span a space of the given dimension, and the vectors are the sums of the two
// halves of the responses. Gives nothing if the digits cannot be confirmed.
std::optional<Matrix> project(const Data& data, Index dimension, Side side,
                              const Execution& execution);

}  // namespace perpend::internal
