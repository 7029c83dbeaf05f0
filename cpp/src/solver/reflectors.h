// A batch of Householder reflections in WY form: their product is held as I - V Y', so that the
// kernels can apply them all at once.
#pragma once

#include "perpend/execution.h"
#include "perpend/matrix.h"

namespace perpend::internal {

class Reflectors {
 public:
  Reflectors(Index rows, Index capacity);

  [[nodiscard]] Index count() const { return count_; }

  // Adds the reflection that zeroes `column` below entry count(), and applies it to `column`. The
  // earlier reflections must already have been applied to it.
  void add(Eigen::Ref<Vector> column);

  // These apply every reflection in the batch.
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
