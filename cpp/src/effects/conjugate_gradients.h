// Preconditioned conjugate gradients for S x = b, on every column at once.
//
// With a preconditioner M, the squared error in the energy norm is at most r'Mr over the least
// positive eigenvalue of MS. The trace of the inverse of the Lanczos matrix stands in for the
// inverse of that eigenvalue. It exceeds the inverse of every Ritz value, and has a short
// recurrence. So a slow graph asks for a smaller residual, and small steps end nothing.
#pragma once

#include <functional>

#include "effects/null_space.h"
#include "effects/schur.h"

namespace perpend::internal {

struct Preconditioner {
  std::function<void(const NodeTable& residual, NodeTable& result, const Execution&)> apply;
  // The greatest trace of the solves that have converged, or 0 before the first. A later solve
  // learns from it how slow the graph is, before it takes a step.
  double inverse_eigenvalue = 0;
};

// A solve in progress. Each vector has an entry for each column.
struct Iterate {
  NodeTable solution;
  NodeTable residual;
  Vector absolute;
  Vector relative;
  Vector squared_norms;  // Each step adds what it gains in the energy norm.
  Vector errors;
};

// Steps until every column meets its tolerance, and returns true. Returns false when a column no
// longer improves, or would take more than `patience` further steps at its recent rate.
bool conjugate_gradients(SchurOperator& schur, const NullSpace& null_space,
                         Preconditioner& preconditioner, Index patience, const Execution& execution,
                         Iterate& iterate);

}  // namespace perpend::internal
