// Compiled once for each instruction set, with PERPEND_VARIANT naming it.
#include "kernels/compensated.h"
#include "kernels/sparse_kernels.h"

namespace perpend::internal::PERPEND_VARIANT {
namespace {

template <int Parts>
void combine_nonzeros_in(Nonzeros rows, Index width, const double* table, double* result) {
  for (Index i = 0; i < rows.num_rows; ++i) {
    for (Index lane = 0; lane < width; lane += kLanes) {
      double* const out = result + (2 * width * i) + lane;
      LongSum<Parts> sum{{load(out), load(out + width)}};
      for (Index k = rows.starts[i]; k < rows.ends[i]; ++k) {
        const double* const factor = table + (2 * width * rows.slots[k]) + lane;
        sum.add_product(broadcast(rows.values[k]), load(factor), load(factor + width), 0);
      }
      Vec rest = add_exactly(sum.parts[0], sum.parts[1]);
      if constexpr (Parts == 3) rest = add_exactly(sum.parts[0], rest + sum.parts[2]);
      store(out, sum.parts[0]);
      store(out + width, rest);
    }
  }
}

void combine_nonzeros(Nonzeros rows, Index width, const double* table, bool three_floats,
                      double* result) {
  (three_floats ? combine_nonzeros_in<3> : combine_nonzeros_in<2>)(rows, width, table, result);
}

void weigh_table(Index num_rows, Index width, const double* weights, double* table,
                 double* squares) {
  for (Index lane = 0; lane < width; lane += kLanes) {
    LongSum<2> sum{};
    for (Index i = 0; i < num_rows; ++i) {
      double* const row = table + (2 * width * i) + lane;
      const Vec value = load(row);
      Vec weighted = value;
      if (weights != nullptr) {
        const Vec weight = broadcast(weights[i]);
        weighted = weight * value;
        const Vec excess = product_excess(weight, value, weighted, weighted);
        store(row, weighted);
        store(row + width, multiply_add(weight, load(row + width), excess));
      }
      sum.add<0>(weighted * value);
    }
    store(squares + lane, load(squares + lane) + (sum.parts[0] + sum.parts[1]));
  }
}

void correlate_nonzeros(Nonzeros rows, Index width, const double* table, double* sums) {
  for (Index i = 0; i < rows.num_rows; ++i) {
    for (Index lane = 0; lane < width; lane += kLanes) {
      const Vec high = load(table + (2 * width * i) + lane);
      const Vec low = load(table + (2 * width * i) + width + lane);
      for (Index k = rows.starts[i]; k < rows.ends[i]; ++k) {
        double* const out = sums + (3 * width * rows.slots[k]) + lane;
        LongSum<3> sum{{load(out), load(out + width), load(out + (2 * width))}};
        // The entries of intercepts and dummies need no multiplication.
        if (rows.values[k] == 1) {
          sum.add<0>(high);
          sum.add<1>(low);
        } else {
          sum.add_product(broadcast(rows.values[k]), high, low, 0);
        }
        PERPEND_UNROLL
        for (int part = 0; part < 3; ++part) store(out + (part * width), sum.parts[part]);
      }
    }
  }
}

void multiply_row(Nonzeros rows, Index row, Index width, const double* table, double* result) {
  for_row_tiles<8>(width, [&]<int Tall>(Index lane) __attribute__((always_inline)) {
    Vec sums[Tall] = {};
    for (Index k = rows.starts[row]; k < rows.ends[row]; ++k) {
      const Vec value = broadcast(rows.values[k]);
      const double* const factors = table + (width * rows.slots[k]) + lane;
      PERPEND_UNROLL
      for (int i = 0; i < Tall; ++i) {
        sums[i] = multiply_add(value, load(factors + (i * Index{kLanes})), sums[i]);
      }
    }
    PERPEND_UNROLL
    for (int i = 0; i < Tall; ++i) store(result + lane + (i * Index{kLanes}), sums[i]);
  });
}

// Adds the products of `value` times `weight` with the entries [first, end) to a packed column. The
// sums lie far apart, so one lane does the work.
PERPEND_INLINE void add_long_products(Nonzeros rows, Index first, Index end, double value,
                                      double weight, double* column) {
  const Vec high = broadcast(weight * value);
  const Vec low = product_excess(broadcast(weight), broadcast(value), high, high);
  for (Index k = first; k < end; ++k) {
    double* const out = column + (Index{3} * rows.slots[k]);
    LongSum<3> sum{{broadcast(out[0]), broadcast(out[1]), broadcast(out[2])}};
    sum.add_product(broadcast(rows.values[k]), high, low, 0);
    PERPEND_UNROLL
    for (int part = 0; part < 3; ++part) out[part] = sum.parts[part][0];
  }
}

// Asks for the sums that a row adds to. They are scattered over more memory than a core's cache.
PERPEND_INLINE void prefetch_pairs(const PairsJob& job, Index row) {
  // The sums of several longer rows would not fit in the first-level cache together.
  constexpr Index kLongestRow = 16;
  const Nonzeros rows = job.rows;
  const Index first = rows.starts[row];
  if (rows.ends[row] - first > kLongestRow) return;
  const Index floats = job.exact ? 1 : 3;
  for (Index later = first + 1; later < rows.ends[row]; ++later) {
    const Index slot = rows.slots[later];
    if (slot < job.first_slot || slot >= job.end_slot) continue;
    const double* const column = job.sums + (floats * (slot * (slot + 1) / 2));
    for (Index k = first; k < later; ++k) __builtin_prefetch(column + (floats * rows.slots[k]), 1);
  }
}

void add_pairs(const PairsJob& job) {
  constexpr Index kRowsAhead = 8;
  const Nonzeros rows = job.rows;
  for (Index i = 0; i < rows.num_rows; ++i) {
    if (i + kRowsAhead < rows.num_rows) prefetch_pairs(job, i + kRowsAhead);
    const Index first = rows.starts[i];
    for (Index later = first; later < rows.ends[i]; ++later) {
      const Index slot = rows.slots[later];
      if (slot < job.first_slot || slot >= job.end_slot) continue;
      const Index top = slot * (slot + 1) / 2;
      const double value = rows.values[later];
      if (job.exact) {
        double* const column = job.sums + top;
        for (Index k = first; k <= later; ++k) column[rows.slots[k]] += value * rows.values[k];
      } else {
        const double weight = job.weights != nullptr ? job.weights[i] : 1;
        add_long_products(rows, first, later + 1, value, weight, job.sums + (3 * top));
      }
    }
  }
}

}  // namespace

extern const SparseKernels kSparseKernels;
const SparseKernels kSparseKernels = {combine_nonzeros, weigh_table, correlate_nonzeros,
                                      multiply_row, add_pairs};

}  // namespace perpend::internal::PERPEND_VARIANT
