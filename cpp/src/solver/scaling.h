// Chooses scales and shifts, and factors the rows in them.
#pragma once

#include "perpend/pass.h"

namespace perpend::internal {

// The norms and the mean of each scaled, weighted column.
struct Moments {
  Vector shifted_norms;
  Vector norms;
  Vector offsets;              // The mean of the shifted column; zero without an intercept.
  bool from_nonzeros = false;  // As in the GramMatrix that they came from, if one did.
};

ColumnScaling scaling_from_sample(const ColumnSample& sample, bool intercept);

// The passes that reduce the rows to a matrix that can be factored.
enum class Factoring : std::uint8_t { gram, triangle, rows };

// `matrix` and `squares` are as in Factored.
Moments moments_of(Factoring kind, const Matrix& matrix, const Vector& squares,
                   const ColumnScaling& scaling, bool intercept);

struct Factored {
  Matrix matrix;   // GramMatrix::products, TriangularFactor::triangle or DenseRows::rows.
  Vector squares;  // The squared norm of each response, less what a triangle or the rows hold.
  WeightTotals weight_totals;
  Moments moments;
};

// Runs a factoring pass once, in the scaling that `model` has.
Factored factor_once(const RowSource& source, Factoring kind, bool ignore_weights,
                     const ScaledModel& model);

void require_declared_shape(bool condition);

// Runs a factoring pass. If `model` has no scaling, one is guessed from a sample. The result then
// shows whether the scaling suited all the rows, and the pass is repeated if it did not.
Factored factor_rows(const RowSource& source, Factoring kind, bool ignore_weights,
                     ScaledModel& model);

}  // namespace perpend::internal
