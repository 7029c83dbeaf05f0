// The inner loops over nonzeros. Like those of kernels.h, they are compiled for each instruction
// set.
//
// Their vectors run along the rows of a *table*, which has `width` lanes, a multiple of
// Kernels::lanes. A row of a table in several floats holds all its high floats, then all the next.
#pragma once

#include <cstdint>

#include "kernels/kernels.h"

namespace perpend::internal {

// Row i has the entries from starts[i] up to ends[i]. An entry's slot names a row of a table.
struct Nonzeros {
  Index num_rows;
  const Index* starts;
  const Index* ends;
  const std::int32_t* slots;
  const double* values;
};

// Adds the weighted product of each two entries of a row, if the later one's slot is in
// [first_slot, end_slot). Each row's slots must ascend.
struct PairsJob {
  Nonzeros rows;
  const double* weights;  // Null for ones.
  Index first_slot;
  Index end_slot;
  bool exact;    // No sum rounds and there are no weights, so a sum has one float instead of three.
  double* sums;  // The upper triangle, packed by columns.
};

struct SparseKernels {
  // result += rows * table, summed in two floats or in three. Both tables are in two floats.
  void (*combine)(Nonzeros rows, Index width, const double* table, bool three_floats,
                  double* result);

  // Multiplies each row of a table in two floats by its weight, if there are any, and adds each
  // lane's weighted sum of squares to `squares`.
  void (*weigh)(Index num_rows, Index width, const double* weights, double* table, double* squares);

  // sums += rows' * table. The table is in two floats, and the sums are in three.
  void (*correlate)(Nonzeros rows, Index width, const double* table, double* sums);

  // result = one of the rows * table, all in one float.
  void (*multiply_row)(Nonzeros rows, Index row, Index width, const double* table, double* result);

  void (*add_pairs)(const PairsJob& job);
};

inline const SparseKernels& sparse_kernels() { return *kernels().sparse; }

}  // namespace perpend::internal
