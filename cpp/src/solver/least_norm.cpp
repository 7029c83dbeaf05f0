#include "solver/least_norm.h"

#include <algorithm>
#include <cmath>

#include "solver/dependencies.h"
#include "solver/projection.h"
#include "solver/triangular.h"
#include "two_float.h"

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

// The coefficients in two floats and the caller's units: the high parts, and then the low parts.
Matrix two_float_coefficients(const Solution& solution) {
  const ScaledModel& model = solution.model;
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

// The largest coefficient, without the first `skipped`.
double largest_counted(const Solution& solution, Index skipped) {
  return solution.coef.bottomRows(solution.coef.rows() - skipped).lpNorm<Eigen::Infinity>();
}

// Whether some aliased column is a huge or a tiny multiple of the kept ones.
bool has_extreme_weights(const Solution& solution) {
  for (Index d = 0; d < solution.dependencies.cols(); ++d) {
    double largest = 0;
    for (Index i = 0; i < solution.rank(); ++i) {
      largest = std::max(largest, std::abs(dependency(solution, i, d)));
    }
    if (largest > 0x1p20 || (largest > 0 && largest < 0x1p-20)) return true;
  }
  return false;
}

// Projects onto the row space, or off the null space, with a basis built from the dependencies.
class DependencySpace {
 public:
  // `skipped` is 1 if the intercept does not count in the norm, and otherwise 0.
  DependencySpace(const Solution& solution, Side side, Index skipped)
      : span_(side == Side::onto ? row_space(solution) : null_space(solution)),
        side_(side),
        skipped_(skipped) {}

  // Leaves the skipped rows of `result` alone.
  bool apply(const Matrix& parts, Matrix& result, const Execution& execution) const {
    const Index rows = span_.rows() - skipped_;
    const Index dimension = span_.cols() - (side_ == Side::onto ? skipped_ : 0);
    const Data data = view(span_.bottomRightCorner(rows, dimension), parts.bottomRows(rows));
    const std::optional<Matrix> projected = project(data, {side_, dimension}, execution);
    if (projected) result.bottomRows(rows) = *projected;
    return projected.has_value();
  }

  // Corrects, to first order, for the rounding of the dependencies. Their remainders tilt the row
  // space, which moves the aliased coefficients, and change the equations for the kept ones.
  bool allow_for_remainders(Solution& solution, const Execution& execution) const {
    const Matrix& remainders = solution.remainders;
    if (remainders.isZero(0)) return true;
    const Index targets = solution.coef.cols();
    const Vector& scale = solution.model.scaling.scale;
    Matrix parts = Matrix::Zero(solution.coef.rows(), 2 * targets);
    for (Index d = 0; d < remainders.cols(); ++d) {
      const Index aliased = aliased_column(solution, d);
      for (Index i = skipped_; i < remainders.rows(); ++i) {
        const Index kept = solution.model.order[i];
        const double remainder = remainders(i, d) * scale[kept] / scale[aliased];
        parts.row(aliased).head(targets) -= remainder * solution.coef.row(kept);
        parts.row(kept).tail(targets) -= remainder * solution.coef.row(aliased);
      }
    }
    Matrix correction = Matrix::Zero(solution.coef.rows(), targets);
    if (!apply(parts, correction, execution)) return false;
    solution.coef += correction - parts.leftCols(targets);
    return true;
  }

 private:
  Matrix span_;
  Side side_;
  Index skipped_;
};

// A sum in two floats. `size` adds up its inexact terms, and so measures its error.
struct RoughSum {
  TwoFloat value;
  double size = 0;

  void subtract(TwoFloat term) {
    value = value - term;
    size += std::abs(term.high);
  }
};

// Two formulas give the intercept: the fit passes through the means, and the intercept offsets the
// constants in the dependencies. The one with the smaller terms suffers less from rounded slopes.
void set_intercept(const Vector& offsets, Solution& solution) {
  const ColumnScaling& scaling = solution.model.scaling;
  const Index p = solution.coef.rows();
  const auto mean = [&](Index j) {
    return exact_sum(scaling.shift[j], offsets[j]) / scaling.scale[j];
  };
  for (Index k = 0; k < solution.coef.cols(); ++k) {
    RoughSum by_means{mean(p + k)};
    for (Index j = 1; j < p; ++j) by_means.subtract(mean(j) * solution.coef(j, k));
    RoughSum by_constants{entry(solution.model.coef, 0, k) / scaling.scale[p + k]};
    for (Index d = 0; d < solution.dependencies.cols(); ++d) {
      const double slope = solution.coef(aliased_column(solution, d), k);
      by_constants.subtract(TwoFloat{dependency(solution, 0, d)} * slope);
    }
    solution.coef(0, k) = (by_constants.size <= by_means.size ? by_constants : by_means).value.high;
  }
}

// Whether Solution::coef still gives the fitted values of the kept columns. An error that is tiny
// beside the norm can change them, if it multiplies a column of huge values.
bool keeps_fit(const Solution& solution, const Execution& execution) {
  const ScaledModel& model = solution.model;
  const Index p = solution.coef.rows();
  const Index rank = solution.rank();
  Vector aliased(solution.slack.size());
  for (Index k = 0; k < solution.coef.cols(); ++k) {
    const Vector scaled = solution.coef.col(k).cwiseQuotient(model.scaling.scale.head(p)) *
                          model.scaling.scale[p + k];
    for (Index d = 0; d < aliased.size(); ++d) aliased[d] = scaled[aliased_column(solution, d)];
    Vector gap = (solution.dependencies * aliased) - model.coef.high.col(k);
    double size = scaled.cwiseAbs().dot(solution.norms.head(p));
    for (Index i = 0; i < rank; ++i) {
      gap[i] += scaled[model.order[i]];
      gap[0] += gap[i] * model.scaling.shift[model.order[i]];
      size += std::abs(model.coef.high(i, k)) * solution.norms[model.order[i]];
    }
    const double allowed = (kDefaultRankTolerance * size) + aliased.cwiseAbs().dot(solution.slack);
    apply_upper(solution.triangle, gap, execution);
    if (!(gap.norm() <= allowed)) return false;
  }
  return true;
}

}  // namespace

double spread_of(const Vector& sizes) {
  const double greatest = sizes.maxCoeff();
  const double least = (sizes.array() > 0).select(sizes, greatest).minCoeff();
  return least < greatest ? greatest / least : 1;
}

bool minimise_norm_by_rows(const Matrix& rows, bool free_intercept, Solution& solution,
                           const Execution& execution) {
  if (free_intercept ? largest_counted(solution, 1) == 0 : solution.rank() == 0) return true;
  Matrix parts = two_float_coefficients(solution);
  const double unit = free_intercept ? rows.col(0).maxCoeff() : 1;
  parts.row(0) /= unit;
  if (free_intercept) {
    parts.conservativeResize(Eigen::NoChange, parts.cols() + 1);
    parts.rightCols(1) = Vector::Unit(parts.rows(), 0);
  }
  // Nearly dependent rows are refused, because their sum cancels and loses its small entries.
  const Projection projection{free_intercept ? Side::onto_free_first : Side::onto, solution.rank(),
                              0x1p-22};
  std::optional<Matrix> shortest = project(view(rows.transpose(), parts), projection, execution);
  if (!shortest) return false;
  solution.coef = *std::move(shortest);
  solution.coef.row(0) *= unit;
  return true;
}

bool minimise_norm_by_dependencies(const Vector& offsets, bool free_intercept, Solution& solution,
                                   const Execution& execution) {
  const Index rank = solution.rank();
  const Index skipped = free_intercept ? 1 : 0;
  const double start = largest_counted(solution, skipped);
  if (start == 0) return true;
  const Matrix parts = two_float_coefficients(solution);
  const auto attempt = [&](bool onto) {
    const DependencySpace space(solution, onto ? Side::onto : Side::off, skipped);
    if (!space.apply(parts, solution.coef, execution) ||
        !space.allow_for_remainders(solution, execution)) {
      return false;
    }
    if (free_intercept) set_intercept(offsets, solution);
    return keeps_fit(solution, execution);
  };
  // The smaller basis is the cheaper. But of two columns that are a huge multiple apart, the
  // smaller has a tiny coefficient, which projecting off the null space would get by cancellation.
  // Units far apart can make either basis ill conditioned, so the other is tried next.
  const Index lost = solution.dependencies.cols();
  const bool affordable = std::max(rank, lost) <= 2000;
  const bool onto = rank < lost || (affordable && has_extreme_weights(solution));
  // The start has 32 digits, so it must not be more than 17 digits longer than the result.
  return (attempt(onto) || (affordable && attempt(!onto))) &&
         start / 0x1p56 <= largest_counted(solution, skipped);
}

}  // namespace perpend::internal
