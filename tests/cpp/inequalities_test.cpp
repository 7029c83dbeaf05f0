#include "perpend/inequalities.h"

#include <gtest/gtest.h>

#include <limits>
#include <stdexcept>

namespace perpend {
namespace {

constexpr double kOpen = std::numeric_limits<double>::infinity();

// With an identity design, the fit is the point of the region that is nearest to `point`.
BoundedSolution nearest(const Vector& point, const Inequalities& region) {
  const Matrix design = Matrix::Identity(point.size(), point.size());
  const Matrix response = point;
  const Data data = view(design, response);
  const Execution execution;
  return solve_bounded(source_of(data, execution), solve(data), region, {.loadings = true});
}

Inequalities shares(double total) {
  return {Matrix::Ones(1, 3), Vector{{0, 0, 0, total}}, Vector{{kOpen, kOpen, kOpen, total}}};
}

TEST(Inequalities, ProjectsOnASimplex) {
  const BoundedSolution found = nearest(Vector{{1, 0.5, -1}}, shares(1));
  EXPECT_TRUE(found.accurate);
  EXPECT_EQ(Vector(found.coef), (Vector{{0.75, 0.25, 0}}));
  EXPECT_EQ(found.standings[0], Standing::inside);
  EXPECT_EQ(found.standings[2], Standing::firm_lower);
  EXPECT_NEAR(found.loadings[0].row(0).squaredNorm(), 0.5, 8 * kRoundoff);
}

TEST(Inequalities, NamesAConflict) {
  EXPECT_EQ(nearest(Vector::Ones(3), shares(-1)).conflict.size(), 4);
}

TEST(Inequalities, RefusesLimitsThatDoNotSuit) {
  EXPECT_THROW(nearest(Vector::Ones(2), shares(1)), std::invalid_argument);
  EXPECT_THROW(nearest(Vector::Ones(1), {{}, Vector::Ones(1), Vector::Zero(1)}),
               std::invalid_argument);
}

}  // namespace
}  // namespace perpend
