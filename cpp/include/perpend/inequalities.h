// Least squares under bounds and linear inequalities. docs/constraints.md has the method.
#pragma once

#include <cstdint>
#include <vector>

#include "perpend/solve.h"

namespace perpend {

// The variables are the p coefficients, and then the m entries of rows * coef. Each must lie within
// its bounds, which may be infinite or equal.
struct Inequalities {
  Matrix rows;  // m × p, or empty.
  Vector lower;
  Vector upper;
};

// A variable at one of its bounds.
struct Bound {
  Index variable = 0;
  bool upper = false;
};

// Where a variable ends. A bound is *firm* if the fit would improve without it.
enum class Standing : std::int8_t {
  firm_lower = -2,
  lower = -1,
  inside = 0,
  upper = 1,
  firm_upper = 2,
  idle = 3,  // It is inside and was never moved, because other columns can do its work.
};

struct BoundedOptions {
  double rank_tolerance = kDefaultRankTolerance;
  bool loadings = false;  // Fill BoundedSolution::loadings.
};

struct BoundedSolution {
  // Bounds that cannot all hold, though any fewer of them can. If there are any, the rest is empty.
  std::vector<Bound> conflict;
  Matrix coef;  // Predictors × responses. A coefficient at its bound equals it.
  Vector residual_norm;
  std::vector<Standing> standings;  // Those of all variables, for one response after another.
  bool accurate = true;  // Refinement reached the promised digits, and confirmed the optimum.
  // For each response, how the coefficients change along orthonormal directions of the fit that
  // keep the binding constraints. Their covariance is sigma² times this times its transpose.
  std::vector<Matrix> loadings;
  ScaledModel model;  // It keeps every predictor, and has no basis.
};

// `unconstrained` is the solution of the same source. If several coefficient vectors fit equally
// well, the result is one whose columns off their bounds are independent, or idle.
BoundedSolution solve_bounded(const RowSource& source, const Solution& unconstrained,
                              const Inequalities& inequalities, const BoundedOptions& options = {},
                              const Execution& execution = {});

}  // namespace perpend
