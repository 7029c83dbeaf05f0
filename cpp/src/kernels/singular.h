// The inner loops of the singular value routines.
#pragma once

#include "kernels/vec.h"

namespace perpend::internal::PERPEND_VARIANT {

inline double dot(Index rows, const double* left, const double* right) {
  Vec sums[4] = {};
  for_row_tiles<4>(rows, [&]<int Tall>(Index row) __attribute__((always_inline)) {
    PERPEND_UNROLL
    for (int i = 0; i < Tall; ++i) {
      const Index at = row + (i * Index{kLanes});
      sums[i] = multiply_add(load(left + at), load(right + at), sums[i]);
    }
  });
  return sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

inline void add_multiple(Index rows, double multiple, const double* source, double* target) {
  const Vec factor = broadcast(multiple);
#pragma GCC unroll 4
  for (Index row = 0; row < rows; row += kLanes) {
    store(target + row, multiply_add(factor, load(source + row), load(target + row)));
  }
}

inline void rotate(Index rows, double cosine, double sine, double* left, double* right) {
  const Vec c = broadcast(cosine);
  const Vec s = broadcast(sine);
  for (Index row = 0; row < rows; row += kLanes) {
    const Vec x = load(left + row);
    const Vec y = load(right + row);
    store(left + row, multiply_add(c, x, -s * y));
    store(right + row, multiply_add(c, y, s * x));
  }
}

// The count is that of the negative pivots of B'B - bound² I, by Sylvester's law of inertia. The
// stationary qd recurrence gives the pivots without forming B'B.
inline void count_below(Index size, const double* squares, Index num_bounds, const double* bounds,
                        double* counts) {
  const Vec least_pivot = broadcast(0x1p-500);
  // Several vectors of bounds run side by side, to hide the latency of the division.
  for_column_tiles<4>(0, num_bounds / kLanes, [&]<int Tall>(Index vector) {
    const Index first = vector * kLanes;
    Vec shifts[Tall];
    Vec carried[Tall];
    Vec negatives[Tall] = {};
    PERPEND_UNROLL
    for (int i = 0; i < Tall; ++i) {
      const Vec bound = load(bounds + first + (i * Index{kLanes}));
      carried[i] = shifts[i] = -bound * bound;
    }
    for (Index k = 0; k < size; ++k) {
      PERPEND_UNROLL
      for (int i = 0; i < Tall; ++i) {
        Vec pivot = carried[i] + squares[2 * k];
        pivot = pivot == 0 ? least_pivot : pivot;
        negatives[i] += pivot < 0 ? broadcast(1) : Vec{};
        carried[i] = multiply_add(carried[i] / pivot, broadcast(squares[(2 * k) + 1]), shifts[i]);
      }
    }
    PERPEND_UNROLL
    for (int i = 0; i < Tall; ++i) store(counts + first + (i * Index{kLanes}), negatives[i]);
  });
}

}  // namespace perpend::internal::PERPEND_VARIANT
