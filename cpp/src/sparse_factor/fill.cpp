// Column counts by the method of Gilbert, Ng and Peyton (SIAM J. Matrix Anal. Appl. 15, 1994).
//
// Row i of the factor is a subtree of the elimination tree, with root i. Put +1 on each of the
// row's entries in the matrix, -1 where two that are consecutive in postorder meet, and -1 above
// the root. The sum over the descendants of j is then 1 if the subtree holds j, and otherwise 0.
#include "sparse_factor/fill.h"

#include <numeric>
#include <utility>

namespace perpend::internal {
namespace {

using Steps = std::vector<std::int32_t>;

// The pattern, with vertices named by their steps.
struct OrderedPattern {
  std::span<const Index> starts;
  std::span<const std::int32_t> neighbours;
  std::span<const std::int32_t> order;
  Steps steps;

  template <class Visit>
  void for_neighbours(std::int32_t step, const Visit& visit) const {
    for (Index k = starts[order[step]]; k < starts[order[step] + 1]; ++k)
      visit(steps[neighbours[k]]);
  }
};

// The parent of each step. The parent of every root is one more node, numbered last.
Steps elimination_tree(const OrderedPattern& pattern, Checkpoint& checkpoint) {
  const auto size = static_cast<std::int32_t>(pattern.order.size());
  Steps parents(size, size);
  Steps ancestors(size, size);
  for (std::int32_t step = 0; step < size; ++step) {
    if (step % 1024 == 0) checkpoint.check();
    pattern.for_neighbours(step, [&](std::int32_t node) {
      while (node < step) {
        const std::int32_t next = std::exchange(ancestors[node], step);
        if (next == size) parents[node] = step;
        node = next;
      }
    });
  }
  return parents;
}

// Each subtree takes a run of places, with its root in the last.
Steps postorder_of(const Steps& parents) {
  const auto size = static_cast<std::int32_t>(parents.size());
  Steps sizes(parents.size() + 1, 1);
  for (std::int32_t node = 0; node < size; ++node) sizes[parents[node]] += sizes[node];
  Steps next_free(parents.size() + 1);
  Steps postorder(size);
  for (std::int32_t node = size - 1; node >= 0; --node) {
    next_free[node] = next_free[parents[node]];
    next_free[parents[node]] += sizes[node];
    postorder[next_free[node] + sizes[node] - 1] = node;
  }
  return postorder;
}

// The lowest ancestor that the postorder has yet to leave. The search halves the path.
std::int32_t open_ancestor(std::int32_t node, Steps& links) {
  while (links[node] != node) {
    links[node] = links[links[node]];
    node = links[node];
  }
  return node;
}

}  // namespace

Steps steps_of(std::span<const std::int32_t> order) {
  Steps steps(order.size());
  for (std::int32_t step = 0; step < std::ssize(order); ++step) steps[order[step]] = step;
  return steps;
}

Fill count_fill(std::span<const Index> starts, std::span<const std::int32_t> neighbours,
                std::span<const std::int32_t> order, Checkpoint& checkpoint) {
  const OrderedPattern pattern{starts, neighbours, order, steps_of(order)};
  const Steps parents = elimination_tree(pattern, checkpoint);
  std::vector<Index> counts(order.size() + 1);
  Steps latest(order.size(), -1);
  Steps links(order.size() + 1);
  std::iota(links.begin(), links.end(), 0);
  Fill fill;
  for (const std::int32_t column : postorder_of(parents)) {
    if (column % 1024 == 0) checkpoint.check();
    const auto enter = [&](std::int32_t row) {
      ++counts[column];
      if (latest[row] >= 0) --counts[open_ancestor(latest[row], links)];
      latest[row] = column;
    };
    enter(column);
    pattern.for_neighbours(column, [&](std::int32_t row) {
      if (row > column) enter(row);
    });
    const Index below = counts[column] - 1;
    counts[parents[column]] += below;
    links[column] = parents[column];
    const auto height = static_cast<double>(below);
    fill.entries += height;
    fill.products += height * height / 2;
  }
  return fill;
}

}  // namespace perpend::internal
