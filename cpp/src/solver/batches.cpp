#include "solver/batches.h"

#include <algorithm>
#include <atomic>
#include <vector>

#include "parallel.h"
#include "perpend/evaluate.h"
#include "solver/solution.h"

namespace perpend::internal {
namespace {

// Each batch factors the design again, so the widest batch grows with the number of predictors.
constexpr Index kBatchResponses = 512;
constexpr Index kResponsesPerPredictor = 16;

// Up to this many rows, threads gain more from sharing the batches than the rows of each.
constexpr Index kFewRows = 4096;

// `count` batches of `width` responses. The last overlaps its neighbour, so as to be as wide.
struct Batches {
  Index num_responses;
  Index count;
  Index width;

  [[nodiscard]] Index first(Index batch) const {
    return std::min(batch * width, num_responses - width);
  }
  [[nodiscard]] Index overlap() const { return (count * width) - num_responses; }
};

Batches batches_of(const DataShape& shape) {
  const auto parts = [&](Index size) { return (shape.num_responses + size - 1) / size; };
  const Index count =
      parts(std::max(kBatchResponses, kResponsesPerPredictor * shape.num_predictors));
  return {shape.num_responses, count, parts(count)};
}

Data some_responses(const Data& data, Index first, Index count) {
  const Index after = data.shape.num_responses - first - count;
  Data part{.shape = data.shape,
            .num_rows = data.num_rows,
            .weights = data.weights,
            .selection = data.selection,
            .responses_before = data.responses_before + first,
            .responses_after = data.responses_after + after};
  part.shape.num_responses = count;
  const auto responses = data.columns.begin() + data.shape.num_predictors;
  part.columns.reserve(part.shape.num_columns());
  part.columns.assign(data.columns.begin(), responses);
  part.columns.insert(part.columns.end(), responses + first, responses + first + count);
  if (data.shape.ones_column) part.columns.push_back(data.columns.back());
  return part;
}

bool equal(const Matrix& left, const Matrix& right) {
  return left.rows() == right.rows() && left.cols() == right.cols() && left == right;
}

bool share_factor(const Solution& left, const Solution& right) {
  const Index p = left.coef.rows();
  const ScaledModel& one = left.model;
  const ScaledModel& other = right.model;
  return left.method == right.method && left.extreme_weights == right.extreme_weights &&
         one.order == other.order && equal(left.triangle, right.triangle) &&
         one.scaling.scale.head(p) == other.scaling.scale.head(p) &&
         one.scaling.shift.head(p) == other.scaling.shift.head(p) &&
         one.scaling.root_weight_scale == other.scaling.root_weight_scale &&
         left.rows.size() == right.rows.size() &&
         left.inference.constant.size() == right.inference.constant.size();
}

// The solution of each batch, or nothing if they cannot be joined.
std::optional<std::vector<Solution>> solve_each(const Data& data, const Batches& batches,
                                                const Options& options,
                                                const Execution& execution) {
  std::vector<Solution> solutions(batches.count);
  std::atomic<const Solution*> first_solved = nullptr;
  std::atomic<bool> failed = false;
  const auto solve_batch = [&](Index batch, const Execution& inner) {
    Solution& solution = solutions[batch];
    try {
      solution = solve(some_responses(data, batches.first(batch), batches.width), options, inner);
      const Solution* reference = nullptr;
      if (first_solved.compare_exchange_strong(reference, &solution)) return;
      if (!share_factor(*reference, solution)) failed = true;
    } catch (const std::invalid_argument&) {
      failed = true;
    } catch (const std::range_error&) {
      failed = true;
    }
  };

  if (data.num_rows > kFewRows || batches.count <= 2) {
    for (Index batch = 0; batch < batches.count && !failed; ++batch) {
      Checkpoint(execution).check();
      solve_batch(batch, execution);
    }
  } else {
    const double cycles = static_cast<double>(batches.num_responses) *
                          static_cast<double>(data.num_rows + 100) *
                          static_cast<double>(data.shape.num_predictors + 4);
    share_tasks(batches.count, cycles, execution, [&](Tasks& tasks, Checkpoint& stop) {
      const Execution one_thread{1, [&] { stop.check(); }};
      for (Index batch = 0; !failed && tasks.take(batch);) {
        stop.check();
        solve_batch(batch, one_thread);
      }
    });
  }
  if (failed) return {};
  return solutions;
}

// A fingerprint is a sum over the cells. This is the part of the batches' total that counts a cell
// again: the design and the weights in every batch but one, and the responses that overlap.
std::uint64_t repeated_fingerprint(const Data& data, const Batches& batches,
                                   const Execution& execution) {
  const auto with = [&](Index count) {
    return fingerprint(some_responses(data, batches.first(batches.count - 1), count), execution);
  };
  const auto more = static_cast<std::uint64_t>(batches.count - 2);
  return with(batches.overlap()) + (more > 0 ? more * with(0) : 0);
}

}  // namespace

std::optional<Solution> solve_in_batches(const Data& data, const Options& options,
                                         const Execution& execution) {
  if (data.shape.num_responses <= kBatchResponses) return {};
  validate(data);
  const Batches batches = batches_of(data.shape);
  if (batches.count == 1) return {};
  const auto solutions = solve_each(data, batches, options, execution);
  if (!solutions) return {};

  std::vector<ResponseRange> ranges;
  std::uint64_t total = 0;
  for (const Solution& solution : *solutions) {
    const Index skipped = &solution == &solutions->back() ? batches.overlap() : 0;
    ranges.push_back({&solution, skipped, batches.width - skipped});
    total += solution.fingerprint;
  }
  Solution joined = join_responses(ranges);
  joined.fingerprint = total - repeated_fingerprint(data, batches, execution);
  return joined;
}

}  // namespace perpend::internal
