#include "inequalities/free_columns.h"

#include <algorithm>
#include <cmath>

#include "block.h"

namespace perpend::internal {

void FreeColumns::reset(Index num_rows, Index num_columns) {
  matrix_.setZero(padded(num_rows), num_columns);
  free_.clear();
  free_.reserve(num_columns);
  is_free_.assign(num_columns, 0);
}

void FreeColumns::add(Index column, double multiple, const Eigen::Ref<const Vector>& values) {
  matrix_.col(column).head(values.size()) += multiple * values;
}

Matrix FreeColumns::triangle() const {
  Matrix upper(num_free(), num_free());
  for (Index i = 0; i < num_free(); ++i) upper.col(i) = matrix_.col(free_[i]).head(num_free());
  return upper;
}

double FreeColumns::remainder(Index column) const {
  return matrix_.col(column).tail(matrix_.rows() - num_free()).norm();
}

void FreeColumns::regress(Index column, Vector& coefficients) const {
  coefficients.setZero(padded(matrix_.cols()));
  coefficients.head(num_free()) = matrix_.col(column).head(num_free());
  solve(coefficients);
}

double FreeColumns::product(Index column, const Vector& vector) const {
  return kernels().dot(padded(num_free()), matrix_.col(column).data(), vector.data());
}

void FreeColumns::solve_transposed(const Vector& values, Vector& result) const {
  result.setZero(padded(matrix_.cols()));
  for (Index i = 0; i < num_free(); ++i) {
    const double* const column = matrix_.col(free_[i]).data();
    result[i] = (values[free_[i]] - kernels().dot(padded(i), column, result.data())) / column[i];
  }
}

void FreeColumns::solve(Vector& vector) const {
  for (Index i = num_free() - 1; i >= 0; --i) {
    const double* const column = matrix_.col(free_[i]).data();
    const double amount = vector[i] / column[i];
    kernels().add_multiple(padded(i), -amount, column, vector.data());
    vector[i] = amount;
  }
}

void FreeColumns::release(Index column) {
  const Index top = num_free();
  Index end = matrix_.rows();
  while (end > top + 1 && matrix_(end - 1, column) == 0) --end;
  free_.push_back(column);
  is_free_[column] = 1;
  if (end == top + 1) return;

  auto below = matrix_.col(column).segment(top, end - top);
  const double diagonal = -std::copysign(below.norm(), below[0]);
  reflector_.setZero(matrix_.rows());
  reflector_.segment(top, end - top) = below / (below[0] - diagonal);
  reflector_[top] = 1;
  const double weight = (diagonal - below[0]) / diagonal;
  below.setZero();
  below[0] = diagonal;

  const Index first = top - (top % kRowMultiple);
  const Index count = padded(end) - first;
  const double* const reflector = reflector_.data() + first;
  for (Index j = 0; j < matrix_.cols(); ++j) {
    if (is_free(j)) continue;
    double* const target = matrix_.col(j).data() + first;
    const double share = kernels().dot(count, reflector, target);
    kernels().add_multiple(count, -weight * share, reflector, target);
  }
}

void FreeColumns::fix(Index column) {
  const auto next = free_.erase(std::ranges::find(free_, column));
  is_free_[column] = 0;
  for (Index i = next - free_.begin(); i < num_free(); ++i) rotate(i, free_[i]);
}

void FreeColumns::eliminate(Index column, const Vector& ratios, double divisor) {
  // Once the column stands first in the triangle, its multiples change the first row alone.
  const auto place = std::ranges::find(free_, column);
  for (Index i = place - free_.begin(); i > 0; --i) rotate(i - 1, column);
  std::rotate(free_.begin(), place, place + 1);
  const double length = matrix_(0, column);
  matrix_.row(0) -= length * ratios.transpose();
  matrix_(0, column) = length / divisor;
  fix(column);
}

void FreeColumns::rotate(Index row, Index column) {
  if (matrix_(row + 1, column) == 0) return;
  const double length = std::hypot(matrix_(row, column), matrix_(row + 1, column));
  const double cosine = matrix_(row, column) / length;
  const double sine = matrix_(row + 1, column) / length;
  for (Index j = 0; j < matrix_.cols(); ++j) {
    const double above = matrix_(row, j);
    const double below = matrix_(row + 1, j);
    matrix_(row, j) = (cosine * above) + (sine * below);
    matrix_(row + 1, j) = (cosine * below) - (sine * above);
  }
  matrix_(row + 1, column) = 0;
}

}  // namespace perpend::internal
