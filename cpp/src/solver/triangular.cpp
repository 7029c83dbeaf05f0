#include "solver/triangular.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "block.h"
#include "parallel.h"

namespace perpend::internal {
namespace {

// A strip is wide enough for the kernel to reuse what it loads, and narrow enough to stay in cache.
constexpr Index kStripColumns = 48;

// The diagonal entry of a skipped column. Dividing by it makes the rest of its row zero.
constexpr double kSkippedPivot = std::numeric_limits<double>::infinity();

double cubed(Index size) { return std::pow(static_cast<double>(size), 3); }

// A step in solving R'X = strip in place: subtracts the terms in the solved rows [first, top) from
// the rows [top, top + count). The rows of X before `first` are zero.
void subtract_known_rows(const Matrix& upper, Index first, Index top, Index count, Panel strip) {
  Lookahead nothing;
  kernels().cross(top - first, {&upper.coeffRef(first, top), upper.rows(), count},
                  {strip.data + first, strip.stride, strip.columns}, count, -1,
                  {strip.data + top, strip.stride, strip.columns}, nothing);
}

double remainder(const double* upper_column, const double* column, Index top, Index row) {
  double known = 0;
  for (Index k = top; k < row; ++k) known += upper_column[k] * column[k];
  return column[row] - known;
}

void solve_row(const Matrix& upper, Index top, Index row, Panel strip) {
  const double* const upper_column = upper.col(row).data();
  for (Index j = 0; j < strip.columns; ++j) {
    double* const column = strip.data + (j * strip.stride);
    column[row] = remainder(upper_column, column, top, row) / upper_column[row];
  }
}

void forward_substitute(const Matrix& upper, Index first, Index end, Panel strip) {
  for (Index top = first; top < end; top += kRowMultiple) {
    const Index count = std::min(kRowMultiple, end - top);
    subtract_known_rows(upper, first, top, count, strip);
    for (Index row = top; row < top + count; ++row) solve_row(upper, top, row, strip);
  }
}

Panel columns_of(Matrix& matrix, Index first, Index end) {
  return {matrix.data() + (first * matrix.rows()), matrix.rows(), end - first};
}

// Overwrites the first `rows` rows of the columns [first, end) of `matrix` with inv(R') times them.
void substitute_strips(const Matrix& upper, Index rows, Matrix& matrix, Index first, Index end,
                       const Execution& execution) {
  const Index strips = (end - first + kStripColumns - 1) / kStripColumns;
  const double cycles = static_cast<double>(rows * rows * (end - first)) / 8;
  share_tasks(strips, cycles, execution, [&](Tasks& tasks, Checkpoint& checkpoint) {
    for (Index strip = 0; tasks.take(strip);) {
      checkpoint.check();
      const Index left = first + (strip * kStripColumns);
      forward_substitute(upper, 0, rows,
                         columns_of(matrix, left, std::min(left + kStripColumns, end)));
    }
  });
}

// Factors the columns [first, end), whose rows before `first` already hold R.
void factor_diagonal(Matrix& gram, const Vector& least_pivots, Index first, Index end) {
  const Index last_row = std::min(end, gram.rows());
  for (Index top = first; top < last_row; top += kRowMultiple) {
    const Index count = std::min(kRowMultiple, last_row - top);
    subtract_known_rows(gram, 0, top, count, columns_of(gram, top, end));
    for (Index row = top; row < top + count; ++row) {
      const double* const column = gram.col(row).data();
      const double pivot = remainder(column, column, top, row);
      gram(row, row) = pivot > least_pivots[row] ? std::sqrt(pivot) : kSkippedPivot;
      solve_row(gram, top, row, columns_of(gram, row + 1, end));
    }
  }
}

}  // namespace

void cholesky(Matrix& gram, double negligible, const Execution& execution) {
  const Index size = gram.rows();
  const Vector least_pivots = negligible * gram.diagonal();
  // The strips of a batch need only the columns before it, so threads can share them.
  constexpr Index kBatchColumns = 4 * kStripColumns;
  for (Index first = 0; first < gram.cols(); first += kBatchColumns) {
    const Index end = std::min(first + kBatchColumns, gram.cols());
    if (first > 0) substitute_strips(gram, std::min(first, size), gram, first, end, execution);
    factor_diagonal(gram, least_pivots, first, end);
  }
  for (Index j = 0; j < size; ++j) {
    gram.col(j).tail(size - j - (gram(j, j) == kSkippedPivot ? 0 : 1)).setZero();
  }
}

Matrix invert_upper(const Matrix& upper, const Execution& execution) {
  const Index size = upper.rows();
  Matrix inverse(size, size);
  prefer_large_pages(inverse.data(), inverse.size());
  const Index strips = (size + kStripColumns - 1) / kStripColumns;
  // Each row of the inverse is a forward substitution, which makes the error of inverse * upper
  // small, entry by entry.
  share_tasks(strips, cubed(size) / 24, execution, [&](Tasks& tasks, Checkpoint& checkpoint) {
    const Scratch scratch(size, std::min(size, kStripColumns));
    for (Index task = 0; tasks.take(task);) {
      if (strips > 1) checkpoint.check();
      const Index first = task * kStripColumns;
      const Panel strip = scratch.columns(0, std::min(kStripColumns, size - first));
      BlockMap rows = map(strip, size);
      rows.setZero();
      rows.diagonal(-first).setOnes();
      forward_substitute(upper, first, size, strip);
      inverse.middleRows(first, strip.columns) = rows.transpose();
    }
  });
  return inverse;
}

Matrix solve_upper(const Eigen::Ref<const Matrix>& upper, Matrix rhs, const Execution& execution) {
  if (rhs.size() == 0) return rhs;
  // With its rows and columns in reverse order, back substitution is forward substitution.
  Matrix reversed(upper.rows(), upper.rows());
  reversed.triangularView<Eigen::Upper>() = upper.transpose().reverse();
  rhs.colwise().reverseInPlace();
  substitute_strips(reversed, upper.rows(), rhs, 0, rhs.cols(), execution);
  rhs.colwise().reverseInPlace();
  return rhs;
}

Matrix times_upper(const Matrix& left, const Matrix& upper, const Execution& execution) {
  constexpr Index kHeight = 32;
  Matrix product(left.rows(), upper.cols());
  const Index strips = (left.rows() + kHeight - 1) / kHeight;
  const double cycles = static_cast<double>(left.rows() * upper.size()) / 16;
  share_tasks(strips, cycles, execution, [&](Tasks& tasks, Checkpoint& checkpoint) {
    const Scratch scratch(kHeight, left.cols() + upper.cols());
    const Panel input = scratch.columns(0, left.cols());
    const Panel output = scratch.columns(left.cols(), upper.cols());
    Lookahead nothing;
    for (Index task = 0; tasks.take(task);) {
      checkpoint.check();
      const Index count = std::min(kHeight, left.rows() - (task * kHeight));
      map(input, kHeight).bottomRows(kHeight - count).setZero();
      map(input, count) = left.middleRows(task * kHeight, count);
      kernels().multiply(padded(count), as_input(input), input_of(upper), true, output, nothing);
      product.middleRows(task * kHeight, count) = map(output, count);
    }
  });
  return product;
}

double squared_norm_estimate(const Matrix& upper, const Vector& row_scales) {
  // Power iteration. The start is irregular, so that no design is likely to be orthogonal to it.
  Vector direction(upper.cols());
  for (Index j = 0; j < direction.size(); ++j) direction[j] = std::cos(static_cast<double>(j * j));
  const Vector squared_scales = row_scales.cwiseAbs2();
  double estimate = 0;
  for (int step = 0; step < 4; ++step) {
    direction.normalize();
    const Vector image =
        squared_scales.cwiseProduct(upper.triangularView<Eigen::Upper>() * direction);
    direction = upper.triangularView<Eigen::Upper>().transpose() * image;
    estimate = direction.norm();
  }
  return estimate;
}

}  // namespace perpend::internal
