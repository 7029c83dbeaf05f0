// The functions on small dense matrices, factors, models and solutions.
#include "perpend/dense.h"

#include <limits>

#include "fixtures.h"
#include "perpend/solve.h"

namespace perpend::testing {
namespace {

Data columns_of(const Matrix& matrix) { return view(matrix, matrix.leftCols(0)); }

TEST(Dense, DesignIsNeitherScaledNorWeighted) {
  Matrix values = integers(9, 3);
  const Vector weights = Vector::LinSpaced(9, 0, 8);
  Data data = columns_of(values);
  data.weights = column_of(weights, 0);
  EXPECT_EQ(design(data), values);
  values(4, 1) = std::numeric_limits<double>::infinity();
  EXPECT_THROW(design(data), BadValue);
  EXPECT_THROW(check_values(data), BadValue);
}

TEST(Dense, LongProductKeepsWhatRoundingTakes) {
  const Matrix left{{1 + 0x1p-40, 0}, {1, 0x1p-70}};
  const Matrix right{{1 + 0x1p-40}, {1}};
  const TwoFloatMatrix product = long_product(columns_of(left), right);
  EXPECT_EQ(product.high, (Matrix{{1 + 0x1p-39}, {1 + 0x1p-40}}));
  EXPECT_EQ(product.low, (Matrix{{0x1p-80}, {0x1p-70}}));
  EXPECT_THROW(long_product(columns_of(left), Matrix::Ones(3, 1)), std::invalid_argument);
}

TEST(Model, RotatedMultipliesTheCorrection) {
  const Matrix values = integers(200, 71);
  const ScaledModel model = solve(view(values.leftCols(70), values.rightCols(1))).model;
  ScaledModel plain = model;
  plain.basis.correction = Matrix();
  const Matrix first = integers(70, 5);
  const Matrix second = integers(5, 3);
  EXPECT_EQ(rotated(rotated(plain, first), second).basis.correction, Matrix(first * second));
  EXPECT_THROW(rotated(model, second), std::invalid_argument);
}

TEST(Solution, SelectedResponseIsThatResponseSolvedAlone) {
  Matrix half = integers(30, 3);
  half.col(1) = half.col(0);
  const Planted problem(half, 3, true);
  const Solution all = solve(view(problem.design, problem.responses, true));
  const Solution selected = select_response(all, 1);
  const Solution alone = solve(view(problem.design, problem.responses.col(1), true));
  EXPECT_EQ(selected.model.order, alone.model.order);
  EXPECT_EQ(selected.model.scaling.shift, alone.model.scaling.shift);
  EXPECT_EQ(selected.model.coef.high, alone.model.coef.high);
  EXPECT_EQ(selected.coef, alone.coef);
  EXPECT_EQ(scaled_null_space(selected), (Matrix{{0}, {-1}, {1}, {0}}));
  EXPECT_THROW(select_response(all, 3), std::invalid_argument);
}

TEST(Merge, RefusesResultsOfAnotherShape) {
  const Matrix values = integers(20, 4);
  const std::vector<std::int32_t> clusters(20);
  const auto expect_refusal = [&](const auto& pass) {
    const auto run = [&](Index p, Index responses) {
      Data data = view(values.leftCols(p), values.rightCols(responses));
      data.clusters = clusters.data();
      return run_pass(pass, solve(data).model, data);
    };
    auto earlier = run(2, 1);
    EXPECT_THROW(merge(pass, earlier, run(3, 2)), std::invalid_argument) << Pass(pass).index();
  };
  for (const Pass& pass :
       std::vector<Pass>{SamplePass{}, RangePass{}, GramPass{}, TrianglePass{}, RowsPass{},
                         GradientPass{}, WhitenedPass{}, ScoresPass{},
                         ScoresPass{.as_triangle = true}, ClusterPass{1}, HacPass{2}}) {
    std::visit(expect_refusal, pass);
  }
}

}  // namespace
}  // namespace perpend::testing
