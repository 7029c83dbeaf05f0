#include "sparse_factor/gram.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "sparse_factor/ordering.h"

namespace perpend::internal {
namespace {

using Order = std::vector<std::int32_t>;

// For each entry of the Gram matrix's triangle: its pattern, its values, and Eigen's copies.
constexpr double kGramBytes = 96;
// A multiply-add in two floats takes as long as this many in one.
constexpr double kTwoFloatProducts = 8;

SparseCost cost_of(double gram_entries, const Fill& fill, int floats) {
  // Eigen's factor has 32-bit indices.
  const bool indexed = gram_entries + fill.entries < std::numeric_limits<std::int32_t>::max();
  return {(kGramBytes * gram_entries) + ((4 + (8 * floats)) * fill.entries),
          indexed ? fill.products * (floats == 1 ? 1 : kTwoFloatProducts)
                  : std::numeric_limits<double>::infinity()};
}

// A row of k entries makes a full k × k block of the Gram matrix, in any order.
SparseCost cost_of_rows(const Compressed& rows) {
  double longest = 0;
  double products = 0;
  for (Index row = 0; row < rows.size(); ++row) {
    const auto length = static_cast<double>(rows.starts[row + 1] - rows.starts[row]);
    longest = std::max(longest, length);
    products += length * length;
  }
  const double entries = longest * (longest - 1) / 2;
  return cost_of(entries, {entries, std::max(products, entries * (longest - 2) / 3)}, 1);
}

// Calls visit(row, a, other, b) for each pair of entries a and b of a row, with a in `column`.
template <class Visit>
void for_pairs(Index column, const Compressed& columns, const Compressed& rows,
               Checkpoint& checkpoint, const Visit& visit) {
  for (Index i = columns.starts[column]; i < columns.starts[column + 1]; ++i) {
    if (i % 1024 == 0) checkpoint.check();
    const std::int32_t row = columns.places[i];
    for (Index k = rows.starts[row]; k < rows.starts[row + 1]; ++k) {
      visit(row, columns.values[i], rows.places[k], rows.values[k]);
    }
  }
}

void add_values(const ScaledRows& scaled, const Compressed& columns, OrderedGram& gram,
                Checkpoint& checkpoint) {
  const Order steps = steps_of(gram.order);
  Order last_seen(steps.size(), -1);
  TwoFloatList sums(steps.size());
  gram.starts.push_back(0);
  for (std::int32_t step = 0; step < size_of(steps); ++step) {
    gram.rows.push_back(step);
    last_seen[step] = step;
    for_pairs(gram.order[step], columns, scaled.rows, checkpoint,
              [&](std::int32_t row, double a, std::int32_t column, double b) {
                const std::int32_t other = steps[column];
                if (other > step) return;
                if (std::exchange(last_seen[other], step) != step) gram.rows.push_back(other);
                sums[other] = sums[other] + (TwoFloat{a} * b * scaled.weights[row]);
              });
    const auto rows = std::span(gram.rows).subspan(gram.starts.back());
    std::ranges::sort(rows);
    for (const std::int32_t other : rows) gram.values.push_back(std::exchange(sums[other], {}));
    gram.starts.push_back(static_cast<std::int32_t>(gram.rows.size()));
  }
}

}  // namespace

SparseCost OrderedGram::cost(int floats) const {
  return cost_of(static_cast<double>(rows.size()), fill, floats);
}

std::optional<OrderedGram> ordered_gram(const ScaledRows& scaled, const SparseCost& budget,
                                        SparseCost& needed, Checkpoint& checkpoint) {
  needed = cost_of_rows(scaled.rows);
  if (!fits(needed, budget)) return std::nullopt;

  const Index size = scaled.num_columns();
  const Compressed columns = scaled.rows.transposed(size);
  Compressed pattern;
  Order last_seen(size, -1);
  double below = 0;
  for (std::int32_t column = 0; column < size; ++column) {
    last_seen[column] = column;
    for_pairs(column, columns, scaled.rows, checkpoint,
              [&](std::int32_t /*row*/, double /*a*/, std::int32_t other, double /*b*/) {
                if (std::exchange(last_seen[other], column) != column)
                  pattern.places.push_back(other);
              });
    pattern.starts.push_back(size_of(pattern.places));
    // The cheapest factor has no fill, and columns of equal height.
    below = static_cast<double>(size_of(pattern.places)) / 2;
    needed = cost_of(below, {below, below * below / static_cast<double>(2 * size)}, 1);
    if (!fits(needed, budget)) return std::nullopt;
  }

  OrderedGram gram{.order = minimum_degree_order(pattern.starts, pattern.places, checkpoint)};
  gram.fill = count_fill(pattern.starts, pattern.places, gram.order, checkpoint);
  needed = cost_of(below + static_cast<double>(size), gram.fill, 1);
  if (!fits(needed, budget)) return std::nullopt;
  add_values(scaled, columns, gram, checkpoint);
  return gram;
}

}  // namespace perpend::internal
