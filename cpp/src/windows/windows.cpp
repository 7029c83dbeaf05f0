// Shares the windows among the threads. Each is tried the fast way, and then if need be the sure
// one.
#include "perpend/windows.h"

#include <algorithm>

#include "solver/solve_from_factor.h"
#include "windows/careful_fitter.h"
#include "windows/lane_fitter.h"

namespace perpend {
namespace internal {
namespace {

// The least cost of a task, in processor cycles.
constexpr double kTaskCycles = 1e6;

double cycles_per_window(const DataShape& shape) {
  const auto columns = static_cast<double>(shape.num_columns());
  return 100 + (columns * columns * (4 + (columns / 6)));
}

void check_windows(const Windows& windows, Index num_rows) {
  const Index count = size_of(windows.starts);
  require(size_of(windows.ends) == count && windows.min_rows > 0, "the windows are malformed");
  require(std::ranges::is_sorted(windows.starts) && std::ranges::is_sorted(windows.ends) &&
              (count == 0 || (windows.starts.front() >= 0 && windows.starts.back() <= num_rows &&
                              windows.ends.front() >= 0 && windows.ends.back() <= num_rows)),
          "the windows must move forwards within the rows");
  if (windows.places.empty()) return;
  std::vector<bool> taken(count);
  require(size_of(windows.places) == count, "each window needs a place");
  for (const Index place : windows.places) {
    require(place >= 0 && place < count && !taken[place], "each window needs a place of its own");
    taken[place] = true;
  }
}

// The entries are left for the threads to write.
WindowSolutions allocate(const Data& data, const Windows& windows) {
  const Index count = size_of(windows.starts);
  const Index p = data.shape.num_predictors;
  WindowSolutions results;
  const auto make_room = [](auto& array, Index rows, Index columns) {
    array.resize(rows, columns);
    prefer_large_pages(array.data(), array.size());
  };
  results.outcome.resize(count);
  make_room(results.rank, count, 1);
  make_room(results.coef, p, count);
  make_room(results.remainders, windows.remainders ? p : 0, count);
  make_room(results.unit_errors, p, count);
  for (Vector* vector : {&results.residual_norm, &results.explained_norm, &results.rounding_norm,
                         &results.inflation}) {
    make_room(*vector, count, 1);
  }
  make_room(results.evenness, data.weights ? count : 0, 1);
  return results;
}

// Where each task starts, and then the number of windows. A task sums its first window from
// nothing, so it takes at least half as many windows as that one has rows.
Indices task_starts(const Windows& windows, const DataShape& shape) {
  const Index count = size_of(windows.starts);
  const Index least =
      std::max<Index>(static_cast<Index>(kTaskCycles / cycles_per_window(shape)), 8 * kMaxLanes);
  Indices starts;
  for (Index i = 0; i < count; i += std::max(least, (windows.ends[i] - windows.starts[i]) / 2)) {
    starts.push_back(i);
  }
  starts.push_back(count);
  return starts;
}

void copy_results(Index from, Index to, WindowSolutions& results) {
  results.outcome[to] = results.outcome[from];
  results.rank[to] = results.rank[from];
  for (Matrix* matrix : {&results.coef, &results.remainders, &results.unit_errors}) {
    matrix->col(to) = matrix->col(from);
  }
  for (Vector* vector : {&results.residual_norm, &results.explained_norm, &results.rounding_norm,
                         &results.inflation, &results.evenness}) {
    if (vector->size() > 0) (*vector)[to] = (*vector)[from];
  }
}

// The windows of one task, sorted by what they need.
struct Task {
  std::vector<Window> distinct;
  // The places of a distinct window and of a repeat of it, as tied times give.
  std::vector<std::pair<Index, Index>> repeats;

  // Records the windows that are too short.
  void gather(const Windows& windows, Index first, Index end, WindowSolutions& results) {
    distinct.clear();
    repeats.clear();
    for (Index i = first; i < end; ++i) {
      const Index place = windows.places.empty() ? i : windows.places[i];
      const Window window{windows.starts[i], windows.ends[i], place};
      if (const Index length = window.end - window.start; length < windows.min_rows) {
        record_failure(place, length > 0 ? Outcome::too_few_rows : Outcome::no_rows, results);
      } else if (distinct.empty() || distinct.back().start != window.start ||
                 distinct.back().end != window.end) {
        distinct.push_back(window);
      } else {
        repeats.emplace_back(distinct.back().place, place);
      }
    }
  }
};

}  // namespace
}  // namespace internal

WindowSolutions solve_windows(const Data& data, const Windows& windows, const Options& options,
                              const Execution& execution) {
  validate(data);
  internal::validate(options, data.shape);
  require(data.effect_sets.empty(), "windows cannot absorb effects");
  require(data.shape.num_predictors > 0 && data.shape.num_responses == 1 && options.inference &&
              !(data.shape.intercept && data.shape.ones_column),
          "windows are solved for one response, with inference");
  internal::check_windows(windows, data.num_rows);
  require(run_pass(RangePass{}, {}, data, execution).weight_totals.num_rows == data.num_rows,
          "the rows of windows need positive weights");

  WindowSolutions results = internal::allocate(data, windows);
  const Indices starts = internal::task_starts(windows, data.shape);
  const Index num_tasks = size_of(starts) - 1;
  const auto work = [&](internal::Tasks& tasks, internal::Checkpoint& stop) {
    const Execution one_thread{1, [&] { stop.check(); }};
    internal::LaneFitter fast(data, options, results, stop);
    internal::CarefulFitter sure(data, options, results, one_thread);
    internal::Task task;
    for (Index taken = 0; tasks.take(taken);) {
      stop.check();
      // Expanding windows have their longest tasks last, and those should start first.
      const Index number = num_tasks - 1 - taken;
      task.gather(windows, starts[number], starts[number + 1], results);
      sure.solve(fast.solve(task.distinct));
      for (const auto& [from, to] : task.repeats) internal::copy_results(from, to, results);
    }
  };
  const auto count = static_cast<double>(windows.starts.size());
  internal::share_tasks(num_tasks, count * internal::cycles_per_window(data.shape), execution,
                        work);
  return results;
}

}  // namespace perpend
