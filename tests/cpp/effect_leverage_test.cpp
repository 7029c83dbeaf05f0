#include "perpend/effect_leverage.h"

#include "effect_designs.h"

namespace perpend::testing {
namespace {

PERPEND_ON_EVERY_INSTRUCTION_SET(Leverage);

Vector variances_of(const EffectLeverage& leverage, const Data& rows) {
  Vector variances(rows.num_rows);
  effect_variances(leverage, rows, 0, rows.num_rows, variances.data());
  return variances;
}

Vector variances_of(const EffectDesign& design) {
  return variances_of(effect_leverage(design.data()), design.data());
}

// From a QR factorization of the dummies in long double. Rows of weight 0 are new rows.
Vector variances_of_dummies(const EffectDesign& design) {
  using Long = Eigen::Matrix<long double, Eigen::Dynamic, Eigen::Dynamic>;
  const Long dummies = design.dummies().cast<long double>();
  Eigen::ColPivHouseholderQR<Long> qr(design.weights.cast<long double>().cwiseSqrt().asDiagonal() *
                                      dummies);
  const Index rank = qr.setThreshold(1e-12).rank();
  Long rows = (dummies * qr.colsPermutation()).leftCols(rank).transpose();
  qr.matrixR()
      .topLeftCorner(rank, rank)
      .triangularView<Eigen::Upper>()
      .transpose()
      .solveInPlace(rows);
  return rows.colwise().squaredNorm().cast<double>();
}

double relative_error(const Vector& found, const Vector& exact) {
  return (found.array() / exact.array() - 1).abs().maxCoeff<Eigen::PropagateNaN>();
}

TEST(EffectLeverage, IsThatOfTheDummiesOnRandomDesigns) {
  for (int seed = 0; seed < 120; ++seed) {
    const Index rows = 30 + (seed % 37);
    EffectDesign design(rows);
    design.add_random_set(4 + (seed % 7), integers(rows, seed % 2, 2, seed));
    if (seed % 6 > 0) design.add_random_set(8, integers(rows, seed % 5 / 2, 3, seed + 1));
    if (seed % 6 > 2) design.add_set([&](Index /*row*/) { return 2 * design.draw(5); });
    design.spread_weights(static_cast<double>(seed % 4));
    design.weights *= std::pow(10, 2 * (seed - 60));
    EXPECT_LT(relative_error(variances_of(design), variances_of_dummies(design)), 1e-10) << seed;
  }
}

TEST_P(Leverage, ServesRowsThatWereNotFitted) {
  EffectDesign design(600);
  design.add_random_set(70);
  design.add_random_set(53);
  design.weights.tail(50).setZero();
  static const Vector exact = variances_of_dummies(design);
  EXPECT_LT(relative_error(variances_of(design), exact), 1e3 * kRoundoff);
}

TEST(EffectLeverage, IsOneAlongAChainUnderAnyWeights) {
  for (const double orders : {0, 2, 10}) {
    EffectDesign design = chain_design(1500);
    design.spread_weights(orders);
    EXPECT_LT(relative_error(variances_of(design), design.weights.cwiseInverse()), 1e-10) << orders;
  }
}

TEST(EffectLeverage, IsOneAtTheRowThatJoinsTwoClumps) {
  EffectDesign design = clumps_design(200000, 2000, 100);
  for (const double weight : {1.0, 1e-9}) {
    design.weights[0] = weight;
    const Vector leverages = variances_of(design).cwiseProduct(design.weights);
    EXPECT_NEAR(leverages[0], 1, 1e-10);
    EXPECT_NEAR(leverages.sum(), 2099, 2099e-10);
  }
}

TEST(EffectLeverage, LosesNothingToAYearAndItsSquare) {
  Matrix time(200, 2);
  time.col(0) = integers(200, 1, 5);
  const auto design_at = [&](double origin) {
    Matrix years = time.array() + origin;
    years.col(1) = years.col(0).cwiseAbs2();
    EffectDesign design(200);
    design.add_random_set(30);
    design.add_random_set(5, years);
    return design;
  };
  EXPECT_LT(relative_error(variances_of(design_at(20000)), variances_of_dummies(design_at(0))),
            1e-10);
}

TEST(EffectLeverage, IsNaNForAnUnknownOrEmptyLevel) {
  EffectDesign design(40);
  design.add_random_set(6);
  design.add_set([](Index row) { return row % 3 * 20000; });
  const EffectLeverage leverage = effect_leverage(design.data());
  design.codes[0][0] = -1;
  design.codes[0][1] = 6;
  design.codes[1][2] = 1;
  const Vector variances = variances_of(leverage, design.data());
  EXPECT_TRUE(variances.head(3).array().isNaN().all());
  EXPECT_TRUE(variances.tail(37).allFinite());
}

TEST(EffectLeverage, FollowsASelection) {
  EffectDesign design(60);
  design.add_random_set(6, integers(60, 1));
  design.add_random_set(4);
  const Indices selection{50, 7, 31};
  Data rows = design.data();
  const EffectLeverage leverage = effect_leverage(rows);
  const Vector all = variances_of(leverage, rows);
  rows.selection = selection.data();
  rows.num_rows = 3;
  Vector some(2);
  effect_variances(leverage, rows, 1, 2, some.data());
  EXPECT_EQ(some, Eigen::Vector2d(all[7], all[31]));
  EXPECT_THROW(effect_variances(leverage, rows, 2, 2, some.data()), std::invalid_argument);
  rows.effect_sets.pop_back();
  EXPECT_THROW(effect_variances(leverage, rows, 0, 2, some.data()), std::invalid_argument);
}

TEST(EffectLeverage, RefusesTooManyNodes) {
  EXPECT_THROW(effect_leverage(chain_design(kMaxLeverageNodes).data()), std::invalid_argument);
}

TEST(EffectLeverage, RefusesWeightsThatHideARow) {
  EffectDesign design(40);
  design.add_random_set(8);
  design.add_set([&](Index row) { return design.codes[0][row] % 2; });
  design.add_set([&](Index row) { return row == 0 ? 1 : row % 3 / 2; });
  design.add_set([&](Index row) { return row % 3 / 2; });
  design.weights[0] = 1e-20;
  EXPECT_THROW(effect_leverage(design.data()), std::invalid_argument);
}

}  // namespace
}  // namespace perpend::testing
