#include "solver/refine.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "solver/convergence.h"
#include "solver/triangular.h"
#include "two_float.h"

namespace perpend::internal {
namespace {

// Steps are found for this many targets at once, so that each reads the basis from the cache.
constexpr Index kTargetsAtOnce = 16;
using Changes = std::array<double, kTargetsAtOnce>;

// Entry i of the gradient of target k, for the shifted columns.
TwoFloat shifted_gradient(const Matrix& gradients, Index i, Index k, const ScaledModel& model) {
  const Index targets = model.num_targets();
  const auto gradient = [&](Index row) {
    return exact_sum(gradients(row, k), gradients(row, targets + k)) +
           TwoFloat{gradients(row, (2 * targets) + k)};
  };
  return gradient(i) - (gradient(0) * model.scaling.shift[model.order[i]]);
}

// Writes the steps of the targets from `first` on, and returns the norms of the changes that they
// make in the fits.
Changes find_steps(const Matrix& gradients, Index first, const ScaledModel& model,
                   Eigen::Ref<Matrix> steps, const Execution& execution) {
  for (Index k = first; auto step : steps.colwise()) {
    for (Index i = 0; i < step.size(); ++i) step[i] = shifted_gradient(gradients, i, k, model).high;
    ++k;
  }
  Changes changes{};
  // Empty columns and exact dependencies have no gradient.
  if (steps.isZero(0)) return changes;
  apply_transposed_upper(model.basis.inverse, steps, execution);
  apply_transposed_upper(model.basis.correction, steps, execution);
  for (Index k = 0; k < steps.cols(); ++k) changes.at(k) = steps.col(k).norm();
  apply_upper(model.basis.correction, steps, execution);
  apply_upper(model.basis.inverse, steps, execution);
  return changes;
}

// Moves target k by a step that is found in two floats, and returns the norm of the change in its
// fit. Coefficients in two floats always leave a gradient. In plain arithmetic, an ill-conditioned
// basis would spread that gradient into the weak directions, and swamp the tiny terms there.
double take_long_step(const Matrix& gradients, Index k, ScaledModel& model) {
  const Matrix& inverse = model.basis.inverse;
  const Index rank = model.rank();
  std::vector<TwoFloat> gradient(rank);
  Vector coordinates(rank);
  for (Index j = 0; j < rank; ++j) {
    gradient[j] = shifted_gradient(gradients, j, k, model);
    TwoFloat sum{};
    for (Index i = 0; i <= j; ++i) sum = sum + (gradient[i] * inverse(i, j));
    coordinates[j] = sum.high;
  }
  const Matrix& correction = model.basis.correction;
  const bool corrected = correction.rows() > 0;
  if (corrected) coordinates = (correction.transpose() * coordinates).eval();
  const double change = coordinates.norm();
  if (!std::isfinite(change)) return change;
  if (corrected) coordinates = (correction * coordinates).eval();
  TwoFloatMatrix step{Matrix::Zero(rank, 1), Matrix::Zero(rank, 1)};
  for (Index j = 0; j < rank; ++j) {
    for (Index i = 0; i <= j; ++i) {
      assign(step, i, 0, entry(step, i, 0) + exact_product(inverse(i, j), coordinates[j]));
    }
  }
  add_step(step.high.col(0), k, model);
  add_step(step.low.col(0), k, model);
  return change;
}

double magnitude_of(Index k, const ScaledModel& model, const Vector& norms) {
  double magnitude = norms[model.order[model.rank() + k]];
  for (Index i = 0; i < model.rank(); ++i) {
    magnitude += norms[model.order[i]] * std::abs(model.coef.high(i, k));
  }
  return magnitude;
}

// The smallest change in the fit that could change a coefficient of target k by its own size.
double smallest_contribution(Index k, const ScaledModel& model, const Vector& unit_errors) {
  return (model.coef.high.col(k).array().abs() / unit_errors.array()).minCoeff();
}

// StepOutcome::reference, for target k.
double reference_of(Index k, double magnitude, const Sensitivity& sensitivity, Aim aim,
                    const ScaledModel& model) {
  return k < aim.num_exact && model.rank() > 0
             ? smallest_contribution(k, model, sensitivity.unit_errors) / aim.margin
             : magnitude / aim.margin_of_rest;
}

// Sets to zero each coefficient, and the sum of squares, that is no larger than its noise.
void clear_noise(Index k, const Progress& progress, const Vector& unit_errors, double& square,
                 ScaledModel& model) {
  if (progress.is_noise(square)) square = 0;
  for (Index i = 0; i < model.rank(); ++i) {
    const double limit = progress.noise_of(unit_errors[i]);
    if (std::abs(model.coef.high(i, k)) <= limit) assign(model.coef, i, k, {});
    if (square == 0 && std::abs(model.coef.low(i, k)) <= limit) model.coef.low(i, k) = 0;
  }
}

void check_shape(const GradientSums& sums, const ScaledModel& model) {
  const Index targets = model.num_targets();
  require(sums.gradients.rows() >= model.rank() && sums.gradients.cols() == 3 * targets &&
              sums.residual_squares.size() == targets,
          "the source changed its shape");
}

}  // namespace

void add_step(const Eigen::Ref<const Vector>& step, Index k, ScaledModel& model) {
  if (step.size() == 0) return;
  TwoFloat first = entry(model.coef, 0, k) + TwoFloat{step[0]};
  for (Index i = 1; i < step.size(); ++i) {
    assign(model.coef, i, k, entry(model.coef, i, k) + TwoFloat{step[i]});
    first = first - (TwoFloat{step[i]} * model.scaling.shift[model.order[i]]);
  }
  assign(model.coef, 0, k, first);
}

void set_coefficients(const Matrix& shifted, ScaledModel& model) {
  const Index rank = shifted.rows();
  model.coef.high.setZero(rank, shifted.cols());
  model.coef.low.setZero(rank, shifted.cols());
  for (Index k = 0; k < shifted.cols() && rank > 0; ++k) {
    model.coef.high(0, k) = model.scaling.shift[model.order[rank + k]];
    add_step(shifted.col(k), k, model);
  }
}

Vector magnitudes_of(const ScaledModel& model, const Vector& norms) {
  Vector magnitudes(model.num_targets());
  for (Index k = 0; k < magnitudes.size(); ++k) magnitudes[k] = magnitude_of(k, model, norms);
  return magnitudes;
}

bool is_within_aim(double error, Index k, const Vector& norms, const Sensitivity& sensitivity,
                   Aim aim, const ScaledModel& model) {
  const double magnitude = magnitude_of(k, model, norms);
  return error <= kPromise / 2 * reference_of(k, magnitude, sensitivity, aim, model);
}

Refinement refine(const RowSource& source, const Vector& norms, const Sensitivity& sensitivity,
                  double contraction, Aim aim, ScaledModel& model, const Execution& execution) {
  const Index rank = model.rank();
  const Index targets = model.num_targets();
  GradientPass pass;
  contraction = std::clamp(contraction, 4 * kRoundoff, 1.0);

  Refinement result;
  Matrix steps(rank, std::min(targets, kTargetsAtOnce));
  Changes changes{};
  std::vector<Progress> progress(targets);
  for (int count = 1; count <= kMostSteps; ++count) {
    GradientSums sums = source.run(pass, model);
    check_shape(sums, model);
    if (count > 1 && sums.fingerprint != result.fingerprint) throw DataChanged();
    result.fingerprint = sums.fingerprint;
    result.squares = std::move(sums.residual_squares);
    const bool long_steps = pass.three_floats && model.basis.compensated;
    for (Index k = 0; k < targets; ++k) {
      const Index place = k % kTargetsAtOnce;
      if (place == 0 && !long_steps) {
        const Index at_once = std::min(targets - k, kTargetsAtOnce);
        changes = find_steps(sums.gradients, k, model, steps.leftCols(at_once), execution);
      }
      const double change =
          long_steps ? take_long_step(sums.gradients, k, model) : changes.at(place);
      if (!long_steps && std::isfinite(change)) add_step(steps.col(place), k, model);
      result.squares[k] = std::max(result.squares[k] - (change * change), 0.0);
      const double magnitude = magnitude_of(k, model, norms);
      const bool exact = k < aim.num_exact && rank > 0;
      const double reference = reference_of(k, magnitude, sensitivity, aim, model);
      assess({change, result.squares[k], magnitude, reference, exact}, contraction,
             sensitivity.amplification, pass.three_floats, progress[k]);
    }
    if (std::ranges::any_of(progress, &Progress::needs_three_floats)) {
      pass.three_floats = true;
      progress.assign(targets, {});
    } else if (std::ranges::all_of(progress, &Progress::finished)) {
      break;
    }
  }
  result.converged = std::ranges::all_of(progress, &Progress::accurate) &&
                     can_keep_promise(sensitivity.amplification);
  for (Index k = 0; k < targets && result.converged; ++k) {
    clear_noise(k, progress[k], sensitivity.unit_errors, result.squares[k], model);
  }
  result.magnitudes = magnitudes_of(model, norms);
  return result;
}

}  // namespace perpend::internal
