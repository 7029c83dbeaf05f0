#include "solver/dependencies.h"

#include <algorithm>
#include <cmath>

#include "solver/svd.h"

namespace perpend {
namespace internal {

Index aliased_column(const Solution& solution, Index d) {
  const Indices& order = solution.model.order;
  return order[size_of(order) - solution.dependencies.cols() + d];
}

double dependency(const Solution& solution, Index i, Index d) {
  const Vector& scale = solution.model.scaling.scale;
  return solution.dependencies(i, d) * scale[solution.model.order[i]] /
         scale[aliased_column(solution, d)];
}

void tidy_dependencies(double tolerance, Solution& solution) {
  const Index rank = solution.rank();
  Vector kept_norms(rank);
  for (Index i = 0; i < rank; ++i) kept_norms[i] = solution.norms[solution.model.order[i]];
  solution.slack.resize(solution.dependencies.cols());
  for (Index d = 0; d < solution.slack.size(); ++d) {
    auto column = solution.dependencies.col(d).array();
    const Eigen::ArrayXd terms = column.abs() * kept_norms.array();
    const double size = terms.sum() + solution.norms[aliased_column(solution, d)];
    solution.slack[d] = std::max(tolerance, kDefaultRankTolerance) * size;
    // Rounding noise on a column of tiny values is a huge weight in the caller's units, and would
    // distort the least-norm solution.
    column = (terms > kDefaultRankTolerance / 4 * size).select(column, 0);
  }
  if (solution.remainders.size() > 0) {
    solution.remainders = (solution.dependencies.array() != 0).select(solution.remainders, 0);
  }
}

}  // namespace internal

void validate(const Solution& solution) {
  validate(solution.model);
  const Index p = solution.coef.rows();
  const Index rank = solution.rank();
  const Index lost = p - rank;
  const Indices& order = solution.model.order;
  const auto predictor = [&](Index column) { return column < p; };
  const bool described =
      solution.rows.size() > 0
          ? solution.rows.cols() == p && solution.rows.rows() >= rank
          : solution.dependencies.rows() == rank && solution.dependencies.cols() == lost;
  require(lost >= 0 && p <= size_of(order) && described && solution.triangle.rows() == rank &&
              solution.triangle.cols() == rank && solution.model.basis.inverse.rows() == rank &&
              std::all_of(order.begin(), order.begin() + rank, predictor) &&
              std::all_of(order.end() - lost, order.end(), predictor),
          "the parts of the solution do not fit together");
}

namespace {

// `entry(i, d)` gives the entry of null vector d at kept column i.
template <class Entry>
Matrix null_vectors(const Solution& solution, const Entry& entry) {
  validate(solution);
  require(solution.rows.size() == 0, "the solution was made without its dependencies");
  Matrix basis = Matrix::Zero(solution.coef.rows(), solution.dependencies.cols());
  for (Index d = 0; d < basis.cols(); ++d) {
    basis(internal::aliased_column(solution, d), d) = 1;
    for (Index i = 0; i < solution.rank(); ++i) {
      basis(solution.model.order[i], d) = entry(i, d);
    }
  }
  return basis;
}

}  // namespace

Matrix null_space(const Solution& solution) {
  // Subtracting from 0 gives +0 for an exact zero, where negating would give -0.
  return null_vectors(solution,
                      [&](Index i, Index d) { return 0 - internal::dependency(solution, i, d); });
}

Matrix scaled_null_space(const Solution& solution) {
  return null_vectors(solution, [&](Index i, Index d) { return -solution.dependencies(i, d); });
}

Matrix compress(const Solution& solution) {
  validate(solution);
  const ScaledModel& model = solution.model;
  if (solution.rows.size() > 0) {
    return solution.rows * model.scaling.scale.head(solution.rows.cols()).asDiagonal();
  }
  const Index rank = solution.rank();
  Matrix kept = solution.triangle;
  for (Index i = 1; i < rank; ++i) kept(0, i) += kept(0, 0) * model.scaling.shift[model.order[i]];
  Matrix factor(rank, solution.coef.rows());
  for (Index i = 0; i < rank; ++i) factor.col(model.order[i]) = kept.col(i);
  for (Index d = 0; d < solution.dependencies.cols(); ++d) {
    factor.col(internal::aliased_column(solution, d)) = kept * solution.dependencies.col(d);
  }
  return factor;
}

namespace {

// Leaves out the first `skipped` rows and columns of the factor.
Vector trailing_singular_values(const Solution& solution, Index skipped,
                                const Execution& execution) {
  const ColumnScaling& scaling = solution.model.scaling;
  Matrix factor = compress(solution);
  for (Index j = 0; j < factor.cols(); ++j) factor.col(j) /= scaling.scale[j];
  const auto trailing = factor.bottomRightCorner(factor.rows() - skipped, factor.cols() - skipped);
  return internal::singular_values_of(trailing / scaling.root_weight_scale,
                                      solution.rank() - skipped, execution);
}

}  // namespace

Vector singular_values(const Solution& solution, const Execution& execution) {
  return trailing_singular_values(solution, 0, execution);
}

Vector centred_singular_values(const Solution& solution, const Execution& execution) {
  require(solution.rows.size() == 0 && solution.rank() > 0, "the solution has no intercept");
  // Below the intercept's row, the factor is that of the centred columns.
  return trailing_singular_values(solution, 1, execution);
}

}  // namespace perpend
