#include "perpend/correlated.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace perpend {
namespace {

constexpr double kCorrelation = 0.75;

Matrix autoregressive(Index size) {
  return Matrix::NullaryExpr(size, size, [](Index i, Index j) {
    return std::pow(kCorrelation, static_cast<double>(std::abs(i - j)));
  });
}

// The columns are a constant, two predictors and a response.
Matrix random_rows(Index size) {
  std::mt19937_64 random(size);
  std::normal_distribution<double> normal;
  Matrix rows = Matrix::NullaryExpr(size, 4, [&] { return normal(random); });
  rows.col(0).setOnes();
  return rows;
}

Data data_of(const Matrix& rows) { return view(rows.leftCols(3), rows.rightCols(1)); }

// The sizes lie on both sides of the padding, of a tile and of a panel.
TEST(Correlated, AgreesWithThePraisWinstenTransform) {
  for (const Index size : {5, 32, 33, 192, 193, 450}) {
    const Matrix rows = random_rows(size);
    const double innovation = 1 - (kCorrelation * kCorrelation);
    Matrix whitened = rows;
    whitened.bottomRows(size - 1) -= kCorrelation * rows.topRows(size - 1);
    whitened.bottomRows(size - 1) /= std::sqrt(innovation);

    const Solution expected = solve(data_of(whitened));
    const Solution found = solve_correlated(data_of(rows), autoregressive(size));
    EXPECT_TRUE(found.accurate);
    EXPECT_TRUE(found.coef.isApprox(expected.coef, 1e-12));
    EXPECT_TRUE(found.residual_norm.isApprox(expected.residual_norm, 1e-12));
    EXPECT_TRUE(found.inference.unit_errors.isApprox(expected.inference.unit_errors, 1e-12));
    EXPECT_NEAR(found.weight_totals.sum_of_logs,
                -static_cast<double>(size - 1) * std::log(innovation), 1e-10);
  }
}

// Such a coefficient takes the step of refinement.
TEST(Correlated, ACoefficientOfZeroHasOnlyTheErrorOfItsInputs) {
  const Matrix covariance = autoregressive(70);
  Matrix rows = random_rows(70);
  rows.col(3) -= solve_correlated(data_of(rows), covariance).coef(2, 0) * rows.col(2);
  EXPECT_LT(std::abs(solve_correlated(data_of(rows), covariance).coef(2, 0)), 4 * kRoundoff);
}

TEST(Correlated, RefusesWhatIsNoCovariance) {
  const Matrix rows = random_rows(200);
  const auto fit = [&](const Matrix& covariance) { solve_correlated(data_of(rows), covariance); };
  EXPECT_THROW(fit(autoregressive(199)), std::invalid_argument);
  Matrix covariance = autoregressive(200);
  covariance(199, 0) = 2;
  EXPECT_THROW(fit(covariance), std::invalid_argument);
  covariance(0, 199) = 2;
  EXPECT_THROW(fit(covariance), std::invalid_argument);
}

}  // namespace
}  // namespace perpend
