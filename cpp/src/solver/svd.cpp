#include "solver/svd.h"

#include <Eigen/Householder>
#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>
#include <span>
#include <utility>

#include "block.h"
#include "parallel.h"

namespace perpend::internal {
namespace {

constexpr int kMostSweeps = 60;

// Bidiagonalization errs by a few roundoffs of the largest value, which leaves 12 digits in a value
// this many times smaller.
constexpr double kMostBidiagonalSpread = 1e3;
// Up to this many columns, Jacobi rotations are the faster method too.
constexpr Index kFewColumns = 6;

// A matrix whose columns the kernels can work on: aligned, and padded below with zeros.
struct PaddedMatrix {
  PaddedMatrix(Index rows, Index columns)
      : storage(padded(rows), columns), values(map(storage.columns(0, columns), rows)) {
    map(storage.columns(0, columns), padded(rows)).setZero();
  }

  template <class Source>
  explicit PaddedMatrix(const Source& source) : PaddedMatrix(source.rows(), source.cols()) {
    values = source;
  }

  double* column(Index j) { return values.col(j).data(); }

  Scratch storage;
  BlockMap values;
};

// The Householder reflection I - gain v v' that maps a vector to `image` times the first axis.
struct Reflection {
  double gain = 0;
  double image = 0;
};

// Overwrites `vector` with v.
Reflection make_reflection(Eigen::Ref<Vector> vector) {
  Reflection reflection;
  vector.makeHouseholderInPlace(reflection.gain, reflection.image);
  vector[0] = 1;
  return reflection;
}

// Turns column k into the v of the reflection that zeroes it below the diagonal.
Reflection make_column_reflection(PaddedMatrix& matrix, Index k) {
  auto column = matrix.values.col(k);
  column.head(k).setZero();
  return make_reflection(column.tail(column.size() - k));
}

// The rows from `first` on, widened to the multiples of kRowMultiple that the kernels take.
struct RowRange {
  RowRange(Index first, Index end)
      : top(first - (first % kRowMultiple)), count(padded(end) - top) {}

  [[nodiscard]] double dot(const double* left, const double* right) const {
    return run.dot(count, left + top, right + top);
  }
  void add_multiple(double multiple, const double* source, double* target) const {
    run.add_multiple(count, multiple, source + top, target + top);
  }
  void reflect(double gain, const double* vector, double* target) const {
    add_multiple(-gain * dot(vector, target), vector, target);
  }

  const Kernels& run = kernels();
  Index top;
  Index count;
};

// Multiplies by the power of two that gives the largest entry the exponent `target`, and returns
// the exponent of that power.
int rescale(Matrix& matrix, int target) {
  const int exponent = target - std::ilogb(std::max(matrix.lpNorm<Eigen::Infinity>(), 0x1p-1074));
  // The power itself can be out of range, but its square root cannot.
  matrix = (matrix * std::scalbn(1.0, exponent / 2)) * std::scalbn(1.0, exponent - (exponent / 2));
  return exponent;
}

// The R of a QR factorization without pivoting.
Matrix triangle_of(const Matrix& tall, Checkpoint& checkpoint) {
  constexpr Index kHeight = 128;
  Matrix triangle = Matrix::Zero(tall.cols(), tall.cols());
  const Scratch scratch(kHeight, tall.cols());
  const Panel block = scratch.columns(0, tall.cols());
  Lookahead nothing;
  for (Index first = 0; first < tall.rows(); first += kHeight) {
    checkpoint.check();
    const Index count = std::min(kHeight, tall.rows() - first);
    map(block, kHeight).bottomRows(kHeight - count).setZero();
    map(block, count) = tall.middleRows(first, count);
    kernels().householder(padded(count), block, 0, tall.cols(), panel_of(triangle), nothing);
  }
  return triangle;
}

// Reduces a square matrix to upper bidiagonal form by reflections from both sides. Column k of the
// result holds the two entries of row k.
Eigen::Matrix2Xd bidiagonalise(PaddedMatrix matrix, Checkpoint& checkpoint) {
  const Index size = matrix.values.cols();
  Eigen::Matrix2Xd entries = Eigen::Matrix2Xd::Zero(2, size);
  // A reflection from the right adds row[j] * update to column j. That waits for the next step,
  // which brings the column into cache anyway.
  PaddedMatrix update(size, 1);
  Vector row = Vector::Zero(size);
  for (Index k = 0; k < size; ++k) {
    checkpoint.check();
    const RowRange rows(k, size);
    rows.add_multiple(row[k], update.column(0), matrix.column(k));
    const Reflection left = make_column_reflection(matrix, k);
    entries(0, k) = left.image;
    if (k + 1 == size) break;
    for (Index j = k + 1; j < size; ++j) {
      rows.add_multiple(row[j], update.column(0), matrix.column(j));
      rows.reflect(left.gain, matrix.column(k), matrix.column(j));
      row[j] = matrix.values(k, j);
    }
    const Reflection right = make_reflection(row.tail(size - k - 1));
    entries(1, k) = right.image;
    update.values.setZero();
    // Backwards, because the last columns are the ones still in cache.
    for (Index j = size - 1; j > k; --j) {
      rows.add_multiple(-right.gain * row[j], matrix.column(j), update.column(0));
    }
  }
  return entries;
}

// The `count` largest singular values of a bidiagonal matrix, all bisected at once.
Vector bisect(const Eigen::Matrix2Xd& entries, Index count, Checkpoint& checkpoint) {
  const Index size = entries.cols();
  const Eigen::Matrix2Xd squares = entries.cwiseAbs2();
  // No singular value exceeds twice the largest entry.
  double step = entries.lpNorm<Eigen::Infinity>();
  Vector values = Vector::Constant(padded(count), step);
  Vector counts(values.size());
  for (int bit = 0; bit < 54; ++bit) {
    checkpoint.check();
    kernels().count_below(size, squares.data(), values.size(), values.data(), counts.data());
    step /= 2;
    for (Index j = 0; j < count; ++j) {
      values[j] += std::copysign(step, static_cast<double>(size - j) - 0.5 - counts[j]);
    }
  }
  return values.head(count);
}

// The transposed R of a QR factorization that pivots on the longest column, and then on its largest
// entry. Its errors are small beside each row and each column of `matrix`.
PaddedMatrix pivoted_factor(PaddedMatrix matrix, Checkpoint& checkpoint) {
  BlockMap& values = matrix.values;
  const Index size = values.cols();
  PaddedMatrix lower(size, size);
  Vector squares = values.colwise().squaredNorm();
  for (Index k = 0; k < size; ++k) {
    checkpoint.check();
    Index pivot = 0;
    squares.tail(size - k).maxCoeff(&pivot);
    values.col(k).swap(values.col(k + pivot));
    lower.values.row(k).head(k).swap(lower.values.row(k + pivot).head(k));
    values.col(k).tail(values.rows() - k).cwiseAbs().maxCoeff(&pivot);
    values.row(k).tail(size - k).swap(values.row(k + pivot).tail(size - k));
    const Reflection reflection = make_column_reflection(matrix, k);
    lower.values(k, k) = reflection.image;
    const RowRange rows(k, values.rows());
    for (Index j = k + 1; j < size; ++j) {
      rows.reflect(reflection.gain, matrix.column(k), matrix.column(j));
      lower.values(j, k) = std::exchange(values(k, j), 0);
      squares[j] = rows.dot(matrix.column(j), matrix.column(j));
    }
  }
  return lower;
}

// Rotates pairs of columns until their first `height` rows are orthogonal. The rows from
// padded(height) on are carried along, and those between must be zero.
void orthogonalise(PaddedMatrix& matrix, Index height, Checkpoint& checkpoint) {
  const double tolerance = 2 * kRoundoff * std::sqrt(static_cast<double>(height));
  const Index size = matrix.values.cols();
  const RowRange top(0, height);
  bool rotated = true;
  for (int sweep = 0; rotated && sweep < kMostSweeps; ++sweep) {
    rotated = false;
    Vector squares = matrix.values.topRows(height).colwise().squaredNorm();
    for (Index i = 0; i + 1 < size; ++i) {
      checkpoint.check();
      // Taking the largest column first saves sweeps.
      Index largest = 0;
      squares.tail(size - i).maxCoeff(&largest);
      matrix.values.col(i).swap(matrix.values.col(i + largest));
      std::swap(squares[i], squares[i + largest]);
      for (Index j = i + 1; j < size; ++j) {
        const double product = top.dot(matrix.column(i), matrix.column(j));
        if (!(std::abs(product) > tolerance * std::sqrt(squares[i]) * std::sqrt(squares[j])))
          continue;
        const double cotangent = (squares[j] - squares[i]) / (2 * product);
        const double cosecant = std::abs(cotangent) < 0x1p27
                                    ? std::sqrt(1 + (cotangent * cotangent))
                                    : std::abs(cotangent);
        const double tangent = 1 / (cotangent + std::copysign(cosecant, cotangent));
        const double cosine = 1 / std::sqrt(1 + (tangent * tangent));
        top.run.rotate(padded(matrix.values.rows()), cosine, cosine * tangent, matrix.column(i),
                       matrix.column(j));
        for (const auto& [k, gain] : {std::pair{i, -tangent * product}, {j, tangent * product}}) {
          const bool cancels = gain < -0.5 * squares[k];
          squares[k] = cancels ? top.dot(matrix.column(k), matrix.column(k)) : squares[k] + gain;
        }
        rotated = true;
      }
    }
  }
}

// Gives nothing unless every value has 12 digits. The largest entry of `tall` must be near 1.
std::optional<Vector> by_bidiagonalization(const Matrix& tall, Index count,
                                           Checkpoint& checkpoint) {
  // The values are at least as far apart as the norms of the columns.
  const Vector norms = tall.colwise().norm();
  if (count == tall.cols() && norms.maxCoeff() > kMostBidiagonalSpread * norms.minCoeff())
    return {};
  const bool square = tall.rows() == tall.cols();
  PaddedMatrix factor = square ? PaddedMatrix(tall) : PaddedMatrix(triangle_of(tall, checkpoint));
  Vector values = bisect(bidiagonalise(std::move(factor), checkpoint), count, checkpoint);
  if (!(values[0] < kMostBidiagonalSpread * values[count - 1])) return {};
  return values;
}

Vector by_rotations(const Matrix& tall, Index count, Checkpoint& checkpoint) {
  PaddedMatrix factor = pivoted_factor(PaddedMatrix(tall), checkpoint);
  orthogonalise(factor, tall.cols(), checkpoint);
  Vector values = factor.values.colwise().stableNorm();
  std::ranges::sort(std::span(values.data(), values.size()), std::greater<>());
  return values.head(count);
}

}  // namespace

Vector singular_values_of(Matrix matrix, Index count, const Execution& execution) {
  if (count == 0) return {};
  if (!matrix.allFinite()) return Vector::Constant(count, kInfinity);
  if (matrix.rows() < matrix.cols()) matrix.transposeInPlace();
  Checkpoint checkpoint(execution);
  const auto unscaled = [](const Vector& values, int exponent) -> Vector {
    return values.unaryExpr([&](double value) { return std::scalbn(value, -exponent); });
  };
  if (count > kFewColumns) {
    Matrix scaled = matrix;
    const int exponent = rescale(scaled, 0);
    const std::optional<Vector> values = by_bidiagonalization(scaled, count, checkpoint);
    if (values) return unscaled(*values, exponent);
  }
  // The largest entry goes as high as its square allows, to leave most room for the smallest.
  const int exponent = rescale(matrix, 480);
  return unscaled(by_rotations(matrix, count, checkpoint), exponent);
}

Matrix solve_by_svd(const Matrix& square, const Matrix& rhs, const Execution& execution) {
  const Index size = square.rows();
  const Vector scales = square.colwise().norm().cwiseInverse();
  // The rotations that turn A' into V S are U, so they turn rhs' into rhs' U on the way.
  PaddedMatrix work(padded(size) + rhs.cols(), size);
  auto top = work.values.topRows(size);
  auto carried = work.values.bottomRows(rhs.cols());
  top = scales.asDiagonal() * square.transpose();
  carried = rhs.transpose();
  Checkpoint checkpoint(execution);
  orthogonalise(work, size, checkpoint);
  const Vector squares = top.colwise().squaredNorm();
  const Matrix amounts = squares.cwiseInverse().asDiagonal() * carried.transpose();
  Matrix solution(size, rhs.cols());
  for (Index k = 0; k < rhs.cols(); ++k)
    solution.col(k) = scales.cwiseProduct(top * amounts.col(k));
  return solution;
}

}  // namespace perpend::internal
