#include "sparse/cross_product.h"

#include "passes/reducer.h"

namespace perpend::internal {

void add_cross_product(const Eigen::Ref<const Matrix>& left, const Eigen::Ref<const Matrix>& right,
                       Eigen::Ref<Matrix> result) {
  const Index whole = left.rows() - (left.rows() % kRowMultiple);
  Lookahead nothing;
  kernels().cross(whole, {left.data(), left.outerStride(), left.cols()},
                  {right.data(), right.outerStride(), right.cols()}, left.cols(), 1,
                  {result.data(), result.outerStride(), result.cols()}, nothing);
  for (Index k = whole; k < left.rows(); ++k) {
    const Vector row = left.row(k);
    for (Index j = 0; j < right.cols(); ++j) result.col(j) += right(k, j) * row;
  }
}

Matrix cross_product(const Eigen::Ref<const Matrix>& left, const Eigen::Ref<const Matrix>& right,
                     const Execution& execution) {
  constexpr Index kStripColumns = 48;
  Matrix product = zeros(left.cols(), right.cols());
  const Index strips = (right.cols() + kStripColumns - 1) / kStripColumns;
  const double cycles = static_cast<double>(left.size() * right.cols()) / 8;
  share_tasks(strips, cycles, execution, [&](Tasks& tasks, Checkpoint& checkpoint) {
    for (Index strip = 0; tasks.take(strip);) {
      checkpoint.check();
      const Index first = strip * kStripColumns;
      const Index count = std::min(kStripColumns, right.cols() - first);
      add_cross_product(left, right.middleCols(first, count), product.middleCols(first, count));
    }
  });
  return product;
}

}  // namespace perpend::internal
