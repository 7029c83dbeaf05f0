#include "effects/dense_schur.h"

#include "effect_designs.h"

namespace perpend::testing {
namespace {

using internal::DenseSchur;

PERPEND_ON_EVERY_INSTRUCTION_SET(DenseFactor);

DenseSchur factor_of(const EffectDesign& design, int threads = 1) {
  return {design.elimination(), design.widths, {.threads = threads}};
}

// The remaining nodes whose dummies lie in the span of those before them, by Gram and Schmidt.
Indices redundant_dummies(const EffectDesign& design) {
  Matrix basis = design.dummies();
  Indices redundant;
  for (Index j = 0; j < basis.cols(); ++j) {
    Vector column = basis.col(j).normalized();
    for (int pass = 0; pass < 2; ++pass) {
      column -= basis.leftCols(j) * (basis.leftCols(j).transpose() * column);
    }
    const bool is_new = column.norm() > 1e-9;
    basis.col(j) = column * (is_new ? 1 / column.norm() : 0);
    if (!is_new && j >= design.offsets[1]) redundant.push_back(j - design.offsets[1]);
  }
  return redundant;
}

TEST(DenseSchur, FindsTheRedundantDummiesOfRandomDesigns) {
  for (int seed = 0; seed < 40; ++seed) {
    EffectDesign design(30 + (2 * seed));
    design.add_random_set(20, integers(design.weights.size(), seed % 2, 2, seed));
    design.add_random_set(6, integers(design.weights.size(), seed % 3, 1, seed + 1));
    design.add_random_set(1 + (seed % 13));
    EXPECT_EQ(factor_of(design).redundant(), redundant_dummies(design)) << seed;
  }
}

TEST(DenseSchur, FindsTheTrendOfAgePeriodAndCohort) {
  EffectDesign design(Index{40} * 30);
  design.add_set([](Index row) { return (row / 30) + (row % 30); });
  design.add_set([](Index row) { return row / 30; });
  design.add_set([](Index row) { return row % 30; });
  EXPECT_EQ(factor_of(design).redundant(), (Indices{39, 68, 69}));
}

TEST(DenseSchur, FindsATrendInAnyUnits) {
  for (const double unit : {0x1p-200, 1.0, 0.1, 0x1p200}) {
    EffectDesign design(Index{50} * 9);
    const Matrix time = Vector::LinSpaced(9, 1, 9).replicate(50, 1) * unit;
    design.add_set([](Index row) { return row / 9; }, time);
    design.add_set([](Index row) { return row % 9; });
    design.add_set([](Index row) { return row / 9 % 2; }, time);
    EXPECT_EQ(factor_of(design).redundant(), (Indices{7, 8, 9, 10, 11, 12})) << unit;
  }
}

TEST(DenseSchur, FindsATrendAmongCellsOfManyRows) {
  constexpr Index kRows = 1000000;
  const Matrix time = Vector::NullaryExpr(kRows, [](Index row) {
    return 1990 + (0.1 * static_cast<double>(row / 30 % 3));
  });  // NOLINT(bugprone-integer-division)
  EffectDesign design(kRows);
  design.add_set([](Index row) { return row % 30; });
  design.add_set([](Index row) { return row / 30 % 3; });
  design.add_set([](Index row) { return row / 90 % 2; }, time);
  EXPECT_EQ(factor_of(design).redundant(), (Indices{2, 5, 6}));
}

TEST(DenseSchur, KeepsTheRankOfAChainUnderAnyWeights) {
  EffectDesign design = chain_design(150);
  design.spread_weights(40);
  EXPECT_EQ(factor_of(design).redundant(), Indices{150});
}

TEST(DenseSchur, KeepsTheRankOfALongChainBehindAnotherSet) {
  EffectDesign design(Index{1500} * 12);
  design.add_set([](Index row) { return row / 12; });
  design.add_set([](Index row) { return row % 2; });
  design.add_set([](Index row) { return std::min<Index>((row + 6) / 12, 1400); });
  EXPECT_EQ(factor_of(design).redundant(), (Indices{1, 1402}));
}

TEST(DenseSchur, SeesTheOneRowThatJoinsTwoClumps) {
  EffectDesign design(200000);
  const EffectDesign clumps = clumps_design(200000, 2000, 100);
  design.add_set([&](Index row) { return clumps.codes[0][row]; });
  design.add_random_set(3);
  design.add_set([&](Index row) { return clumps.codes[1][row]; });
  EXPECT_EQ(factor_of(design).redundant(), (Indices{2, 102}));
}

TEST(DenseSchur, KeepsTheRedundantNodesThatItIsGiven) {
  EffectDesign design = clumps_design(400, 40, 10);
  design.add_random_set(4, integers(400, 1));
  const Indices redundant = factor_of(design).redundant();
  design.spread_weights(30);
  const DenseSchur weighted(design.elimination(), design.widths, {}, &redundant);
  EXPECT_EQ(weighted.redundant(), redundant);
  EXPECT_TRUE(weighted.inverse_factor({}).allFinite());
}

TEST_P(DenseFactor, SolvesAndGivesNullVectors) {
  EffectDesign design(700);
  design.add_random_set(120);
  design.add_random_set(70);
  design.add_random_set(21, integers(700, 1));
  design.spread_weights(2);
  const internal::Elimination elimination = design.elimination();
  const DenseSchur factor = factor_of(design);
  ASSERT_EQ(factor.redundant(), (Indices{69, 110}));
  EXPECT_EQ(factor.inverse_factor({}), factor_of(design, 3).inverse_factor({}));

  const NodeTable sums = times_schur(elimination, integers(112, 4));
  NodeTable solution = sums;
  factor.solve(solution);
  EXPECT_LT(largest(times_schur(elimination, solution) - sums), 1e3 * kRoundoff * largest(sums));

  Matrix constants = Matrix::Zero(112, 2);
  constants.col(0).head(70).setOnes();
  constants.col(1).tail(42) = Vector::Unit(2, 0).replicate(21, 1);
  EXPECT_LT(largest(factor.null_vectors(Matrix::Identity(2, 2)) - constants), 1e4 * kRoundoff);
}

}  // namespace
}  // namespace perpend::testing
