#include "solver/triangular.h"

#include <algorithm>
#include <cmath>

#include "block.h"
#include "parallel.h"
#include "solver/strips.h"

namespace perpend::internal {
namespace {

// A strip is wide enough for the kernel to reuse what it loads, and narrow enough to stay in cache.
constexpr Index kStripSize = 32;
// The width of a tile of Kernels::multiply.
constexpr Index kTileColumns = 5;
// That kernel keeps one running sum for each entry, whose rounding error grows with its length.
constexpr Index kLongestSum = 128;

// The diagonal entry of a skipped column. Dividing by it makes the rest of its row zero.
constexpr double kSkippedPivot = kInfinity;

double cubed(Index size) { return std::pow(static_cast<double>(size), 3); }

Index num_strips(Index size) { return (size + kStripSize - 1) / kStripSize; }

// The next two are the kernels of these names, for any length.
double dot(Index size, const double* left, const double* right) {
  const Index whole = size - (size % kRowMultiple);
  double sum = whole > 0 ? kernels().dot(whole, left, right) : 0;
  for (Index i = whole; i < size; ++i) sum += left[i] * right[i];
  return sum;
}

void add_multiple(Index size, double multiple, const double* source, double* target) {
  const Index whole = size - (size % kRowMultiple);
  if (whole > 0) kernels().add_multiple(whole, multiple, source, target);
  for (Index i = whole; i < size; ++i) target[i] += multiple * source[i];
}

// Solves X R = B for a strip of rows at a time. The vectors of the kernel run across the rows,
// which is 1.5 times as fast as products of columns, because it loads less for each product.
class RowSolver {
 public:
  // R is the leading square of `upper` of this size.
  RowSolver(const Matrix& upper, Index size, Index most_rows)
      : upper_(upper), size_(size), scratch_(most_rows, size + kTileColumns) {}

  // Starts a strip of B whose columns before `first` are zero. Returns its others, set to zero too.
  BlockMap start(Index rows, Index first) {
    rows_ = padded(rows);
    first_ = first;
    const Panel strip = scratch_.columns(first, size_ - first);
    map(strip, rows_).setZero();
    return map(strip, rows);
  }

  // Overwrites the strip with that of X.
  void solve() const {
    for (Index left = first_; left < size_; left += kTileColumns) {
      const Index width = std::min(kTileColumns, size_ - left);
      for (Index top = first_; top < left; top += kLongestSum) {
        subtract_terms(top, std::min(kLongestSum, left - top), left, width);
      }
      for (Index j = left; j < left + width; ++j) {
        Eigen::Map<Vector> unknown(column(j), rows_);
        for (Index k = left; k < j; ++k) {
          unknown -= upper_(k, j) * Eigen::Map<Vector>(column(k), rows_);
        }
        unknown /= upper_(j, j);
      }
    }
  }

 private:
  [[nodiscard]] double* column(Index j) const { return scratch_.columns(j, 1).data; }

  // Subtracts the terms in `depth` solved columns from `top` on, from `width` columns from `left`.
  void subtract_terms(Index top, Index depth, Index left, Index width) const {
    const Panel terms = scratch_.columns(size_, width);
    Lookahead nothing;
    kernels().multiply(rows_, as_input(scratch_.columns(top, depth)),
                       {&upper_.coeffRef(top, left), upper_.rows(), width}, false, terms, nothing);
    for (Index j = 0; j < width; ++j) {
      kernels().add_multiple(rows_, -1, column(size_ + j), column(left + j));
    }
  }

  const Matrix& upper_;
  Index size_;
  Scratch scratch_;
  Index rows_ = 0;
  Index first_ = 0;
};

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

Panel columns_of(Matrix& matrix, Index first, Index end) {
  return {matrix.data() + (first * matrix.rows()), matrix.rows(), end - first};
}

// Overwrites the first `rows` rows of the columns [first, end) with inv(R') times them.
void substitute_strips(Matrix& gram, Index rows, Index first, Index end,
                       const Execution& execution) {
  const double cycles = static_cast<double>(rows * rows * (end - first)) / 8;
  const Index strips = num_strips(end - first);
  share_tasks(strips, cycles, execution, [&](Tasks& tasks, Checkpoint& checkpoint) {
    RowSolver solver(gram, rows, kStripSize);
    for (Index task = 0; tasks.take(task);) {
      checkpoint.check();
      const Index left = first + (task * kStripSize);
      auto columns = gram.block(0, left, rows, std::min(kStripSize, end - left));
      BlockMap strip = solver.start(columns.cols(), 0);
      strip = columns.transpose();
      solver.solve();
      columns = strip.transpose();
    }
  });
}

// Subtracts from the square of the columns [first, end) the products of their earlier rows of R.
void subtract_earlier_rows(Matrix& gram, Index first, Index end, const Execution& execution) {
  const Index width = end - first;
  const double cycles = static_cast<double>(first * width * width) / 16;
  for_each_strip(width, 3 * kRowMultiple, cycles, execution, [&](Index left, Index right) {
    const Panel strip = columns_of(gram, first + left, first + right);
    const Panel reached = columns_of(gram, first, std::min(first + right, gram.rows()));
    Lookahead nothing;
    kernels().cross(first, as_input(reached), as_input(strip), left, -1,
                    {strip.data + first, strip.stride, strip.columns}, nothing);
  });
}

// Factors the square of the columns [first, end), from which the earlier rows were subtracted.
void factor_diagonal(Matrix& gram, const Vector& least_pivots, Index first, Index end) {
  const Index last_row = std::min(end, gram.rows());
  for (Index top = first; top < last_row; top += kRowMultiple) {
    const Index count = std::min(kRowMultiple, last_row - top);
    const Panel rest = columns_of(gram, top, end);
    Lookahead nothing;
    kernels().cross(top - first, {rest.data + first, rest.stride, count},
                    {rest.data + first, rest.stride, rest.columns}, count, -1,
                    {rest.data + top, rest.stride, rest.columns}, nothing);
    for (Index row = top; row < top + count; ++row) {
      const double* const column = gram.col(row).data();
      const double pivot = remainder(column, column, top, row);
      gram(row, row) = pivot > least_pivots[row] ? std::sqrt(pivot) : kSkippedPivot;
      solve_row(gram, top, row, columns_of(gram, row + 1, end));
    }
  }
}

// Overwrites a few columns with inv(upper) times them.
void substitute_back(const Eigen::Ref<const Matrix>& upper, Panel columns) {
  const Index size = upper.rows();
  const Scratch scratch(size, size > kStripSize ? columns.columns : 0);
  for (Index end = size; end > 0;) {
    const Index top = (end - 1) / kStripSize * kStripSize;
    for (Index i = end - 1; i >= top; --i) {
      for (auto column : map(columns, size).colwise()) {
        column[i] /= upper(i, i);
        add_multiple(i - top, -column[i], upper.col(i).data() + top, column.data() + top);
      }
    }
    if (top == 0) return;
    const Panel terms = scratch.columns(0, columns.columns);
    Lookahead nothing;
    kernels().multiply(top, {upper.col(top).data(), upper.outerStride(), end - top},
                       {columns.data + top, columns.stride, columns.columns}, false, terms,
                       nothing);
    for (Index j = 0; j < columns.columns; ++j) {
      add_multiple(top, -1, terms.data + (j * terms.stride), columns.data + (j * columns.stride));
    }
    end = top;
  }
}

}  // namespace

void cholesky(Matrix& gram, double negligible, const Execution& execution) {
  const Index size = gram.rows();
  const Vector least_pivots = negligible * gram.diagonal();
  // The strips of a batch need only the columns before it, so threads can share them.
  constexpr Index kBatchColumns = 6 * kStripSize;
  for (Index first = 0; first < gram.cols(); first += kBatchColumns) {
    const Index end = std::min(first + kBatchColumns, gram.cols());
    if (first > 0) substitute_strips(gram, std::min(first, size), first, end, execution);
    if (first > 0 && first < size) subtract_earlier_rows(gram, first, end, execution);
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
  const Index strips = num_strips(size);
  // Each row of the inverse is a substitution, which makes the error of inverse * upper small,
  // entry by entry.
  share_tasks(strips, cubed(size) / 24, execution, [&](Tasks& tasks, Checkpoint& checkpoint) {
    RowSolver solver(upper, size, std::min(size, kStripSize));
    for (Index task = 0; tasks.take(task);) {
      if (strips > 1) checkpoint.check();
      const Index first = task * kStripSize;
      const Index count = std::min(kStripSize, size - first);
      BlockMap rows = solver.start(count, first);
      rows.diagonal().setOnes();
      solver.solve();
      inverse.block(first, first, count, size - first) = rows;
      inverse.block(first + count, first, size - first - count, count).setZero();
    }
  });
  return inverse;
}

Matrix solve_upper(const Eigen::Ref<const Matrix>& upper, Matrix rhs, const Execution& execution) {
  if (rhs.size() == 0) return rhs;
  const double cycles = static_cast<double>(upper.size() * rhs.cols()) / 8;
  for_each_strip(rhs.cols(), kStripSize, cycles, execution, [&](Index first, Index end) {
    substitute_back(upper, columns_of(rhs, first, end));
  });
  return rhs;
}

void apply_upper(const Matrix& upper, Eigen::Ref<Matrix> columns, const Execution& execution) {
  const Index size = upper.rows();
  if (size == 0) return;
  const Matrix given = columns;
  for_each_strip(size, kSweptRows, sweep_cycles(size), execution, [&](Index top, Index bottom) {
    for (Index j = top; j < size; ++j) {
      for (Index k = 0; k < given.cols(); ++k) {
        add_multiple(std::min(j, bottom) - top, given(j, k), upper.col(j).data() + top,
                     columns.col(k).data() + top);
        if (j < bottom) columns(j, k) *= upper(j, j);
      }
    }
  });
}

void apply_transposed_upper(const Matrix& upper, Eigen::Ref<Matrix> columns,
                            const Execution& execution) {
  const Index size = upper.rows();
  if (size == 0) return;
  const Matrix given = columns;
  for_each_strip(size, kSweptColumns, sweep_cycles(size), execution, [&](Index first, Index end) {
    for (Index j = first; j < end; ++j) {
      for (Index k = 0; k < given.cols(); ++k) {
        columns(j, k) = dot(j + 1, upper.col(j).data(), given.col(k).data());
      }
    }
  });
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

double squared_norm_estimate(const Matrix& upper, const Vector& row_scales,
                             const Execution& execution) {
  // Power iteration. The start is irregular, so that no design is likely to be orthogonal to it.
  Vector direction(upper.cols());
  for (Index j = 0; j < direction.size(); ++j) direction[j] = std::cos(static_cast<double>(j * j));
  const Vector squared_scales = row_scales.cwiseAbs2();
  double estimate = 0;
  for (int step = 0; step < 4; ++step) {
    direction.normalize();
    apply_upper(upper, direction, execution);
    direction.array() *= squared_scales.array();
    apply_transposed_upper(upper, direction, execution);
    estimate = direction.norm();
  }
  return estimate;
}

}  // namespace perpend::internal
