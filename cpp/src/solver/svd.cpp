#include "solver/svd.h"

#include <Eigen/Jacobi>
#include <algorithm>
#include <cmath>
#include <functional>
#include <span>

#include "parallel.h"

namespace perpend::internal {
namespace {

constexpr int kMostSweeps = 60;

// Rotates pairs of columns until their first `height` rows are orthogonal. The rows below those
// are carried along.
void orthogonalise(Matrix& matrix, Index height, const Execution& execution) {
  const double tolerance = 2 * kRoundoff * std::sqrt(static_cast<double>(height));
  const auto top = matrix.topRows(height);
  Checkpoint checkpoint(execution);
  bool rotated = true;
  for (int sweep = 0; rotated && sweep < kMostSweeps; ++sweep) {
    rotated = false;
    Vector squares = top.colwise().squaredNorm();
    for (Index i = 0; i + 1 < matrix.cols(); ++i) {
      checkpoint.check();
      // Taking the largest column first (de Rijk) saves sweeps.
      Index largest = 0;
      squares.tail(matrix.cols() - i).maxCoeff(&largest);
      matrix.col(i).swap(matrix.col(i + largest));
      std::swap(squares[i], squares[i + largest]);
      for (Index j = i + 1; j < matrix.cols(); ++j) {
        const double product = top.col(i).dot(top.col(j));
        if (!(std::abs(product) > tolerance * std::sqrt(squares[i]) * std::sqrt(squares[j])))
          continue;
        const double cotangent = (squares[j] - squares[i]) / (2 * product);
        const double tangent =
            1 / (cotangent + std::copysign(std::hypot(1.0, cotangent), cotangent));
        const double cosine = 1 / std::sqrt(1 + (tangent * tangent));
        matrix.applyOnTheRight(i, j, Eigen::JacobiRotation<double>(cosine, cosine * tangent));
        for (const auto& [column, gain] :
             {std::pair{i, -tangent * product}, {j, tangent * product}}) {
          const bool cancels = gain < -0.5 * squares[column];
          squares[column] = cancels ? top.col(column).squaredNorm() : squares[column] + gain;
        }
        rotated = true;
      }
    }
  }
}

}  // namespace

Vector singular_values_of(Matrix matrix, const Execution& execution) {
  if (matrix.size() == 0) return {};
  // The largest entry goes as high as its square allows, to leave most room for the smallest.
  const int exponent = 480 - std::ilogb(std::max(matrix.cwiseAbs().maxCoeff(), 0x1p-1074));
  matrix = matrix.unaryExpr([&](double value) { return std::scalbn(value, exponent); });
  orthogonalise(matrix, matrix.rows(), execution);
  Vector values(matrix.cols());
  for (Index j = 0; j < values.size(); ++j)
    values[j] = std::scalbn(matrix.col(j).stableNorm(), -exponent);
  std::ranges::sort(std::span(values.data(), values.size()), std::greater<>());
  return values;
}

Matrix solve_by_svd(const Matrix& square, const Matrix& rhs, const Execution& execution) {
  const Index size = square.rows();
  const Vector scales = square.colwise().norm().cwiseInverse();
  // The rotations that turn A' into V S are U, so they turn rhs' into rhs' U on the way.
  Matrix work(size + rhs.cols(), size);
  work << scales.asDiagonal() * square.transpose(), rhs.transpose();
  orthogonalise(work, size, execution);
  const Vector squares = work.topRows(size).colwise().squaredNorm();
  const Matrix amounts =
      squares.cwiseInverse().asDiagonal() * work.bottomRows(rhs.cols()).transpose();
  Matrix solution(size, rhs.cols());
  for (Index k = 0; k < rhs.cols(); ++k) {
    solution.col(k) = scales.cwiseProduct(work.topRows(size) * amounts.col(k));
  }
  return solution;
}

}  // namespace perpend::internal
