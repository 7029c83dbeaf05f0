#include "sparse_factor/least_norm.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "solver/convergence.h"
#include "sparse_factor/probes.h"
#include "sums/three_float.h"

namespace perpend::internal {
namespace {

// A term below this share of the largest, or of the residual norm, may have an absolute error.
constexpr double kAlmostNothing = 0x1p-30;

}  // namespace

SparseNullSpace::SparseNullSpace(std::vector<Dependency> dependencies, const Islands& islands,
                                 const ScaledRows& scaled, Checkpoint& checkpoint)
    : islands_(islands), scaled_(scaled), orthogonal_(std::move(dependencies)) {
  for (Dependency& dependency : orthogonal_) {
    islands_.centre(dependency.vector);
    for (Index k = 0; k < size_of(squares_); ++k) {
      checkpoint.check();
      remove(k, dependency.vector);
    }
    squares_.push_back(product(dependency, dependency.vector));
  }
}

SparseNullSpace::Product SparseNullSpace::product(const Dependency& dependency,
                                                  const Refined& other) const {
  const Refined& own = dependency.vector;
  const std::vector<int>& exponents = scaled_.column_exponents;
  ThreeFloat sum;
  double error = 0;
  for (Index j = 0; j < size_of(own.coef); ++j) {
    if (own.coef[j].high == 0) continue;
    const int exponent = 2 * (exponents[dependency.column] - exponents[j]);
    const TwoFloat term = times_power_of_two(own.coef[j] * other.coef[j], exponent);
    sum = sum + ThreeFloat{term.high, term.low};
    error += std::ldexp((std::abs(own.coef[j].high) * other.errors[j]) +
                            (own.errors[j] * std::abs(other.coef[j].high)),
                        exponent);
  }
  return {{sum.high, sum.middle}, error};
}

void SparseNullSpace::remove(Index k, Refined& other) const {
  const Refined& own = orthogonal_[k].vector;
  const Product shared = product(orthogonal_[k], other);
  if (shared.value.high == 0 && shared.error == 0) return;
  const TwoFloat multiple = shared.value / squares_[k].value;
  const double size = std::abs(multiple.high);
  const double error = (shared.error + (size * squares_[k].error)) / squares_[k].value.high;
  for (Index j = 0; j < size_of(own.coef); ++j) {
    other.coef[j] = other.coef[j] - (own.coef[j] * multiple);
    other.errors[j] += (size * own.errors[j]) + (error * std::abs(own.coef[j].high));
  }
}

bool SparseNullSpace::project(Refined& solution, Checkpoint& checkpoint) const {
  if (is_trivial()) return true;
  const Vector terms = leading_parts(solution.coef).cwiseProduct(scaled_.norms).cwiseAbs();
  const double floor = kAlmostNothing * std::max(terms.maxCoeff(), std::sqrt(solution.square));
  islands_.centre(solution);
  for (Index k = 0; k < size_of(orthogonal_); ++k) {
    checkpoint.check();
    remove(k, solution);
  }
  for (Index j = 0; j < size_of(solution.coef); ++j) {
    const double size = std::abs(solution.coef[j].high);
    const double error = solution.errors[j];
    if (!(error <= kPromise * size || error * scaled_.norms[j] <= kPromise * floor)) return false;
    if (size <= error) solution.coef[j] = {};
  }
  return true;
}

}  // namespace perpend::internal
