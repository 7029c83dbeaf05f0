// Newey and West's sum for scores that have times. HacPass does the same for consecutive rows.
#pragma once

#include <cstdint>
#include <span>

#include "perpend/execution.h"
#include "perpend/matrix.h"

namespace perpend {

// Scores in time order: the i-th is column `order[i]` of a matrix, and its time is `times[i]`.
// Times must rise strictly, from 0 or more.
struct Timeline {
  std::span<const std::int64_t> order;
  std::span<const std::int64_t> times;
};

// M, where M + M' sums the products of scores up to `lags` apart in time, under Bartlett's kernel.
// The work does not depend on the gaps between the times, nor on the number of lags.
Matrix lagged_products(const Eigen::Ref<const Matrix>& scores, Timeline timeline, Index lags,
                       const Execution& execution = {});

}  // namespace perpend
