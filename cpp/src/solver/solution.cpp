// Results that are read off a Solution, with no pass over the rows.
#include "perpend/solve.h"
#include "solver/dependencies.h"
#include "solver/svd.h"

namespace perpend {

Matrix scaled_null_space(const Solution& solution) {
  validate(solution);
  require(solution.rows.size() == 0, "the solution was made without its dependencies");
  Matrix basis = Matrix::Zero(solution.coef.rows(), solution.dependencies.cols());
  for (Index d = 0; d < basis.cols(); ++d) {
    basis(internal::aliased_column(solution, d), d) = 1;
    for (Index i = 0; i < solution.rank(); ++i) {
      basis(solution.model.order[i], d) = -solution.dependencies(i, d);
    }
  }
  return basis;
}

Vector centred_singular_values(const Solution& solution, const Execution& execution) {
  Matrix factor = compress(solution);
  require(solution.rows.size() == 0 && solution.rank() > 0, "the solution has no intercept");
  const ColumnScaling& scaling = solution.model.scaling;
  for (Index j = 0; j < factor.cols(); ++j) factor.col(j) /= scaling.scale[j];
  // Below the intercept's row, the factor is that of the centred columns.
  Matrix centred = factor.bottomRightCorner(factor.rows() - 1, factor.cols() - 1);
  if (centred.size() == 0) return {};
  centred /= scaling.root_weight_scale;
  if (centred.rows() < centred.cols()) centred.transposeInPlace();
  return internal::singular_values_of(std::move(centred), execution);
}

Solution select_response(const Solution& solution, Index index) {
  validate(solution);
  const ScaledModel& model = solution.model;
  const FitStatistics& inference = solution.inference;
  const Index p = solution.coef.rows();
  const Index count = solution.coef.cols();
  const Index columns = size_of(model.order);
  require(index >= 0 && index < count, "there is no such response");
  require(model.num_targets() == count && p + count <= columns,
          "the parts of the solution do not fit together");

  // A field that the solver left empty stays empty.
  const auto entry = [&](const Vector& values) {
    return index < values.size() ? Vector(values.segment(index, 1)) : Vector();
  };
  const auto column = [&](const Matrix& values) {
    return index < values.cols() ? Matrix(values.col(index)) : Matrix();
  };
  const Index after = columns - p - count;
  const auto by_column = [&](const Vector& values) {
    if (values.size() != columns) return Vector();
    Vector chosen(p + 1 + after);
    chosen << values.head(p), values[p + index], values.tail(after);
    return chosen;
  };
  Indices order(model.order.begin(), model.order.begin() + model.rank());
  for (Index j = p; j <= p + after; ++j) order.push_back(j);
  order.insert(order.end(), model.order.end() - (p - model.rank()), model.order.end());

  return {.method = solution.method,
          .coef = column(solution.coef),
          .residual_norm = entry(solution.residual_norm),
          .accurate = solution.accurate,
          .extreme_weights = solution.extreme_weights,
          .inference = {.unit_errors = inference.unit_errors,
                        .explained_norm = entry(inference.explained_norm),
                        .rounding_norm = entry(inference.rounding_norm),
                        .effects = column(inference.effects),
                        .constant = inference.constant,
                        .mean_effects = entry(inference.mean_effects),
                        .basis_error = inference.basis_error},
          .weight_totals = solution.weight_totals,
          .fingerprint = solution.fingerprint,
          .model = {.scaling = {by_column(model.scaling.scale), by_column(model.scaling.shift),
                                model.scaling.root_weight_scale},
                    .order = std::move(order),
                    .coef = {column(model.coef.high), column(model.coef.low)},
                    .basis = model.basis},
          .triangle = solution.triangle,
          .norms = by_column(solution.norms),
          .independence = solution.independence,
          .dependencies = solution.dependencies,
          .remainders = solution.remainders,
          .slack = solution.slack,
          .rows = solution.rows};
}

}  // namespace perpend
