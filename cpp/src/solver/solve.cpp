// Chooses the route to a triangular factor.
#include "perpend/solve.h"

#include <algorithm>

#include "solver/absorb.h"
#include "solver/basis.h"
#include "solver/batches.h"
#include "solver/explained_terms.h"
#include "solver/least_norm.h"
#include "solver/single_pass.h"
#include "solver/solve_from_factor.h"
#include "solver/triangular.h"
#include "solver/wide.h"

namespace perpend {
namespace internal {
namespace {

// A pivot below this share of its column's square would make the error larger than kUsableError.
constexpr double kNegligiblePivot = 16 * kRoundoff / kUsableError;

// The share of its column's square below which a pivot is presumed to be rounding. A rare dummy
// that all the others explain carries the rounding of all the rows.
double negligible_pivot(const Factored& gram) {
  if (!gram.moments.from_nonzeros) return kNegligiblePivot;
  const double of_all_rows = 64 * kRoundoff * static_cast<double>(gram.weight_totals.num_rows);
  return std::clamp(of_all_rows, kNegligiblePivot, 1e-7);
}

// A triangular factor whose rank has been decided.
struct RankedFactor {
  Reduction reduction;
  Moments moments;
};

// The rows to solve.
struct Problem {
  const RowSource& source;
  const WithinColumns* within = nullptr;    // Set if effects are absorbed.
  std::span<const Index> set_aside = {};    // NOLINT(*-member-init): as in RankRule.
  const SinglePass* single_pass = nullptr;  // If set, `source` is its rows().
};

Factored factor_within(const RowSource& source, const WithinColumns& within, Factoring kind,
                       bool ignore_weights, ScaledModel& model) {
  model = within.model;
  Vector norms = within.norms;
  if (ignore_weights) {
    ScaledModel raw;
    norms = factor_rows(source, Factoring::gram, true, raw).moments.norms;
    norms.array() *= model.scaling.scale.array() / raw.scaling.scale.array();
  }
  Factored factored = factor_once(source, kind, ignore_weights, model);
  if (!factored.moments.norms.allFinite()) {
    throw NotConverged("the absorbed effects are beyond the range of float64: rescale the data");
  }
  factored.moments.norms = std::move(norms);
  return factored;
}

Factored factor_observations(Problem problem, Factoring kind, bool ignore_weights,
                             Solution& solution) {
  const RowSource& source = problem.source;
  const WithinColumns* const within = problem.within;
  Factored factored = within != nullptr
                          ? factor_within(source, *within, kind, ignore_weights, solution.model)
                          : factor_rows(source, kind, ignore_weights, solution.model);
  solution.weight_totals = factored.weight_totals;
  require_observations(solution.weight_totals);
  return factored;
}

// Forming X'X squares the condition number, so solve_from_factor() may still reject the factor.
std::optional<RankedFactor> try_cholesky(Problem problem, double tolerance, bool minimum_norm,
                                         Solution& solution, const Execution& execution) {
  Factored gram = factor_observations(problem, Factoring::gram, false, solution);
  Moments& moments = gram.moments;
  // Refinement finds the dependencies of the columns that are set aside, starting from zero.
  for (const Index j : problem.set_aside) {
    gram.matrix.row(j).setZero();
    gram.matrix.col(j).setZero();
  }
  cholesky(gram.matrix, negligible_pivot(gram), execution);
  // Confirming a dependency costs as much as Householder QR of several columns, so QR is faster if
  // there are many, unless the rows are sparse. The minimum norm needs them refined by either
  // route.
  const Index lost = (gram.matrix.diagonal().array() == 0).count();
  const bool many_lost = lost > 2 + (problem.source.shape.num_predictors / 12);
  if (many_lost && !minimum_norm && !moments.from_nonzeros) return {};
  gram.squares -= gram.matrix.rightCols(gram.squares.size()).colwise().squaredNorm().transpose();
  const RankRule rule{moments.norms, solution.model.scaling.shift, tolerance, nullptr,
                      problem.set_aside};
  std::optional<Reduction> reduction = keep_pivots(gram.matrix, gram.squares, rule, execution);
  if (!reduction) return {};
  return RankedFactor{*std::move(reduction), std::move(moments)};
}

RankedFactor householder(Problem problem, bool ignore_weights, double tolerance,
                         const Indices* decided, Solution& solution, const Execution& execution) {
  const bool wide = problem.source.wide;
  const Factoring kind = wide ? Factoring::rows : Factoring::triangle;
  Factored factor = factor_observations(problem, kind, ignore_weights, solution);
  const RankRule rule{factor.moments.norms, solution.model.scaling.shift, tolerance, decided,
                      problem.set_aside};
  return {reveal_rank(std::move(factor.matrix), factor.squares, !wide, rule, execution),
          std::move(factor.moments)};
}

// Positive weights cannot change the rank, but they can lower a score. If that may have aliased a
// column, the rank is decided again without them.
RankedFactor confirm_without_weights(Problem problem, RankedFactor ranked, double tolerance,
                                     Solution& solution, const Execution& execution) {
  const Reduction& reduction = ranked.reduction;
  const double ratio = root_weight_ratio(solution.weight_totals);
  const auto in_doubt = [&](Index j) {
    return std::max(reduction.scores[j], kRoundoff) * ratio > tolerance;
  };
  if (ratio == 1 || std::ranges::none_of(reduction.aliased, in_doubt)) return ranked;
  Solution unweighted;
  // Below the default tolerance, the two decisions could differ by rounding alone.
  const double safe = std::max(tolerance, kDefaultRankTolerance);
  const Indices kept =
      householder(problem, true, safe, nullptr, unweighted, execution).reduction.kept;
  if (kept.size() <= reduction.kept.size()) return ranked;
  solution.extreme_weights = true;
  return householder(problem, false, tolerance, &kept, solution, execution);
}

RankedFactor factor_by_qr(Problem problem, double tolerance, Solution& solution,
                          const Execution& execution) {
  if (solution.method == Method::cholesky) solution.method = Method::qr;
  RankedFactor ranked = householder(problem, false, tolerance, nullptr, solution, execution);
  return confirm_without_weights(problem, std::move(ranked), tolerance, solution, execution);
}

// For fewer rows than predictors. The minimum norm can then come from a projection on the rows,
// which is faster than refining every dependency. Inference still needs the dependencies refined,
// unless the rows are independent.
RankedFactor factor_wide(Problem problem, std::optional<WideRows> rows, double tolerance,
                         const Options& options, Solution& solution, const Execution& execution) {
  RankedFactor ranked = factor_by_qr(problem, tolerance, solution, execution);
  const bool independent = size_of(ranked.reduction.kept) == solution.weight_totals.num_rows;
  if (!options.minimum_norm || options.dependencies == DependencyPrecision::exact ||
      (options.inference && !independent)) {
    return ranked;
  }
  if (!rows) rows = read_wide_rows(problem.source, options.free_intercept);
  // Uneven weights make the dependencies less accurate, so the rows are then preferred over a wider
  // spread of units.
  const double limit = std::max(kAlikeUnits, root_weight_ratio(solution.weight_totals));
  if (rows->spread <= limit) ranked.reduction.rows = std::move(rows->predictors);
  return ranked;
}

// `rows` are those of a wide source, if they have been read already.
Solution solve_by_best_route(Problem problem, std::optional<WideRows> rows, const Options& options,
                             const Execution& execution) {
  const RowSource& source = problem.source;
  // A score below the roundoff is noise, whatever the caller asks.
  const double tolerance = std::max(options.rank_tolerance, kRoundoff);
  Solution solution;
  solution.method = options.method;
  const auto complete = [&](RankedFactor ranked) {
    return solve_from_factor(std::move(ranked.reduction), ranked.moments, source.shape, &source,
                             options, solution, execution, problem.single_pass);
  };
  std::optional<RankedFactor> shortcut;
  if (source.wide) {
    shortcut = factor_wide(problem, std::move(rows), tolerance, options, solution, execution);
  } else if (options.method == Method::cholesky || source.shape.num_predictors == 0) {
    shortcut = try_cholesky(problem, tolerance, options.minimum_norm, solution, execution);
  }
  if (shortcut && complete(*std::move(shortcut))) return solution;
  solution = {.method = options.method, .model = {.scaling = std::move(solution.model.scaling)}};
  complete(factor_by_qr(problem, tolerance, solution, execution));
  return solution;
}

// If the rank rule kept a term that a category explains, this solves again without that term.
Solution factor_and_solve(Problem problem, std::optional<WideRows> rows, const Options& options,
                          const Execution& execution) {
  Solution first = solve_by_best_route(problem, std::move(rows), options, execution);
  if (options.minimum_norm || first.rank() == problem.source.shape.num_predictors) return first;
  const Indices explained =
      explained_columns(first, options.terms, options.rank_tolerance, execution);
  if (explained.empty()) return first;
  problem.set_aside = explained;
  Solution second = solve_by_best_route(problem, {}, options, execution);
  // A lower rank shows that the term was only nearly explained.
  return std::move(second.rank() >= first.rank() ? second : first);
}

void validate_terms(const TermStructure& terms, Index num_predictors) {
  if (terms.categories.empty()) return;
  const Indices& starts = terms.starts;
  const auto is_term = [&](Index term) { return term >= 0 && term + 1 < size_of(starts); };
  const auto has_terms = [&](const Indices& category) {
    return !category.empty() && std::ranges::all_of(category, is_term);
  };
  require(std::ranges::all_of(terms.categories, has_terms) && std::ranges::is_sorted(starts) &&
              starts.front() >= 0 && starts.back() <= num_predictors &&
              (terms.constant < 0 || is_term(terms.constant)),
          "the terms do not suit the predictors");
}

}  // namespace

void require_observations(const WeightTotals& weight_totals) {
  require(weight_totals.num_rows > 0, "there is no row with a positive weight");
}

Solution solve_within(const RowSource& source, const WithinColumns& within, const Options& options,
                      const Execution& execution) {
  return factor_and_solve({source, &within}, {}, options, execution);
}

void validate(const Options& options, const DataShape& shape, bool absorbing) {
  require(options.rank_tolerance >= 0 && options.rank_tolerance < 1,
          "the rank tolerance must be at least 0 and less than 1");
  require(shape.intercept || !options.free_intercept, "there is no intercept to leave free");
  require(options.margin >= 1, "the margin must be at least 1");
  require(shape.num_predictors >= (absorbing ? 0 : 1), "there are no predictors");
  require(!absorbing || (!shape.intercept && !shape.ones_column),
          "absorbed effects leave no room for a constant");
  require(shape.num_responses > 0, "there is no response");
  validate_terms(options.terms, shape.num_predictors);
}

}  // namespace internal

Solution solve(const RowSource& source, const Options& options, const Execution& execution) {
  internal::validate(options, source.shape);
  return internal::factor_and_solve({source}, {}, options, execution);
}

Solution solve(const Data& data, const Options& options, const Execution& execution) {
  if (!data.effect_sets.empty()) return internal::solve_absorbing(data, options, execution);
  internal::validate(options, data.shape);
  if (auto joined = internal::solve_in_batches(data, options, execution)) return *std::move(joined);
  if (const auto single_pass = internal::SinglePass::if_faster(data, options, execution)) {
    const RowSource rows = single_pass->rows();
    return internal::factor_and_solve({.source = rows, .single_pass = single_pass.get()}, {},
                                      options, execution);
  }
  const RowSource source = source_of(data, execution);
  std::optional<internal::WideRows> rows;
  if (internal::can_solve_by_leading_columns(data, options)) {
    rows = internal::read_wide_rows(source, options.free_intercept);
    auto solution = internal::solve_by_leading_columns(*rows, data, options, execution);
    if (solution) return *std::move(solution);
  }
  return internal::factor_and_solve({source}, std::move(rows), options, execution);
}

}  // namespace perpend
