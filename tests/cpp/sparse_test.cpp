// The passes over nonzeros, against the dense passes over the same values.
#include <cmath>

#include "fixtures.h"
#include "perpend/evaluate.h"
#include "perpend/solve.h"

namespace perpend::testing {
namespace {

PERPEND_ON_EVERY_INSTRUCTION_SET(Sparse);

constexpr Index kRows = 701;
constexpr Index kColumns = 61;

// Each row has up to three nonzeros, and the last column copies the first.
struct SparseProblem {
  Matrix design = Matrix::Zero(kRows, kColumns);
  Vector response{kRows};
  Vector weights{kRows};
  Indices starts{0};
  std::vector<std::int32_t> columns;
  std::vector<double> values;
  std::vector<std::int32_t> clusters;
  SparseMatrix matrix;

  SparseProblem() {
    for (Index i = 0; i < kRows; ++i) {
      const auto angle = static_cast<double>(i * i);
      design(i, i % (kColumns - 1)) = 2 + std::sin(angle);
      design(i, (i * i) % 59) = std::cos(angle);
      design(i, kColumns - 1) = design(i, 0);
      response[i] = std::sin(3 * angle);
      weights[i] = static_cast<double>(i % 7) / 3;
      clusters.push_back(static_cast<std::int32_t>(i % 11));
      for (std::int32_t j = 0; j < kColumns; ++j) {
        if (design(i, j) == 0) continue;
        columns.push_back(j);
        values.push_back(design(i, j));
      }
      starts.push_back(size_of(values));
    }
    matrix = {starts.data(), columns.data(), values.data()};
  }

  [[nodiscard]] Data data(bool sparse) const {
    Data data = view(design, response, true);
    data.weights = column_of(weights, 0);
    data.clusters = clusters.data();
    for (Index j = 0; j < kColumns && sparse; ++j) {
      data.columns[j + 1] = {.sparse = &matrix, .sparse_column = j};
    }
    return data;
  }
};

double upper_difference(const Matrix& found, const Matrix& expected) {
  const Matrix difference = (found - expected).triangularView<Eigen::Upper>();
  return largest(difference) / largest(expected);
}

TEST_P(Sparse, RowsGiveTheDenseSolutionByEveryMethod) {
  const SparseProblem problem;
  const Solution dense = solve(problem.data(false));
  for (const Method method : {Method::cholesky, Method::qr, Method::svd}) {
    const Solution found = solve(problem.data(true), {.method = method});
    EXPECT_TRUE(run_pass(GramPass{}, found.model, problem.data(true)).from_nonzeros);
    EXPECT_TRUE(found.accurate);
    EXPECT_EQ(found.rank(), kColumns);
    EXPECT_LE(largest(found.coef - dense.coef), 32 * kRoundoff * largest(dense.coef));
    EXPECT_EQ(found.fingerprint, fingerprint(problem.data(true)));
  }
}

TEST_P(Sparse, PassesAgreeWithTheDenseOnes) {
  const SparseProblem problem;
  const ScaledModel model = solve(problem.data(false)).model;
  const auto both = [&](const auto& pass) {
    return std::pair{run_pass(pass, model, problem.data(true)),
                     run_pass(pass, model, problem.data(false))};
  };
  constexpr double kTolerance = 1024 * kRoundoff;
  const auto [ranges, dense_ranges] = both(RangePass{});
  EXPECT_EQ(ranges.least, dense_ranges.least);
  EXPECT_EQ(ranges.greatest, dense_ranges.greatest);
  const auto [whitened, dense_whitened] = both(WhitenedPass{});
  EXPECT_LE(upper_difference(whitened.products, dense_whitened.products), kTolerance);
  const auto [scores, dense_scores] = both(ScoresPass{.power = 1});
  EXPECT_LE(upper_difference(scores.products, dense_scores.products), kTolerance);
  const Matrix triangle = both(ScoresPass{.power = 1, .as_triangle = true}).first.products;
  EXPECT_LE(upper_difference(triangle.transpose() * triangle, dense_scores.products), kTolerance);
  const auto [sums, dense_sums] = both(ClusterPass{11, Matrix::Ones(kColumns, 2)});
  EXPECT_LE(largest(sums.scores - dense_sums.scores), kTolerance * largest(dense_sums.scores));
  EXPECT_LE(largest(sums.shares - dense_sums.shares), kTolerance * largest(dense_sums.shares));
  EXPECT_EQ(sums.sizes, dense_sums.sizes);
}

TEST_P(Sparse, PackedBlocksHaveTheFingerprintOfTheNonzeros) {
  const SparseProblem problem;
  const Solution solution = solve(problem.data(true));
  EXPECT_EQ(run_pass(HacPass{1}, solution.model, problem.data(true)).fingerprint,
            solution.fingerprint);
}

TEST_P(Sparse, EntriesThatAreOutOfRangeOrOutOfOrderWriteNowhere) {
  SparseProblem problem;
  const std::uint64_t before = solve(problem.data(true)).fingerprint;
  std::ranges::reverse(problem.columns);
  problem.columns[5] = -1;
  problem.columns[9] = 1 << 30;
  EXPECT_NE(solve(problem.data(true)).fingerprint, before);
}

}  // namespace
}  // namespace perpend::testing
