#include "solver/statistics.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "two_float.h"

namespace perpend::internal {
namespace {

// The relative error that the explained sum of squares may have without a pass of its own.
constexpr double kTotalTolerance = 1e-12;
// A generous bound on the error of a basis of one column.
constexpr double kOneColumnError = 1e-10;

// A product is quicker than scalbn(), and many responses can have millions of coefficients.
double unscaled(double coef, Index predictor, Index target, const ColumnScaling& scaling) {
  const double ratio = scaling.scale[predictor] / scaling.scale[target];
  return std::isnormal(ratio) ? coef * ratio
                              : std::scalbn(coef, scaling.coef_exponent(predictor, target));
}

double response_norm(double scaled, Index k, const Solution& solution) {
  const ColumnScaling& scaling = solution.model.scaling;
  return scaled / scaling.root_weight_scale / scaling.scale[solution.coef.rows() + k];
}

void centre_on_intercept(Solution& solution, const Execution& execution) {
  const ScaledModel& model = solution.model;
  FitStatistics& inference = solution.inference;
  inference.effects = effects_of(model.coef, solution, true, execution);
  inference.constant = Vector::Unit(model.rank(), 0);
  inference.mean_effects.resize(model.num_targets());
  for (Index k = 0; k < model.num_targets(); ++k) {
    TwoFloat mean = entry(model.coef, 0, k);
    for (Index i = 1; i < model.rank(); ++i) {
      const double offset = solution.triangle(0, i) / solution.triangle(0, 0);
      const TwoFloat slope = entry(model.coef, i, k);
      mean = mean + (slope * model.scaling.shift[model.order[i]]) + TwoFloat{slope.high * offset};
    }
    inference.mean_effects[k] = mean.high * solution.triangle(0, 0);
  }
}

// The last target is the column of ones, whose coefficients combine the predictors into a constant.
void centre_on_ones(Solution& solution, const Execution& execution) {
  TwoFloatMatrix coef = solution.model.coef;
  FitStatistics& inference = solution.inference;
  const Index ones_column = coef.high.cols() - 1;
  const Matrix plain = effects_of(coef, solution, false, execution);
  const double length = plain.col(ones_column).norm();
  inference.constant = plain.col(ones_column) / length;
  inference.mean_effects.resize(ones_column);
  // Most of a large mean is subtracted in two floats, and the rest by projection.
  for (Index k = 0; k < ones_column; ++k) {
    inference.mean_effects[k] = plain.col(k).dot(inference.constant);
    for (Index i = 0; i < coef.high.rows(); ++i) {
      const TwoFloat mean = entry(coef, i, ones_column) * (inference.mean_effects[k] / length);
      assign(coef, i, k, entry(coef, i, k) - mean);
    }
  }
  inference.effects = effects_of(coef, solution, false, execution);
  for (auto effects : inference.effects.colwise()) {
    effects -= effects.dot(inference.constant) * inference.constant;
  }
}

// The sum of squares of each response about its mean, from a fit on the column of ones alone.
Vector centred_squares(const RowSource& source, const Solution& solution,
                       const Execution& execution) {
  const DataShape& shape = source.shape;
  const Index ones = shape.num_columns() - 1;
  const double inverse = 1 / solution.norms[ones];
  ScaledModel model{.scaling = solution.model.scaling, .order = {ones}};
  for (Index j = 0; j < ones; ++j) model.order.push_back((shape.num_predictors + j) % ones);
  model.basis.inverse = Matrix::Constant(1, 1, inverse);
  set_coefficients(solution.inference.mean_effects.transpose() * inverse, model);
  const Sensitivity sensitivity{Vector::Constant(1, inverse), 1, 1};
  return refine(source, solution.norms, sensitivity, kOneColumnError, {}, model, execution).squares;
}

// Shares that sum to 1 span the constant only to rounding, and a large mean multiplies what they
// miss of it. The explained part is then set so that it and the residuals make up the true total.
void match_totals(const RowSource& source, const Vector& squares, Solution& solution,
                  const Execution& execution) {
  FitStatistics& inference = solution.inference;
  const Index responses = source.shape.num_responses;
  const double missed = std::sqrt(squares[responses]) / solution.norms.tail(1)[0];
  Vector totals;
  for (Index k = 0; k < responses; ++k) {
    const double gap = missed * std::abs(inference.mean_effects[k]);
    const double explained = inference.effects.col(k).squaredNorm();
    if (explained == 0 || gap * (gap + std::sqrt(squares[k])) <= kTotalTolerance * explained) {
      continue;
    }
    if (totals.size() == 0) totals = centred_squares(source, solution, execution);
    inference.effects.col(k) *= std::sqrt(std::max(totals[k] - squares[k], 0.0) / explained);
  }
}

}  // namespace

void restore_units(const DataShape& shape, const Vector& squares, bool check_range,
                   Solution& solution) {
  const ScaledModel& model = solution.model;
  solution.coef.setZero(shape.num_predictors, shape.num_responses);
  solution.residual_norm.resize(shape.num_responses);
  for (Index k = 0; k < shape.num_responses; ++k) {
    for (Index i = 0; i < model.rank(); ++i) {
      const double scaled = model.coef.high(i, k);
      const double value =
          unscaled(scaled, model.order[i], shape.num_predictors + k, model.scaling);
      if (check_range && std::isfinite(scaled) && scaled != 0 && !std::isnormal(value)) {
        throw CoefficientOutOfRange();
      }
      solution.coef(model.order[i], k) = value;
    }
    solution.residual_norm[k] = response_norm(std::sqrt(squares[k]), k, solution);
  }
}

void add_inference(const DataShape& shape, const RowSource* source, bool spans_constant,
                   const Sensitivity& sensitivity, const Refinement& refinement, Solution& solution,
                   const Execution& execution) {
  const ScaledModel& model = solution.model;
  const Index responses = shape.num_responses;
  FitStatistics& inference = solution.inference;
  inference.unit_errors.setConstant(shape.num_predictors, kNaN);
  for (Index i = 0; i < model.rank(); ++i) {
    const Index column = model.order[i];
    inference.unit_errors[column] =
        sensitivity.unit_errors[i] * model.scaling.root_weight_scale * model.scaling.scale[column];
    if (solution.accurate && !std::isnormal(inference.unit_errors[column])) {
      throw std::range_error("a standard error is beyond the range of float64: rescale the data");
    }
  }
  if (shape.intercept) {
    centre_on_intercept(solution, execution);
  } else if (spans_constant) {
    centre_on_ones(solution, execution);
    if (source != nullptr) match_totals(*source, refinement.squares, solution, execution);
  } else {
    inference.effects = effects_of(model.coef, solution, false, execution);
  }
  inference.effects.conservativeResize(model.rank(), responses);
  inference.explained_norm.resize(responses);
  inference.rounding_norm.resize(responses);
  for (Index k = 0; k < responses; ++k) {
    inference.explained_norm[k] = response_norm(inference.effects.col(k).norm(), k, solution);
    inference.rounding_norm[k] =
        response_norm(2 * kRoundoff * refinement.magnitudes[k], k, solution);
  }
}

}  // namespace perpend::internal
