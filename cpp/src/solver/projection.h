// Orthogonal projection of a few vectors, accurate in every entry. A projection is a least-squares
// problem, whose answer is the fitted values or the residuals.
#pragma once

#include <cstdint>
#include <optional>

#include "perpend/data.h"
#include "perpend/execution.h"

namespace perpend::internal {

enum class Side : std::uint8_t {
  off,   // Onto the orthogonal complement of the span.
  onto,  // Onto the span.
  // For a free intercept: projects v - m e₁ onto the span, with m chosen to make the first entry of
  // the result zero, and returns m in that entry. The nonzero entries of the span's first row must
  // be equal. The last response must be e₁, and gets no result.
  onto_free_first,
};

struct Projection {
  Side side;
  Index dimension;         // The expected rank of the span.
  double least_score = 0;  // The least score under the rank rule that a kept column may have.
};

// The predictors of `data` are the span. The first half of its responses holds the high parts of
// the vectors, and the second half their low parts. Gives nothing if the digits cannot be
// confirmed.
std::optional<Matrix> project(const Data& data, const Projection& projection,
                              const Execution& execution);

}  // namespace perpend::internal
