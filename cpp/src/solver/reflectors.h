// A batch of Householder reflections, held as I - V Y' so that the kernels can apply them all at
// once (Bischof and Van Loan, "The WY representation for products of Householder matrices", 1987).
#pragma once

#include "perpend/execution.h"
#include "perpend/matrix.h"

namespace perpend::internal {

class Reflectors {
 public:
  Reflectors(Index rows, Index capacity);

  [[nodiscard]] Index count() const { return count_; }

  // Adds the one that zeroes a reflected column below entry count(), and applies it to that column.
  void add(Eigen::Ref<Vector> column);

  void reflect(Eigen::Ref<Vector> column);
  void reflect(Eigen::Ref<Matrix> columns, const Execution& execution) const;

 private:
  Index rows_;
  Index count_ = 0;
  Matrix vectors_;   // V
  Matrix partners_;  // Y
  Vector amounts_;
};

}  // namespace perpend::internal
