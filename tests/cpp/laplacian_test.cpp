#include "effects/laplacian.h"

#include <Eigen/Eigenvalues>

#include "effect_designs.h"

namespace perpend::testing {
namespace {

using internal::LaplacianPreconditioner;

// The steps of conjugate gradients that cut the preconditioned residual by ten digits.
int steps_for(const EffectDesign& design) {
  const internal::Elimination elimination = design.elimination();
  const LaplacianPreconditioner preconditioner(elimination, design.widths, {});
  const Index size = elimination.num_remaining();
  NodeTable residual = times_schur(elimination, integers(size, 1).replicate(1, 4));
  NodeTable direction = NodeTable::Zero(size, 4);
  NodeTable step;
  double first = 0;
  double last = 1;
  for (int steps = 0; steps < 200; ++steps) {
    preconditioner.apply(residual, step);
    const double energy = residual.col(0).dot(step.col(0));
    if (steps == 0) first = energy;
    if (energy < 1e-20 * first) return steps;
    direction = step + (energy / last) * direction;
    const NodeTable image = times_schur(elimination, direction);
    residual -= energy / direction.col(0).dot(image.col(0)) * image;
    last = energy;
  }
  return 200;
}

// Each level of the first set is an edge of a square grid.
EffectDesign grid_design(Index side) {
  EffectDesign design(4 * side * (side - 1));
  design.add_set([](Index row) { return row / 2; });
  design.add_set([&](Index row) {
    const Index along = (row / 4 % (side - 1)) + (row % 2);
    const Index across = row / 4 / (side - 1);
    return row / 2 % 2 == 0 ? (across * side) + along : (along * side) + across;
  });
  return design;
}

TEST(LaplacianPreconditioner, IsExactOnAChain) { EXPECT_EQ(steps_for(chain_design(100)), 1); }

TEST(LaplacianPreconditioner, IsExactWhereTheFillIsSmall) {
  EXPECT_EQ(steps_for(grid_design(8)), 1);
  EXPECT_EQ(steps_for(clumps_design(400, 80, 20)), 1);
}

TEST(LaplacianPreconditioner, NeedsFewStepsOnAGridUnderAnyWeights) {
  for (const double orders : {0, 6}) {
    EffectDesign design = grid_design(50);
    design.spread_weights(orders);
    EXPECT_LT(steps_for(design), 45) << orders;
  }
}

TEST(LaplacianPreconditioner, FactorsTheSlopesOfAThinGraph) {
  EffectDesign design(6000);
  const Matrix time = Vector::LinSpaced(6, 0, 5).replicate(1000, 1);
  design.add_set([](Index row) { return row / 6; }, time);
  design.add_set([](Index row) { return row % 502; });
  EXPECT_LT(steps_for(design), 6);
}

// The long moves would fill a factor in breadth-first order.
TEST(LaplacianPreconditioner, FactorsTwoSetsOfSlopesWhereAFewMovesAreLong) {
  constexpr Index kFirms = 1500;
  EffectDesign design(24 * kFirms);
  const Matrix time = Vector::LinSpaced(6, 0, 5).replicate(4 * kFirms, 1);
  design.add_set([](Index row) { return row / 6; }, time);
  design.add_set(
      [](Index row) {
        const Index worker = row / 6;
        const Index move = worker % 29 == 0 ? worker * worker : 1 + (worker % 3);
        return ((worker / 4) + (row % 6 < 2 + (worker % 3) ? 0 : move)) % kFirms;
      },
      time);
  EXPECT_LT(steps_for(design), 6);
}

TEST(LaplacianPreconditioner, SeesTwoSetsThatNearlyCancel) {
  EffectDesign design(12000);
  design.add_random_set(1000);
  design.add_set([](Index row) { return row / 20; });
  design.add_set([](Index row) { return (row + 10) / 20; });
  EXPECT_LT(steps_for(design), 45);
}

TEST(LaplacianPreconditioner, IsTheSameOnAnyNumberOfThreads) {
  EffectDesign design(250000);
  design.add_random_set(12000);
  design.add_random_set(500);
  const internal::Elimination elimination = design.elimination();
  const auto applied = [&](int threads) {
    NodeTable result;
    LaplacianPreconditioner(elimination, design.widths, {.threads = threads})
        .apply(integers(500, 8), result, {.threads = threads});
    return result;
  };
  EXPECT_EQ(applied(1), applied(3));
}

TEST(LaplacianPreconditioner, CanBeInterrupted) {
  const EffectDesign design = grid_design(8);
  const Execution interrupted{.poll = [] { throw std::runtime_error("interrupted"); }};
  EXPECT_THROW(LaplacianPreconditioner(design.elimination(), design.widths, interrupted),
               std::runtime_error);
}

TEST(LaplacianPreconditioner, IsSymmetricAndLeavesOutOnlyNullVectors) {
  for (const Index slopes : {0, 1}) {
    EffectDesign design(900);
    design.add_random_set(70, integers(900, slopes));
    design.add_set([&](Index /*row*/) { return 1 + design.draw(slopes ? 29 : 59); },
                   integers(900, slopes, 9));
    design.add_random_set(4);
    design.spread_weights(4);
    const LaplacianPreconditioner preconditioner(design.elimination(), design.widths, {});
    NodeTable matrix;
    preconditioner.apply(NodeTable::Identity(64, 64), matrix);
    const double rounding = 100 * kRoundoff * largest(matrix);
    EXPECT_LT(largest(matrix - matrix.transpose()), rounding);
    const Vector eigenvalues = Eigen::SelfAdjointEigenSolver<Matrix>(matrix).eigenvalues();
    EXPECT_GT(eigenvalues[0], -rounding);
    // A Laplacian leaves out the empty level and the sum of the constants.
    EXPECT_EQ((eigenvalues.array() < rounding).count(), slopes ? 0 : 2);
  }
}

TEST(ApproximateCholesky, StaysNearTheLaplacianUnderUnevenWeights) {
  constexpr int kSize = 60;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::vector<internal::Edge> edges;
  Matrix laplacian = Matrix::Zero(kSize, kSize);
  for (int k = 0; k < 5 * kSize; ++k) {
    const int from = k % kSize;
    const int to = (from + 1 + static_cast<int>(k < kSize ? 0 : random() % (kSize - 1))) % kSize;
    edges.push_back({from, to, std::pow(10, random() % 7)});
    const Vector difference = Vector::Unit(kSize, from) - Vector::Unit(kSize, to);
    laplacian += edges.back().weight * difference * difference.transpose();
  }
  const Execution execution;
  internal::Checkpoint checkpoint(execution);
  const auto [order, inverse_pivots, fractions] = approximate_cholesky(kSize, edges, checkpoint);
  Matrix whitening = Matrix::Identity(kSize, kSize);
  for (Index step = 0; step < kSize; ++step) {
    for (Index k = fractions.starts[step]; k < fractions.starts[step + 1]; ++k) {
      whitening.row(fractions.columns[k]) += fractions.values[k] * whitening.row(order[step]);
    }
    whitening.row(order[step]) *= std::sqrt(inverse_pivots[step]);
  }
  const Vector eigenvalues =
      Eigen::SelfAdjointEigenSolver<Matrix>(whitening * laplacian * whitening.transpose())
          .eigenvalues();
  EXPECT_GT(eigenvalues[1], 0.3);
  EXPECT_LT(eigenvalues[kSize - 1], 3);
}

}  // namespace
}  // namespace perpend::testing
