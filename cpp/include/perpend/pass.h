// Work on the rows is a pass over blocks of them that yields a small result, and small results
// merge. Threads, chunks of a file and the partitions of a cluster are three ways to run a pass.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>

#include "perpend/data.h"
#include "perpend/execution.h"
#include "perpend/model.h"

namespace perpend {

// Each comment gives Partial::values. A = [X Y] is scaled, shifted and weighted, e is the residual
// of a target, and z is a row of the OrthonormalBasis.
enum class PassKind : std::uint8_t {
  sample,    // From a few raw rows, for each column and the weights: greatest size, mean and range.
  survey,    // From all raw rows, likewise: greatest and negated least. Throws BadValue.
  gram,      // The upper part of X'A. `squares` is the diagonal of Y'Y.
  triangle,  // The top rows of the R of A. `squares` is what they leave of the diagonal of Y'Y.
  rows,      // A itself, which is its own smallest factor when it is wide.
  gradient,  // X'We, unshifted, as three matrices that add up to it. `squares` is e'We.
  whitened,  // The upper part of Z'WZ.
  scores,    // The upper part of U'U for u = z w e / (1 - h)^power. `squares` sums u's w e² alike.
  clusters,  // A column for each cluster, which sums its z w e, and then counts its rows.
  hac,       // M, where M + M' sums the lagged products of z w e under Bartlett's kernel.
};

struct Pass {
  PassKind kind = PassKind::survey;
  bool ignore_weights = false;  // Up to `rows`: every positive weight counts as 1.
  bool three_floats = false;    // gradient: for coefficients that two floats' noise would reach.
  bool frequency = false;       // scores: a row stands for w rows, each with leverage h / w.
  bool as_triangle = false;     // scores: the R of U in place of U'U, which keeps small directions.
  double power = 0;             // scores: 0, 1/2 or 1.
  double unit_gap = 0;          // scores: a leverage within this of 1 is 1.
  Index count = 0;              // The number of clusters, or of lags.
};

// Of the weights as given, over the rows where they are positive.
struct WeightTotals {
  Index num_rows = 0;
  double sum = 0;
  double sum_of_logs = 0;
  double least = std::numeric_limits<double>::infinity();
  double greatest = 0;

  WeightTotals& operator+=(const WeightTotals& other);
};

struct Partial {
  Matrix values;
  Vector squares;
  // scores: the z of each row of leverage 1, which adds nothing else. hac: the first scores, and
  // as many of the last, whose lagged products reach into the neighbouring rows.
  Matrix extra;
  double reach = 0;  // scores, with a power: the greatest |z|² of any row.
  WeightTotals weight_totals;
  // From `gradient` on, a hash of every value read, for noticing that the data have changed.
  std::uint64_t fingerprint = 0;
};

// The result depends on the values and the shape alone, not on the threads or the layout.
Partial run_pass(const Pass& pass, const ScaledModel& model, const Data& data,
                 const Execution& execution = {});

// Extends `earlier` by the rows that follow it.
void merge(const Pass& pass, Partial& earlier, const Partial& later,
           const Execution& execution = {});

// Rows that can be read more than once, wherever they are.
struct RowSource {
  DataShape shape;
  std::function<Partial(const Pass&, const ScaledModel&)> run;
  bool wide = false;  // Known to have fewer rows than predictors.
};

// `data` and `execution` must outlive the result.
RowSource source_of(const Data& data, const Execution& execution);

}  // namespace perpend
