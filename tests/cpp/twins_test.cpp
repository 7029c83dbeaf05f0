#include "effects/twins.h"

#include <gtest/gtest.h>

#include "effect_designs.h"

namespace perpend::internal {
namespace {

using testing::EffectDesign;

constexpr Index kPeriods = 5;
constexpr Index kUnits = 600;

// Units of `kinds` kinds, each with its own path through 7 firms. Both sets may have a trend.
EffectDesign panel_of(Index kinds, bool trends) {
  EffectDesign design(kUnits * kPeriods);
  Matrix trend(design.weights.size(), trends ? 1 : 0);
  for (Index row = 0; row < trend.rows(); ++row) {
    trend.row(row).setConstant(static_cast<double>(row % kPeriods));
  }
  Indices paths(kinds * kPeriods);
  for (Index& firm : paths) firm = design.draw(7);
  design.add_set([](Index row) { return row / kPeriods; }, trend);
  design.add_set([&](Index row) { return paths[row % size_of(paths)]; }, trend);
  design.add_set([](Index row) { return row % kPeriods; });
  return design;
}

std::optional<DistinctLevels> merged(const EffectDesign& design) {
  Cells cells = read_cells(design.data(), nullptr, {});
  const std::vector<LevelBlocks> blocks = whiten_levels(cells, {});
  return merge_twins(cells, blocks[cells.largest], {});
}

void expect_same_schur(const EffectDesign& design, Index kinds) {
  const std::optional<DistinctLevels> distinct = merged(design);
  if (!distinct) FAIL() << "no levels were merged";
  EXPECT_EQ(distinct->cells.count, kinds * kPeriods);
  const Elimination whole = design.elimination();
  const NodeTable identity = NodeTable::Identity(whole.num_remaining(), whole.num_remaining());
  const NodeTable expected = testing::times_schur(whole, identity);
  const NodeTable found =
      testing::times_schur(eliminate(distinct->cells, distinct->largest, {}), identity);
  EXPECT_LT((found - expected).norm(), 1e-13 * expected.norm());
}

TEST(Twins, LeaveTheSchurComplementAsItWas) {
  expect_same_schur(panel_of(11, false), 11);
  expect_same_schur(panel_of(11, true), 11);
}

TEST(Twins, HaveTheSameWeightsAndSlopes) {
  EffectDesign design = panel_of(11, true);
  design.weights[(300 * kPeriods) + 2] = 3;
  design.slopes[0]((400 * kPeriods) + 1, 0) = 9;
  design.slopes[1]((500 * kPeriods) + 4, 0) = 9;
  expect_same_schur(design, 14);
}

TEST(Twins, KeepTheirWeightsWhenSortedForALargeSet) {
  constexpr Index kKinds = 20'000;
  EffectDesign design(4 * kKinds);
  // Neighbouring units are twins, and every third code of the units is absent.
  design.add_set([](Index row) { return (row / 2) + (row / 4); });
  design.add_set([](Index row) { return ((7919 * (row / 4)) + (row % 2)) % kKinds; });
  const std::optional<DistinctLevels> distinct = merged(design);
  if (!distinct) FAIL() << "no levels were merged";
  EXPECT_EQ(distinct->cells.count, 2 * kKinds);
  EXPECT_EQ(distinct->cells.sets[1].codes[2], 1);
  const NodeTable table = NodeTable::Random(kKinds, 1);
  const NodeTable expected = testing::times_schur(design.elimination(), table);
  const NodeTable found =
      testing::times_schur(eliminate(distinct->cells, distinct->largest, {}), table);
  EXPECT_LT((found - expected).norm(), 1e-13 * expected.norm());
}

TEST(Twins, AreNotMergedIfFew) { EXPECT_FALSE(merged(panel_of(kUnits, false))); }

}  // namespace
}  // namespace perpend::internal
