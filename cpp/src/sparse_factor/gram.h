// The sparse Gram matrix X'WX: its pattern, an order with little fill, and its values.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "sparse_factor/fill.h"
#include "sparse_factor/scaled_rows.h"

namespace perpend::internal {

// The upper triangle by columns, with rows and columns in the order of elimination. Each column
// ends with its diagonal entry.
struct OrderedGram {
  std::vector<std::int32_t> order;
  std::vector<std::int32_t> starts;
  std::vector<std::int32_t> rows;
  TwoFloatList values;
  Fill fill;

  // The cost of a factor whose numbers have so many floats.
  [[nodiscard]] SparseCost cost(int floats) const;
};

inline bool fits(const SparseCost& needed, const SparseCost& budget) {
  return needed.bytes <= budget.bytes && needed.products <= budget.products;
}

// Gives nothing as soon as it is clear that the factor would not fit in the budget. `needed` is
// what had been counted by then.
std::optional<OrderedGram> ordered_gram(const ScaledRows& scaled, const SparseCost& budget,
                                        SparseCost& needed, Checkpoint& checkpoint);

}  // namespace perpend::internal
