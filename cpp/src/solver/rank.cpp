#include "solver/rank.h"

#include <algorithm>
#include <cmath>

#include "parallel.h"
#include "solver/reflectors.h"
#include "solver/strips.h"
#include "solver/triangular.h"

namespace perpend::internal {
namespace {

constexpr Index kBatchColumns = 32;

// Rewrites a combination of the shifted `columns`, plus `constant`, in terms of the unshifted ones.
// Only the intercept's weight changes. Returns that weight, and the sum of the norms of all terms.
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

// Inverts the leading square of `triangle`, and returns whether the kept columns pass the rule.
bool score_kept(const Matrix& triangle, const RankRule& rule, Reduction& reduction,
                const Execution& execution) {
  const Indices& kept = reduction.kept;
  // A score is at most the diagonal entry over the norm, so a clear failure needs no inverse.
  for (Index i = 0; i < size_of(kept); ++i) {
    if (!(triangle(i, i) > rule.tolerance * rule.norms[kept[i]])) return false;
  }
  reduction.inverse = invert_upper(triangle, execution);
  reduction.scores.setZero(size_of(kept) + size_of(reduction.aliased));
  const Index rank = size_of(kept);
  for_each_strip(rank, kSweptColumns, sweep_cycles(rank), execution, [&](Index first, Index end) {
    for (Index i = first; i < end; ++i) {
      // Column i of the inverse is (-c, 1) / r.
      const auto column = reduction.inverse.col(i).head(i + 1);
      reduction.scores[kept[i]] = 1 / unshifted_size(column, kept, 0, rule).second;
    }
  });
  return std::ranges::all_of(kept, [&](Index j) { return reduction.scores[j] > rule.tolerance; });
}

// `coordinates` are those of the shifted aliased columns in the kept ones' orthonormal basis.
void set_dependencies(Matrix coordinates, const RankRule& rule, Reduction& reduction,
                      const Execution& execution) {
  Matrix& dependencies = reduction.dependencies;
  dependencies = solve_upper(reduction.triangle, std::move(coordinates), execution);
  for (Index d = 0; d < dependencies.cols() && dependencies.rows() > 0; ++d) {
    const double shift = rule.shift[reduction.aliased[d]];
    dependencies(0, d) = unshifted_size(dependencies.col(d), reduction.kept, shift, rule).first;
  }
}

// Shrinks an upper trapezoid to factor(kept, kept), in place.
void keep_triangle(const Indices& kept, Matrix& factor) {
  const Index rank = size_of(kept);
  Eigen::Map<Matrix> triangle(factor.data(), rank, rank);
  for (Index j = 0; j < rank; ++j) {
    for (Index i = 0; i <= j; ++i) triangle(i, j) = factor(kept[i], kept[j]);
    triangle.col(j).tail(rank - j - 1).setZero();
  }
  // Eigen's resize() keeps the values if their number stays the same.
  factor.resize(1, factor.size());
  factor.conservativeResize(1, rank * rank);
  factor.resize(rank, rank);
}

// Judges the columns [first, end), which are zero from row `bottom` on, and reflects those that it
// keeps into Reduction::triangle. The later columns are carried along.
void judge_batch(Matrix& factor, Index first, Index end, Index bottom, const RankRule& rule,
                 Reduction& reduction, const Execution& execution) {
  Matrix& triangle = reduction.triangle;
  const Index top = size_of(reduction.kept);
  const Index rows = bottom - top;
  // The coefficients of the batch on the columns kept before it. As columns of the batch are kept,
  // their coefficients move to the left.
  Matrix on_earlier = solve_upper(triangle.topLeftCorner(top, top),
                                  factor.block(0, first, top, end - first), execution);
  Reflectors reflectors(rows, std::min(rows, end - first));
  Vector storage(top + end - first);
  for (Index j = first; j < end; ++j) {
    auto column = factor.col(j).segment(top, rows);
    reflectors.reflect(column);
    const Index recent = reflectors.count();
    const Index rank = top + recent;
    const double residual = column.tail(rows - recent).norm();
    double& score = reduction.scores[j];
    if (residual > 0) {
      auto combination = storage.head(rank);
      combination << on_earlier.col(j - first), column.head(recent);
      for (Index k = recent - 1; k >= 0; --k) {
        const double amount = combination[top + k] /= triangle(top + k, top + k);
        combination.segment(top, k) -= amount * triangle.col(top + k).segment(top, k);
        combination.head(top) -= amount * on_earlier.col(k);
      }
      const double size = unshifted_size(combination, reduction.kept, rule.shift[j], rule).second;
      score = residual / (rule.norms[j] + size);
    }
    const bool keep = rule.decided != nullptr ? std::ranges::binary_search(*rule.decided, j)
                                              : score > rule.tolerance;
    if (!keep || recent == rows) {
      column.tail(rows - recent).setZero();
      continue;
    }
    reflectors.add(column);
    // A column that RankRule::decided keeps may have no residual under these weights.
    if (column[recent] == 0) column[recent] = std::max(kRoundoff * rule.norms[j], 0x1p-300);
    triangle.col(rank).head(rank + 1) = factor.col(j).head(rank + 1);
    on_earlier.col(recent) = on_earlier.col(j - first);
    reduction.kept.push_back(j);
  }
  reflectors.reflect(factor.block(top, end, rows, factor.cols() - end), execution);
}

}  // namespace

std::optional<Reduction> keep_pivots(Matrix& factor, const Vector& leftovers, const RankRule& rule,
                                     const Execution& execution) {
  const Index p = factor.rows();
  Reduction reduction;
  Indices& kept = reduction.kept;
  kept.reserve(factor.cols());
  for (Index j = 0; j < p; ++j) (factor(j, j) > 0 ? kept : reduction.aliased).push_back(j);
  reduction.presumed = !reduction.aliased.empty();
  reduction.set_aside = rule.set_aside;
  Matrix coordinates = factor(kept, reduction.aliased);
  reduction.projections = factor(kept, Eigen::seqN(p, leftovers.size()));
  if (reduction.presumed) keep_triangle(kept, factor);
  if (!score_kept(factor, rule, reduction, execution)) return {};
  reduction.leftovers = leftovers;
  factor.conservativeResize(size_of(kept), size_of(kept));
  reduction.triangle = std::move(factor);
  set_dependencies(std::move(coordinates), rule, reduction, execution);
  return reduction;
}

Reduction reveal_rank(Matrix factor, const Vector& leftovers, bool trapezoid, const RankRule& rule,
                      const Execution& execution, Index subdiagonals) {
  const bool by_scores = rule.decided == nullptr && rule.set_aside.empty();
  if (trapezoid && subdiagonals == 0 && by_scores && factor.diagonal().minCoeff() > 0) {
    if (auto usual = keep_pivots(factor, leftovers, rule, execution)) return *std::move(usual);
  }
  const Index height = factor.rows();
  const Index p = factor.cols() - leftovers.size();
  // A column that is set aside waits after Y, where every reflection reaches it.
  const Index waiting = factor.cols();
  factor.conservativeResize(height, waiting + std::ssize(rule.set_aside));
  for (Index copy = waiting; const Index j : rule.set_aside) {
    factor.col(copy++) = factor.col(j);
    factor.col(j).setZero();
  }
  Reduction reduction;
  const Indices& kept = reduction.kept;
  Matrix& triangle = reduction.triangle;
  reduction.scores.setZero(p);
  triangle.setZero(std::min(height, p), std::min(height, p));
  Checkpoint checkpoint(execution);
  // Once there are as many kept columns as rows, all later columns are aliased.
  for (Index first = 0, end = 0; first < p && size_of(kept) < height; first = end) {
    checkpoint.check();
    end = std::min(first + std::min(kBatchColumns, height), p);
    const Index bottom = trapezoid ? std::min(end + subdiagonals, height) : height;
    judge_batch(factor, first, end, bottom, rule, reduction, execution);
  }
  for (Index copy = waiting; const Index j : rule.set_aside) factor.col(j) = factor.col(copy++);
  const Index rank = size_of(kept);
  for (Index j = 0; j < p; ++j) {
    if (!std::ranges::binary_search(kept, j)) reduction.aliased.push_back(j);
  }
  const Vector signs = triangle.diagonal().head(rank).cwiseSign();
  triangle.conservativeResize(rank, rank);
  triangle = signs.asDiagonal() * triangle;
  reduction.inverse = invert_upper(triangle, execution);
  const auto responses = factor.middleCols(p, leftovers.size());
  reduction.projections = signs.asDiagonal() * responses.topRows(rank);
  reduction.leftovers =
      leftovers + responses.bottomRows(height - rank).colwise().squaredNorm().transpose();
  set_dependencies(signs.asDiagonal() * factor(Eigen::seqN(0, rank), reduction.aliased), rule,
                   reduction, execution);
  return reduction;
}

}  // namespace perpend::internal
