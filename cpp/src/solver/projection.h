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
  // Onto the span, once a multiple of the first axis is taken off that leaves the first entry zero.
  // The multiple takes that entry's place. The span's first row must be constant where it is not
  // zero, and the last response must be the axis, which gets no result.
  onto_rest,
};

struct Projection {
  Side side;
  Index dimension;         // Of the span.
  double least_score = 0;  // Under the rank rule, of the columns that are kept for a basis.
};

// The predictors are the span, and the vectors are the sums of the two halves of the responses.
// Gives nothing if the digits cannot be confirmed.
std::optional<Matrix> project(const Data& data, const Projection& projection,
                              const Execution& execution);

}  // namespace perpend::internal
