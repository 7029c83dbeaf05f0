// Eigen's sparse Cholesky factor of the Gram matrix, in one float or two, which Ctrl-C can stop.
#pragma once

#include <memory>

#include "sparse_factor/gram.h"

namespace perpend::internal {

// Whether each column is left out of a factor.
using Omitted = std::vector<bool>;

// R'R is near X'WX, where R is a triangle with its rows and columns in the order of X's columns.
// Omitted columns are ignored in arguments, and are 0 in results.
class SparseFactor {
 public:
  SparseFactor() = default;
  SparseFactor(const SparseFactor&) = delete;
  SparseFactor& operator=(const SparseFactor&) = delete;
  virtual ~SparseFactor() = default;

  // inv(R') times a gradient. The norm of the result is that of the change in the fit.
  [[nodiscard]] virtual Vector whiten(const TwoFloatList& gradient) const = 0;

  // inv(R) times such a result.
  [[nodiscard]] virtual TwoFloatList coefficients(const Vector& whitened) const = 0;
};

// Each diagonal entry first gains a few roundoffs of itself, so that dependent columns have a
// factor too. The result is null if a pivot is not positive all the same. It refers to `gram`.
std::unique_ptr<SparseFactor> factor_gram(const OrderedGram& gram, const Omitted& omitted,
                                          int floats, Checkpoint& checkpoint);

}  // namespace perpend::internal
