#include "solver/wide.h"

#include <algorithm>
#include <cmath>

#include "perpend/evaluate.h"
#include "solver/least_norm.h"

namespace perpend::internal {
namespace {

// A rank below the number of rows is confirmed from the rows, where large columns can hide a small
// one. It is accepted only if the sizes of the columns are within this ratio.
constexpr double kEqualUnits = 16;

// Extends a solution on the first `count` predictors to all of them, with the rest aliased.
void widen(Index count, const DataShape& shape, Solution& solution) {
  const Index more = shape.num_predictors - count;
  const auto insert = [&](Vector& values, double value) {
    Vector wider(values.size() + more);
    wider << values.head(count), Vector::Constant(more, value), values.tail(values.size() - count);
    values = std::move(wider);
  };
  ScaledModel& model = solution.model;
  insert(model.scaling.scale, 1);
  insert(model.scaling.shift, 0);
  insert(solution.independence, 0);
  for (Index& column : model.order) column += column < count ? 0 : more;
  for (Index j = count; j < shape.num_predictors; ++j) model.order.push_back(j);
  solution.coef.conservativeResizeLike(Matrix::Zero(shape.num_predictors, shape.num_responses));
  solution.norms = solution.slack = Vector();
  solution.dependencies = solution.remainders = Matrix();
}

}  // namespace

WideRows read_wide_rows(const RowSource& source, bool free_intercept) {
  const DataShape& shape = source.shape;
  Matrix rows =
      source.run(RowsPass{.ignore_weights = true}, unscaled_model(shape.num_columns())).rows;
  Matrix responses = rows.middleCols(shape.num_predictors, shape.num_responses);
  rows.conservativeResize(rows.rows(), shape.num_predictors);
  if (free_intercept) {
    const double greatest = rows.rightCols(rows.cols() - 1).cwiseAbs().maxCoeff();
    rows.col(0) *= std::exp2(std::logb(greatest));
  }
  const double spread = spread_of(rows.cwiseAbs().colwise().maxCoeff());
  return {std::move(rows), std::move(responses), spread};
}

bool can_solve_by_leading_columns(const Data& data, const Options& options) {
  const DataShape& shape = data.shape;
  return data.num_rows > 0 && data.num_rows < shape.num_predictors && !data.weights &&
         !shape.intercept && !shape.ones_column &&
         options.dependencies == DependencyPrecision::optional && options.minimum_norm &&
         !options.inference && options.rank_tolerance == kDefaultRankTolerance;
}

std::optional<Solution> solve_by_leading_columns(WideRows& rows, const Data& data,
                                                 const Options& options,
                                                 const Execution& execution) {
  if (rows.spread > kAlikeUnits) return {};
  const Index count = data.num_rows;
  Options leading = options;
  leading.minimum_norm = false;
  leading.margin = 0x1p60;
  Solution solution;
  try {
    solution = solve(view(rows.predictors.leftCols(count), rows.responses), leading, execution);
  } catch (const std::range_error&) {
    return {};
  }
  // Centred columns have rank count - 1. Below that, later columns are likely to add to the rank.
  const Index least_rank = rows.spread <= kEqualUnits ? count - 1 : count;
  if (!solution.accurate || solution.rank() < std::max<Index>(least_rank, 1)) return {};
  widen(count, data.shape, solution);
  if (!minimise_norm_by_rows(rows.predictors, false, solution, execution)) return {};
  solution.rows = std::move(rows.predictors);
  solution.fingerprint = fingerprint(data, execution);
  return solution;
}

}  // namespace perpend::internal
