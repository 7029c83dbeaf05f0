#include "solver/batches.h"

#include <array>
#include <limits>

#include "fixtures.h"
#include "perpend/evaluate.h"

namespace perpend::testing {
namespace {

// Two batches with and without an overlap, and four batches, which threads share.
constexpr std::array<Index, 3> kResponseCounts = {513, 1024, 1601};

Matrix residuals_of(const Solution& solution, const Data& data) {
  Matrix residuals(data.num_rows, data.shape.num_responses);
  evaluate(solution.model, data, {.residuals = residuals.data()});
  return residuals;
}

TEST(Batches, GiveEveryResponseItsPlantedSolution) {
  for (const Index count : kResponseCounts) {
    const Planted problem(integers(40, 3), count, true);
    const Data data = view(problem.design, problem.responses, true);
    for (const Method method : {Method::cholesky, Method::qr}) {
      ASSERT_TRUE(internal::solve_in_batches(data, {.method = method}, {}));
      const Solution solution = solve(data, {.method = method});
      validate(solution);
      EXPECT_TRUE(solution.accurate);
      EXPECT_EQ(solution.coef, problem.coef);
      EXPECT_LE(largest(residuals_of(solution, data) - problem.residuals), 1e-25);
      const Vector norms = problem.residuals.colwise().norm();
      EXPECT_LE(largest(solution.residual_norm - norms), 8 * kRoundoff * largest(norms));
      const Matrix fitted = problem.responses - problem.residuals;
      const Vector explained = (fitted.rowwise() - fitted.colwise().mean()).colwise().norm();
      EXPECT_LE(largest(solution.inference.explained_norm - explained),
                64 * kRoundoff * largest(explained));
    }
  }
}

TEST(Batches, MatchOneSolveOfAllResponsesOnAWeightedDeficientDesign) {
  for (const Index count : kResponseCounts) {
    Matrix design = integers(60, 4);
    design.col(1) = 2 * design.col(0);
    design.col(3).setOnes();
    const Matrix responses = integers(60, count);
    const Vector weights = integers(60, 1, 3).cwiseAbs();
    const Indices rows = {59, 3, 4, 9, 10, 11, 20, 21, 30, 31, 32, 40, 45, 50};
    Data data = view(design, responses);
    data.shape.ones_column = true;
    data.columns.emplace_back();
    data.weights = column_of(weights, 0);
    data.selection = rows.data();
    data.num_rows = size_of(rows);

    ASSERT_TRUE(internal::solve_in_batches(data, {}, {}));
    const Solution joined = solve(data);
    const Execution execution;
    const Solution whole = solve(source_of(data, execution));
    EXPECT_EQ(joined.fingerprint, fingerprint(data));
    EXPECT_EQ(joined.model.order, whole.model.order);
    EXPECT_EQ(joined.model.scaling.scale, whole.model.scaling.scale);
    EXPECT_EQ(joined.model.scaling.shift, whole.model.scaling.shift);
    const auto expect_close = [](const Matrix& found, const Matrix& expected) {
      ASSERT_EQ(found.size(), expected.size());
      EXPECT_LE(largest(found - expected), 32 * kRoundoff * largest(expected));
    };
    expect_close(joined.coef, whole.coef);
    expect_close(joined.norms, whole.norms);
    expect_close(joined.inference.effects, whole.inference.effects);
    expect_close(joined.inference.mean_effects, whole.inference.mean_effects);
    expect_close(joined.inference.rounding_norm, whole.inference.rounding_norm);
  }
}

TEST(Batches, SolveAWideDesign) {
  const Matrix design = integers(4, 9);
  const Matrix responses = integers(4, 1601);
  const Data data = view(design, responses);
  const Options options{.inference = false, .dependencies = DependencyPrecision::optional};
  ASSERT_TRUE(internal::solve_in_batches(data, options, {}));
  const Solution solution = solve(data, options);
  validate(solution);
  EXPECT_EQ(solution.fingerprint, fingerprint(data));
  EXPECT_LE(largest((design * solution.coef) - responses), 64 * kRoundoff * largest(responses));
}

TEST(Batches, GiveTheSameBitsOnAnyNumberOfThreads) {
  const Matrix design = integers(300, 4) / 7;
  const Matrix responses = integers(300, 1601) / 3;
  const Data data = view(design, responses, true);
  const Solution alone = solve(data, {}, {1});
  for (const int threads : {2, 5}) {
    const Solution shared = solve(data, {}, {threads});
    EXPECT_EQ(shared.model.coef.high, alone.model.coef.high);
    EXPECT_EQ(shared.model.coef.low, alone.model.coef.low);
    EXPECT_EQ(shared.inference.effects, alone.inference.effects);
    EXPECT_EQ(shared.fingerprint, fingerprint(data));
  }
}

TEST(Batches, ThatDifferInScalingAreSolvedAsOne) {
  Planted problem(integers(200, 2), 1601, true);
  // The sample misses row 1, so the batch of this response has to scale its columns again.
  problem.responses.col(900).setZero();
  problem.responses(1, 900) = 1e200;
  problem.design.row(1) << 1000, 0;
  const Data data = view(problem.design, problem.responses, true);
  EXPECT_FALSE(internal::solve_in_batches(data, {}, {}));
  const Solution solution = solve(data);
  const Execution execution;
  EXPECT_TRUE(solution.accurate);
  EXPECT_EQ(solution.coef, solve(source_of(data, execution)).coef);
  EXPECT_EQ(solution.fingerprint, fingerprint(data));
}

TEST(Batches, ReportTheFirstBadCellOfThemAll) {
  const Matrix design = integers(300, 2);
  Matrix responses = integers(300, 1601);
  responses(200, 3) = responses(7, 1500) = responses(7, 1600) =
      std::numeric_limits<double>::quiet_NaN();
  for (const int threads : {1, 3}) {
    try {
      solve(view(design, responses), {}, {threads});
      ADD_FAILURE() << "NaN was accepted";
    } catch (const BadValue& bad) {
      EXPECT_EQ(bad.row, 7);
      EXPECT_EQ(bad.column, 1502);
    }
  }
}

TEST(Batches, StopWhenThePollThrows) {
  struct Interrupted : std::exception {};
  const Matrix design = integers(20, 2);
  for (const Index count : kResponseCounts) {
    const Matrix responses = integers(20, count);
    int polls = 0;
    const Execution execution{1, [&] {
                                if (++polls == 2) throw Interrupted();
                              }};
    EXPECT_THROW(solve(view(design, responses), {}, execution), Interrupted);
    EXPECT_EQ(polls, 2);
  }
}

}  // namespace
}  // namespace perpend::testing
