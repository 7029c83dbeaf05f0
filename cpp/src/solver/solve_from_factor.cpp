#include "solver/solve_from_factor.h"

#include <algorithm>
#include <cmath>

#include "solver/basis.h"
#include "solver/convergence.h"
#include "solver/dependencies.h"
#include "solver/exchange.h"
#include "solver/least_norm.h"
#include "solver/refine.h"
#include "solver/single_pass.h"
#include "solver/statistics.h"
#include "solver/svd.h"

namespace perpend::internal {
namespace {

// Small problems get two digits more than the promise, because there they cost next to nothing.
constexpr double kSmallVarianceTolerance = 8e-14;
constexpr double kSmallProblem = 0x1p18;

// If a step of refinement leaves more than this share of the error, correcting the basis saves
// passes.
constexpr double kSlowContraction = 1e-3;
// Below this condition number, an uncorrected basis harms only terms near the noise of two floats.
constexpr double kSwampingCondition = 1e7;
constexpr double kSinglePassTolerance = 1e-10;

// Which columns are fitted as targets, besides the responses.
struct Targets {
  bool ones_column = false;
  bool dependencies = false;
};

Targets choose_targets(const Reduction& reduction, const Moments& moments, const DataShape& shape,
                       bool may_refine, bool wanted) {
  // A kept column with a low score, such as a timestamp, amplifies the rounding in a dependency.
  const auto low_scoring = [&](Index column) { return reduction.scores[column] < 0x1p-12; };
  const bool needed =
      wanted || reduction.presumed || std::ranges::any_of(reduction.kept, low_scoring);
  Targets targets{.dependencies = may_refine && !reduction.aliased.empty() && needed};
  if (shape.ones_column) {
    // The column of ones is fitted only if it may be in the span. A Gram matrix is accurate enough
    // for this test.
    const double norm = moments.norms[shape.num_columns() - 1];
    targets.ones_column =
        targets.dependencies || reduction.leftovers[shape.num_responses] < 1e-3 * norm * norm;
  }
  return targets;
}

// Orders the columns: kept predictors, responses, the column of ones, aliased predictors. The
// targets are consecutive, and start at the first response. Sets their first coefficients.
void start_model(Reduction& reduction, const DataShape& shape, Targets targets, Solution& solution,
                 const Execution& execution) {
  ScaledModel& model = solution.model;
  const Index rank = size_of(reduction.kept);
  model.order = std::move(reduction.kept);
  model.order.reserve(shape.num_columns());
  for (Index j = shape.num_predictors; j < shape.num_columns(); ++j) model.order.push_back(j);
  model.order.insert(model.order.end(), reduction.aliased.begin(), reduction.aliased.end());

  Matrix& start = reduction.projections;
  start.conservativeResize(rank, shape.num_responses + (targets.ones_column ? 1 : 0));
  if (solution.method == Method::svd && rank > 0) {
    start = solve_by_svd(reduction.triangle, start, execution);
  } else {
    for (Index k = 0; k < start.cols(); ++k) {
      reduction.triangle.triangularView<Eigen::Upper>().solveInPlace(start.col(k));
    }
  }
  set_coefficients(start, model);
  if (targets.dependencies) {
    const Index count = start.cols() + reduction.dependencies.cols();
    model.coef.high.conservativeResize(rank, count);
    model.coef.high.rightCols(reduction.dependencies.cols()) = reduction.dependencies;
    model.coef.low.conservativeResizeLike(Matrix::Zero(rank, count));
  }
  model.basis.inverse = std::move(reduction.inverse);
  solution.triangle = std::move(reduction.triangle);
  solution.independence = std::move(reduction.scores);
  solution.dependencies = std::move(reduction.dependencies);
}

void keep_targets(Index count, ScaledModel& model) {
  model.coef.high.conservativeResize(model.rank(), count);
  model.coef.low.conservativeResize(model.rank(), count);
}

// Scores the aliased columns, which were the last targets, and returns whether each fails the rank
// rule. The rule uses only earlier columns, so the terms of later ones count as residual, unless
// the column was set aside.
bool confirm_aliased(const Reduction& reduction, const Refinement& refinement, double tolerance,
                     Solution& solution) {
  const Indices& aliased = reduction.aliased;
  const ScaledModel& model = solution.model;
  const double ratio = root_weight_ratio(solution.weight_totals);
  for (Index d = 0; d < size_of(aliased); ++d) {
    const Index k = model.num_targets() - size_of(aliased) + d;
    double residual = std::sqrt(refinement.squares[k]);
    double size = solution.norms[aliased[d]];
    const bool set_aside = std::ranges::binary_search(reduction.set_aside, aliased[d]);
    for (Index i = 0; i < model.rank(); ++i) {
      const double term = std::abs(model.coef.high(i, k)) * solution.norms[model.order[i]];
      (set_aside || model.order[i] < aliased[d] ? size : residual) += term;
    }
    const double score = solution.independence[aliased[d]] = residual == 0 ? 0 : residual / size;
    // Refinement leaves the residual in doubt by about two roundoffs.
    if (!((score + (2 * kRoundoff)) * ratio <= tolerance)) return false;
  }
  return solution.accurate;
}

bool is_spanned(double residual_square, double magnitude) {
  return std::sqrt(residual_square) <= kDefaultRankTolerance * magnitude;
}

// Refines the coefficients against the sums. Gives nothing if the rows have to finish the work.
std::optional<Refinement> refine_by_sums(const SinglePass& single_pass, const Vector& norms,
                                         const Sensitivity& sensitivity, double contraction,
                                         Aim aim, ScaledModel& model, const Execution& execution) {
  Refinement refinement =
      refine(single_pass.sums(), norms, sensitivity, contraction, aim, model, execution);
  const SinglePass::FitErrors errors = single_pass.fit_errors(model, sensitivity.unit_errors);
  const DataShape& shape = single_pass.sums().shape;
  for (Index k = 0; k < model.num_targets(); ++k) {
    // The residuals of the column of ones only show whether it is spanned.
    const bool spanned_ones =
        shape.ones_column && model.order[model.rank() + k] == shape.num_columns() - 1 &&
        is_spanned(refinement.squares[k] + errors.squares[k], refinement.magnitudes[k]);
    const bool coefficients_hold =
        is_within_aim(errors.fits[k], k, norms, sensitivity, aim, model) ||
        (k < aim.num_exact && (aim.margin * errors.coef.col(k).array() <=
                               kPromise * model.coef.high.col(k).array().abs())
                                  .all());
    refinement.converged &=
        coefficients_hold && (spanned_ones || errors.squares[k] < kPromise * refinement.squares[k]);
  }
  if (!refinement.converged) return {};
  refinement.fingerprint = single_pass.fingerprint();
  return refinement;
}

// Corrects the basis if it needs it, which changes `sensitivity`, and refines the coefficients.
Refinement correct_and_refine(const RowSource& source, const SinglePass* single_pass,
                              const Moments& moments, const Options& options,
                              Sensitivity& sensitivity, Solution& solution,
                              const Execution& execution) {
  ScaledModel& model = solution.model;
  const bool inference = options.inference;
  const double work = static_cast<double>(solution.weight_totals.num_rows) *
                      static_cast<double>(model.basis.inverse.size());
  const double condition = sensitivity.condition;
  if (single_pass != nullptr && !single_pass->can_check(model)) single_pass = nullptr;
  const double sums_error = single_pass != nullptr ? single_pass->basis_error(model) : 0;
  const double tolerance =
      work <= kSmallProblem ? kSmallVarianceTolerance : kVarianceTolerance - sums_error;
  double contraction = error_bound(solution.method, condition);
  double& error = solution.inference.basis_error;
  error =
      inference ? likely_error(solution, moments, condition, tolerance, execution) : contraction;
  const auto correct = [&](const RowSource& rows) {
    error = correct_basis(rows, condition, tolerance, solution, execution);
    sensitivity = sensitivity_of(model, moments, execution);
    // The basis is applied in plain arithmetic, which adds error however accurate the basis is.
    contraction = error + error_bound(Method::qr, sensitivity.condition);
  };
  if (!(error <= (inference ? tolerance : kSlowContraction))) {
    correct(single_pass != nullptr ? single_pass->sums() : source);
  }
  error += sums_error;
  contraction += sums_error;
  Aim aim{source.shape.num_responses, options.margin,
          options.dependencies == DependencyPrecision::exact ? 0x1p28 : 1};
  if (options.minimum_norm && model.rank() < source.shape.num_predictors) {
    // The shortest solution can be this much smaller than the one on the kept columns.
    const Vector sizes = moments.norms.cwiseQuotient(model.scaling.scale);
    aim.margin *= sensitivity.amplification * spread_of(sizes.head(source.shape.num_predictors));
  }
  std::optional<Refinement> by_sums;
  if (single_pass != nullptr) {
    by_sums = refine_by_sums(*single_pass, moments.norms, sensitivity, contraction, aim, model,
                             execution);
  }
  Refinement refinement =
      by_sums ? *std::move(by_sums)
              : refine(source, moments.norms, sensitivity, contraction, aim, model, execution);
  // An uncorrected basis spreads the rounding of the large terms over the tiny ones.
  const auto is_swamped = [&](Index k) {
    const double noise = contraction * kTwoFloatNoise * refinement.magnitudes[k];
    return !is_within_aim(noise, k, moments.norms, sensitivity, {aim.num_exact}, model);
  };
  if (!inference && condition > kSwampingCondition && model.basis.correction.size() == 0) {
    Index k = 0;
    while (k < aim.num_exact && !is_swamped(k)) ++k;
    if (k < aim.num_exact) {
      correct(source);
      refinement = refine(source, moments.norms, sensitivity, contraction, aim, model, execution);
    }
  }
  solution.accurate = refinement.converged && error <= (inference ? kVarianceTolerance : 0.5);
  solution.fingerprint = refinement.fingerprint;
  return refinement;
}

Refinement leave_unrefined(Vector leftovers, const Moments& moments, double condition,
                           Solution& solution, const Execution& execution) {
  double& error = solution.inference.basis_error;
  error = likely_error(solution, moments, condition, kSinglePassTolerance, execution);
  solution.accurate = error <= kSinglePassTolerance;
  return {std::move(leftovers), magnitudes_of(solution.model, moments.norms)};
}

}  // namespace

bool solve_from_factor(Reduction reduction, const Moments& moments, const DataShape& shape,
                       const RowSource* source, const Options& options, Solution& solution,
                       const Execution& execution, const SinglePass* single_pass) {
  const Index rank = size_of(reduction.kept);
  const Index responses = shape.num_responses;
  const bool least_norm = options.minimum_norm && rank < shape.num_predictors;
  const bool has_rows = reduction.rows.size() > 0;
  const Targets targets =
      choose_targets(reduction, moments, shape, source != nullptr && !has_rows,
                     least_norm || options.dependencies == DependencyPrecision::exact);
  start_model(reduction, shape, targets, solution, execution);
  ScaledModel& model = solution.model;
  solution.norms = moments.norms;

  Sensitivity sensitivity = sensitivity_of(model, moments, execution);
  if (solution.method == Method::cholesky &&
      !(error_bound(Method::cholesky, sensitivity.condition) <= kUsableError)) {
    return false;
  }
  const Refinement refinement = source != nullptr
                                    ? correct_and_refine(*source, single_pass, moments, options,
                                                         sensitivity, solution, execution)
                                    : leave_unrefined(std::move(reduction.leftovers), moments,
                                                      sensitivity.condition, solution, execution);
  if (reduction.presumed &&
      !confirm_aliased(reduction, refinement, options.rank_tolerance, solution)) {
    return false;
  }

  if (targets.dependencies) {
    solution.remainders = model.coef.low.rightCols(solution.dependencies.cols());
    solution.dependencies = model.coef.high.rightCols(solution.dependencies.cols());
    keep_targets(responses + (targets.ones_column ? 1 : 0), model);
  }
  if (rank < shape.num_predictors) tidy_dependencies(options.rank_tolerance, solution);
  restore_units(shape, refinement.squares, options.check_range, solution);
  if (options.inference) {
    const bool spans_constant = targets.ones_column && is_spanned(refinement.squares[responses],
                                                                  refinement.magnitudes[responses]);
    add_inference(shape, source, spans_constant, sensitivity, refinement, solution, execution);
  }
  keep_targets(responses, model);
  if (!least_norm) return true;
  const bool free_intercept = options.free_intercept;
  if (has_rows) return minimise_norm_by_rows(reduction.rows, free_intercept, solution, execution);
  solution.accurate &=
      (source != nullptr &&
       minimise_norm_by_exchange(*source, moments, free_intercept, solution, execution)) ||
      minimise_norm_by_dependencies(moments.offsets, free_intercept, solution, execution);
  return true;
}

}  // namespace perpend::internal
