#include "perpend/groups.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <random>
#include <stdexcept>

namespace perpend {
namespace {

struct Table {
  Matrix design;
  Vector response;
  Vector weights;
  std::vector<std::int32_t> codes;

  Table(Index rows, Index groups, bool sorted)
      : design(rows, 3), response(rows), weights(rows), codes(rows) {
    std::mt19937_64 engine(rows);
    std::normal_distribution<double> normal;
    for (Index i = 0; i < rows; ++i) {
      for (double& value : design.row(i)) value = normal(engine);
      response[i] = design.row(i).sum() + normal(engine);
      weights[i] = std::abs(normal(engine));
      codes[i] = static_cast<std::int32_t>(sorted ? i * groups / rows : i % groups);
    }
  }

  [[nodiscard]] Data data() const {
    Data data = view(design, response, true);
    data.weights = column_of(weights, 0);
    data.clusters = codes.data();
    return data;
  }

  [[nodiscard]] Solution solve_alone(Index group) const {
    Indices rows;
    for (Index i = 0; i < size_of(codes); ++i) {
      if (codes[i] == group) rows.push_back(i);
    }
    Data part = data();
    part.selection = rows.data();
    part.num_rows = size_of(rows);
    return solve(part);
  }
};

void expect_separate_solutions(const Table& table, Index groups, int threads) {
  const GroupSolutions found = solve_groups(table.data(), groups, {}, {.threads = threads});
  for (Index group = 0; group < groups; ++group) {
    const Solution alone = table.solve_alone(group);
    EXPECT_EQ(found.outcome[group], Outcome::solved);
    EXPECT_EQ(Matrix(found.coef.col(group)), alone.coef);
    EXPECT_EQ(Vector(found.unit_errors.col(group)), alone.inference.unit_errors);
    EXPECT_EQ(found.residual_norm[group], alone.residual_norm[0]);
    EXPECT_EQ(found.fingerprint[group], alone.fingerprint);
  }
}

TEST(Groups, EqualSeparateSolutionsBitForBit) {
  for (const bool sorted : {true, false}) {
    for (const int threads : {1, 3}) {
      expect_separate_solutions(Table(6000, 150, sorted), 150, threads);
      expect_separate_solutions(Table(200000, 2, sorted), 2, threads);
    }
  }
}

TEST(Groups, OneThatFailsStopsNoOther) {
  Table table(40, 4, true);
  table.weights.head(10).setZero();
  table.design.middleRows(10, 10) *= 1e-200;
  table.response.segment(10, 10) *= 1e200;
  table.design.col(2).segment(20, 10).setOnes();
  const GroupSolutions found = solve_groups(table.data(), 5);
  EXPECT_EQ(found.outcome, (std::vector{Outcome::no_rows, Outcome::out_of_range, Outcome::solved,
                                        Outcome::solved, Outcome::no_rows}));
  EXPECT_EQ(found.rank, (IndexVector{{0, 0, 3, 4, 0}}));
  EXPECT_EQ(found.num_rows, (IndexVector{{0, 10, 10, 10, 0}}));
  EXPECT_TRUE(found.coef.leftCols(2).array().isNaN().all());
}

TEST(Groups, TheFirstBadCellIsNamedWhateverItsGroup) {
  for (const bool sorted : {true, false}) {
    Table table(6000, 150, sorted);
    table.design(149, 1) = table.response[150] = std::numeric_limits<double>::infinity();
    try {
      solve_groups(table.data(), 150, {}, {.threads = 3});
      ADD_FAILURE() << "nothing was thrown";
    } catch (const BadValue& bad) {
      EXPECT_EQ(bad.row, 149);
      EXPECT_EQ(bad.column, 2);
    }
  }
}

TEST(Groups, CodesMustBePresentAndInRange) {
  const Table table(40, 4, false);
  EXPECT_THROW(solve_groups(table.data(), 3), std::invalid_argument);
  EXPECT_THROW(solve_groups(view(table.design, table.response), 4), std::invalid_argument);
}

TEST(Groups, APollThatThrowsStopsTheWork) {
  struct Interrupt : std::exception {};
  const Table table(40000, 2000, false);
  const Execution execution{2, [] { throw Interrupt(); }};
  // Polls are some milliseconds apart, so one call may end before its turn comes.
  const auto keep_solving = [&] {
    for (int round = 0; round < 200; ++round) solve_groups(table.data(), 2000, {}, execution);
  };
  EXPECT_THROW(keep_solving(), Interrupt);
}

}  // namespace
}  // namespace perpend
