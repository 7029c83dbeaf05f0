#include "perpend/long_sums.h"

#include <cmath>

#include "fixtures.h"
#include "perpend/solve.h"

namespace perpend::testing {
namespace {

PERPEND_ON_EVERY_INSTRUCTION_SET(Sums);

Solution solve_sums(const LongSums& sums, const Options& options = {}) {
  const Execution execution;
  return solve(source_of(sums, execution), options, execution);
}

TEST_P(Sums, KeepWhatTwoFloatsWouldLose) {
  const Matrix values{{1}, {0x1p-35}, {0x1p-70}};
  const ThreeFloatMatrix products = long_sums(view(values, values)).weighted.products;
  EXPECT_EQ(products.high(0, 1), 1);
  EXPECT_EQ(products.middle(0, 1), 0x1p-70);
  EXPECT_EQ(products.low(0, 1), 0x1p-140);
}

TEST_P(Sums, OfChunksGiveTheExactSolutionByEveryMethod) {
  Matrix half = integers(200, 3);
  half.col(0).array() += 1.8e9;
  half.col(2) += 1e9 * half.col(1);
  const Planted problem(half, 2, true);
  const auto chunk = [&](Index first, Index count) {
    return long_sums(view(problem.design.middleRows(first, count),
                          problem.responses.middleRows(first, count), true));
  };
  const LongSums whole =
      merge(merge(chunk(0, 0), chunk(0, 1)), merge(chunk(1, 49), chunk(50, 350)));
  for (const Method method : {Method::cholesky, Method::qr, Method::svd}) {
    const Solution solution = solve_sums(whole, {.method = method});
    EXPECT_TRUE(solution.accurate);
    EXPECT_LE(largest(solution.coef - problem.coef), 32 * kRoundoff);
    EXPECT_NEAR(solution.residual_norm[1], problem.residuals.col(1).norm(), 1e-10);
  }
}

TEST_P(Sums, ReorderedGiveTheCoefficientsInTheNewOrder) {
  const Planted problem(integers(30, 3), 1, true);
  const LongSums sums = long_sums(view(problem.design, problem.responses, true));
  const Indices order = {0, 3, 1, 2};
  EXPECT_EQ(solve_sums(reordered(sums, order)).coef, Matrix(problem.coef(order, Indices{0})));
  for (const Indices& wrong : {Indices{0, 1, 1, 3}, Indices{1, 0, 2, 3}, Indices{0, 1}}) {
    EXPECT_THROW(reordered(sums, wrong), std::invalid_argument);
  }
}

TEST_P(Sums, RefuseWhatTheyCannotAnswer) {
  Matrix values = integers(20, 3);
  const LongSums sums = long_sums(view(values.leftCols(2), values.rightCols(1)));
  const Execution execution;
  EXPECT_THROW((void)source_of(sums, execution).run(RowsPass{}, unscaled_model(3)),
               std::invalid_argument);
  EXPECT_THROW(merge(sums, long_sums(view(values, values))), std::invalid_argument);
  values(7, 1) = std::nan("");
  EXPECT_THROW(long_sums(view(values, values)), BadValue);
}

}  // namespace
}  // namespace perpend::testing
