// What a few random vectors show of a sparse factor, whose inverse is too large to form.
//
// A step of refinement multiplies the whitened error by the symmetric S = I - inv(R') X'WX inv(R).
// A dependency is an eigenvector of S with eigenvalue 1. If S has a large eigenvalue, its powers
// shrink a random vector only where that vector has almost no share of the eigenvector. The
// vectors are seeded, so every run gives the same result.
#pragma once

#include <optional>

#include "random.h"
#include "sparse_factor/cholesky.h"

namespace perpend::internal {

// What repeated steps do to a random error.
struct Decay {
  // A bound on the share of any error that a step leaves, if that is small enough to refine with.
  std::optional<double> contraction;
  // Otherwise, what is left of the error as coefficients, and whether steps no longer change it.
  TwoFloatList remainder;
  bool settled = false;
};

class Probes {
 public:
  Probes(const ScaledRows& scaled, const SparseFactor& factor, const Omitted& omitted,
         Checkpoint& checkpoint)
      : scaled_(scaled), factor_(factor), omitted_(omitted), checkpoint_(checkpoint) {}

  Decay decay();

  // Generous estimates of the norms of the rows of inv(R).
  Vector unit_errors();

  // The combination of the kept columns with about the lowest score under the rank rule.
  TwoFloatList weakest_combination();

 private:
  // Entries of mean 0 and variance 1, with zeros for the omitted columns.
  Vector draw();

  const ScaledRows& scaled_;
  const SparseFactor& factor_;
  const Omitted& omitted_;
  Checkpoint& checkpoint_;
  Random random_;
};

Vector leading_parts(const TwoFloatList& values);

}  // namespace perpend::internal
