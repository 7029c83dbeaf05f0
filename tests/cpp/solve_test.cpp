#include "perpend/solve.h"

#include <Eigen/LU>
#include <cmath>
#include <limits>
#include <stdexcept>

#include "fixtures.h"
#include "perpend/evaluate.h"
#include "perpend/factor.h"

namespace perpend::testing {
namespace {

constexpr Method kMethods[] = {Method::cholesky, Method::qr, Method::svd};

PERPEND_ON_EVERY_INSTRUCTION_SET(Solve);

TEST_P(Solve, FindsPlantedSolutionsAroundEveryTileBoundary) {
  for (const Index p : {1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 25}) {
    for (const Index half : {p + 1, Index{31}, Index{128}, Index{257}}) {
      const Planted problem(integers(half, p), 1 + (p % 3), true);
      const Data data = view(problem.design, problem.responses, true);
      for (const Method method : kMethods) {
        const Solution solution = solve(data, {.method = method});
        ASSERT_TRUE(solution.accurate);
        ASSERT_EQ(solution.coef, problem.coef) << half << " x " << p;
        const Vector norms = problem.residuals.colwise().norm();
        EXPECT_LE(largest(solution.residual_norm - norms), 8 * kRoundoff * largest(norms));
      }
    }
  }
}

TEST_P(Solve, FactorsMoreColumnsThanOneBatchHolds) {
  const Planted problem(integers(260, 203), 2, false);
  const Solution solution = solve(view(problem.design, problem.responses));
  EXPECT_EQ(solution.method, Method::cholesky);
  EXPECT_EQ(solution.coef, problem.coef);
}

TEST_P(Solve, KeepsEveryDigitOfARawPolynomial) {
  Matrix powers(40, 4);
  for (Index i = 0; i < powers.rows(); ++i) {
    for (Index j = 0; j < 4; ++j) powers(i, j) = std::pow(1990.0 + static_cast<double>(i), j + 1);
  }
  const Planted problem(powers, 1, true);
  for (const Method method : kMethods) {
    const Solution solution =
        solve(view(problem.design, problem.responses, true), {.method = method});
    EXPECT_NE(solution.method, Method::cholesky);
    EXPECT_LE(largest(solution.coef - problem.coef), 1e-14);
  }
}

TEST_P(Solve, GivesTheStandardErrorsOfTheWeightedNormalEquations) {
  const Matrix design = integers(300, 6);
  const Vector weights = integers(300, 1, 3).cwiseAbs();
  const Matrix response = integers(300, 1);
  Data data = view(design, response);
  data.weights = column_of(weights, 0);
  const Matrix inverse = (design.transpose() * weights.asDiagonal() * design).inverse();
  const Vector errors = inverse.diagonal().cwiseSqrt();
  for (const Method method : kMethods) {
    const Solution solution = solve(data, {.method = method});
    EXPECT_LE(largest(solution.inference.unit_errors - errors), 16 * kRoundoff * largest(errors));
    EXPECT_EQ(solution.weight_totals.num_rows, (weights.array() > 0).count());
    EXPECT_NEAR(solution.weight_totals.sum_of_logs, weights.cwiseMax(1).array().log().sum(), 1e-11);
  }
}

TEST_P(Solve, IsBitIdenticalAcrossThreadsLayoutsAndPrecisions) {
  const Matrix design = integers(40'003, 11);
  const Matrix response = integers(design.rows(), 1) / 7;
  const Eigen::Matrix<float, -1, -1, Eigen::RowMajor> by_rows = design.cast<float>();
  for (const Method method : {Method::cholesky, Method::qr}) {
    const Solution alone = solve(view(design, response, true), {.method = method}, {.threads = 1});
    const Solution shared =
        solve(view(by_rows, response, true), {.method = method}, {.threads = 5});
    EXPECT_EQ(shared.triangle, alone.triangle);
    EXPECT_EQ(shared.model.coef.low, alone.model.coef.low);
    EXPECT_EQ(shared.fingerprint, alone.fingerprint);
  }
}

TEST_P(Solve, FindsEachDependencyInAnyUnits) {
  Matrix design = integers(50, 5);
  design.col(2) = design.col(0) - 2 * design.col(1);
  design.col(4).setZero();
  const Matrix response = integers(50, 1);
  for (const double unit : {1.0, 0x1p-600, 0x1p600}) {
    Matrix scaled = design;
    scaled.col(1) *= unit;
    const Solution solution = solve(view(scaled, response), {.minimum_norm = false});
    ASSERT_EQ(solution.rank(), 3);
    Matrix basis = null_space(solution);
    basis.row(1) *= unit;
    EXPECT_LE(largest(basis - Matrix{{-1, 0}, {2, 0}, {1, 0}, {0, 0}, {0, 1}}), 16 * kRoundoff);
  }
}

TEST_P(Solve, GivesTheShortestSolutionOfAWideProblem) {
  const Matrix design = integers(6, 21);
  const Matrix shortest = design.transpose() * integers(6, 2);
  const Matrix responses = design * shortest;
  const Matrix repeated = design.replicate(2, 1);
  const Matrix repeated_responses = responses.replicate(2, 1);
  for (const Data& data : {view(design, responses), view(repeated, repeated_responses)}) {
    const Solution solution = solve(data);
    EXPECT_EQ(solution.rank(), 6);
    EXPECT_LE(largest(solution.coef - shortest), 8 * kRoundoff * largest(shortest));
  }
}

TEST_P(Solve, GivesAWideProblemOneSolutionByEachRouteOnAnyThreads) {
  const Matrix design = integers(75, 900);
  const Matrix shortest = design.transpose() * integers(75, 1);
  const Matrix response = design * shortest;
  const Data data = view(design, response);
  for (const DependencyPrecision asked :
       {DependencyPrecision::plain, DependencyPrecision::exact, DependencyPrecision::optional}) {
    const Options options{.inference = false, .dependencies = asked};
    const Solution alone = solve(data, options, {.threads = 1});
    EXPECT_EQ(alone.rows.size() > 0, asked == DependencyPrecision::optional);
    EXPECT_EQ(alone.fingerprint, fingerprint(data));
    EXPECT_LE(largest(alone.coef - shortest), 8 * kRoundoff * largest(shortest));
    EXPECT_EQ(solve(data, options, {.threads = 3}).coef, alone.coef);
  }
}

TEST_P(Solve, LeavesAFreeInterceptOutOfTheNorm) {
  const Matrix wide = integers(6, 21);
  const Matrix slopes = wide.transpose() * Vector{{3, -1, 4, -1, -5, 0}};
  for (const Matrix& design : {wide, Matrix(wide.replicate(9, 1))}) {
    const Matrix response = (design * slopes).array() + 1e6;
    const Solution solution = solve(view(design, response, true), {.free_intercept = true});
    EXPECT_LE(largest(solution.coef.bottomRows(21) - slopes), 8 * kRoundoff * largest(slopes));
    EXPECT_NEAR(solution.coef(0, 0), 1e6, 1e-8);
  }
}

TEST_P(Solve, TakesADesignOfZeros) {
  const Matrix design = Matrix::Zero(9, 3);
  const Matrix response = Matrix::Ones(9, 1);
  for (const Method method : kMethods) {
    const Solution solution = solve(view(design, response), {.method = method});
    EXPECT_EQ(solution.rank(), 0);
    EXPECT_EQ(solution.coef, Matrix::Zero(3, 1));
    EXPECT_EQ(solution.residual_norm[0], 3);
    EXPECT_EQ(singular_values(solution).size(), 0);
  }
}

TEST_P(Solve, FindsSingularValuesOfOrthogonalColumns) {
  const Matrix design{{3, 1e-90}, {3, -1e-90}, {3, 1e-90}, {3, -1e-90}};
  const Matrix response = integers(4, 1);
  const Vector values = singular_values(solve(view(design, response)));
  EXPECT_DOUBLE_EQ(values[0], 6);
  EXPECT_DOUBLE_EQ(values[1], 2e-90);
}

TEST_P(Solve, ReportsTheFirstBadValueInRowOrder) {
  Matrix design = integers(3000, 4);
  const Matrix response = integers(3000, 1);
  Vector weights = Vector::Ones(3000);
  Data data = view(design, response, true);
  data.weights = column_of(weights, 0);
  const auto first_bad = [&] {
    try {
      solve(data);
    } catch (const BadValue& bad) {
      return std::pair{bad.row, bad.column};
    }
    return std::pair<Index, Index>{-1, -1};
  };
  weights[2999] = -1;
  EXPECT_EQ(first_bad(), (std::pair<Index, Index>{2999, 6}));
  design(2000, 0) = std::numeric_limits<double>::infinity();
  design(700, 3) = std::nan("");
  EXPECT_EQ(first_bad(), (std::pair<Index, Index>{700, 4}));
}

TEST_P(Solve, ReadsCategoriesAndSelectedRowsInPlace) {
  const std::vector<std::int32_t> codes{0, 1, -1, 2, 1, 0, 2};
  const std::vector<std::int16_t> response{1, 5, 0, 9, 7, 3, 11};
  const Indices selection{0, 1, 3, 4, 5, 6};
  const Matrix table = Matrix::Identity(3, 3);
  Data data{.shape = {3, 1}, .num_rows = 6, .selection = selection.data()};
  for (Index j = 0; j < 3; ++j) {
    data.columns.push_back(
        {.codes = codes.data(), .table = table.col(j).data(), .table_stride = 1, .num_levels = 3});
  }
  data.columns.push_back({.values = response.data(), .stride = 2, .type = Type::int16});
  const Solution solution = solve(data);
  EXPECT_EQ(solution.coef, (Matrix{{2}, {6}, {10}}));
  Vector residuals(6);
  EXPECT_EQ(evaluate(solution.model, data, {.residuals = residuals.data()}), solution.fingerprint);
  EXPECT_EQ(residuals, (Vector{{-1, -1, -1, 1, 1, 1}}));
  data.selection = nullptr;
  EXPECT_THROW(solve(data), BadValue);
}

TEST_P(Solve, MergesFactorsOfChunksInDifferentScalings) {
  Matrix half = integers(200, 3);
  half.col(0).array() += 1.8e9;
  half.col(1).head(50).setZero();
  const Planted problem(half, 1, true);
  const auto chunk = [&](Index first, Index count) {
    return factorize(view(problem.design.middleRows(first, count),
                          problem.responses.middleRows(first, count), true));
  };
  const QrFactor whole =
      merge(merge(chunk(0, 0), chunk(0, 2)), merge(chunk(2, 48), chunk(50, 350)));
  const Solution solution = solve(whole);
  EXPECT_TRUE(solution.accurate);
  EXPECT_LE(largest(solution.coef.bottomRows(3) - problem.coef.bottomRows(3)), 1e-12);
  EXPECT_NEAR(solution.residual_norm[0], problem.residuals.norm(), 1e-9);
}

TEST(Input, IsRefusedIfItsPartsDisagree) {
  const Matrix design = integers(5, 2);
  const Matrix response = integers(5, 1);
  EXPECT_THROW(view(design, Matrix(response.topRows(4))), std::invalid_argument);
  EXPECT_THROW(solve(view(design.topRows(0), response.topRows(0))), std::invalid_argument);
  EXPECT_THROW(solve(view(design, response), {.rank_tolerance = -1}), std::invalid_argument);
  Data data = view(design, response);
  ScaledModel model = solve(data).model;
  model.order[0] = 7;
  EXPECT_THROW(evaluate(model, data, {}), std::invalid_argument);
  data.shape.num_responses = 2;
  EXPECT_THROW(solve(data), std::invalid_argument);
}

TEST(Input, ThatChangesBetweenPassesIsRefused) {
  Matrix design = integers(50, 2);
  const Matrix response = design * Vector{{0, 3}} / 7;
  const Data data = view(design, response);
  const RowSource source{data.shape, [&](const Pass& pass, const ScaledModel& model) {
                           if (std::holds_alternative<GradientPass>(pass)) design(0, 0) += 1;
                           return run_pass(pass, model, data);
                         }};
  EXPECT_THROW(solve(source), DataChanged);
}

}  // namespace
}  // namespace perpend::testing
