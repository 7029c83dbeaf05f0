// Matrix products in two floats, at four operations for each product.
//
// Each running sum starts from an offset of over three times any value that it could reach. It then
// stays within a factor of two of itself, so the change that a product makes in it is exact, and
// one multiply-add gives what the rounding lost (Rump, "Ultimately fast accurate summation", 2009).
#pragma once

#include "kernels/compensated.h"

namespace perpend::internal::PERPEND_VARIANT {

inline constexpr int kLongTileRows = 4;
inline constexpr int kLongTileColumns = kRegisters / 16;
static_assert(kLongTileRows <= kRowMultiple);

inline bool subtract_shift(Index rows, double shift, const double* ones, double* column,
                           double* lost, Lookahead& ahead) {
  Prefetcher prefetcher(ahead, kPackCost * kLanes);
  Bits any{};
  for (Index row = 0; row < rows; row += kLanes) {
    prefetcher.fetch();
    Vec value = load(column + row);
    const Vec error = subtract_exactly(value, load(ones + row) * shift);
    store(column + row, value);
    store(lost + row, error);
    any |= bits_of(error);
  }
  std::uint64_t bits = 0;
  PERPEND_UNROLL
  for (int lane = 0; lane < kLanes; ++lane) bits |= any[lane];
  // The sign of a zero does not count.
  return (bits << 1) != 0;
}

// Weighs the column that starts at `start`, and returns a multiple of each lane's norm. By Cauchy
// and Schwarz, the product of two such multiples is over three times any partial sum of the lane.
template <bool Weighted>
PERPEND_INLINE Vec weigh_column(const LongCrossJob& job, Index start, Lookahead& ahead) {
  constexpr int kTall = 4;
  Prefetcher prefetcher(ahead, (Weighted ? kPackCost : 1) * kTall * kLanes);
  Vec squares[kTall] = {};
  for_row_tiles<kTall>(job.rows, [&]<int Tall>(Index top) __attribute__((always_inline)) {
    prefetcher.fetch();
    PERPEND_UNROLL
    for (int i = 0; i < Tall; ++i) {
      const Index row = top + (i * Index{kLanes});
      const Vec value = load(job.block.data + start + row);
      Vec weighted = value;
      if constexpr (Weighted) {
        const Vec weight = load(job.weights + row);
        weighted = weight * value;
        store(job.weighted + start + row, weighted);
        store(job.weighted_low + start + row, product_excess(weight, value, weighted, weighted));
      }
      squares[i] = multiply_add(weighted, value, squares[i]);
    }
  });
  return 1.75 * square_root((squares[0] + squares[1]) + (squares[2] + squares[3]));
}

template <bool Weighted, int Tall, int Wide>
__attribute__((noinline)) void long_tile(const LongCrossJob& job, Index top, Index first,
                                         Lookahead& ahead) {
  Prefetcher prefetcher(ahead, (kLongCrossCost + (Weighted ? 1 : 0)) * kLanes * Tall * Wide);
  const Index stride = job.block.stride;
  const double* left = job.block.data + (top * stride);
  const double* right = (Weighted ? job.weighted : job.block.data) + (first * stride);
  const double* right_low = Weighted ? job.weighted_low + (first * stride) : right;
  const auto offset = [&](int i, int j) {
    return load(job.scratch + ((top + i) * kLanes)) * load(job.scratch + ((first + j) * kLanes));
  };
  Vec high[Wide][Tall];
  Vec low[Wide][Tall] = {};
  PERPEND_UNROLL
  for (int j = 0; j < Wide; ++j) {
    PERPEND_UNROLL
    for (int i = 0; i < Tall; ++i) high[j][i] = offset(i, j);
  }
#pragma GCC unroll 2
  for (const double* const end = left + job.rows; left < end;
       left += kLanes, right += kLanes, right_low += kLanes) {
    prefetcher.fetch();
    Vec held[Wide];
    PERPEND_UNROLL
    for (int j = 0; j < Wide; ++j) held[j] = load(right + (j * stride));
    PERPEND_UNROLL
    for (int i = 0; i < Tall; ++i) {
      const Vec passing = load(left + (i * stride));
      PERPEND_UNROLL
      for (int j = 0; j < Wide; ++j) {
        const Vec rounded = multiply_add(passing, held[j], high[j][i]);
        Vec lost = product_excess(passing, held[j], passing * held[j], rounded - high[j][i]);
        if constexpr (Weighted) lost = multiply_add(passing, load(right_low + (j * stride)), lost);
        low[j][i] += lost;
        high[j][i] = rounded;
      }
    }
  }
  // The offsets are read again, since the loop has no registers to hold them.
  __asm__("" ::: "memory");
  constexpr int kAtOnce = kLanes < kLongTileRows ? kLanes : kLongTileRows;
  PERPEND_UNROLL
  for (int j = 0; j < Wide; ++j) {
    LongSum<2> by_lane[kLongTileRows] = {};
    PERPEND_UNROLL
    for (int i = 0; i < Tall; ++i) by_lane[i] = {{high[j][i] - offset(i, j), low[j][i]}};
    PERPEND_UNROLL
    for (int i = 0; i < Tall; i += kAtOnce) {
      const LongSum<2> totals = sum_lanes<kAtOnce>(by_lane + i);
      const Index place = ((first + j) * job.result_stride) + top + i;
      __builtin_memcpy(job.high + place, &totals.parts[0], kAtOnce * sizeof(double));
      __builtin_memcpy(job.low + place, &totals.parts[1], kAtOnce * sizeof(double));
    }
  }
}

template <bool Weighted>
void long_cross_with(const LongCrossJob& job, Lookahead& ahead) {
  const Index columns = job.block.columns;
  for (Index j = 0; j < columns; ++j) {
    store(job.scratch + (j * kLanes), weigh_column<Weighted>(job, j * job.block.stride, ahead));
  }
  for_column_tiles<kLongTileColumns>(0, columns, [&]<int Wide>(Index first) {
    for_column_tiles<kLongTileRows>(0, least(first + Wide, columns), [&]<int Tall>(Index top) {
      long_tile<Weighted, Tall, Wide>(job, top, first, ahead);
    });
  });
}

inline void long_cross(const LongCrossJob& job, Lookahead& ahead) {
  (job.weights != nullptr ? long_cross_with<true> : long_cross_with<false>)(job, ahead);
}

inline void add_two_floats(Index count, TwoFloats terms, ThreeFloatSums sums) {
  for (Index i = 0; i < count; i += kLanes) {
    LongSum<3> total{{load(sums.high + i), load(sums.middle + i), load(sums.low + i)}};
    total.add(LongSum<2>{{load(terms.high + i), load(terms.low + i)}});
    store(sums.high + i, total.parts[0]);
    store(sums.middle + i, total.parts[1]);
    store(sums.low + i, total.parts[2]);
  }
}

}  // namespace perpend::internal::PERPEND_VARIANT
