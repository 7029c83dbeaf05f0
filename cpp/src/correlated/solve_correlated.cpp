#include <cmath>

#include "correlated/noise_factor.h"
#include "perpend/correlated.h"
#include "perpend/dense.h"
#include "perpend/evaluate.h"
#include "solver/basis.h"
#include "solver/least_norm.h"
#include "solver/triangular.h"

namespace perpend {
namespace {

using internal::NoiseFactor;

// Coefficients are refined if the rounding in the factor of V could be this share of one.
constexpr double kCoefficientTolerance = 0x1p-37;

// Standard errors are not refined. An error above this in them makes the fit inaccurate.
constexpr double kErrorTolerance = 1e-7;

// [Z e] in scaled units, times the scale of the root weights, so that V needs no such scale.
Matrix basis_and_residuals(const Solution& solution, const Data& data, const Execution& execution) {
  const ScaledModel& model = solution.model;
  Matrix columns(data.num_rows, model.rank() + 1);
  auto residuals = columns.col(model.rank());
  RowResults results{.residuals = residuals.data(), .fingerprint = false};
  if (model.rank() > 0) results.whitened = columns.data();
  evaluate(model, data, results, execution);
  residuals *= solution.residual_norm[0] > 0 ? model.scaling.scale[data.shape.num_predictors] : 0;
  columns *= model.scaling.root_weight_scale;
  return columns;
}

// The R of the whitened [Z e]. Its diagonal is not negative, so the axes keep their signs.
Matrix whitened_triangle(const NoiseFactor& noise, const Execution& execution) {
  const auto whitened = noise.whitened();
  Matrix factor = triangle(view(whitened, whitened.leftCols(0)), execution);
  for (Index i = 0; i < factor.rows(); ++i) {
    if (factor(i, i) < 0) factor.row(i) *= -1;
  }
  return factor;
}

// Makes Z * inverse the basis, where `inverse` is that of `factor`.
void change_basis(const Matrix& factor, const Matrix& inverse, Solution& solution,
                  const Execution& execution) {
  ScaledModel& model = solution.model;
  FitStatistics& inference = solution.inference;
  Matrix& correction = model.basis.correction;
  correction =
      correction.rows() > 0 ? internal::times_upper(correction, inverse, execution) : inverse;
  solution.triangle = internal::times_upper(factor, solution.triangle, execution);
  solution.norms.head(solution.coef.rows()) = compress(solution).colwise().norm();
  solution.slack *= factor.norm();

  const internal::Moments moments{solution.norms, solution.norms, {}};
  const Vector errors = internal::sensitivity_of(model, moments, execution).unit_errors;
  for (Index i = 0; i < model.rank(); ++i) {
    const Index column = model.order[i];
    inference.unit_errors[column] =
        errors[i] * model.scaling.root_weight_scale * model.scaling.scale[column];
  }
  inference.effects = factor.lazyProduct(inference.effects).eval();
  if (inference.constant.size() == 0) return;
  inference.constant = factor.lazyProduct(inference.constant).eval();
  inference.mean_effects[0] *= inference.constant.norm();
  inference.constant.normalize();
}

// Adds Z * step to the scaled fitted values, and centres their coordinates again.
void move_fit(const Vector& step, Solution& solution, const Execution& execution) {
  solution.model = moved(std::move(solution.model), step, execution);
  const ScaledModel& model = solution.model;
  solution.coef.setZero();
  for (Index i = 0; i < model.rank(); ++i) {
    const Index column = model.order[i];
    const int exponent = model.scaling.coef_exponent(column, solution.coef.rows());
    solution.coef(column, 0) = std::scalbn(model.coef.high(i, 0), exponent);
  }
  FitStatistics& inference = solution.inference;
  auto effects = inference.effects.col(0);
  effects += step;
  if (inference.constant.size() == 0) return;
  const double mean = effects.dot(inference.constant);
  effects -= mean * inference.constant;
  inference.mean_effects[0] += mean;
}

// A coefficient has an error of about its unit error times `error`, which matters if it is near 0.
bool needs_refinement(const Solution& solution, double error) {
  const auto sizes = solution.coef.col(0).array().abs();
  return (solution.inference.unit_errors.array() * error > kCoefficientTolerance * sizes).any();
}

}  // namespace

Solution solve_correlated(const Data& data, const Eigen::Ref<const Matrix>& covariance,
                          Options options, const Execution& execution) {
  require(data.shape.num_responses == 1 && data.effect_sets.empty() && !options.free_intercept,
          "correlated noise needs one response, no absorbed effects and no free intercept");
  options.inference = true;
  if (options.dependencies == DependencyPrecision::optional) {
    options.dependencies = DependencyPrecision::plain;
  }
  Solution solution = solve(data, options, execution);
  require(solution.weight_totals.num_rows == data.num_rows, "correlated rows must have weight");
  FitStatistics& inference = solution.inference;
  const Index rank = solution.rank();
  const double unit = 1 / solution.model.scaling.root_weight_scale /
                      solution.model.scaling.scale[data.shape.num_predictors];

  // Whitening amplifies the error in Z, so Z is formed in two floats.
  solution.model.basis.compensated = true;
  const NoiseFactor noise(covariance, data, basis_and_residuals(solution, data, execution),
                          execution);
  const Matrix factor = whitened_triangle(noise, execution);
  const Matrix leading = factor.topLeftCorner(rank, rank);
  const Matrix inverse = internal::invert_upper(leading, execution);
  const double error = kRoundoff * noise.inverse_norm();
  solution.weight_totals.sum_of_logs = -noise.log_determinant();
  solution.accurate &= error <= kErrorTolerance;
  inference.basis_error = (8 * error) + (kRoundoff * leading.norm() * inverse.norm());
  if (rank > 0) change_basis(leading, inverse, solution, execution);

  // An exact fit is exact under any covariance.
  if (const double independent_norm = solution.residual_norm[0]; independent_norm > 0) {
    const double residual_norm = factor(rank, rank) * unit;
    const Vector step = factor.col(rank).head(rank);
    if (rank > 0) move_fit(step, solution, execution);
    if (needs_refinement(solution, error * factor.col(rank).norm() * unit)) {
      const Matrix columns = basis_and_residuals(solution, data, execution);
      const auto whitened = noise.whitened();
      const Vector guess = whitened.col(rank) - whitened.leftCols(rank) * (inverse * step);
      const Vector weighted = noise.solve(columns.col(rank), guess, execution);
      move_fit(columns.leftCols(rank).transpose() * weighted, solution, execution);
    }
    if (options.minimum_norm && rank < data.shape.num_predictors) {
      solution.accurate &= internal::minimise_norm_by_dependencies({}, false, solution, execution);
    }
    // Whether the residuals are only rounding does not depend on the covariance.
    inference.rounding_norm[0] *= residual_norm / independent_norm;
    solution.residual_norm[0] = residual_norm;
  }
  inference.explained_norm[0] = inference.effects.norm() * unit;
  if (options.check_range && !solution.coef.allFinite()) {
    throw CoefficientOutOfRange();
  }
  return solution;
}

}  // namespace perpend
