// The steps that the dense and the sparse HacPass share. A matrix of scores has one to a row.
#pragma once

#include "perpend/matrix.h"

namespace perpend::internal {

// The right factor of HacSums::lagged_products, for the scores from `first` on. The earlier ones
// serve only as lags.
Matrix kernel_sums(const Matrix& scores, Index first, Index lags);

}  // namespace perpend::internal
