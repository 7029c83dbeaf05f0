// Chooses the route to a triangular factor.
#include "perpend/solve.h"

#include <algorithm>
#include <cmath>

#include "solver/basis.h"
#include "solver/finish.h"
#include "solver/triangular.h"

namespace perpend {
namespace internal {
namespace {

// A Cholesky factor with a larger error than this is no help even as a start.
constexpr double kUsableError = 1e-4;

struct Route {
  Reduction reduction;
  Moments moments;
};

Factored factor_observations(const Source& source, const Pass& pass, Solution& solution) {
  Factored factored = factor_rows(source, pass, solution.model);
  solution.tally = factored.factor.tally;
  require_observations(solution.tally);
  return factored;
}

// Forming X'X squares the condition number, so the factor has to prove that it can be trusted.
std::optional<Route> try_cholesky(const Source& source, double tolerance, Solution& solution,
                                  const Execution& execution) {
  auto [gram, moments] = factor_observations(source, {.kind = PassKind::gram}, solution);
  if (!cholesky(gram.values, execution)) return {};
  gram.squares -= gram.values.rightCols(gram.squares.size()).colwise().squaredNorm().transpose();
  const RankRule rule{moments.norms, solution.model.frame.shift, tolerance};
  std::optional<Reduction> reduction = keep_all(gram.values, gram.squares, rule, execution);
  if (!reduction) return {};
  double squared_condition = 0;
  for (Index j = 0; j < reduction->inverse.cols(); ++j) {
    const auto column = reduction->inverse.col(j).head(j + 1);
    squared_condition += column.cwiseProduct(moments.shifted_norms.head(j + 1)).squaredNorm();
  }
  if (!(error_bound(Method::cholesky, std::sqrt(squared_condition)) <= kUsableError)) return {};
  return Route{*std::move(reduction), std::move(moments)};
}

Route householder(const Source& source, bool ignore_weights, double tolerance,
                  const Indices* decided, Solution& solution, const Execution& execution) {
  const Pass pass{.kind = source.wide ? PassKind::rows : PassKind::triangle,
                  .ignore_weights = ignore_weights};
  auto [factor, moments] = factor_observations(source, pass, solution);
  const RankRule rule{moments.norms, solution.model.frame.shift, tolerance, decided};
  return {reveal_rank(std::move(factor.values), factor.squares, !source.wide, rule, execution),
          std::move(moments)};
}

// Positive weights cannot change the rank, but they can lower a score by the root of their ratio.
Route confirm_without_weights(const Source& source, Route route, double tolerance,
                              Solution& solution, const Execution& execution) {
  const double ratio = std::sqrt(solution.tally.greatest) / std::sqrt(solution.tally.least);
  const Reduction& reduction = route.reduction;
  const auto in_doubt = [&](Index j) {
    return std::max(reduction.scores[j], kRoundoff) * ratio > tolerance;
  };
  if (ratio == 1 || std::ranges::none_of(reduction.aliased, in_doubt)) return route;
  Solution unweighted;
  const Indices kept =
      householder(source, true, tolerance, nullptr, unweighted, execution).reduction.kept;
  if (kept.size() <= reduction.kept.size()) return route;
  solution.extreme_weights = true;
  return householder(source, false, tolerance, &kept, solution, execution);
}

}  // namespace

void require_observations(const Tally& tally) {
  require(tally.num_rows > 0, "there is no row with a positive weight");
}

void validate(const Options& options, const Shape& shape) {
  require(options.rank_tolerance >= 0 && options.rank_tolerance < 1,
          "the rank tolerance must be at least 0 and less than 1");
  require(shape.num_predictors > 0, "there are no predictors");
  require(shape.num_responses > 0, "there is no response");
}

}  // namespace internal

Solution solve(const Source& source, const Options& options, const Execution& execution) {
  internal::validate(options, source.shape);
  // A score below the roundoff is noise, whatever the caller asks.
  const double tolerance = std::max(options.rank_tolerance, kRoundoff);
  Solution solution;
  solution.method = options.method;
  std::optional<internal::Route> route;
  if (options.method == Method::cholesky && !source.wide) {
    route = internal::try_cholesky(source, tolerance, solution, execution);
  }
  if (!route) {
    if (options.method == Method::cholesky) solution.method = Method::qr;
    route = internal::confirm_without_weights(
        source, internal::householder(source, false, tolerance, nullptr, solution, execution),
        tolerance, solution, execution);
  }
  internal::finish(std::move(route->reduction), route->moments, source.shape, &source, options,
                   solution, execution);
  return solution;
}

Solution solve(const Data& data, const Options& options, const Execution& execution) {
  return solve(source_of(data, execution), options, execution);
}

}  // namespace perpend
