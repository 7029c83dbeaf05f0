#include "sparse_factor/islands.h"

#include <cmath>

#include "effects/forest.h"
#include "sums/three_float.h"

namespace perpend::internal {
namespace {

// Joins the columns of each row. The result says, at each root, whether a row's sum fixes its set.
std::vector<bool> connect(const SparseProblem& problem, Forest& forest, Checkpoint& checkpoint) {
  const Index size = problem.num_columns;
  std::vector<bool> fixed(size);
  for (Index row = 0; row < problem.num_rows(); ++row) {
    if (row % 4096 == 0) checkpoint.check();
    if (problem.weights[row] == 0) continue;
    ThreeFloat sum;
    Index last = -1;
    for (Index k = problem.starts[row]; k < problem.starts[row + 1]; ++k) {
      if (problem.values[k] == 0) continue;
      if (last >= 0) forest.unite(last, problem.columns[k]);
      last = problem.columns[k];
      sum = sum + ThreeFloat{problem.values[k]};
    }
    if (sum.high != 0) fixed[last] = true;
  }
  for (Index j = 0; j < size; ++j) {
    if (fixed[j]) fixed[forest.root(j)] = true;
  }
  return fixed;
}

}  // namespace

Islands::Islands(const SparseProblem& problem, const ScaledRows& scaled, Checkpoint& checkpoint)
    : exponents_(scaled.column_exponents), anchor_of_(problem.num_columns, -1) {
  const auto size = static_cast<std::int32_t>(problem.num_columns);
  Forest forest(size);
  const std::vector<bool> fixed = connect(problem, forest, checkpoint);
  // The heaviest column holds the others best. The root of each island keeps the choice.
  for (std::int32_t j = 0; j < size; ++j) {
    const std::int32_t root = forest.root(j);
    if (fixed[root]) continue;
    std::int32_t& anchor = anchor_of_[root];
    if (anchor < 0 || exponents_[j] > exponents_[anchor]) anchor = j;
    any_joined_ = any_joined_ || root != j;
  }
  for (std::int32_t j = 0; j < size; ++j) anchor_of_[j] = anchor_of_[forest.root(j)];
}

Omitted Islands::anchors() const {
  Omitted anchors(anchor_of_.size());
  for (Index j = 0; j < size_of(anchors); ++j) anchors[j] = anchor_of_[j] == j;
  return anchors;
}

void Islands::centre(Refined& refined) const {
  if (!any_joined_) return;
  struct Total {
    ThreeFloat sum;  // In the anchor's units.
    double error = 0;
    double count = 0;
  };
  std::vector<Total> totals(anchor_of_.size());
  const auto for_members = [&](const auto& visit) {
    for (Index j = 0; j < size_of(totals); ++j) {
      const std::int32_t anchor = anchor_of_[j];
      if (anchor >= 0) visit(j, totals[anchor], exponents_[anchor] - exponents_[j]);
    }
  };
  for_members([&](Index j, Total& total, int exponent) {
    const TwoFloat value = times_power_of_two(refined.coef[j], exponent);
    total.sum = total.sum + ThreeFloat{value.high, value.low};
    total.error += std::ldexp(refined.errors[j], exponent);
    ++total.count;
  });
  for_members([&](Index j, const Total& total, int exponent) {
    const TwoFloat mean = TwoFloat{total.sum.high, total.sum.middle} / total.count;
    refined.coef[j] = refined.coef[j] - times_power_of_two(mean, -exponent);
    refined.errors[j] += std::ldexp(total.error / total.count, -exponent);
  });
}

}  // namespace perpend::internal
