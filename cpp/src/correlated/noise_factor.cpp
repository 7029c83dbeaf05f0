#include "correlated/noise_factor.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>

#include "block.h"
#include "parallel.h"
#include "solver/triangular.h"

namespace perpend::internal {
namespace {

// A matrix that was computed, as by inverting another, is symmetric only to within rounding. Two
// correlations that differ by no more than this are averaged.
constexpr double kAsymmetry = 0x1p-30;

// Rounding leaves a singular C with an eigenvalue of a few roundoffs, of either sign.
constexpr double kLeastEigenvalue = 0x1p-46;

// A square of this side and its mirror image stay in the first-level cache.
constexpr Index kTile = 32;

// R is formed this many rows at a time. Products of that depth stay in cache, which makes the
// factorization of 2,000 rows 1.4 times as fast as one call of cholesky().
constexpr Index kPanelRows = 192;

[[noreturn]] void refuse(const std::string& fault) {
  throw std::invalid_argument("the noise covariance " + fault);
}

// Irregular numbers in [-1, 1), to which no eigenvector is likely to be orthogonal.
double probe_entry(Index row) {
  const auto step = static_cast<std::uint64_t>(row + 1);
  return static_cast<double>(static_cast<std::int64_t>(step * step * step * 0x9E3779B97F4A7C15)) *
         0x1p-63;
}

// Subtracts rows' * rows from the upper trapezoid `rest`, which has `height` rows.
void subtract_products(Panel rows, Index height, Panel rest, const Execution& execution) {
  const Index strips = (rest.columns + kPanelRows - 1) / kPanelRows;
  const double cycles = static_cast<double>(kPanelRows * height * rest.columns) / 16;
  share_tasks(strips, cycles, execution, [&](Tasks& tasks, Checkpoint& checkpoint) {
    Lookahead nothing;
    for (Index task = 0; tasks.take(task);) {
      checkpoint.check();
      // The tallest strips come first, so that the threads finish together.
      const Index first = (strips - 1 - task) * kPanelRows;
      const Index count = std::min(kPanelRows, rest.columns - first);
      kernels().cross(kPanelRows, {rows.data, rows.stride, std::min(first + count, height)},
                      {rows.data + (first * rows.stride), rows.stride, count}, first, -1,
                      {rest.data + (first * rest.stride), rest.stride, count}, nothing);
    }
  });
}

}  // namespace

NoiseFactor::NoiseFactor(const Eigen::Ref<const Matrix>& covariance, const Data& data,
                         const Matrix& columns, const Execution& execution)
    : covariance_(covariance),
      size_(data.num_rows),
      height_(padded(size_)),
      num_columns_(columns.cols()),
      positions_(size_),
      scales_(size_),
      work_(height_, height_ + num_columns_ + 1) {
  prefer_large_pages(work_.data(), work_.size());
  read_diagonal(data);
  read_upper_triangle(execution);
  work_.rightCols(work_.cols() - size_).setZero();
  for (Index i = size_; i < height_; ++i) work_(i, i) = 1;
  work_.block(0, height_, size_, num_columns_) = scales_.asDiagonal() * columns;
  for (Index i = 0; i < size_; ++i) work_(i, work_.cols() - 1) = probe_entry(i);
  factor(execution);
  estimate_inverse_norm();
}

void NoiseFactor::read_diagonal(const Data& data) {
  require(covariance_.rows() == covariance_.cols(), "the noise covariance is not square");
  for (Index i = 0; i < size_; ++i) {
    const Index position = positions_[i] = data.position(i);
    require(position >= 0 && position < covariance_.rows(), "the noise covariance is too small");
    const double variance = covariance_.coeff(position, position);
    require(variance > 0 && std::isnormal(variance), "a variance is not positive and finite");
    scales_[i] = std::scalbn(1.0, -(std::ilogb(variance) >> 1));
  }
}

void NoiseFactor::read_upper_triangle(const Execution& execution) {
  Checkpoint checkpoint(execution);
  for (Index left = 0; left < size_; left += kTile) {
    checkpoint.check();
    for (Index top = 0; top <= left; top += kTile) {
      for (Index j = left; j < std::min(left + kTile, size_); ++j) {
        double* const column = work_.col(j).data();
        for (Index i = top, end = std::min(top + kTile, j + 1); i < end; ++i) {
          const auto [above, below] = entries(i, j);
          if (!(std::abs(above - below) <= kAsymmetry)) refuse_entry(i, j);
          column[i] = (above + below) / 2;
        }
      }
    }
  }
}

void NoiseFactor::refuse_entry(Index i, Index j) const {
  const Index first = positions_[i];
  const Index second = positions_[j];
  const std::string rows = "rows " + std::to_string(first) + " and " + std::to_string(second);
  if (!std::isfinite(covariance_(first, second)) || !std::isfinite(covariance_(second, first))) {
    refuse("is missing or infinite between " + rows + ": write 0 where rows are uncorrelated");
  }
  refuse("is not symmetric between " + rows +
         ": fill in both triangles or, if rounding is the cause, pass (V + V.T) / 2");
}

void NoiseFactor::factor(const Execution& execution) {
  for (Index top = 0; top < height_; top += kPanelRows) {
    const Index next = std::min(top + kPanelRows, height_);
    auto rows = work_.block(top, top, next - top, work_.cols() - top);
    Matrix panel = rows;
    cholesky(panel, 0, execution);
    rows = panel;
    for (Index i = top; i < std::min(next, size_); ++i) {
      if (work_(i, i) * work_(i, i) > kLeastEigenvalue) continue;
      refuse("is not positive definite, since the rows before row " +
             std::to_string(positions_[i]) +
             " leave it no variance of its own: check that no correlation is 1 or more, and that "
             "the diagonal includes each row's independent noise");
    }
    if (next == height_) return;
    const Index width = work_.cols() - next;
    const Scratch aligned(kPanelRows, width);
    map(aligned.columns(0, width), kPanelRows) = panel.rightCols(width);
    subtract_products(aligned.columns(0, width), height_ - next,
                      {&work_(next, next), height_, width}, execution);
  }
}

// The pivots need not show a tiny eigenvalue, but a step of inverse iteration does.
void NoiseFactor::estimate_inverse_norm() {
  const Vector probe = work_.col(work_.cols() - 1).head(size_);
  inverse_norm_ = back_substituted(probe).squaredNorm() / probe.squaredNorm();
  if (!(inverse_norm_ * kLeastEigenvalue < 1)) {
    refuse(
        "is not positive definite, but singular to within rounding: add each row's independent "
        "noise to the diagonal, or leave out rows that the others determine");
  }
}

double NoiseFactor::log_determinant() const {
  double sum = 0;
  for (Index i = 0; i < size_; ++i) sum += std::log(work_(i, i) / scales_[i]);
  return 2 * sum;
}

Vector NoiseFactor::back_substituted(Vector values) const {
  work_.topLeftCorner(size_, size_).triangularView<Eigen::Upper>().solveInPlace(values);
  return values;
}

Vector NoiseFactor::misfit(const Vector& scaled, const Vector& solution,
                           const Execution& execution) const {
  const Vector negated = -solution;
  const Vector zeros = Vector::Zero(size_);
  const Scratch scratch(kTile, size_ + 3);
  const Panel strip = scratch.columns(0, size_);
  double* const start = scratch.columns(size_, 1).data;
  double* const high = scratch.columns(size_ + 1, 1).data;
  double* const low = scratch.columns(size_ + 2, 1).data;
  map(scratch.columns(0, size_ + 1), kTile).setZero();
  Vector result(size_);
  Checkpoint checkpoint(execution);
  Lookahead nothing;
  for (Index top = 0; top < size_; top += kTile) {
    checkpoint.check();
    const Index count = std::min(kTile, size_ - top);
    for (Index j = 0; j < size_; ++j) {
      for (Index i = 0; i < count; ++i) {
        const auto [above, below] = entries(top + i, j);
        strip.data[(j * strip.stride) + i] = (above + below) / 2;
      }
    }
    std::copy_n(scaled.data() + top, count, start);
    kernels().combine(kTile, as_input(strip), {negated.data(), zeros.data()}, {start, nullptr},
                      false, high, low, nothing);
    for (Index i = 0; i < count; ++i) result[top + i] = high[i] + low[i];
  }
  return result;
}

Vector NoiseFactor::solve(const Vector& b, Vector whitened, const Execution& execution) const {
  const Vector solution = back_substituted(std::move(whitened));
  Vector rest = misfit(scales_.cwiseProduct(b), solution, execution);
  work_.topLeftCorner(size_, size_).triangularView<Eigen::Upper>().transpose().solveInPlace(rest);
  return scales_.cwiseProduct(solution + back_substituted(std::move(rest)));
}

}  // namespace perpend::internal
