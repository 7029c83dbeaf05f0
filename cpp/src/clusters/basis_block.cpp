#include "clusters/basis_block.h"

#include <algorithm>

#include "members.h"
#include "sparse/cross_product.h"
#include "sparse/row_model.h"

namespace perpend {
namespace internal {

Matrix symmetric_product(const Eigen::Ref<const Matrix>& left,
                         const Eigen::Ref<const Matrix>& right, Checkpoint& checkpoint) {
  // Few rows at a time stay in the cache, and strips of columns skip most of the lower triangle.
  constexpr Index kRows = 128;
  constexpr Index kColumns = 48;
  Matrix product = Matrix::Zero(left.cols(), left.cols());
  for (Index top = 0; top < left.rows(); top += kRows) {
    checkpoint.check();
    const Index height = std::min(kRows, left.rows() - top);
    for (Index first = 0; first < left.cols(); first += kColumns) {
      const Index end = std::min(first + kColumns, left.cols());
      add_cross_product(left.block(top, 0, height, end),
                        right.block(top, first, height, end - first),
                        product.block(0, first, end, end - first));
    }
  }
  return product.selfadjointView<Eigen::Upper>();
}

BasisBlock::BasisBlock(const ClusteredBasis& rows, Checkpoint& checkpoint)
    : rows_(rows), checkpoint_(checkpoint), one_thread_{1, [&checkpoint] { checkpoint.check(); }} {
  if (rows.design != nullptr) transposed_ = rows.basis.transpose();
}

void BasisBlock::load(std::span<const Index> members) {
  const Index size = size_of(members);
  if (rows_.design == nullptr) {
    dense_.resize(size, rows_.basis.cols());
    gather(rows_.basis, members, dense_);
    return;
  }
  design_.resize(size, rows_.design->cols());
  for (Index i = 0; i < size; ++i) {
    design_.startVec(i);
    for (SparseDesign::InnerIterator entry(*rows_.design, members[i]); entry; ++entry) {
      design_.insertBackByOuterInnerUnordered(i, entry.col()) = entry.value();
    }
  }
  design_.finalize();
  is_tall_ = size > rows_.basis.cols();
  if (!is_tall_) dense_ = Matrix(transposed_ * design_.transpose()).transpose();
}

Matrix BasisBlock::gram() const {
  if (!is_tall_) {
    const Matrix columns = dense_.transpose();
    return symmetric_product(columns, columns, checkpoint_);
  }
  // Starting from the design's own Gram matrix would square its condition number.
  Matrix sums = Matrix::Zero(transposed_.rows(), transposed_.cols());
  Vector z;
  for (Index i = 0; i < design_.rows(); ++i) {
    if (i % kMaxBlockRows == 0) checkpoint_.check();
    z.setZero(transposed_.rows());
    for (SparseDesign::InnerIterator entry(design_, i); entry; ++entry) {
      z += entry.value() * transposed_.col(entry.col());
    }
    for (SparseDesign::InnerIterator entry(design_, i); entry; ++entry) {
      sums.col(entry.col()) += entry.value() * z;
    }
  }
  return symmetric_product(sums.transpose(), rows_.basis, checkpoint_);
}

void BasisBlock::multiply_by_hat(const Eigen::Ref<const Vector>& x, Vector& result) const {
  if (is_tall_) {
    const Vector coordinates = transposed_ * Vector(design_.transpose() * x);
    result.noalias() = design_ * Vector(transposed_.transpose() * coordinates);
  } else {
    result.noalias() = dense_ * (dense_.transpose() * x);
  }
}

Matrix BasisBlock::through(const Matrix& middle, const Matrix& x) const {
  Matrix product = cross_product(rows_.basis, design_.transpose() * x, one_thread_);
  product = cross_product(middle, product, one_thread_);
  return design_ * cross_product(transposed_, product, one_thread_);
}

}  // namespace internal

std::optional<SparseBasis> sparse_basis(const ScaledModel& model, const Data& data,
                                        const Execution& execution) {
  using namespace internal;  // NOLINT(google-build-using-namespace)
  validate(model);
  require_scaling(model, data);
  if (!SparseWhitener::suits(model, data.num_rows)) return {};
  const auto layout = sparse_layout(data);
  if (!layout) return {};
  const SparseRows rows{data, *layout, model.scaling};
  const RowResiduals fit = row_residuals(rows, model, execution);
  const Vector roots = fit.weights.cwiseSqrt();
  const SparseWhitener whitener(model, execution);
  SparseBasis result{SparseDesign(data.num_rows, model.rank()),
                     whitener.matrix().leftCols(model.basis.dimension()),
                     roots.cwiseProduct(fit.residuals), fit.fingerprint};
  SparseReader reader(rows, whitener.plan());
  Checkpoint checkpoint(execution);
  read_blocks(reader, 0, data.num_rows, checkpoint, [&](const SparseReader& block) {
    const Nonzeros entries = block.nonzeros();
    for (Index i = 0; i < block.count(); ++i) {
      const Index row = block.first() + i;
      result.design.startVec(row);
      for (Index k = entries.starts[i]; roots[row] > 0 && k < entries.ends[i]; ++k) {
        result.design.insertBackByOuterInnerUnordered(row, entries.slots[k]) =
            roots[row] * entries.values[k];
      }
    }
  });
  result.design.finalize();
  return result;
}

}  // namespace perpend
