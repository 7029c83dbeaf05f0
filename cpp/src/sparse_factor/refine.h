// Iterative refinement with a sparse factor. It stops by the rule of the dense solver.
#pragma once

#include "sparse_factor/cholesky.h"

namespace perpend::internal {

// A factor of independent columns, and how errors pass through it.
struct CheckedFactor {
  std::unique_ptr<SparseFactor> factor;
  Omitted omitted;
  double contraction = 1;
  Vector unit_errors;  // As in Sensitivity, with zeros for the omitted columns.
  double amplification = 0;
};

struct Refined {
  TwoFloatList coef;
  Vector errors;  // Bounds on those of `coef`, if it was refined to the noise.
  double square = 0;
  bool accurate = false;
};

// Omitted columns keep their coefficients from `start`. An empty `response` stands for zeros.
// `to_noise` asks for all the digits of two floats, for a result that will cancel.
Refined refine_sparse(TwoFloatList start, std::span<const double> response,
                      const ScaledRows& scaled, const CheckedFactor& checked, bool to_noise,
                      Checkpoint& checkpoint);

}  // namespace perpend::internal
