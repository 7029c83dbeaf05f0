#include "solver/explained_terms.h"

#include <algorithm>
#include <cmath>

#include "solver/rank.h"

namespace perpend::internal {
namespace {

// Each dependency in the compressed columns may be off by the rank tolerance, and a test sums some.
constexpr double kSlacks = 16;

Indices columns_of(const Indices& chosen, const TermStructure& terms) {
  Indices columns;
  for (const Index term : chosen) {
    for (Index j = terms.starts[term]; j < terms.starts[term + 1]; ++j) columns.push_back(j);
  }
  std::ranges::sort(columns);
  return columns;
}

// How each column of a design relates to the span of one category and the constant.
struct Explanation {
  Eigen::Array<bool, Eigen::Dynamic, 1> explained;
  Vector constant_part;  // What the constant adds to the category's fit of the column.
};

Explanation explain(const Matrix& design, const Solution& solution, const TermStructure& terms,
                    const Indices& category, double tolerance, const Execution& execution) {
  const Indices own = columns_of(category, terms);
  Indices others;
  for (Index j = 0; j < design.cols(); ++j) {
    if (!std::ranges::binary_search(own, j)) others.push_back(j);
  }
  Vector constant = Vector::Zero(design.rows());
  if (terms.constant >= 0) {
    for (const Index j : columns_of({terms.constant}, terms)) {
      constant += design.col(j) / solution.model.scaling.scale[j];
    }
  }
  const Index width = size_of(own) + 1;
  Matrix columns(design.rows(), width + size_of(others));
  columns << design(Eigen::all, own), constant, design(Eigen::all, others);
  Vector norms(width);
  norms << solution.norms(own), constant.norm();
  const Vector no_shift = Vector::Zero(width);
  const Reduction span = reveal_rank(std::move(columns), Vector::Zero(size_of(others)), true,
                                     {norms, no_shift, tolerance}, execution, size_of(others) + 1);

  const Matrix weights = span.inverse.triangularView<Eigen::Upper>() * span.projections;
  const Vector kept_norms = norms(span.kept);
  const Vector sizes = solution.norms(others) + (weights.cwiseAbs().transpose() * kept_norms);
  Explanation result{decltype(Explanation::explained)::Zero(design.cols()),
                     Vector::Zero(design.cols())};
  result.explained(others) = span.leftovers.array().sqrt() <= tolerance * sizes.array();
  if (!span.kept.empty() && span.kept.back() == width - 1) {
    result.constant_part(others) = span.projections.bottomRows<1>().cwiseAbs().transpose();
  }
  return result;
}

}  // namespace

Indices explained_columns(const Solution& solution, const TermStructure& terms, double tolerance,
                          const Execution& execution) {
  const Indices& order = solution.model.order;
  const auto is_kept = [&](Index column) {
    return std::binary_search(order.begin(), order.begin() + solution.rank(), column);
  };
  // A kept column that a category explains has cost that category a column which is not zero.
  const auto lost_a_column = [&](const Indices& category) {
    return std::ranges::any_of(columns_of(category, terms),
                               [&](Index j) { return !is_kept(j) && solution.norms[j] > 0; });
  };
  if (solution.rank() == 0 || std::ranges::none_of(terms.categories, lost_a_column)) return {};

  const Matrix design = compress(solution);
  const double allowed = kSlacks * std::max(tolerance, kDefaultRankTolerance);
  const Index count = size_of(terms.starts) - 1;
  std::vector<bool> listed(count);
  Indices columns;
  for (const Indices& category : terms.categories) {
    if (listed[category.back()]) continue;
    const Explanation found = explain(design, solution, terms, category, allowed, execution);
    for (Index term = 0; term < count; ++term) {
      const Index first = terms.starts[term];
      const Index width = terms.starts[term + 1] - first;
      if (listed[term] || width == 0 || !found.explained.segment(first, width).all()) continue;
      listed[term] = true;
      Index spared = -1;
      if (term == terms.constant) found.constant_part.segment(first, width).maxCoeff(&spared);
      for (Index j = 0; j < width; ++j) {
        if (j != spared) columns.push_back(first + j);
      }
    }
  }
  if (std::ranges::none_of(columns, is_kept)) return {};
  std::ranges::sort(columns);
  return columns;
}

}  // namespace perpend::internal
