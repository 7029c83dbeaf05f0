// The size of a sparse Cholesky factor, in time that grows with the matrix and not with the factor.
// Eigen's own analysis takes as long as the fill is large, and cannot be interrupted.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "parallel.h"

namespace perpend::internal {

struct Fill {
  double entries = 0;   // Below the diagonal.
  double products = 0;  // The multiply-adds of the factorization.
};

// `starts` and `neighbours` list both triangles of a symmetric pattern, with or without repeats and
// the diagonal. Step k eliminates the vertex order[k].
Fill count_fill(std::span<const Index> starts, std::span<const std::int32_t> neighbours,
                std::span<const std::int32_t> order, Checkpoint& checkpoint);

// The place of each vertex in an order.
std::vector<std::int32_t> steps_of(std::span<const std::int32_t> order);

}  // namespace perpend::internal
