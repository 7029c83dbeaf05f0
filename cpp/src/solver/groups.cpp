// Sorts the positions of the rows by group, and shares the groups among the threads.
#include "perpend/groups.h"

#include <algorithm>
#include <mutex>
#include <optional>
#include <span>
#include <utility>

#include "members.h"
#include "parallel.h"
#include "solver/solve_from_factor.h"
#include "solver/stacking.h"

namespace perpend {
namespace internal {
namespace {

// The least cost, in processor cycles, of a task for one thread and of a fit for several.
constexpr double kTaskCycles = 5e5;
constexpr double kLargeCycles = 4e6;

Column advanced(Column column, Index rows) {
  column.values = static_cast<const char*>(column.values) + (rows * column.stride);
  if (column.codes != nullptr) column.codes += rows;
  return column;
}

// Points `part` at some rows of `whole`, and returns the position from which it counts them. Rows
// that lie together need no selection, and are read faster without one.
Index select_rows(const Data& whole, std::span<const Index> rows, Data& part) {
  const auto apart = [](Index row, Index next) { return next != row + 1; };
  const bool together = std::ranges::adjacent_find(rows, apart) == rows.end();
  const Index origin = together ? rows.front() : 0;
  part.num_rows = size_of(rows);
  part.selection = together ? nullptr : rows.data();
  for (Index j = 0; j < size_of(whole.columns); ++j) {
    part.columns[j] = advanced(whole.columns[j], origin);
  }
  if (whole.weights) part.weights = advanced(*whole.weights, origin);
  return origin;
}

GroupSolutions unsolved(Index predictors, Index count) {
  GroupSolutions results;
  results.outcome.assign(count, Outcome::no_rows);
  results.rank.setZero(count);
  results.coef.setConstant(predictors, count, kNaN);
  results.remainders.setZero(predictors, count);
  results.unit_errors = results.coef;
  for (Vector* vector :
       {&results.residual_norm, &results.explained_norm, &results.rounding_norm,
        &results.least_independence, &results.least_weight, &results.greatest_weight}) {
    vector->setConstant(count, kNaN);
  }
  results.fingerprint.resize(count);
  results.num_rows.setZero(count);
  results.weight_sum.setZero(count);
  return results;
}

// Threads may solve different groups at once, each with a `part` of its own to point at them.
class GroupSolver {
 public:
  GroupSolver(const Data& data, Index count, const Options& options)
      : data_(data),
        options_(options),
        members_(data, count),
        results_(unsolved(data.shape.num_predictors, count)) {}

  [[nodiscard]] double cycles(Index group) const {
    const auto columns = static_cast<double>(data_.shape.num_columns());
    const auto rows = static_cast<double>(members_.of(group).size());
    return 1e4 + (rows * columns * (8 + (columns / 8)));
  }

  void solve_group(Index group, Data& part, const Execution& execution) {
    const std::span<const Index> rows = members_.of(group);
    if (rows.empty()) return;
    const Index origin = select_rows(data_, rows, part);
    try {
      attempt(group, part, execution);
    } catch (const BadValue& bad) {
      const std::pair cell{origin + bad.row, bad.column};
      const std::scoped_lock lock(mutex_);
      first_bad_ = std::min(first_bad_.value_or(cell), cell);
    }
  }

  GroupSolutions take_results() {
    if (first_bad_) throw BadValue(first_bad_->first, first_bad_->second);
    return std::move(results_);
  }

 private:
  void attempt(Index group, const Data& part, const Execution& execution) {
    const auto weight_totals = [&] {
      return run_pass(RangePass{}, {}, part, execution).weight_totals;
    };
    try {
      record(group, solve(part, options_, execution));
    } catch (const std::range_error&) {
      record(group, Outcome::out_of_range, weight_totals());
    } catch (const std::invalid_argument&) {
      // A bad value is thrown again by the range pass, even from a row of weight 0.
      if (weight_totals().num_rows > 0) throw;
    }
  }

  void record(Index group, Outcome outcome, const WeightTotals& weight_totals) {
    results_.outcome[group] = outcome;
    results_.num_rows[group] = weight_totals.num_rows;
    results_.weight_sum[group] = weight_totals.sum;
    results_.least_weight[group] = weight_totals.least;
    results_.greatest_weight[group] = weight_totals.greatest;
  }

  void record(Index group, const Solution& solution) {
    const Outcome outcome = outcome_of(solution);
    record(group, outcome, solution.weight_totals);
    if (outcome == Outcome::extreme_weights) return;
    results_.rank[group] = solution.rank();
    results_.fingerprint[group] = solution.fingerprint;
    results_.coef.col(group) = solution.coef;
    results_.remainders.col(group) = coef_remainders(solution);
    results_.unit_errors.col(group) = solution.inference.unit_errors;
    results_.residual_norm[group] = solution.residual_norm[0];
    results_.explained_norm[group] = solution.inference.explained_norm[0];
    results_.rounding_norm[group] = solution.inference.rounding_norm[0];
    results_.least_independence[group] = solution.independence.minCoeff();
  }

  const Data& data_;
  const Options& options_;
  Members members_;
  GroupSolutions results_;
  std::mutex mutex_;
  std::optional<std::pair<Index, Index>> first_bad_;
};

// A group that would keep the other threads waiting is solved by all of them. The rest are solved
// by one thread each, in tasks of neighbouring groups.
struct Schedule {
  Indices large;
  Indices small;
  Indices task_starts;  // Where each task starts in `small`, and then its size.
  double small_cycles = 0;
};

Schedule schedule(const GroupSolver& solver, Index count, const Execution& execution) {
  double total = 0;
  for (Index group = 0; group < count; ++group) total += solver.cycles(group);
  const int threads = execution.threads > 0 ? execution.threads : default_threads();
  const double large = std::max(kLargeCycles, total / (4.0 * threads));
  Schedule plan;
  double task_end = 0;
  for (Index group = 0; group < count; ++group) {
    const double cycles = solver.cycles(group);
    if (cycles > large) {
      plan.large.push_back(group);
      continue;
    }
    if (plan.small_cycles >= task_end) {
      plan.task_starts.push_back(size_of(plan.small));
      task_end = plan.small_cycles + kTaskCycles;
    }
    plan.small.push_back(group);
    plan.small_cycles += cycles;
  }
  plan.task_starts.push_back(size_of(plan.small));
  return plan;
}

void solve_small(const Schedule& plan, const Data& data, GroupSolver& solver,
                 const Execution& execution) {
  const auto work = [&](Tasks& tasks, Checkpoint& stop) {
    const Execution one_thread{1, [&] { stop.check(); }};
    Data part = data;
    for (Index task = 0; tasks.take(task);) {
      stop.check();
      for (Index i = plan.task_starts[task]; i < plan.task_starts[task + 1]; ++i) {
        solver.solve_group(plan.small[i], part, one_thread);
      }
    }
  };
  share_tasks(size_of(plan.task_starts) - 1, plan.small_cycles, execution, work);
}

}  // namespace
}  // namespace internal

GroupSolutions solve_groups(const Data& data, Index count, const Options& options,
                            const Execution& execution) {
  require(data.effect_sets.empty(), "groups with absorbed effects are solved one at a time");
  internal::validate(options, data.shape);
  require(data.shape.num_responses == 1 && options.inference,
          "groups are solved for one response, with inference");
  require(count >= 0 && data.num_rows >= 0 && (data.clusters != nullptr || data.num_rows == 0),
          "the rows have no group codes");
  internal::GroupSolver solver(data, count, options);
  const internal::Schedule plan = internal::schedule(solver, count, execution);
  Data part = data;
  for (const Index group : plan.large) solver.solve_group(group, part, execution);
  internal::solve_small(plan, data, solver, execution);
  return solver.take_results();
}

}  // namespace perpend
