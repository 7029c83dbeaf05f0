// Shares a sweep over a matrix among threads, in strips of its rows or its columns.
#pragma once

#include <algorithm>

#include "parallel.h"

namespace perpend::internal {

// A strip of rows is tall enough for the processor to prefetch along each of its columns.
inline constexpr Index kSweptRows = 256;
inline constexpr Index kSweptColumns = 64;

// The cycles that reading a triangle from memory takes.
inline double sweep_cycles(Index size) { return static_cast<double>(size * size); }

// Calls `body(first, end)` for each strip of [0, size). They do not depend on the thread count.
template <class Body>
void for_each_strip(Index size, Index strip_size, double cycles, const Execution& execution,
                    const Body& body) {
  if (size <= strip_size) return body(Index{0}, size);
  const Index count = (size + strip_size - 1) / strip_size;
  share_tasks(count, cycles, execution, [&](Tasks& tasks, Checkpoint& checkpoint) {
    for (Index task = 0; tasks.take(task);) {
      checkpoint.check();
      body(task * strip_size, std::min((task + 1) * strip_size, size));
    }
  });
}

}  // namespace perpend::internal
