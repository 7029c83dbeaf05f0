#include "solver/least_norm.h"

#include <algorithm>
#include <cmath>

#include "perpend/evaluate.h"
#include "solver/dependencies.h"

namespace perpend::internal {
namespace {

// Columns that span the orthogonal complement of the null space.
Matrix row_space(const Solution& solution) {
  Matrix span = Matrix::Zero(solution.coef.rows(), solution.rank());
  for (Index i = 0; i < solution.rank(); ++i) {
    span(solution.model.order[i], i) = 1;
    for (Index d = 0; d < solution.dependencies.cols(); ++d) {
      span(aliased_column(solution, d), i) = dependency(solution, i, d);
    }
  }
  return span;
}

// The coefficients in the caller's units, and beside them what rounding took from them.
Matrix long_coefficients(const Solution& solution) {
  const Model& model = solution.model;
  const Index targets = solution.coef.cols();
  Matrix parts = Matrix::Zero(solution.coef.rows(), 2 * targets);
  parts.leftCols(targets) = solution.coef;
  for (Index k = 0; k < targets; ++k) {
    for (Index i = 0; i < solution.rank(); ++i) {
      const double high = model.coef.high(i, k);
      if (high == 0) continue;
      // The ratio is the power of two between the units.
      const double unit = solution.coef(model.order[i], k) / high;
      parts(model.order[i], targets + k) = model.coef.low(i, k) * unit;
    }
  }
  return parts;
}

// Projects the sum of the two halves of `parts` on the columns of `span`, which has the given rank,
// or off them. That is itself least squares, with the fitted values or the residuals as its answer.
template <class Span>
bool project(const Matrix& parts, const Span& span, Index rank, bool onto, Matrix& result,
             const Execution& execution) {
  const Data data = view(span, parts);
  // The smallest entries of the projection need their digits too.
  const Options options{.rank_tolerance = rank < span.cols() ? kDefaultRankTolerance : kRoundoff,
                        .minimum_norm = false,
                        .inference = false,
                        .margin = 0x1p30};
  try {
    const Solution fit = solve(data, options, execution);
    Matrix projected(parts.rows(), parts.cols());
    RowResults results{.fingerprint = false};
    (onto ? results.fitted : results.residuals) = projected.data();
    evaluate(fit.model, data, results, execution);
    if (!fit.accurate || fit.rank() != rank) return false;
    result = projected.leftCols(result.cols()) + projected.rightCols(result.cols());
  } catch (const std::range_error&) {
    return false;
  } catch (const BadValue&) {
    return false;
  }
  return true;
}

// `span` came from rounded dependencies. To first order, what they lost turns the row space, which
// moves the aliased coefficients, and changes the equations that the kept ones satisfy.
bool allow_for_remainders(const Matrix& span, bool onto, Solution& solution,
                          const Execution& execution) {
  const Matrix& remainders = solution.remainders;
  if (remainders.isZero(0)) return true;
  const Index targets = solution.coef.cols();
  const Vector& scale = solution.model.frame.scale;
  Matrix parts = Matrix::Zero(solution.coef.rows(), 2 * targets);
  for (Index d = 0; d < remainders.cols(); ++d) {
    const Index aliased = aliased_column(solution, d);
    for (Index i = 0; i < remainders.rows(); ++i) {
      const Index kept = solution.model.order[i];
      const double remainder = remainders(i, d) * scale[kept] / scale[aliased];
      parts.row(aliased).head(targets) -= remainder * solution.coef.row(kept);
      parts.row(kept).tail(targets) -= remainder * solution.coef.row(aliased);
    }
  }
  Matrix correction(solution.coef.rows(), targets);
  if (!project(parts, span, span.cols(), onto, correction, execution)) return false;
  solution.coef += correction - parts.leftCols(targets);
  return true;
}

// Whether Solution::coef still gives the fit of the kept columns. The norm is blind to a tiny
// coefficient, which on a column of huge units may be the whole effect.
bool keeps_fit(const Solution& solution) {
  const Model& model = solution.model;
  const Index p = solution.coef.rows();
  const Index rank = solution.rank();
  Vector aliased(solution.slack.size());
  for (Index k = 0; k < solution.coef.cols(); ++k) {
    const Vector scaled =
        solution.coef.col(k).cwiseQuotient(model.frame.scale.head(p)) * model.frame.scale[p + k];
    for (Index d = 0; d < aliased.size(); ++d) aliased[d] = scaled[aliased_column(solution, d)];
    Vector gap = (solution.dependencies * aliased) - model.coef.high.col(k);
    double size = scaled.cwiseAbs().dot(solution.norms.head(p));
    for (Index i = 0; i < rank; ++i) {
      gap[i] += scaled[model.order[i]];
      gap[0] += gap[i] * model.frame.shift[model.order[i]];
      size += std::abs(model.coef.high(i, k)) * solution.norms[model.order[i]];
    }
    const double allowed = (kDefaultRankTolerance * size) + aliased.cwiseAbs().dot(solution.slack);
    if (!((solution.triangle * gap).norm() <= allowed)) return false;
  }
  return true;
}

}  // namespace

double spread_of(const Vector& sizes) {
  const double greatest = sizes.maxCoeff();
  const double least = (sizes.array() > 0).select(sizes, greatest).minCoeff();
  return least < greatest ? greatest / least : 1;
}

bool minimise_norm_in(const Matrix& rows, Solution& solution, const Execution& execution) {
  const Index rank = solution.rank();
  return rank == 0 || project(long_coefficients(solution), rows.transpose(), rank, true,
                              solution.coef, execution);
}

bool minimise_norm(Solution& solution, const Execution& execution) {
  const Index rank = solution.rank();
  if (rank == 0) return true;
  const Matrix parts = long_coefficients(solution);
  const auto attempt = [&](bool onto) {
    const Matrix span = onto ? row_space(solution) : null_space(solution);
    return project(parts, span, span.cols(), onto, solution.coef, execution) &&
           allow_for_remainders(span, onto, solution, execution) && keeps_fit(solution);
  };
  // The smaller basis is the cheaper. But a column that is a huge multiple of another leaves that
  // one a tiny coefficient, which projecting off the null space would get by cancellation. Units
  // far apart can make either basis ill conditioned, so the other is tried next.
  const Index lost = solution.dependencies.cols();
  const bool affordable = std::max(rank, lost) <= 2000;
  const bool onto =
      rank < lost || (affordable && null_space(solution).cwiseAbs().maxCoeff() > 0x1p20);
  return attempt(onto) || (affordable && attempt(!onto));
}

}  // namespace perpend::internal
