// A *gap* is an eigenvalue of I - H_gg. A cluster of few rows has all its gaps found. For a larger
// one, the Lanczos method finds those that matter to one column, and needs only products with H_gg.
#include <Eigen/Eigenvalues>
#include <algorithm>
#include <cmath>
#include <optional>

#include "clusters/basis_block.h"
#include "clusters/effect_block.h"
#include "members.h"
#include "parallel.h"
#include "perpend/cluster_leverage.h"
#include "solver/triangular.h"

namespace perpend {
namespace internal {
namespace {

// A gap has an absolute error near the roundoff, so one below this is found again from the other
// clusters' rows.
constexpr double kSmallGap = 1e-3;
// That cannot be done with absorbed effects, so a gap below this counts as 0.
constexpr double kLeastGapWithEffects = 1e-9;
constexpr double kLanczosTolerance = 1e-12;
// Absorbed effects leave less than this share of the residuals' norm along a gap of exactly 0.
constexpr double kLeastShare = 1e-11;
constexpr Index kMaxLanczosSteps = 2000;
// Without effects, finding all the gaps is faster unless there are this many rows for each column.
constexpr Index kLanczosRowsPerColumn = 32;

template <class Flags>
double least_of(const Vector& gaps, const Flags& chosen) {
  return gaps.size() == 0 ? 1 : chosen.select(gaps.array(), 1).minCoeff();
}

class ClusterAdjuster {
 public:
  ClusterAdjuster(const ClusteredBasis& rows, double power, double norm, Checkpoint& checkpoint)
      : rows_(rows),
        power_(power),
        least_part_(kLeastShare * norm),
        checkpoint_(checkpoint),
        least_gap_(rows.noise * rows.noise),
        basis_(rows, checkpoint) {
    if (rows.effects == nullptr) return;
    effects_.emplace(*rows.leverage, *rows.effects);
    least_gap_ = std::max(kLeastGapWithEffects, rows.noise);
  }

  // Returns the least gap along which the columns have a part.
  double adjust(Index cluster, std::span<const Index> members, Matrix& columns) {
    const Index size = size_of(members);
    basis_.load(members);
    if (effects_) effects_->load(members);
    const Index num_gaps = basis_.is_tall() ? rows_.basis.cols() : size;
    const bool is_large = num_gaps > (effects_ ? 2 : kLanczosRowsPerColumn) * columns.cols();
    if (is_large && (effects_ || has_no_small_gap())) {
      double least = 1;
      for (Index j = 0; j < columns.cols(); ++j) {
        least = std::min(least, adjust_by_lanczos(columns.col(j)));
      }
      return least;
    }
    block_.setIdentity(num_gaps, num_gaps);
    if (basis_.is_tall()) {
      block_ -= basis_.gram();
    } else {
      block_.noalias() -= basis_.dense() * basis_.dense().transpose();
    }
    for (Index i = 0; effects_ && i < size; ++i) {
      effects_->subtract_product(Vector::Unit(size, i), block_.col(i));
    }
    solver_.compute(block_);
    gaps_ = solver_.eigenvalues();
    block_ = solver_.eigenvectors();
    if (!effects_) refine_small_gaps(cluster);
    const double least =
        effects_
            ? least_of(gaps_, (block_.transpose() * columns).rowwise().norm().array() > least_part_)
            : least_of(gaps_, gaps_.array() > least_gap_);
    if (basis_.is_tall()) {
      const Matrix axes = block_.transpose();
      columns += basis_.through(symmetric_product(axes, gains().asDiagonal() * axes, checkpoint_),
                                columns);
    } else {
      columns = block_ * (powers(gaps_, power_).asDiagonal() * (block_.transpose() * columns));
    }
    return least;
  }

 private:
  [[nodiscard]] Vector powers(const Vector& gaps, double power) const {
    return gaps.unaryExpr([&](double gap) { return gap > least_gap_ ? std::pow(gap, -power) : 0; });
  }

  // The eigenvalues of M in (I - H_gg)^-power = I + Z_g M Z_g'.
  [[nodiscard]] Vector gains() const {
    return gaps_.unaryExpr([&](double gap) {
      if (gap == 1) return power_;
      return (gap > least_gap_ ? std::expm1(-power_ * std::log(gap)) : -1) / (1 - gap);
    });
  }

  // Without effects. The Lanczos method alone could overlook such a gap.
  bool has_no_small_gap() {
    if (!basis_.is_tall() && basis_.dense().squaredNorm() < 1 - kSmallGap) return true;
    block_ = -basis_.gram();
    block_.diagonal().array() += 1 - kSmallGap;
    cholesky(block_, 0, Execution{1});
    return (block_.diagonal().array() > 0).all();
  }

  // For an eigenvector x, Hx has the squared norm gap * (1 - gap) outside the cluster. For tall
  // rows x is in the basis, and Zx has the squared norm gap.
  void refine_small_gaps(Index cluster) {
    const Index count = (gaps_.array() < kSmallGap).count();
    if (count == 0) return;
    Matrix outside = block_.leftCols(count);
    if (!basis_.is_tall()) outside = basis_.dense().transpose() * outside;
    outside = rows_.basis * outside;
    if (rows_.design != nullptr) outside = Matrix(*rows_.design * outside);
    for (Index row = 0; row < outside.rows(); ++row) {
      if (rows_.clusters[row] == cluster) outside.row(row).setZero();
    }
    solver_.compute(outside.transpose() * outside);
    const Eigen::ArrayXd squares = (outside * solver_.eigenvectors()).colwise().squaredNorm();
    gaps_.head(count) = squares;
    if (!basis_.is_tall()) gaps_.head(count) = 2 * squares / (1 + (1 - 4 * squares).sqrt());
    block_.leftCols(count) *= solver_.eigenvectors();
  }

  double adjust_by_lanczos(Eigen::Ref<Vector> column) {
    const double norm = column.norm();
    if (norm == 0) return 1;
    const Index size = column.size();
    if (vectors_.rows() != size) vectors_.resize(size, std::min<Index>(size, 8));
    Vector diagonal;
    Vector below;
    next_ = column / norm;
    for (Index steps = 1, check_at = 1; steps <= kMaxLanczosSteps; ++steps) {
      checkpoint_.check();
      if (steps > vectors_.cols()) vectors_.conservativeResize(size, std::min(2 * steps, size));
      const auto found = vectors_.leftCols(steps);
      vectors_.col(steps - 1) = next_;
      // Working with -H keeps a small leverage from cancelling against the identity.
      basis_.multiply_by_hat(found.col(steps - 1), next_);
      next_ = -next_;
      if (effects_) effects_->subtract_product(found.col(steps - 1), next_);
      diagonal.conservativeResize(steps);
      diagonal[steps - 1] = 1 + next_.dot(found.col(steps - 1));
      for (int round = 0; round < 2; ++round) next_ -= found * (found.transpose() * next_).eval();
      const double length = next_.norm();
      const bool complete = steps == size || length <= kRoundoff * 64;
      if (complete || steps >= check_at) {
        check_at = steps + 1 + (steps / 8);
        solver_.computeFromTridiagonal(diagonal, below);
        // Without effects, the products are precise enough to match the error of finding all gaps.
        const double tolerance =
            effects_ ? kLanczosTolerance : 8 * kRoundoff / solver_.eigenvalues()[0];
        if (complete || length * last_weight() <= tolerance) {
          const Matrix& axes = solver_.eigenvectors();
          const Vector weights = powers(solver_.eigenvalues(), power_);
          column.noalias() =
              found * (axes * (norm * weights.cwiseProduct(axes.row(0).transpose())));
          const Eigen::ArrayXd parts = norm * axes.row(0).cwiseAbs();
          return least_of(solver_.eigenvalues(), parts > least_part_);
        }
      }
      below.conservativeResize(steps);
      below[steps - 1] = length;
      next_ /= length;
    }
    throw NotConverged("the leverage of a cluster cannot be found: use CR1 or the bootstrap");
  }

  // Times the length of the next Lanczos vector, this bounds the residuals of both parts of a
  // column: that in the null space, and the solution for the rest.
  [[nodiscard]] double last_weight() const {
    const Matrix& axes = solver_.eigenvectors();
    const Eigen::ArrayXd ends = axes.row(0).cwiseProduct(axes.row(axes.rows() - 1));
    const Eigen::ArrayXd inverses = powers(solver_.eigenvalues(), 1);
    return std::abs((ends * inverses).sum()) + std::abs((inverses == 0).select(ends, 0).sum());
  }

  const ClusteredBasis& rows_;
  double power_;
  double least_part_;
  Checkpoint& checkpoint_;
  double least_gap_;
  BasisBlock basis_;
  std::optional<EffectBlock> effects_;
  Eigen::SelfAdjointEigenSolver<Matrix> solver_;
  Matrix block_;
  Vector gaps_;
  Matrix vectors_;
  Vector next_;
};

}  // namespace
}  // namespace internal

AdjustedColumns adjust_for_leverage(const ClusteredBasis& rows, const MatrixView& columns,
                                    double power, const Execution& execution) {
  using namespace internal;  // NOLINT(google-build-using-namespace)
  const Index num_rows = rows.design != nullptr ? rows.design->rows() : rows.basis.rows();
  require(rows.design == nullptr ||
              (rows.design->cols() == rows.basis.rows() && rows.effects == nullptr),
          "the design does not suit the basis");
  require(columns.rows() == num_rows && rows.clusters.size() == num_rows,
          "the columns, the basis and the clusters differ in length");
  require(rows.effects == nullptr ||
              (rows.leverage != nullptr && !rows.leverage->starts.empty() &&
               rows.effects->nodes.cols() == num_rows && rows.effects->values.cols() == num_rows &&
               rows.effects->values.rows() == rows.effects->nodes.rows()),
          "the effects are not those of the rows");
  const Members members({rows.clusters.data(), rows.clusters.data() + num_rows}, rows.num_clusters);
  AdjustedColumns result{Matrix(num_rows, columns.cols()), Vector::Ones(rows.num_clusters)};
  // A task is a run of clusters, so that small ones do not contend for the counter.
  const Index num_tasks = std::min<Index>(rows.num_clusters, 256);
  const auto cycles = static_cast<double>(20 * num_rows * (rows.basis.cols() + 1) * columns.cols());
  const double norm = columns.norm();
  share_tasks(num_tasks, cycles, execution, [&](Tasks& tasks, Checkpoint& checkpoint) {
    ClusterAdjuster adjuster(rows, power, norm, checkpoint);
    Matrix own;
    for (Index task = 0; tasks.take(task);) {
      const Index end = (task + 1) * rows.num_clusters / num_tasks;
      for (Index cluster = task * rows.num_clusters / num_tasks; cluster < end; ++cluster) {
        const std::span<const Index> positions = members.of(cluster);
        if (positions.empty()) continue;
        checkpoint.check();
        own.resize(size_of(positions), columns.cols());
        gather(columns, positions, own);
        result.least_gaps[cluster] = adjuster.adjust(cluster, positions, own);
        for (Index j = 0; j < own.cols(); ++j) {
          for (Index i = 0; i < own.rows(); ++i) result.columns(positions[i], j) = own(i, j);
        }
      }
    }
  });
  return result;
}

}  // namespace perpend
