// Matrix products on blocks, each from a tile of sums that stays in registers.
#pragma once

#include "kernels/vec.h"

namespace perpend::internal::PERPEND_VARIANT {

inline constexpr int kTileRows = 4;
inline constexpr int kTileColumns = kRegisters == 32 ? 6 : 3;

// dots[j][i] = left[i]' * right.column(j). Every lane sums its own rows, which also keeps the
// rounding error well below that of one running sum.
template <int Wide>
PERPEND_INLINE void dot_tile(Index rows, const double* const (&left)[kTileRows],
                             const double* right, Index stride, double (&dots)[Wide][kTileRows],
                             Lookahead& ahead) {
  Prefetcher prefetcher(ahead, kRowMultiple * kTileRows * Wide);
  Vec sums[Wide][kTileRows] = {};
  for (Index start = 0; start < rows; start += kRowMultiple) {
    prefetcher.fetch();
    PERPEND_UNROLL
    for (int step = 0; step < kRowMultiple; step += kLanes) {
      const Index row = start + step;
      // The shorter side of the tile is the one held in registers.
      if constexpr (Wide < kTileRows) {
        Vec held[Wide];
        PERPEND_UNROLL
        for (int j = 0; j < Wide; ++j) held[j] = load(right + (j * stride) + row);
        PERPEND_UNROLL
        for (int i = 0; i < kTileRows; ++i) {
          const Vec passing = load(left[i] + row);
          PERPEND_UNROLL
          for (int j = 0; j < Wide; ++j) sums[j][i] = multiply_add(passing, held[j], sums[j][i]);
        }
      } else {
        Vec held[kTileRows];
        PERPEND_UNROLL
        for (int i = 0; i < kTileRows; ++i) held[i] = load(left[i] + row);
        PERPEND_UNROLL
        for (int j = 0; j < Wide; ++j) {
          const Vec passing = load(right + (j * stride) + row);
          PERPEND_UNROLL
          for (int i = 0; i < kTileRows; ++i)
            sums[j][i] = multiply_add(held[i], passing, sums[j][i]);
        }
      }
    }
  }
  constexpr int kAtOnce = kLanes < kTileRows ? kLanes : kTileRows;
  PERPEND_UNROLL
  for (int j = 0; j < Wide; ++j) {
    PERPEND_UNROLL
    for (int i = 0; i < kTileRows; i += kAtOnce) {
      const Vec totals = sum_lanes<kAtOnce>(&sums[j][i]);
      __builtin_memcpy(&dots[j][i], &totals, kAtOnce * sizeof(double));
    }
  }
}

// Points at the columns from `first` on. Past `end` the last one repeats, and callers ignore it.
PERPEND_INLINE void point_at(const double* data, Index stride, Index first, Index end,
                             const double* (&columns)[kTileRows]) {
  PERPEND_UNROLL
  for (int i = 0; i < kTileRows; ++i) columns[i] = data + (least(first + i, end - 1) * stride);
}

template <int Wide>
__attribute__((noinline)) void cross_strip(Index rows, ConstPanel left, Index first, Index end,
                                           ConstPanel right, double sign, Panel result,
                                           Lookahead& ahead) {
  for (Index top = first; top < end; top += kTileRows) {
    const double* columns[kTileRows];
    point_at(left.data, left.stride, top, end, columns);
    PERPEND_UNROLL
    for (int j = 0; j < Wide; ++j) {
      __builtin_prefetch(result.data + (j * result.stride) + top + kTileRows - 1, 1);
    }
    double dots[Wide][kTileRows];
    dot_tile(rows, columns, right.data, right.stride, dots, ahead);
    PERPEND_UNROLL
    for (int j = 0; j < Wide; ++j) {
      double* const out = result.data + (j * result.stride) + top;
      if (top + kTileRows <= end) {
        PERPEND_UNROLL
        for (int i = 0; i < kTileRows; ++i) out[i] += sign * dots[j][i];
      } else {
        for (int i = 0; i < end - top; ++i) out[i] += sign * dots[j][i];
      }
    }
  }
}

template <int StripColumns>
void cross_in_strips(Index rows, ConstPanel left, ConstPanel right, Index diagonal, double sign,
                     Panel result, Lookahead& ahead) {
  // A slab of `left` stays in the second-level cache while strips of `right` pass through the
  // first.
  constexpr Index kSlabDoubles = Index{48} * 1024;
  const Index slab = kTileRows * (1 + (kSlabDoubles / kTileRows / rows));
  for (Index first = 0; first < left.columns; first += slab) {
    const Index last = least(first + slab, left.columns);
    const Index start = first > diagonal ? first - diagonal : 0;
    for_column_tiles<StripColumns>(start, right.columns, [&]<int Wide>(Index j) {
      cross_strip<Wide>(rows, left, first, least(last, diagonal + j + Wide),
                        {right.data + (j * right.stride), right.stride, Wide}, sign,
                        {result.data + (j * result.stride), result.stride, Wide}, ahead);
    });
  }
}

inline void cross(Index rows, ConstPanel left, ConstPanel right, Index diagonal, double sign,
                  Panel result, Lookahead& ahead) {
  if (rows == 0) return;
  // Square tiles waste less along the diagonal, and wide ones load less.
  constexpr int kSquare = kTileColumns < kTileRows ? kTileColumns : kTileRows;
  (right.columns <= 64
       ? cross_in_strips<kSquare>
       : cross_in_strips<kTileColumns>)(rows, left, right, diagonal, sign, result, ahead);
}

template <int Tall, int Wide>
__attribute__((noinline)) void multiply_tile(ConstPanel block, ConstPanel matrix, Panel result,
                                             Lookahead& ahead) {
  Prefetcher prefetcher(ahead, Index{kLanes} * Tall * Wide);
  Vec sums[Wide][Tall] = {};
  for (Index k = 0; k < block.columns; ++k) {
    prefetcher.fetch();
    Vec held[Tall];
    PERPEND_UNROLL
    for (int i = 0; i < Tall; ++i)
      held[i] = load(block.data + (k * block.stride) + (i * Index{kLanes}));
    PERPEND_UNROLL
    for (int j = 0; j < Wide; ++j) {
      const Vec entry = broadcast(matrix.data[(j * matrix.stride) + k]);
      PERPEND_UNROLL
      for (int i = 0; i < Tall; ++i) sums[j][i] = multiply_add(held[i], entry, sums[j][i]);
    }
  }
  PERPEND_UNROLL
  for (int j = 0; j < Wide; ++j) {
    PERPEND_UNROLL
    for (int i = 0; i < Tall; ++i)
      store(result.data + (j * result.stride) + (i * Index{kLanes}), sums[j][i]);
  }
}

inline void multiply(Index rows, ConstPanel block, ConstPanel matrix, bool upper, Panel result,
                     Lookahead& ahead) {
  for_row_tiles<kRegisters / 8>(rows, [&]<int Tall>(Index row) {
    for_column_tiles<5>(0, matrix.columns, [&]<int Wide>(Index j) {
      const Index depth = upper ? least(j + Wide, block.columns) : block.columns;
      multiply_tile<Tall, Wide>({block.data + row, block.stride, depth},
                                {matrix.data + (j * matrix.stride), matrix.stride, Wide},
                                {result.data + (j * result.stride) + row, result.stride, Wide},
                                ahead);
    });
  });
}

}  // namespace perpend::internal::PERPEND_VARIANT
