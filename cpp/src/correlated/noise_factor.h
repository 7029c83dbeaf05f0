// The Cholesky factor of a noise covariance, and some columns that it has whitened.
#pragma once

#include <utility>

#include "perpend/data.h"
#include "perpend/execution.h"

namespace perpend::internal {

// R'R = C = D V D, where the powers of two in D bring the diagonal near 1. Below, a vector b of the
// selected rows is *scaled* as D b, and *whitened* as inv(R') D b.
class NoiseFactor {
 public:
  // Throws std::invalid_argument unless the covariance is symmetric and positive definite. It must
  // outlive this object.
  NoiseFactor(const Eigen::Ref<const Matrix>& covariance, const Data& data, const Matrix& columns,
              const Execution& execution);

  [[nodiscard]] auto whitened() const { return work_.block(0, height_, size_, num_columns_); }

  [[nodiscard]] double log_determinant() const;

  // An estimate, from below, of the 2-norm of inv(C). Rounding errors in R grow by this factor.
  [[nodiscard]] double inverse_norm() const { return inverse_norm_; }

  // inv(V) b, given an approximation to the whitened b. It refines that once against V itself.
  [[nodiscard]] Vector solve(const Vector& b, Vector whitened, const Execution& execution) const;

 private:
  // Entries (i, j) and (j, i) of C.
  [[nodiscard]] std::pair<double, double> entries(Index i, Index j) const {
    const Index first = positions_[i];
    const Index second = positions_[j];
    const double scale = scales_[i] * scales_[j];
    return {covariance_.coeff(first, second) * scale, covariance_.coeff(second, first) * scale};
  }

  void read_diagonal(const Data& data);
  void read_upper_triangle(const Execution& execution);
  [[noreturn]] void refuse_entry(Index i, Index j) const;
  void factor(const Execution& execution);
  void estimate_inverse_norm();

  // `scaled` less C times `solution`, summed in two floats.
  [[nodiscard]] Vector misfit(const Vector& scaled, const Vector& solution,
                              const Execution& execution) const;
  [[nodiscard]] Vector back_substituted(Vector values) const;

  const Eigen::Ref<const Matrix>& covariance_;
  Index size_;
  Index height_;  // The size, padded for the kernels. C is the identity in the padding.
  Index num_columns_;
  IndexVector positions_;
  Vector scales_;
  Matrix work_;  // R, the whitened columns, and a whitened probe for inverse_norm().
  double inverse_norm_ = 0;
};

}  // namespace perpend::internal
