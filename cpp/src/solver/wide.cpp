#include "solver/wide.h"

#include <algorithm>

#include "perpend/evaluate.h"
#include "solver/least_norm.h"

namespace perpend::internal {
namespace {

// The rows are judged together, so a rank that is short of them says nothing of a small column.
constexpr double kEqualUnits = 16;

// Makes a solution on the first `count` columns one on all, in which the rest are aliased.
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

std::optional<Solution> solve_by_leading_columns(const Data& data, const Options& options,
                                                 const Execution& execution) {
  const DataShape& shape = data.shape;
  const Index count = data.num_rows;
  if (count == 0 || count >= shape.num_predictors || data.weights || shape.intercept ||
      shape.ones_column || options.dependencies != DependencyPrecision::optional ||
      !options.minimum_norm || options.inference ||
      options.rank_tolerance != kDefaultRankTolerance) {
    return {};
  }
  Matrix rows = run_pass(RowsPass{}, unscaled_model(shape.num_columns()), data, execution).rows;
  const Matrix responses = rows.rightCols(shape.num_responses);
  rows.conservativeResize(count, shape.num_predictors);
  const double spread = spread_of(rows.cwiseAbs().colwise().maxCoeff());
  if (spread > kAlikeUnits) return {};

  Options leading = options;
  leading.minimum_norm = false;
  leading.margin = 0x1p60;
  Solution solution;
  try {
    solution = solve(view(rows.leftCols(count), responses), leading, execution);
  } catch (const std::range_error&) {
    return {};
  }
  // Centred columns are one short. With fewer, later columns are likely to add to the rank.
  const Index least_rank = spread <= kEqualUnits ? count - 1 : count;
  if (!solution.accurate || solution.rank() < std::max<Index>(least_rank, 1)) return {};
  widen(count, shape, solution);
  if (!minimise_norm_in(rows, false, solution, execution)) return {};
  solution.rows = std::move(rows);
  solution.fingerprint = fingerprint(data, execution);
  return solution;
}

}  // namespace perpend::internal
