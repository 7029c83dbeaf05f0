#include "solver/reflectors.h"

#include <Eigen/Householder>
#include <algorithm>

#include "block.h"
#include "parallel.h"

namespace perpend::internal {

Reflectors::Reflectors(Index rows, Index capacity)
    : rows_(rows),
      vectors_(Matrix::Zero(padded(rows), capacity)),
      partners_(padded(rows), capacity),
      amounts_(capacity) {}

void Reflectors::add(Eigen::Ref<Vector> column) {
  const Index below = rows_ - count_ - 1;
  auto vector = vectors_.col(count_);
  auto essential = vector.segment(count_ + 1, below);
  double gain = 0;
  double diagonal = 0;
  column.tail(below + 1).makeHouseholder(essential, gain, diagonal);
  vector[count_] = 1;
  column[count_] = diagonal;
  column.tail(below).setZero();

  auto partner = partners_.col(count_);
  partner = gain * vector;
  for (Index k = 0; k < count_; ++k) {
    partner -= (gain * vectors_.col(k).dot(vector)) * partners_.col(k);
  }
  ++count_;
}

void Reflectors::reflect(Eigen::Ref<Vector> column) {
  for (Index k = 0; k < count_; ++k) amounts_[k] = partners_.col(k).head(rows_).dot(column);
  for (Index k = 0; k < count_; ++k) column -= amounts_[k] * vectors_.col(k).head(rows_);
}

void Reflectors::reflect(Eigen::Ref<Matrix> columns, const Execution& execution) const {
  if (count_ == 0 || columns.cols() == 0) return;
  const Index width = std::min<Index>(columns.cols(), 30);
  const Index strips = (columns.cols() + width - 1) / width;
  const Index height = vectors_.rows();
  const double cycles = static_cast<double>(columns.size() * (count_ + 8)) / 3;
  share_tasks(strips, cycles, execution, [&](Tasks& tasks, Checkpoint& checkpoint) {
    const Scratch scratch(height, width);
    Matrix amounts(count_, width);
    Lookahead nothing;
    for (Index task = 0; tasks.take(task);) {
      checkpoint.check();
      const Index count = std::min(width, columns.cols() - (task * width));
      auto strip = columns.middleCols(task * width, count);
      const Panel work = scratch.columns(0, count);
      map(work, height).bottomRows(height - rows_).setZero();
      map(work, rows_) = strip;
      amounts.setZero();
      kernels().cross(height, {partners_.data(), height, count_}, as_input(work), count_, 1,
                      panel_of(amounts), nothing);
      kernels().multiply(height, {vectors_.data(), height, count_}, {amounts.data(), count_, count},
                         false, work, nothing);
      strip -= map(work, rows_);
    }
  });
}

}  // namespace perpend::internal
