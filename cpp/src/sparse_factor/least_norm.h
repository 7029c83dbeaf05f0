// The solution of least norm in the caller's units, by modified Gram-Schmidt on the null vectors.
// The projection cancels, so it runs in two floats and carries a bound on each entry's error.
#pragma once

#include "sparse_factor/islands.h"
#include "sparse_factor/rank.h"

namespace perpend::internal {

class SparseNullSpace {
 public:
  SparseNullSpace(std::vector<Dependency> dependencies, const Islands& islands,
                  const ScaledRows& scaled, Checkpoint& checkpoint);

  // Whether project() changes nothing.
  [[nodiscard]] bool is_trivial() const { return orthogonal_.empty() && !islands_.any_joined(); }

  // Takes the null space out of a solution that was refined to the noise. The result is false if
  // that leaves too few digits.
  bool project(Refined& solution, Checkpoint& checkpoint) const;

 private:
  struct Product {
    TwoFloat value;
    double error = 0;
  };

  // In the caller's units, times the squared unit of the dependency's own column.
  [[nodiscard]] Product product(const Dependency& dependency, const Refined& other) const;
  void remove(Index k, Refined& other) const;

  const Islands& islands_;
  const ScaledRows& scaled_;
  std::vector<Dependency> orthogonal_;
  std::vector<Product> squares_;
};

}  // namespace perpend::internal
