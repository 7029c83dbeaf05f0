#include <gtest/gtest.h>

#include "effect_designs.h"

namespace perpend::internal {
namespace {

using testing::EffectDesign;

// Three states and two years, with a slope of two values. The last row has a state of its own.
EffectDesign survey() {
  constexpr Index kRows = 6000;
  EffectDesign design(kRows);
  Matrix slope(kRows, 1);
  for (double& value : slope.reshaped()) value = static_cast<double>(design.draw(2));
  design.add_set([&](Index row) { return row + 1 < kRows ? design.draw(3) : 3; }, slope);
  design.add_random_set(2);
  return design;
}

TEST(LikeRows, BecomeOneCellWithTheirJointWeight) {
  EffectDesign design = survey();
  design.spread_weights(2);
  design.weights.head(100).setZero();
  const Cells cells = read_cells(design.data(), nullptr, {});
  ASSERT_EQ(cells.count, 13);
  for (Index cell = 0; cell < cells.count; ++cell) {
    double expected = 0;
    for (Index row = 0; row < design.weights.size(); ++row) {
      const bool inside = design.codes[0][row] == cells.sets[0].codes[cell] &&
                          design.codes[1][row] == cells.sets[1].codes[cell] &&
                          design.slopes[0](row, 0) == cells.sets[0].slopes[0][cell];
      expected += inside ? design.weights[row] : 0;
    }
    const double scale = cells.root_weight_scale * cells.root_weight_scale;
    EXPECT_NEAR(cells.weight(cell), scale * expected, 1e-13 * scale * expected);
    EXPECT_EQ(cells.repeated[cell] != 0, cells.sets[0].codes[cell] != 3);
  }
}

TEST(LikeRows, StayApartIfTheirSlopesDiffer) {
  EffectDesign design = survey();
  design.slopes[0].col(0).setLinSpaced(0, 1);
  EXPECT_EQ(read_cells(design.data(), nullptr, {}).count, design.weights.size());
}

}  // namespace
}  // namespace perpend::internal
