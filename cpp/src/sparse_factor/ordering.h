// An order of elimination with little fill.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "parallel.h"

namespace perpend::internal {

// Eigen's approximate minimum degree, which puts dense columns last. `starts` and `neighbours` list
// both triangles of a symmetric pattern, without repeats or the diagonal.
std::vector<std::int32_t> minimum_degree_order(std::span<const Index> starts,
                                               std::span<const std::int32_t> neighbours,
                                               Checkpoint& checkpoint);

}  // namespace perpend::internal
