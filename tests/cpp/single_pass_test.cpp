#include "solver/single_pass.h"

#include <cmath>
#include <limits>

#include "fixtures.h"
#include "kernels/kernels.h"
#include "perpend/evaluate.h"
#include "sums/three_float.h"

namespace perpend::testing {
namespace {

using namespace internal;  // NOLINT(google-build-using-namespace)

PERPEND_ON_EVERY_INSTRUCTION_SET(OnePass);

// The greatest error of the sums in two floats, as a share of its bound.
double share_of_bound(const Data& data, const Vector& shift) {
  const Index columns = data.shape.num_columns();
  const auto gram = two_float_gram(data, {Vector::Ones(columns), shift}, {});
  if (!gram) return std::numeric_limits<double>::infinity();
  EXPECT_EQ(gram->fingerprint, fingerprint(data));
  ThreeFloatMatrix found = gram->sums.weighted.products;
  ThreeFloatMatrix truth = long_sums(data).weighted.products;
  add_first_column(-shift, found);
  add_first_column(-shift, truth);
  double worst = 0;
  for (Index j = 0; j < columns; ++j) {
    for (Index i = 0; i <= j; ++i) {
      const double error = (entry(found, i, j) + scaled(entry(truth, i, j), -1)).high;
      worst = std::max(worst, std::abs(error) / std::sqrt(truth.high(i, i) * truth.high(j, j)));
    }
  }
  return worst / kTwoFloatGramError;
}

TEST_P(OnePass, SumsKeepTheirBound) {
  for (const Index columns : {1, 2, 3, 4, 5, 8, 11}) {
    for (const Index distinct : {2, 8, 603}) {
      // Rows that repeat repeat their rounding errors, and a shift of 3 rounds the smaller values.
      Matrix values = (integers(distinct, columns + 1, 1000) / 997).replicate(1206 / distinct, 1);
      values.col(0).array() += 1e6;
      if (distinct > 8) values(77, columns) = 1e9;
      Vector shift = Vector::Constant(columns + 2, 3);
      shift.head(2) << 0, 1e6;
      Data data = view(values.leftCols(columns), values.rightCols(1), true);
      EXPECT_LT(share_of_bound(data, shift), 1);
      Matrix weights = integers(values.rows(), 1, 9).cwiseAbs() / 7;
      data.weights = column_of(weights, 0);
      EXPECT_LT(share_of_bound(data, shift), 1);
    }
  }
}

TEST_P(OnePass, UnusableValuesGiveNoSums) {
  Matrix values = integers(100, 3);
  Matrix weights = Matrix::Ones(100, 1);
  Data data = view(values.leftCols(2), values.rightCols(1));
  data.weights = column_of(weights, 0);
  const auto has_sums = [&] {
    return two_float_gram(data, unscaled_model(3).scaling, {}).has_value();
  };
  EXPECT_TRUE(has_sums());
  for (const double bad : {std::nan(""), std::numeric_limits<double>::infinity(), -1e300}) {
    for (double* const cell : {&values(99, 2), &weights(50, 0)}) {
      const double good = std::exchange(*cell, bad);
      EXPECT_FALSE(has_sums());
      *cell = good;
    }
  }
}

TEST_P(OnePass, IsChosenForIllConditionedColumnsAndIsExact) {
  Matrix half = integers(1000, 20);
  const Execution execution;
  for (const double common : {0.0, 1e3, 1e6}) {
    Matrix mixed = half;
    mixed.rightCols(19).colwise() += common * half.col(0);
    const Planted problem(mixed, 2, true);
    const Matrix design = problem.design.replicate(20, 1);
    const Matrix responses = problem.responses.replicate(20, 1);
    const Data data = view(design, responses, true);
    EXPECT_EQ(SinglePass::if_faster(data, {}, execution) != nullptr, common > 0 && kernels().fused);
    const Solution solution = solve(data);
    EXPECT_TRUE(solution.accurate);
    EXPECT_EQ(solution.coef, problem.coef);
    EXPECT_EQ(solution.fingerprint, fingerprint(data));
  }
}

}  // namespace
}  // namespace perpend::testing
