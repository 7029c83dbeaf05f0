#pragma once

#include <span>

#include "perpend/solve.h"

namespace perpend::internal {

// `count` responses of a solution, from `first` on.
struct ResponseRange {
  const Solution* solution;
  Index first;
  Index count;
};

// One solution with the responses of all the ranges, whose solutions must share their factor.
// Whatever does not belong to a response comes from the first range.
Solution join_responses(std::span<const ResponseRange> ranges);

}  // namespace perpend::internal
