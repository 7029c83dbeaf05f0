#include "perpend/cluster_leverage.h"

#include <Eigen/QR>

#include "effect_designs.h"
#include "perpend/solve.h"

namespace perpend::testing {
namespace {

PERPEND_ON_EVERY_INSTRUCTION_SET(Clusters);

using Codes = Eigen::Matrix<std::int32_t, Eigen::Dynamic, 1>;

Codes cyclic_codes(Index num_rows, Index num_clusters) {
  return Codes::NullaryExpr(num_rows,
                            [&](Index i) { return static_cast<std::int32_t>(i % num_clusters); });
}

Matrix orthonormal(const Matrix& columns) {
  const Eigen::ColPivHouseholderQR<Matrix> qr(columns);
  return qr.householderQ() * Matrix::Identity(columns.rows(), qr.rank());
}

// Multiplies each cluster's rows by I - H_gg, which undoes a power of 1.
Matrix undo(const Matrix& basis, const Codes& clusters, const Matrix& columns) {
  Matrix hat = basis * basis.transpose();
  for (Index i = 0; i < hat.rows(); ++i) {
    for (Index j = 0; j < hat.cols(); ++j) hat(i, j) *= clusters[i] == clusters[j] ? 1 : 0;
  }
  return columns - hat * columns;
}

TEST_P(Clusters, StacksKeepTheProductsOfEachCluster) {
  const Planted problem(integers(6000, 3), 1, true);
  const Codes clusters = cyclic_codes(problem.design.rows(), 7);
  Data data = view(problem.design, problem.responses, true);
  const ScaledModel model = solve(data).model;
  data.clusters = clusters.data();
  const ClusterStacks stacks = run_pass(ClusterStackPass{7}, model, data);
  const ClusterSums sums = run_pass(ClusterPass{7, Matrix::Identity(4, 4)}, model, data);
  ASSERT_EQ(stacks.rows.rows(), 35);
  for (Index cluster = 0; cluster < 7; ++cluster) {
    EXPECT_EQ(stacks.clusters[5 * cluster], cluster);
    const Matrix rows = stacks.rows.middleRows(5 * cluster, 5);
    const Matrix products = rows.transpose() * rows;
    EXPECT_LT(largest(products.col(4).head(4) - sums.scores.col(cluster)), 1e-12);
    EXPECT_LT(largest(products.diagonal().head(4) - sums.shares.col(cluster)), 1e-14);
  }
  EXPECT_NEAR(sums.shares.sum(), 4, 1e-13);
}

TEST(ClusterLeverage, TwoRootsMakeTheInverse) {
  const Matrix basis = orthonormal(integers(40, 4));
  const Matrix columns = integers(40, 2);
  const Codes clusters = cyclic_codes(40, 5);
  const ClusteredBasis rows{basis, clusters, 6, 1e-14};
  const Matrix once = adjust_for_leverage(rows, columns, 0.5).columns;
  const Matrix twice = adjust_for_leverage(rows, once, 0.5).columns;
  EXPECT_LT(largest(undo(basis, clusters, twice) - columns), 1e-12);
}

TEST(ClusterLeverage, CountsEffectsThatCrossTheClusters) {
  EffectDesign design(210);
  design.add_set([](Index row) { return row / 10; });
  design.add_random_set(4);
  Matrix all(210, design.dummies().cols() + 2);
  all << design.dummies(), integers(210, 2);
  const Matrix of_effects = orthonormal(design.dummies());
  const Matrix basis =
      orthonormal(all.rightCols(2) - of_effects * (of_effects.transpose() * all.rightCols(2)));
  const EffectLeverage leverage = effect_leverage(design.data());
  const EffectRows effects = effect_rows(leverage, design.data());
  const Matrix columns = integers(210, 3);
  for (const Index num_clusters : {3, 70}) {
    const Codes clusters = cyclic_codes(210, num_clusters);
    const ClusteredBasis rows{basis, clusters, num_clusters, 1e-14, &leverage, &effects};
    const Matrix adjusted = adjust_for_leverage(rows, columns, 1).columns;
    EXPECT_LT(largest(undo(orthonormal(all), clusters, adjusted) - columns), 1e-9);
  }
}

TEST(ClusterLeverage, RefusesRowsThatDoNotMatch) {
  const Matrix basis = orthonormal(integers(10, 2));
  const Codes clusters = cyclic_codes(10, 5);
  EXPECT_THROW(adjust_for_leverage({basis, clusters, 4}, basis, 1), std::invalid_argument);
  EXPECT_THROW(adjust_for_leverage({basis, clusters, 5}, integers(9, 1), 1), std::invalid_argument);
}

}  // namespace
}  // namespace perpend::testing
