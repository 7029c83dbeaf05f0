#include "perpend/windows.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <stdexcept>

#include "perpend/own_fits.h"
#include "windows/sweep.h"

namespace perpend {
namespace {

struct Series {
  Matrix design;
  Vector response;
  Indices starts;
  Indices ends;

  Series(Index rows, Index columns, Index length) : design(rows, columns), response(rows) {
    std::mt19937_64 engine(rows);
    std::normal_distribution<double> normal;
    for (Index i = 0; i < rows; ++i) {
      for (double& value : design.row(i)) value = 1e6 + normal(engine);
      response[i] = design.row(i).sum() + normal(engine);
      starts.push_back(std::max<Index>(i + 1 - length, 0));
      ends.push_back(i + 1);
    }
  }

  [[nodiscard]] Data data() const { return view(design, response, true); }
  [[nodiscard]] Windows windows() const {
    return {.starts = starts, .ends = ends, .min_rows = design.cols() + 2, .remainders = true};
  }

  void expect_own_solutions(const WindowSolutions& found, Index step) const {
    for (Index i = design.cols() + 1; i < design.rows(); i += step) {
      const Index count = ends[i] - starts[i];
      const Solution alone = solve(
          view(design.middleRows(starts[i], count), response.segment(starts[i], count), true));
      ASSERT_EQ(found.rank[i], alone.rank());
      for (Index j = 0; j < alone.rank(); ++j) {
        EXPECT_NEAR(found.coef(j, i), alone.coef(j), 1e-13 * std::abs(alone.coef(j)));
        EXPECT_NEAR(found.unit_errors(j, i) / alone.inference.unit_errors[j], 1, 1e-11);
      }
      EXPECT_NEAR(found.residual_norm[i], alone.residual_norm[0], 1e-11 * alone.residual_norm[0]);
    }
  }
};

// Keeps the numbers of the rows in the place of their sums.
struct ListingFitter {
  std::vector<Indices> slots;
  Index num_added = 0;
  Index num_fitted = 0;

  void start_run(Index /*pivot*/, Index num_slots) { slots.assign(num_slots, {}); }

  void extend(Index to, Index from, Index first, Index end) {
    slots.at(to) = Indices(slots.at(from));
    for (Index row = first; row < end; ++row, ++num_added) slots[to].push_back(row);
  }

  void fit(const internal::Window& window, Index suffix, Index prefix) {
    Indices rows = slots.at(suffix);
    rows.insert(rows.end(), slots.at(prefix).begin(), slots.at(prefix).end());
    std::ranges::sort(rows);
    Indices expected(window.end - window.start);
    std::iota(expected.begin(), expected.end(), window.start);
    EXPECT_EQ(rows, expected);
    ++num_fitted;
  }
};

TEST(Windows, TheSweepGivesEachItsOwnRowsAndAddsEachRowAtMostThreeTimes) {
  std::mt19937_64 engine(1);  // NOLINT(bugprone-random-generator-seed): the test must repeat.
  for (const Index length : {1, 7, 60, 1000}) {
    std::vector<internal::Window> windows;
    for (Index start = 0, end = 1; end < 400; end += static_cast<Index>(engine() % 3)) {
      start = std::max(start, end - (length * static_cast<Index>(1 + (engine() % 2))));
      windows.push_back({start, end, 0});
    }
    ListingFitter fitter;
    internal::Sweep(fitter, 4).fit(windows);
    EXPECT_EQ(fitter.num_fitted, size_of(windows));
    EXPECT_LE(fitter.num_added, 3 * 400);
  }
}

TEST(Windows, MatchSeparateSolutionsOnEveryInstructionSet) {
  const std::string before = instruction_set();
  for (const std::string& name : instruction_sets()) {
    use_instruction_set(name);
    for (const Index columns : {1, 6, 9}) {
      const Series series(90, columns, 25);
      const WindowSolutions found = solve_windows(series.data(), series.windows());
      EXPECT_EQ(found.outcome[columns], Outcome::too_few_rows);
      series.expect_own_solutions(found, 3);
    }
  }
  use_instruction_set(before);
}

TEST(Windows, HandValuesOutOfRangeToTheSolver) {
  for (const Index length : {20, 600}) {
    Series series(length + 60, 2, length);
    series.design(30, 1) = 1e200;
    series.expect_own_solutions(solve_windows(series.data(), series.windows()), 13);
  }
}

TEST(Windows, DoNotDependOnThreads) {
  const Series series(20'000, 3, 300);
  const WindowSolutions one = solve_windows(series.data(), series.windows(), {}, {.threads = 1});
  const WindowSolutions many = solve_windows(series.data(), series.windows(), {}, {.threads = 4});
  EXPECT_EQ(one.coef.rightCols(19'990), many.coef.rightCols(19'990));
  EXPECT_EQ(one.unit_errors.rightCols(19'990), many.unit_errors.rightCols(19'990));
}

TEST(Windows, ResidualsKeepTheDigitsOfTheRemainders) {
  const Series series(40, 2, 40);
  const WindowSolutions found = solve_windows(series.data(), series.windows());
  const Indices last(40, 39);
  const Vector residuals =
      evaluate_own_fits(series.data(), last, {found.coef, found.remainders}, true);
  EXPECT_NEAR(residuals.sum(), 0, 1e-14);
  EXPECT_NEAR(residuals.norm(), found.residual_norm[39], 1e-14);
}

TEST(Windows, StopWhenPolled) {
  const Series series(5000, 2, 100);
  int polls = 0;
  const auto count = [&] { ++polls; };
  solve_windows(series.data(), series.windows(), {}, {1, count});
  const auto interrupt = [&] {
    if (--polls == 0) throw std::runtime_error("stop");
  };
  EXPECT_THROW(solve_windows(series.data(), series.windows(), {}, {1, interrupt}),
               std::runtime_error);
}

TEST(Windows, RefuseBoundsThatGoBackOrOutside) {
  Series series(10, 1, 4);
  const Indices places(10, 0);
  EXPECT_THROW(solve_windows(series.data(), {series.starts, series.ends, places}),
               std::invalid_argument);
  series.ends.back() = 11;
  EXPECT_THROW(solve_windows(series.data(), series.windows()), std::invalid_argument);
  series.ends.back() = 3;
  EXPECT_THROW(solve_windows(series.data(), series.windows()), std::invalid_argument);
}

}  // namespace
}  // namespace perpend
