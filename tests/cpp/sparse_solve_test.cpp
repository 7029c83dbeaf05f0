#include "perpend/sparse_solve.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <set>
#include <stdexcept>

#include "sparse_factor/fill.h"

namespace perpend::internal {
namespace {

constexpr SparseCost kAmple{1e9, 1e9};

// Each row joins a column, times `factor`, to the next. The responses are all 1 and all 2.
SparseProblem chain(std::int32_t size, double factor) {
  SparseProblem problem{.num_columns = size,
                        .starts = {0},
                        .responses = Matrix::Ones(size - 1, 2),
                        .weights = Vector::Ones(size - 1)};
  problem.responses.col(1) *= 2;
  for (std::int32_t j = 1; j < size; ++j) {
    problem.columns.insert(problem.columns.end(), {j - 1, j});
    problem.values.insert(problem.values.end(), {factor, 1});
    problem.starts.push_back(size_of(problem.values));
  }
  return problem;
}

TEST(SparseFactor, FillIsThatOfEliminationByHand) {
  std::mt19937 random(1);  // NOLINT(*-msc32-c, *-msc51-cpp, *-random-generator-seed)
  const Execution execution;
  Checkpoint checkpoint(execution);
  for (std::int32_t size = 1; size < 40; ++size) {
    std::vector<std::set<std::int32_t>> graph(size);
    for (int edge = 0; edge < size * (size % 4); ++edge) {
      const auto from = static_cast<std::int32_t>(random() % size);
      const auto to = static_cast<std::int32_t>(random() % size);
      graph[from].insert(to);
      graph[to].insert(from);
    }
    Indices starts{0};
    std::vector<std::int32_t> neighbours;
    for (const auto& own : graph) {
      neighbours.insert(neighbours.end(), own.begin(), own.end());
      starts.push_back(size_of(neighbours));
    }
    std::vector<std::int32_t> order(size);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random);

    double entries = 0;
    for (const std::int32_t vertex : order) {
      graph[vertex].erase(vertex);
      entries += static_cast<double>(graph[vertex].size());
      for (const std::int32_t other : graph[vertex]) {
        graph[other].insert(graph[vertex].begin(), graph[vertex].end());
        graph[other].erase(vertex);
      }
    }
    EXPECT_EQ(count_fill(starts, neighbours, order, checkpoint).entries, entries);
  }
}

TEST(SparseFactor, DifferencesGiveACentredRamp) {
  const SparseSolution found = solve_sparse(chain(20'001, -1), 0x1p-46, kAmple, {.threads = 2});
  ASSERT_EQ(found.outcome, SparseOutcome::solved);
  EXPECT_EQ(found.rank, 20'000);
  for (Index j = 0; j <= 20'000; ++j) ASSERT_EQ(found.coef(j, 1), 2 * (j - 10'000));
}

TEST(SparseFactor, SumsGiveTheLeastNorm) {
  const SparseSolution found = solve_sparse(chain(100, 1), 0x1p-46, kAmple);
  ASSERT_EQ(found.outcome, SparseOutcome::solved);
  EXPECT_EQ(found.rank, 99);
  EXPECT_TRUE((found.coef.col(0).array() == 0.5).all());
}

TEST(SparseFactor, RefusesWhatItCannotDo) {
  SparseProblem problem = chain(100, -1);
  EXPECT_EQ(solve_sparse(problem, 0, {1000, 1e9}).outcome, SparseOutcome::over_budget);
  problem.columns.back() = 100;
  EXPECT_THROW(solve_sparse(problem, 0, kAmple), std::invalid_argument);
}

}  // namespace
}  // namespace perpend::internal
