// Scales the rows, counts the factor, settles the rank and refines each response.
#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>
#include <utility>

#include "perpend/errors.h"
#include "perpend/sparse_solve.h"
#include "sparse_factor/least_norm.h"

namespace perpend {
namespace internal {
namespace {

// The cycles that refinement spends on each entry of X or of the factor, roughly.
constexpr double kCyclesPerEntry = 50;

void validate(const SparseProblem& problem) {
  const Indices& starts = problem.starts;
  const Index num_rows = problem.num_rows();
  require(num_rows > 0 && problem.num_columns > 0 &&
              std::max(num_rows, problem.num_columns) < std::numeric_limits<std::int32_t>::max(),
          "a sparse matrix needs at least one row and column, and fewer than 2^31 of each");
  require(size_of(starts) == num_rows + 1 && problem.weights.size() == num_rows,
          "the arrays differ in length");
  require(starts[0] >= 0 && std::ranges::is_sorted(starts) &&
              starts.back() <= std::min(size_of(problem.columns), size_of(problem.values)),
          "the sparse matrix is malformed");
  for (Index row = 0; row < num_rows; ++row) {
    std::int32_t last = -1;
    for (Index k = starts[row]; k < starts[row + 1]; ++k) {
      require(problem.columns[k] > last && problem.columns[k] < problem.num_columns,
              "the sparse matrix is malformed");
      require(std::isfinite(problem.values[k]), "the sparse matrix has a value that is not finite");
      last = problem.columns[k];
    }
  }
  require(problem.responses.allFinite() && problem.weights.allFinite() &&
              problem.weights.minCoeff() >= 0,
          "a response or a weight is unusable");
  require(problem.weights.maxCoeff() > 0, "every weight is 0, so there is nothing to fit");
}

void write_coefficients(const TwoFloatList& coef, const ScaledRows& scaled, Index k,
                        Matrix& result) {
  for (Index j = 0; j < size_of(coef); ++j) {
    result(j, k) =
        std::ldexp(coef[j].high, scaled.response_exponents[k] - scaled.column_exponents[j]);
    if (!std::isfinite(result(j, k)) || (result(j, k) == 0 && coef[j].high != 0)) {
      throw CoefficientOutOfRange();
    }
  }
}

SparseSolution solve_responses(const SparseProblem& problem, const ScaledRows& scaled,
                               const Islands& islands, SparseRank rank, const Fill& fill,
                               const Execution& execution) {
  const Index count = problem.responses.cols();
  const CheckedFactor& checked = rank.checked;
  SparseSolution result{.column = rank.dependencies.empty() ? -1 : rank.dependencies[0].column,
                        .rank = std::count(checked.omitted.begin(), checked.omitted.end(), false),
                        .coef = Matrix(problem.num_columns, count),
                        .residuals = Matrix(problem.num_rows(), count),
                        .residual_norms = Vector(count)};
  const bool exact = std::ranges::all_of(
      rank.dependencies, [](const Dependency& each) { return each.vector.square == 0; });
  Checkpoint own_checkpoint(execution);
  const SparseNullSpace null_space(std::move(rank.dependencies), islands, scaled, own_checkpoint);

  std::vector<SparseOutcome> outcomes(
      count + 1, exact ? SparseOutcome::solved : SparseOutcome::rounded_dependency);
  const double entries = fill.entries + static_cast<double>(scaled.rows.values.size());
  const double cycles = kCyclesPerEntry * entries * static_cast<double>(count);
  share_tasks(count, cycles, execution, [&](Tasks& tasks, Checkpoint& checkpoint) {
    for (Index k = 0; tasks.take(k);) {
      const std::span response(scaled.responses.col(k).data(), scaled.weights.size());
      Refined refined = refine_sparse(TwoFloatList(problem.num_columns), response, scaled, checked,
                                      !null_space.is_trivial(), checkpoint);
      write_residuals(problem, scaled, k, refined.coef, result.residuals, checkpoint);
      result.residual_norms[k] =
          std::ldexp(std::sqrt(refined.square), scaled.response_exponents[k]);
      if (!refined.accurate) outcomes[k] = SparseOutcome::inaccurate;
      if (null_space.project(refined, checkpoint)) {
        write_coefficients(refined.coef, scaled, k, result.coef);
      } else {
        outcomes[k] = SparseOutcome::dependent;
      }
    }
  });
  result.outcome = std::ranges::max(outcomes);
  return result;
}

SparseSolution solve_checked(const SparseProblem& problem, double rank_tolerance,
                             const SparseCost& budget, const Execution& execution) {
  Checkpoint checkpoint(execution);
  const ScaledRows scaled(problem, problem.weights, checkpoint);
  SparseSolution result{.outcome = SparseOutcome::dependent};
  const Islands islands(problem, scaled, checkpoint);
  const Omitted anchors = islands.anchors();
  if (std::count(anchors.begin(), anchors.end(), false) >
      scaled.rows.size() + kMostSparseDependencies) {
    return result;
  }
  const std::optional<OrderedGram> gram = ordered_gram(scaled, budget, result.cost, checkpoint);
  if (!gram) return {.outcome = SparseOutcome::over_budget, .cost = result.cost};

  // The Gram matrix squares the condition number, so one float serves up to about 10⁷.
  for (int floats = 1; floats <= 2 && fits(gram->cost(floats), budget); ++floats) {
    SparseRank rank =
        settle_rank(problem, scaled, *gram, anchors, rank_tolerance, floats, checkpoint);
    if (rank.checked.factor) {
      result = solve_responses(problem, scaled, islands, std::move(rank), gram->fill, execution);
      if (result.outcome < SparseOutcome::inaccurate) break;
    } else {
      result.column = std::max(result.column, rank.suspect);
      if (rank.hopeless) break;
    }
  }
  return result;
}

}  // namespace
}  // namespace internal

SparseSolution solve_sparse(const SparseProblem& problem, double rank_tolerance,
                            const SparseCost& budget, const Execution& execution) {
  internal::validate(problem);
  return internal::solve_checked(problem, rank_tolerance, budget, execution);
}

}  // namespace perpend
