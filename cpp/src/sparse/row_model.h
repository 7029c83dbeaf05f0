// Applies a ScaledModel to the nonzeros of rows, as passes/row_model.h does to dense blocks.
#pragma once

#include "sparse/reader.h"

namespace perpend::internal {

inline std::span<const Index> kept_columns(const ScaledModel& model) {
  return std::span(model.order).first(model.rank());
}

// Computes the residuals of all the targets at once, each in its own lane.
class SparseResiduals {
 public:
  // Without `from_targets` the targets are read as zeros, which gives the negated fitted values.
  explicit SparseResiduals(const ScaledModel& model, bool from_targets = true,
                           bool three_floats = false);

  // What a reader has to read. The weighting and the fingerprint are the caller's to set.
  [[nodiscard]] SparsePlan plan() const { return plan_; }

  // Leaves the residuals in the reader's table.
  void apply(SparseReader& reader) const {
    sparse_kernels().combine(reader.nonzeros(), plan_.width, negated_.data(), three_floats_,
                             reader.table().data());
  }

 private:
  SparsePlan plan_;
  Table negated_;  // The negated coefficients, in two floats.
  bool three_floats_;
};

// Computes the rows z of the OrthonormalBasis. A row costs its nonzeros times the dimension.
class SparseWhitener {
 public:
  // Whether this is accurate enough, and worth its table for so many rows.
  static bool suits(const ScaledModel& model, Index num_rows) {
    return !model.basis.compensated && model.basis.dimension() > 0 &&
           num_rows * (model.basis.correction.rows() > 0 ? 1 : 16) >= model.rank();
  }

  SparseWhitener(const ScaledModel& model, const Execution& execution);

  [[nodiscard]] SparsePlan plan() const { return {.slots = kept_, .shifted = true}; }

  // The whitener that gives z * functions.
  [[nodiscard]] SparseWhitener times(const Matrix& functions, const Execution& execution) const;

  // The whitener that gives `count` entries of z, from `first` on.
  [[nodiscard]] SparseWhitener entries(Index first, Index count) const {
    Table part(padded(count), table_.num_rows());
    part.transposed().topRows(count) = table_.transposed().middleRows(first, count);
    return {kept_, std::move(part)};
  }

  // B, for which z = x B. Its columns past the dimension are zero.
  [[nodiscard]] Matrix matrix() const { return table_.transposed().transpose(); }

  // Writes one row, and zeros after it up to a multiple of kRowMultiple.
  void apply(const SparseReader& reader, Index row, Vector& whitened) const {
    whitened.resize(table_.row_size());
    sparse_kernels().multiply_row(reader.nonzeros(), row, table_.row_size(), table_.data(),
                                  whitened.data());
  }

 private:
  SparseWhitener(std::span<const Index> kept, Table table)
      : kept_(kept), table_(std::move(table)) {}

  std::span<const Index> kept_;
  Table table_;  // A row for each kept column, with its share of z.
};

// Each row's scaled residual for the first target, and its scaled weight. A row of weight 0 has a
// residual of 0.
struct RowResiduals : PassTotals {
  Vector residuals;
  Vector weights;
};

RowResiduals row_residuals(const SparseRows& rows, const ScaledModel& model,
                           const Execution& execution);

}  // namespace perpend::internal
