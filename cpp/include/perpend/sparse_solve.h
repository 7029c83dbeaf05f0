// Least squares by a sparse Cholesky factor, for designs with too many columns for a dense one.
#pragma once

#include <cstdint>
#include <vector>

#include "perpend/execution.h"
#include "perpend/matrix.h"

namespace perpend {

// X is in compressed rows, each with ascending columns. Every value is finite.
struct SparseProblem {
  Index num_columns = 0;
  Indices starts;
  std::vector<std::int32_t> columns;
  std::vector<double> values;
  Matrix responses;
  Vector weights;  // None is negative.

  [[nodiscard]] Index num_rows() const { return responses.rows(); }
};

// The work of a factorization. It is counted before it is done.
struct SparseCost {
  double bytes = 0;
  double products = 0;  // Multiply-adds.
};

// The most dependencies for which the least norm is found. Empty columns do not count, nor does the
// free constant of a set of columns whose rows all sum to 0.
inline constexpr Index kMostSparseDependencies = 32;

// From best to worst.
enum class SparseOutcome : std::uint8_t {
  solved,
  rounded_dependency,  // Solved, but a dependency holds only to within the tolerance.
  inaccurate,          // There is a solution, but refinement did not confirm the promise.
  dependent,           // The rank or the least norm could not be settled.
  over_budget,
};

struct SparseSolution {
  SparseOutcome outcome = SparseOutcome::solved;
  Index column = -1;  // If `dependent`, one that depends on others or nearly, where one is known.
  SparseCost cost;    // If `over_budget`, as much as had been counted.
  Index rank = 0;
  Matrix coef;
  Matrix residuals;  // Unweighted.
  Vector residual_norms;
};

// Throws std::range_error if a coefficient is beyond the range of float64.
SparseSolution solve_sparse(const SparseProblem& problem, double rank_tolerance,
                            const SparseCost& budget, const Execution& execution = {});

}  // namespace perpend
