#include "perpend/pass.h"

#include "fixtures.h"
#include "perpend/evaluate.h"
#include "perpend/lagged_products.h"
#include "perpend/solve.h"

namespace perpend::testing {
namespace {

PERPEND_ON_EVERY_INSTRUCTION_SET(Passes);

Matrix upper(const Matrix& values) { return values.triangularView<Eigen::Upper>(); }

TEST_P(Passes, GramAndTriangleHoldTheProductsOfTheColumns) {
  for (const Index p : {1, 3, 4, 6, 13, 66}) {
    for (const Index n : {1, 7, 8, 33, 600}) {
      const Matrix all = integers(n, p + 2);
      const Data data = view(all.leftCols(p), all.rightCols(2));
      const Matrix products = all.transpose() * all;
      const GramMatrix gram = run_pass(GramPass{}, unscaled_model(p + 2), data);
      EXPECT_EQ(upper(gram.products), upper(products.topRows(p)));
      EXPECT_EQ(gram.response_squares, products.diagonal().tail(2));

      const TriangularFactor factor = run_pass(TrianglePass{}, unscaled_model(p + 2), data);
      Matrix error = (factor.triangle.transpose() * factor.triangle) - products;
      error.diagonal().tail(2) += factor.leftover_squares;
      error(p, p + 1) = error(p + 1, p) = 0;
      EXPECT_LE(largest(error), 32 * kRoundoff * largest(products)) << n << " x " << p;
    }
  }
}

// A weighted fit, with what its robust covariances are made of.
struct Scored {
  Matrix design = integers(2500, 5);
  Matrix response = integers(2500, 1);
  Vector weights = integers(2500, 1, 3).cwiseAbs().array() + 1;
  Data data = view(design, response, true);
  ScaledModel model;
  Matrix whitened{2500, 6};
  Vector leverage{2500};
  Matrix scores;

  Scored() {
    data.weights = column_of(weights, 0);
    model = solve(data).model;
    Vector residuals(2500);
    evaluate(
        model, data,
        {.residuals = residuals.data(), .leverage = leverage.data(), .whitened = whitened.data()});
    const Vector weights_scaled =
        weights * model.scaling.root_weight_scale * model.scaling.root_weight_scale;
    scores =
        (weights_scaled.cwiseProduct(residuals) * model.scaling.scale[6]).asDiagonal() * whitened;
  }
};

TEST_P(Passes, WhitenedRowsAreOrthonormal) {
  Scored fit;
  EXPECT_NEAR(fit.leverage.sum(), 6, 1e-13);
  for (const bool compensated : {false, true}) {
    fit.model.basis.compensated = compensated;
    const WhitenedGram gram = run_pass(WhitenedPass{}, fit.model, fit.data);
    EXPECT_LE(largest(upper(gram.products) - Matrix::Identity(6, 6)), 32 * kRoundoff);
  }
}

TEST_P(Passes, ScoresAreInflatedByLeverage) {
  const Scored fit;
  const Matrix inflated = (1 - fit.leverage.array()).inverse().matrix().asDiagonal() * fit.scores;
  const Matrix middle = inflated.transpose() * inflated;
  ScoresPass pass{.power = 1};
  EXPECT_LE(largest(upper(run_pass(pass, fit.model, fit.data).products - middle)),
            1e-14 * largest(middle));
  pass.as_triangle = true;
  const Matrix triangle = run_pass(pass, fit.model, fit.data).products;
  EXPECT_LE(largest((triangle.transpose() * triangle) - middle), 1e-14 * largest(middle));
}

TEST_P(Passes, ClustersSumAndCountTheirRows) {
  Scored fit;
  std::vector<std::int32_t> clusters(2500);
  Matrix sums = Matrix::Zero(6, 10);
  for (Index i = 0; i < 2500; ++i) {
    clusters[i] = static_cast<std::int32_t>(i % 10);
    sums.col(i % 10) += fit.scores.row(i).transpose();
  }
  fit.data.clusters = clusters.data();
  const ClusterSums found = run_pass(ClusterPass{.num_clusters = 10}, fit.model, fit.data);
  EXPECT_LE(largest(found.scores - sums), 1e-13);
  EXPECT_EQ(found.sizes, Vector::Constant(10, 250));
  EXPECT_THROW(run_pass(ClusterPass{.num_clusters = 9}, fit.model, fit.data),
               std::invalid_argument);
}

TEST_P(Passes, LaggedProductsReachAcrossChunksShorterThanTheLag) {
  const Scored fit;
  constexpr Index kLags = 9;
  Matrix half = 0.5 * fit.scores.transpose() * fit.scores;
  for (Index lag = 1; lag <= kLags; ++lag) {
    half += (1 - (static_cast<double>(lag) / (kLags + 1))) *
            fit.scores.bottomRows(2500 - lag).transpose() * fit.scores.topRows(2500 - lag);
  }
  const HacPass pass{.lags = kLags};
  const auto chunk = [&](Index first, Index count) {
    Data data =
        view(fit.design.middleRows(first, count), fit.response.middleRows(first, count), true);
    data.weights = column_of(fit.weights.segment(first, count), 0);
    return run_pass(pass, fit.model, data);
  };
  HacSums merged = chunk(0, 0);
  Index first = 0;
  for (const Index count : {3, 0, 2, 1000, 1, 4, 1490}) {
    merge(pass, merged, chunk(first, count));
    first += count;
  }
  EXPECT_LE(largest(merged.lagged_products - half), 1e-13 * largest(half));
}

TEST_P(Passes, LaggedProductsFollowTheTimes) {
  const Matrix scores{{100, 1, 10}};
  const auto half = [&](std::vector<std::int64_t> order, std::vector<std::int64_t> times) {
    return lagged_products(scores, {order, times}, 3)(0, 0);
  };
  constexpr double kSquares = 10101;
  EXPECT_EQ(half({1, 2, 0}, {0, 1, 4}), (kSquares / 2) + (0.75 * 10) + (0.25 * 1000));
  EXPECT_EQ(half({1, 2, 0}, {0, 4, std::numeric_limits<std::int64_t>::max()}), kSquares / 2);
  EXPECT_EQ(half({}, {}), 0);
  EXPECT_THROW(half({0, 3}, {0, 1}), std::invalid_argument);
  EXPECT_THROW(half({0, 1}, {1, 1}), std::invalid_argument);
  EXPECT_THROW(half({0, 1}, {0}), std::invalid_argument);
}

}  // namespace
}  // namespace perpend::testing
