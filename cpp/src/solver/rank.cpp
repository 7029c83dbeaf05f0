#include "solver/rank.h"

#include <Eigen/Householder>
#include <algorithm>
#include <cmath>
#include <numeric>

#include "parallel.h"
#include "perpend/pass.h"
#include "solver/triangular.h"

namespace perpend::internal {
namespace {

// `combination` of the shifted columns `columns`, plus `constant`, is a combination of the
// unshifted ones too. Returns its first entry, the intercept's, and the sum of the norms of its
// terms.
std::pair<double, double> unshifted_size(const Eigen::Ref<const Vector>& combination,
                                         const Indices& columns, double constant,
                                         const RankRule& rule) {
  if (combination.size() == 0) return {0, 0};
  double first = combination[0] + constant;
  double size = 0;
  for (Index i = 1; i < combination.size(); ++i) {
    first -= rule.shift[columns[i]] * combination[i];
    size += rule.norms[columns[i]] * std::abs(combination[i]);
  }
  return {first, size + (rule.norms[columns[0]] * std::abs(first))};
}

// Zeroes column j of `rows` below its first entry, and carries the later columns along.
void reflect(Eigen::Ref<Matrix> rows, Index j, Vector& workspace) {
  if (rows.rows() > 1) {
    double gain = 0;
    double diagonal = 0;
    rows.col(j).makeHouseholderInPlace(gain, diagonal);
    rows.rightCols(rows.cols() - j - 1)
        .applyHouseholderOnTheLeft(rows.col(j).tail(rows.rows() - 1), gain, workspace.data());
    rows(0, j) = diagonal;
  }
  if (rows(0, j) < 0) rows.row(0).tail(rows.cols() - j) *= -1;
}

// The usual outcome for a wide design is that its first columns already span every row. The
// kernels can confirm that far faster than the columns can be judged one at a time.
std::optional<Reduction> keep_leading(const Matrix& rows, Index num_responses, const RankRule& rule,
                                      const Execution& execution) {
  const Index rank = rows.rows();
  const Index lost = rows.cols() - num_responses - rank;
  const Model unscaled{.frame = {Vector::Ones(rows.cols()), Vector::Zero(rows.cols())}};
  const Data data = view(rows.leftCols(rank), rows.rightCols(lost + num_responses));
  Partial factor = run_pass({.kind = PassKind::triangle}, unscaled, data, execution);
  auto reduction = keep_all(factor.values, factor.squares.tail(num_responses), rule, execution);
  if (!reduction) return {};
  Matrix& dependencies = reduction->dependencies;
  dependencies = solve_upper(reduction->triangle, reduction->projections.leftCols(lost), execution);
  reduction->projections = reduction->projections.rightCols(num_responses).eval();
  reduction->scores.conservativeResizeLike(Vector::Zero(rank + lost));
  for (Index d = 0; d < lost; ++d) {
    reduction->aliased.push_back(rank + d);
    dependencies(0, d) =
        unshifted_size(dependencies.col(d), reduction->kept, rule.shift[rank + d], rule).first;
  }
  return reduction;
}

}  // namespace

std::optional<Reduction> keep_all(Matrix& factor, const Vector& leftovers, const RankRule& rule,
                                  const Execution& execution) {
  const Index p = factor.rows();
  // The score is at most this ratio, so a plain loss is seen before anything is inverted.
  if (!(factor.diagonal().array() > rule.tolerance * rule.norms.head(p).array()).all()) return {};
  Reduction reduction;
  reduction.kept.resize(p);
  std::iota(reduction.kept.begin(), reduction.kept.end(), 0);
  reduction.inverse = invert_upper(factor, execution);
  reduction.scores.resize(p);
  for (Index j = 0; j < p; ++j) {
    // Column j of the inverse is (-c, 1) / r.
    const auto column = reduction.inverse.col(j).head(j + 1);
    reduction.scores[j] = 1 / unshifted_size(column, reduction.kept, 0, rule).second;
    if (!(reduction.scores[j] > rule.tolerance)) return {};
  }
  reduction.projections = factor.rightCols(factor.cols() - p);
  reduction.leftovers = leftovers;
  factor.conservativeResize(p, p);
  reduction.triangle = std::move(factor);
  reduction.dependencies.resize(p, 0);
  return reduction;
}

Reduction reveal_rank(Matrix factor, const Vector& leftovers, bool trapezoid, const RankRule& rule,
                      const Execution& execution) {
  if (rule.decided == nullptr) {
    auto usual = trapezoid ? keep_all(factor, leftovers, rule, execution)
                           : keep_leading(factor, leftovers.size(), rule, execution);
    if (usual) return *std::move(usual);
  }
  const Index height = factor.rows();
  const Index p = factor.cols() - leftovers.size();
  Reduction reduction;
  reduction.scores.resize(p);
  Matrix triangle = Matrix::Zero(std::min(height, p), std::min(height, p));
  Vector workspace(factor.cols());
  Checkpoint checkpoint(execution);
  for (Index j = 0; j < p; ++j) {
    checkpoint.check();
    const Index rank = size_of(reduction.kept);
    const Index remaining = (trapezoid ? j + 1 : height) - rank;
    auto column = factor.col(j);
    const double residual = column.segment(rank, remaining).norm();
    Vector combination = column.head(rank);
    triangle.topLeftCorner(rank, rank).triangularView<Eigen::Upper>().solveInPlace(combination);
    const auto [first, size] = unshifted_size(combination, reduction.kept, rule.shift[j], rule);
    reduction.scores[j] = residual > 0 ? residual / (rule.norms[j] + size) : 0;

    const bool keep = rule.decided != nullptr ? std::ranges::binary_search(*rule.decided, j)
                                              : reduction.scores[j] > rule.tolerance;
    if (keep && remaining > 0) {
      reflect(factor.middleRows(rank, remaining), j, workspace);
      // A column kept on other evidence may have lost all of its residual here.
      if (column[rank] == 0) column[rank] = std::max(kRoundoff * rule.norms[j], 0x1p-300);
      triangle.col(rank).head(rank + 1) = column.head(rank + 1);
      reduction.kept.push_back(j);
    } else {
      if (rank > 0) combination[0] = first;
      column.setZero();
      column.head(rank) = combination;
      reduction.aliased.push_back(j);
    }
  }
  const Index rank = size_of(reduction.kept);
  const auto responses = factor.rightCols(leftovers.size());
  reduction.triangle = triangle.topLeftCorner(rank, rank);
  reduction.inverse = invert_upper(reduction.triangle, execution);
  reduction.projections = responses.topRows(rank);
  reduction.leftovers =
      leftovers + responses.bottomRows(height - rank).colwise().squaredNorm().transpose();
  reduction.dependencies = factor(Eigen::seqN(0, rank), reduction.aliased);
  return reduction;
}

}  // namespace perpend::internal
