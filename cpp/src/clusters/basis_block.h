// One cluster's rows Z_g of the basis. They are dense, unless the design is sparse and they are
// *tall*: more than the columns. Tall rows stay a product, and work on them goes through Z_g'Z_g.
#pragma once

#include <span>

#include "parallel.h"
#include "perpend/cluster_leverage.h"

namespace perpend::internal {

// left' * right, if that is known to be symmetric.
Matrix symmetric_product(const Eigen::Ref<const Matrix>& left,
                         const Eigen::Ref<const Matrix>& right, Checkpoint& checkpoint);

class BasisBlock {
 public:
  BasisBlock(const ClusteredBasis& rows, Checkpoint& checkpoint);

  void load(std::span<const Index> members);

  [[nodiscard]] bool is_tall() const { return is_tall_; }
  // Z_g, unless it is tall.
  [[nodiscard]] const Matrix& dense() const { return dense_; }

  // Z_g'Z_g if the rows are tall, and otherwise Z_g Z_g'. They have the same nonzero eigenvalues.
  [[nodiscard]] Matrix gram() const;
  // Z_g Z_g' x.
  void multiply_by_hat(const Eigen::Ref<const Vector>& x, Vector& result) const;
  // Z_g M Z_g' x for a symmetric M, if the rows are tall.
  [[nodiscard]] Matrix through(const Matrix& middle, const Matrix& x) const;

 private:
  const ClusteredBasis& rows_;
  Checkpoint& checkpoint_;
  Execution one_thread_;
  Matrix transposed_;  // That of ClusteredBasis::basis, if the design is sparse.
  SparseDesign design_;
  Matrix dense_;
  bool is_tall_ = false;
};

}  // namespace perpend::internal
