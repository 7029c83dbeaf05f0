// A pass reads the rows in blocks and gives a small result, and the results of neighbouring rows
// merge. Threads, chunks of a file and the partitions of a cluster are three ways to run a pass.
//
// Each pass is a request struct that names its Result. Callers use run_pass() and merge(), which
// check their arguments and then call the request's compute() and combine().
//
// Below, A = [X Y] is scaled, shifted and weighted, w is a row's scaled weight, e is its residual,
// z is its row of the OrthonormalBasis, and h is its leverage. With absorbed effects, A holds the
// within columns.
#pragma once

#include <cstdint>
#include <functional>
#include <utility>
#include <variant>

#include "perpend/data.h"
#include "perpend/effect_graph.h"
#include "perpend/execution.h"
#include "perpend/model.h"

namespace perpend {

// Totals of the unscaled weights, over the rows where they are positive.
struct WeightTotals {
  Index num_rows = 0;
  double sum = 0;
  double sum_of_logs = 0;
  double least = kInfinity;
  double greatest = 0;

  WeightTotals& operator+=(const WeightTotals& other);
};

// The fields that every result has.
struct PassTotals {
  WeightTotals weight_totals;
  // A hash of every value read, which shows whether the data have changed. It is 0 unless the
  // request has kTakesFingerprint.
  std::uint64_t fingerprint = 0;

  void add(const PassTotals& later) {
    weight_totals += later.weight_totals;
    fingerprint += later.fingerprint;
  }
};

struct ColumnSample : PassTotals {
  static constexpr Index kSize = 0;  // The greatest absolute value.
  static constexpr Index kMean = 1;
  static constexpr Index kRange = 2;

  Matrix statistics;  // The three rows above, for each of Data::columns.
  double greatest_weight = 0;
};

// Summarizes a few unscaled rows, from which the solver guesses a ColumnScaling.
struct SamplePass {
  using Result = ColumnSample;
  static constexpr bool kTakesFingerprint = false;

  bool ignore_weights = false;  // Every positive weight counts as 1.

  [[nodiscard]] Result compute(const ScaledModel& model, const Data& data,
                               const Execution& execution) const;
  static void combine(Result& earlier, const Result& later, const Execution& execution);
};

// An entry for each of Data::columns, over the rows of positive weight.
struct ColumnRanges : PassTotals {
  Vector least;
  Vector greatest;
};

// Reads every unscaled value, and throws BadValue for the first that is unusable.
struct RangePass {
  using Result = ColumnRanges;
  static constexpr bool kTakesFingerprint = false;

  [[nodiscard]] static Result compute(const ScaledModel& model, const Data& data,
                                      const Execution& execution);
  static void combine(Result& earlier, const Result& later, const Execution& execution);
};

struct GramMatrix : PassTotals {
  Matrix products;          // The upper part of X'A.
  Vector response_squares;  // The diagonal of Y'Y.
  // The sums were formed from the nonzeros, in two floats, and so were rounded only once.
  bool from_nonzeros = false;
};

// Forms the normal equations.
struct GramPass {
  using Result = GramMatrix;
  static constexpr bool kTakesFingerprint = false;

  bool ignore_weights = false;

  [[nodiscard]] Result compute(const ScaledModel& model, const Data& data,
                               const Execution& execution) const;
  static void combine(Result& earlier, const Result& later, const Execution& execution);
};

struct TriangularFactor : PassTotals {
  Matrix triangle;          // The top rows of the R of A, one for each predictor.
  Vector leftover_squares;  // The part of the diagonal of Y'Y that those rows do not account for.
};

// Factors A by Householder reflections.
struct TrianglePass {
  using Result = TriangularFactor;
  static constexpr bool kTakesFingerprint = false;

  bool ignore_weights = false;

  [[nodiscard]] Result compute(const ScaledModel& model, const Data& data,
                               const Execution& execution) const;
  static void combine(Result& earlier, const Result& later, const Execution& execution);
};

struct DenseRows : PassTotals {
  Matrix rows;
};

// Copies A, which is smaller than its triangle when it has fewer rows than predictors.
struct RowsPass {
  using Result = DenseRows;
  static constexpr bool kTakesFingerprint = false;

  bool ignore_weights = false;

  [[nodiscard]] Result compute(const ScaledModel& model, const Data& data,
                               const Execution& execution) const;
  static void combine(Result& earlier, const Result& later, const Execution& execution);
};

struct GradientSums : PassTotals {
  // Three matrices side by side, largest first, that add up to X'We for the unshifted kept columns.
  // Each has a column for each target, and is padded with rows of zeros.
  Matrix gradients;
  Vector residual_squares;  // e'We, for each target.
};

// Computes the residuals and their products with the columns, for a step of refinement.
struct GradientPass {
  using Result = GradientSums;
  static constexpr bool kTakesFingerprint = true;

  bool three_floats = false;  // Sum in three floats, where the noise of two would be too large.

  [[nodiscard]] Result compute(const ScaledModel& model, const Data& data,
                               const Execution& execution) const;
  static void combine(Result& earlier, const Result& later, const Execution& execution);
};

struct WhitenedGram : PassTotals {
  Matrix products;  // The upper part of Z'WZ.
};

// Measures how far the basis is from orthonormal.
struct WhitenedPass {
  using Result = WhitenedGram;
  static constexpr bool kTakesFingerprint = true;

  [[nodiscard]] static Result compute(const ScaledModel& model, const Data& data,
                                      const Execution& execution);
  static void combine(Result& earlier, const Result& later, const Execution& execution);
};

struct ScoreSums : PassTotals {
  Matrix products;            // The upper part of U'U, or with `as_triangle` the R of U.
  Vector squared_errors;      // One entry: the sum of w (e / (1 - h)^power)².
  Matrix unit_leverage_rows;  // The weighted z of each row of leverage 1. The sums omit those rows.
  double max_row_norm = 0;    // The greatest |z|, with any effects' share. 0 if `power` is.
  // The rows that absorbed effects alone give a leverage of 1. The sums omit them, and so does
  // `unit_leverage_rows`. They are counted only if `power` is not 0.
  Index num_saturated_rows = 0;
};

// Sums the outer products of the scores u = z w e / (1 - h)^power, for HC0 to HC3.
struct ScoresPass {
  using Result = ScoreSums;
  static constexpr bool kTakesFingerprint = true;

  bool frequency = false;    // A row stands for w rows, each with leverage h / w.
  double power = 0;          // 0, 1/2 or 1.
  double unit_gap = 0;       // A leverage within this of 1 counts as 1.
  bool as_triangle = false;  // Factor U, which keeps the small directions that U'U would lose.

  [[nodiscard]] Result compute(const ScaledModel& model, const Data& data,
                               const Execution& execution) const;
  void combine(Result& earlier, const Result& later, const Execution& execution) const;
};

struct ClusterSums : PassTotals {
  Matrix scores;  // A column for each cluster: the sum of z w e over its rows.
  Vector sizes;   // The number of rows of positive weight in each cluster, without singletons.
  Matrix shares;  // A column for each cluster: the sum of w (z'a)² for each of the functions a.
};

// Sums the scores within each of Data::clusters.
struct ClusterPass {
  using Result = ClusterSums;
  static constexpr bool kTakesFingerprint = true;

  Index num_clusters = 0;
  Matrix functions;  // A column for each, in the basis. There may be none.

  [[nodiscard]] Result compute(const ScaledModel& model, const Data& data,
                               const Execution& execution) const;
  static void combine(Result& earlier, const Result& later, const Execution& execution);
};

struct ClusterStacks : PassTotals {
  // Each cluster has at most as many rows as there are columns. They have the same Gram matrix as
  // its rows [z e], times their root weights.
  Matrix rows;
  std::vector<std::int32_t> clusters;  // That of each row, in ascending order.
};

// Reduces each of Data::clusters to a few rows, for CR2, CR3 and the bootstrap.
struct ClusterStackPass {
  using Result = ClusterStacks;
  static constexpr bool kTakesFingerprint = true;

  Index num_clusters = 0;

  [[nodiscard]] Result compute(const ScaledModel& model, const Data& data,
                               const Execution& execution) const;
  void combine(Result& earlier, const Result& later, const Execution& execution) const;
};

struct HacSums : PassTotals {
  // M, where M + M' sums the lagged products of z w e under Bartlett's kernel.
  Matrix lagged_products;
  // The first `lags` scores, and then the last. Merging multiplies them with their neighbours'.
  Matrix edge_scores;
};

// Sums the products of scores that are up to `lags` rows apart, for Newey and West's covariance.
struct HacPass {
  using Result = HacSums;
  static constexpr bool kTakesFingerprint = true;

  Index lags = 0;

  [[nodiscard]] Result compute(const ScaledModel& model, const Data& data,
                               const Execution& execution) const;
  void combine(Result& earlier, const Result& later, const Execution& execution) const;
};

struct LevelSums : PassTotals {
  IndexVector nodes;  // The node of each row of the tables, ascending. Empty if they have them all.
  NodeTable high;
  NodeTable low;  // Empty unless the sums are compensated.
  // These two are as in GramMatrix. Without `with_gram`, they are those of the problem that has a
  // column of ones for its predictor and all the columns for its responses.
  Matrix products;
  Vector squares;
};

// Forms D'W times the columns, less the effects that the model has so far. Rows that meet few of
// the nodes give only those.
struct LevelSumsPass {
  using Result = LevelSums;
  static constexpr bool kTakesFingerprint = true;

  bool compensated = false;  // Sum in two floats.
  bool with_gram = false;    // Also do the work of GramPass.

  [[nodiscard]] Result compute(const ScaledModel& model, const Data& data,
                               const Execution& execution) const;
  void combine(Result& earlier, const Result& later, const Execution& execution) const;
};

// The sums in one float, with a row for every node.
NodeTable table_of(LevelSums sums, Index num_nodes);

// NOLINTBEGIN(readability-redundant-typename): Clang 14 needs it.
template <class Request>
using ResultOf = typename Request::Result;
// NOLINTEND(readability-redundant-typename)

template <class... Requests>
struct PassList {
  using Request = std::variant<Requests...>;
  using Result = std::variant<ResultOf<Requests>...>;
};

using AllPasses =
    PassList<SamplePass, RangePass, GramPass, TrianglePass, RowsPass, GradientPass, WhitenedPass,
             ScoresPass, ClusterPass, ClusterStackPass, HacPass, LevelSumsPass>;
using Pass = AllPasses::Request;
using PassResult = AllPasses::Result;

// The result depends on the values and the shape alone, not on the threads or the layout.
template <class Request>
ResultOf<Request> run_pass(const Request& pass, const ScaledModel& model, const Data& data,
                           const Execution& execution = {}) {
  validate(data);
  validate(model);
  return pass.compute(model, data, execution);
}

// Extends `earlier` by the rows that follow it. Throws std::invalid_argument if the shapes differ.
template <class Request>
void merge(const Request& pass, ResultOf<Request>& earlier, const ResultOf<Request>& later,
           const Execution& execution = {}) {
  pass.combine(earlier, later, execution);
  earlier.add(later);
}

// Runs a pass that is chosen at run time.
PassResult run_pass(const Pass& pass, const ScaledModel& model, const Data& data,
                    const Execution& execution = {});

// Rows that can be read more than once, wherever they are.
struct RowSource {
  DataShape shape;
  std::function<PassResult(const Pass&, const ScaledModel&)> run_any;
  bool wide = false;  // The source is known to have fewer rows than predictors.

  template <class Request>
  [[nodiscard]] ResultOf<Request> run(const Request& pass, const ScaledModel& model) const {
    PassResult any = run_any(pass, model);
    auto* const result = std::get_if<ResultOf<Request>>(&any);
    require(result != nullptr, "the source gave the result of another pass");
    return std::move(*result);
  }
};

// `data` and `execution` must outlive the result.
RowSource source_of(const Data& data, const Execution& execution);

}  // namespace perpend
