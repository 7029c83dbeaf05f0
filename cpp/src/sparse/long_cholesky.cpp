#include "sparse/long_cholesky.h"

#include <array>
#include <cmath>

namespace perpend::internal {
namespace {

// Rounding can leave the Gram matrix of dependent columns indefinite, so each diagonal entry gains
// this share of itself. A dependent column then scores at most about 2^-50 under the rank rule.
constexpr double kRidge = 0x1p-100;

constexpr Index kStripColumns = 16;
constexpr Index kBatchColumns = 8 * kStripColumns;

// Left-looking, as in solver/triangular.cpp. The diagonal is kept apart from the other entries, so
// that a column is zero from its own row on, and the kernels can run over its padding.
class LongCholesky {
 public:
  LongCholesky(const SparseGram& gram, Index num_rows)
      : gram_(gram),
        num_rows_(num_rows),
        upper_{zeros(padded(num_rows), gram.size()), zeros(padded(num_rows), gram.size())},
        diagonal_(num_rows) {}

  TriangularFactor factor(const Execution& execution) {
    const Index size = gram_.size();
    Checkpoint checkpoint(execution);
    for (Index first = 0; first < size; first += kBatchColumns) {
      const Index end = std::min(first + kBatchColumns, size);
      solve_strips(first, end, execution);
      for (Index row = first; row < std::min(end, num_rows_); ++row) {
        checkpoint.check();
        set_diagonal(row);
        for (Index left = row + 1; left < end; left += kStripColumns) {
          solve_row(row, left, std::min(left + kStripColumns, end));
        }
      }
    }
    TriangularFactor result{gram_.totals(), {}, Vector(size - num_rows_)};
    for (Index j = num_rows_; j < size; ++j) {
      result.leftover_squares[j - num_rows_] = std::max(remainders(j, j, j + 1)[0].high, 0.0);
    }
    upper_.low = {};
    result.triangle = upper_.high.topRows(num_rows_);
    for (Index j = 0; j < num_rows_; ++j) result.triangle(j, j) = diagonal_[j].high;
    return result;
  }

 private:
  // What the rows above leave of the Gram matrix's row, in the columns [left, right).
  [[nodiscard]] std::array<TwoFloat, kStripColumns> remainders(Index row, Index left,
                                                               Index right) const {
    const Index depth = padded(std::min(row, num_rows_));
    const TwoFloats column{upper_.high.col(row).data(), upper_.low.col(row).data()};
    Eigen::Matrix<double, kStripColumns, 3> sums = decltype(sums)::Zero();
    Lookahead nothing;
    kernels().correlate(depth, {upper_.high.col(left).data(), upper_.high.rows(), right - left},
                        column, true, {&sums(0, 0), &sums(0, 1), &sums(0, 2)}, nothing);
    std::array<TwoFloat, kStripColumns> result;
    for (Index k = 0; k < right - left; ++k) {
      const TwoFloat product = gram_(row, left + k);
      const double low = kernels().dot(depth, upper_.low.col(left + k).data(), column.high);
      const ThreeFloat rest = ThreeFloat{product.high, product.low, -low} +
                              ThreeFloat{-sums(k, 0), -sums(k, 1), -sums(k, 2)};
      result.at(k) = {rest.high, rest.middle};
    }
    return result;
  }

  // A pivot that even the ridge leaves at the level of rounding gives a row of zeros.
  void set_diagonal(Index row) {
    const double ridge = kRidge * gram_(row, row).high;
    const TwoFloat pivot = remainders(row, row, row + 1)[0] + TwoFloat{ridge};
    if (!(pivot.high > ridge / 4)) return;
    diagonal_[row] = square_root(pivot);
  }

  void solve_row(Index row, Index left, Index right) {
    const TwoFloat divisor = diagonal_[row];
    if (divisor.high == 0) return;
    const auto rest = remainders(row, left, right);
    for (Index j = left; j < right; ++j) {
      const TwoFloat quotient = rest.at(j - left) / divisor.high;
      assign(upper_, row, j, quotient - TwoFloat{quotient.high * (divisor.low / divisor.high)});
    }
  }

  // Finds the rows above `first` of the columns [first, end), which do not depend on each other.
  void solve_strips(Index first, Index end, const Execution& execution) {
    const Index rows = std::min(first, num_rows_);
    const Index strips = (end - first + kStripColumns - 1) / kStripColumns;
    const auto cycles = static_cast<double>(rows * rows * (end - first));
    share_tasks(strips, cycles, execution, [&](Tasks& tasks, Checkpoint& checkpoint) {
      for (Index strip = 0; tasks.take(strip);) {
        const Index left = first + (strip * kStripColumns);
        for (Index row = 0; row < rows; ++row) {
          checkpoint.check();
          solve_row(row, left, std::min(left + kStripColumns, end));
        }
      }
    });
  }

  const SparseGram& gram_;
  Index num_rows_;
  TwoFloatMatrix upper_;
  std::vector<TwoFloat> diagonal_;
};

}  // namespace

TriangularFactor long_cholesky(const SparseGram& gram, Index num_rows, const Execution& execution) {
  return LongCholesky(gram, num_rows).factor(execution);
}

}  // namespace perpend::internal
