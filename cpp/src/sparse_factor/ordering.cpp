#include "sparse_factor/ordering.h"

#include <Eigen/OrderingMethods>
#include <Eigen/SparseCore>
#include <algorithm>
#include <chrono>
#include <future>
#include <memory>
#include <system_error>
#include <thread>

namespace perpend::internal {
namespace {

using Order = std::vector<std::int32_t>;
using Pattern = Eigen::SparseMatrix<char, Eigen::ColMajor, Index>;

// A pattern of this many entries is ordered in a moment.
constexpr Index kQuickEntries = 50'000;

// Each column gains its diagonal entry, without which Eigen takes it for a dense one.
Pattern pattern_matrix(std::span<const Index> starts, std::span<const std::int32_t> neighbours) {
  const Index size = std::ssize(starts) - 1;
  Pattern matrix(size, size);
  matrix.resizeNonZeros(size + std::ssize(neighbours));
  Index* next = matrix.innerIndexPtr();
  for (Index column = 0; column < size; ++column) {
    *next++ = column;
    next = std::copy(neighbours.begin() + starts[column], neighbours.begin() + starts[column + 1],
                     next);
    matrix.outerIndexPtr()[column + 1] = next - matrix.innerIndexPtr();
  }
  std::fill_n(matrix.valuePtr(), matrix.nonZeros(), 1);
  return matrix;
}

}  // namespace

// Eigen cannot be interrupted, so a long ordering runs on a thread that owns its input. After
// Ctrl-C that thread ends by itself.
Order minimum_degree_order(std::span<const Index> starts, std::span<const std::int32_t> neighbours,
                           Checkpoint& checkpoint) {
  const auto task =
      std::make_shared<std::packaged_task<Order()>>([matrix = pattern_matrix(starts, neighbours)] {
        Eigen::AMDOrdering<Index>::PermutationType permutation;
        Eigen::AMDOrdering<Index>()(matrix.selfadjointView<Eigen::Lower>(), permutation);
        return Order(permutation.indices().begin(), permutation.indices().end());
      });
  std::future<Order> order = task->get_future();
  const auto run = [task] { (*task)(); };
  if (std::ssize(starts) + std::ssize(neighbours) <= kQuickEntries) {
    run();
  } else {
    try {
      std::thread(run).detach();
    } catch (const std::system_error&) {
      run();
    }
  }
  while (order.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready)
    checkpoint.check();
  return order.get();
}

}  // namespace perpend::internal
