#include "inequalities/reduced.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>
#include <stdexcept>

#include "solver/scaling.h"

namespace perpend::internal {
namespace {

// A correction suits the rounded inverse, and not the triangle. It leaves the triangle with the
// error of that inversion, which reaches even a face that is well conditioned.
double corrected_triangle_error(const Solution& start) {
  const Vector norms = start.triangle.colwise().norm();
  const double condition = (norms.asDiagonal() * start.model.basis.inverse).norm();
  return start.inference.basis_error + (4 * kRoundoff * condition);
}

// A solution of full rank has the factor. Any other has rounded its aliased columns into the span
// of the kept ones, and that error can be large beside the few columns that bounds leave free.
void find_factor(const RowSource& source, const Solution& start, Reduced& reduced) {
  const Index p = source.shape.num_predictors;
  const Index count = source.shape.num_responses;
  const ScaledModel& model = start.model;
  DesignFactor& design = reduced.design;
  reduced.model = {.scaling = model.scaling, .effects = model.effects};
  reduced.norms = start.norms;
  if (start.rank() == p && std::is_sorted(model.order.begin(), model.order.begin() + p)) {
    design.columns = start.triangle;
    const bool corrected = model.basis.correction.rows() > 0;
    design.route = corrected ? Method::qr : start.method;
    design.basis_error = corrected ? corrected_triangle_error(start) : 0;
    reduced.responses.setZero(p, count);
    for (Index k = 0; k < count; ++k) {
      const auto coef = model.coef.high.col(k);
      for (Index j = 0; j < p; ++j) reduced.responses.col(k) += coef[j] * design.columns.col(j);
      reduced.responses(0, k) += design.columns(0, 0) * coef.dot(model.scaling.shift.head(p));
    }
    return;
  }
  const Factoring kind = source.wide ? Factoring::rows : Factoring::triangle;
  if (model.effects == nullptr) reduced.model = {};
  const Factored factored = model.effects == nullptr
                                ? factor_rows(source, kind, false, reduced.model)
                                : factor_once(source, kind, false, reduced.model);
  if (model.effects == nullptr) reduced.norms = factored.moments.norms;
  design.columns = factored.matrix.leftCols(p);
  reduced.responses = factored.matrix.middleCols(p, count);
  for (Index k = 0; k < count; ++k) {
    reduced.responses.col(k) += reduced.model.scaling.shift[p + k] * design.columns.col(0);
  }
}

}  // namespace

Reduced reduce_rows(const RowSource& source, const Solution& start, Index num_variables) {
  const Index p = source.shape.num_predictors;
  Reduced reduced;
  find_factor(source, start, reduced);
  reduced.shifted = !reduced.model.scaling.shift.head(p).isZero(0);
  DesignFactor& design = reduced.design;
  design.variables.resize(p);
  std::iota(design.variables.begin(), design.variables.end(), 0);
  if (reduced.shifted) design.variables[0] = num_variables++;
  design.shifted_norms.setZero(num_variables);
  design.norms.setZero(num_variables);
  design.norms.head(p) = reduced.norms.head(p);
  for (Index j = 0; j < p; ++j) {
    design.shifted_norms[design.variables[j]] = design.columns.col(j).norm();
  }
  design.preference.reserve(num_variables);
  for (Index variable = num_variables - 1; variable >= p; --variable) {
    design.preference.push_back(variable);
  }
  std::ranges::copy_if(start.model.order, std::back_inserter(design.preference),
                       [&](Index column) { return column < p; });
  return reduced;
}

void throw_out_of_range() {
  throw std::range_error(
      "the constraints are too large or too small beside the data: rescale them");
}

Tableau scaled_tableau(const Inequalities& given, const Reduced& reduced, Index k) {
  const ColumnScaling& scaling = reduced.model.scaling;
  const Index p = reduced.design.columns.cols();
  const Index m = given.rows.rows();
  const Index size = reduced.design.norms.size();
  const auto exponent = [&](Index j) { return scaling.coef_exponent(j, p + k); };
  Inequalities scaled{Matrix(size - p, p), Vector::Constant(size, -kInfinity),
                      Vector::Constant(size, kInfinity)};
  const auto set_bounds = [&](Index variable, int unit) {
    scaled.lower[variable] = std::scalbn(given.lower[variable], -unit);
    scaled.upper[variable] = std::scalbn(given.upper[variable], -unit);
    if (scaled.lower[variable] == kInfinity || scaled.upper[variable] == -kInfinity) {
      throw_out_of_range();
    }
  };
  for (Index j = 0; j < p; ++j) set_bounds(j, exponent(j));
  for (Index row = 0; row < m; ++row) {
    std::optional<int> greatest;
    for (Index j = 0; j < p; ++j) {
      if (given.rows(row, j) == 0) continue;
      const int own = std::ilogb(given.rows(row, j)) + exponent(j);
      greatest = std::max(greatest.value_or(own), own);
    }
    const int unit = greatest.value_or(0);
    for (Index j = 0; j < p; ++j) {
      const double weight = scaled.rows(row, j) =
          std::scalbn(given.rows(row, j), exponent(j) - unit);
      // The squares of ratios of weights have to stay within range.
      if (given.rows(row, j) != 0 && std::abs(weight) < 0x1p-480) throw_out_of_range();
    }
    set_bounds(p + row, unit);
  }
  if (!reduced.shifted) return {std::move(scaled), m};
  scaled.rows.row(m) = scaling.shift.head(p).transpose();
  scaled.rows(m, 0) = 1;
  Tableau tableau(std::move(scaled), m);
  // The shifted intercept is the better coordinate, since the other columns then cancel less.
  tableau.exchange(p + m, 0);
  return tableau;
}

}  // namespace perpend::internal
