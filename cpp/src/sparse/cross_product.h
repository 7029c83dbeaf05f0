// Products of dense matrices on the kernels, since Eigen is compiled for the baseline alone.
#pragma once

#include "perpend/execution.h"
#include "perpend/matrix.h"

namespace perpend::internal {

// result += left' * right.
void add_cross_product(const Eigen::Ref<const Matrix>& left, const Eigen::Ref<const Matrix>& right,
                       Eigen::Ref<Matrix> result);

// left' * right, on threads.
Matrix cross_product(const Eigen::Ref<const Matrix>& left, const Eigen::Ref<const Matrix>& right,
                     const Execution& execution);

}  // namespace perpend::internal
