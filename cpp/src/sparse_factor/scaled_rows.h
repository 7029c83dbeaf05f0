// The rows of a sparse problem in the solver's units, and the pass that refinement makes over them.
#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "parallel.h"
#include "perpend/sparse_solve.h"
#include "two_float.h"

namespace perpend::internal {

using TwoFloatList = std::vector<TwoFloat>;

inline TwoFloat times_power_of_two(TwoFloat value, int exponent) {
  return {std::ldexp(value.high, exponent), std::ldexp(value.low, exponent)};
}

// Compressed rows, or columns.
struct Compressed {
  Indices starts{0};
  std::vector<std::int32_t> places;
  std::vector<double> values;

  [[nodiscard]] Index size() const { return size_of(starts) - 1; }
  [[nodiscard]] Compressed transposed(Index width) const;
};

// Powers of two bring each weight, and each weighted column's largest entry, near 1. That is exact.
// Zeros and rows of weight 0 are left out.
struct ScaledRows {
  Compressed rows;
  std::vector<double> weights;
  Matrix responses;
  Vector norms;                         // Of the weighted columns.
  std::vector<int> column_exponents;    // Each column was divided by 2 to this power.
  std::vector<int> response_exponents;  // The same for each response.

  ScaledRows(const SparseProblem& problem, const Vector& row_weights, Checkpoint& checkpoint);

  [[nodiscard]] Index num_columns() const { return norms.size(); }
};

struct Gradient {
  TwoFloatList values;  // X'We.
  double square;        // e'We.
  double magnitude;     // The weighted norm of |y| + |X| |coef|.
};

// The sums are formed in three floats. An empty `response` stands for zeros. `tails`, if given, are
// third floats of the coefficients.
Gradient gradient_at(const TwoFloatList& coef, std::span<const double> response,
                     const ScaledRows& scaled, Checkpoint& checkpoint,
                     std::span<const double> tails = {});

// Writes y - X coef for response k, in the problem's own units and for all its rows.
void write_residuals(const SparseProblem& problem, const ScaledRows& scaled, Index k,
                     const TwoFloatList& coef, Matrix& residuals, Checkpoint& checkpoint);

}  // namespace perpend::internal
