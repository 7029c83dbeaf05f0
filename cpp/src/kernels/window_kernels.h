// The inner loops of rolling fits. The rules of kernels.h hold for them too.
//
// "Sums" are the lower triangle of the weighted Gram matrix of some rows, in two floats, in a
// layout that only these kernels know. With an intercept, the other columns are first shifted by
// their values in a pivot row. A row holds each of its columns and then its weight.
#pragma once

#include "kernels/kernels.h"

namespace perpend::internal {

inline constexpr Index kMaxLanes = 8;

// The columns are the predictors, the response and, without an intercept, perhaps one of ones.
struct WindowShape {
  Index num_predictors;
  Index num_columns;
  bool intercept;
  bool weighted;
};

// `rows` and `shift` are read up to a vector past their ends.
struct AddRowsJob {
  const double* rows;
  Index count;
  const double* shift;
  const double* earlier;
  double* sums;  // It may be `earlier`.
  double* scratch;
};

// A window in each lane. Every array but `sums` has a vector of lanes for each of its entries.
struct WindowBatch {
  const double* sums;  // Those of one lane after another.
  const double* shifts;
  const double* num_rows;
  const double* evenness;  // The least weight over the greatest.
  double rank_tolerance;
  double constant_tolerance;  // The same for the column of ones.
  bool spans_constant;        // The predictors are known to span that column.
  // Whether to leave unconfirmed a window in which an aliased column is not zero.
  bool has_categories;
  double* scratch;

  // 1 where the error bounds confirm the rank and 10 digits. Elsewhere 0, and the rest is unusable.
  double* confirmed;
  double* rank;
  double* coef;
  double* remainders;
  double* unit_errors;
  double* residual_norm;
  double* explained_norm;
  double* rounding_norm;
  double* inflation;
};

struct WindowKernels {
  Index lanes;

  // The numbers of doubles in one set of sums, and in the scratch of either job. Scratch must start
  // on a cache line.
  Index (*sums_size)(Index columns);
  Index (*scratch_size)(Index columns);

  // sums = earlier + the products of at least one row.
  void (*add_rows)(const WindowShape& shape, const AddRowsJob& job);

  void (*add_sums)(Index size, const double* left, const double* right, double* result);

  void (*solve)(const WindowShape& shape, const WindowBatch& batch);
};

inline const WindowKernels& window_kernels() { return *kernels().windows; }

}  // namespace perpend::internal
