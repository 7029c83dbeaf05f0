// Sums the products of rows. Vectors run along a row of the triangle: for each vector of columns,
// the sums hold a TwoVec for every row of the triangle from the first of those columns on.
#pragma once

#include "kernels/two_vec.h"
#include "kernels/window_kernels.h"

namespace perpend::internal::PERPEND_VARIANT {

inline constexpr Index kTwoVecSize = Index{2} * kLanes;

inline Index sums_size(Index columns) {
  Index size = 0;
  for (Index first = 0; first < columns; first += kLanes) size += (columns - first) * kTwoVecSize;
  return size;
}

inline void add_rows(const WindowShape& shape, const AddRowsJob& job) {
  const Index columns = shape.num_columns;
  double* const high = job.scratch;
  double* const low = high + ((columns + kLanes - 1) / kLanes * kLanes);
  const double* row = job.rows;
  const double* earlier = job.earlier;
  for (Index n = 0; n < job.count; ++n, row += columns + 1, earlier = job.sums) {
    for (Index j = 0; j < columns; j += kLanes) {
      Vec shifted = load(row + j);
      store(low + j, subtract_exactly(shifted, load(job.shift + j)));
      store(high + j, shifted);
    }
    Index at = 0;
    for (Index j = 0; j < columns; j += kLanes) {
      TwoVec right{load(high + j), load(low + j)};
      if (shape.weighted) right = right * TwoVec{broadcast(row[columns]), Vec{}};
      for (Index i = j; i < columns; ++i, at += kTwoVecSize) {
        const TwoVec left{broadcast(high[i]), broadcast(low[i])};
        const TwoVec total = add_product(load_two(earlier + at), left, right);
        // This is inexact only where the sum has cancelled, and then by an ulp of the low part.
        const Vec rounded = total.high + total.low;
        store(job.sums + at, TwoVec{rounded, total.low - (rounded - total.high)});
      }
    }
  }
}

inline void add_sums(Index size, const double* left, const double* right, double* result) {
  for (Index at = 0; at < size; at += kTwoVecSize) {
    store(result + at, load_two(left + at) + load_two(right + at));
  }
}

// Writes the triangles of consecutive sums row by row, with one set of sums in each lane.
PERPEND_INLINE void sums_to_lanes(Index columns, const double* sums, TwoVec* triangle) {
  const Index size = sums_size(columns);
  for (Index j = 0; j < columns; j += kLanes) {
    for (Index i = j; i < columns; ++i, sums += kTwoVecSize) {
      Vec high[kLanes];
      Vec low[kLanes];
      PERPEND_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) {
        high[lane] = load(sums + (lane * size));
        low[lane] = load(sums + (lane * size) + kLanes);
      }
      transpose(high);
      transpose(low);
      TwoVec* const row = triangle + (i * (i + 1) / 2) + j;
      PERPEND_UNROLL
      for (int k = 0; k < kLanes; ++k) {
        if (j + k <= i) row[k] = {high[k], low[k]};
      }
    }
  }
}

}  // namespace perpend::internal::PERPEND_VARIANT
