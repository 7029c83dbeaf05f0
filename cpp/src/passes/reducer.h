// The parts of a pass: what to do with a block, and how to run that over all the rows.
#pragma once

#include <algorithm>

#include "block.h"
#include "parallel.h"
#include "perpend/pass.h"

namespace perpend::internal {

// These keep the running sums of a factorization short.
inline constexpr Index kMostFactoredRows = 256;
inline constexpr Index kMostSegmentRows = 16384;

// The rounding error of those sums, in roundoffs. Errors mostly cancel, but where rows repeat they
// repeat too, and then grow with the length of a lane's sum and of a segment's.
double summation_error(Index num_rows);

struct Workload {
  ReadPlan plan;
  Index partial_rows = 16;  // Starting a Partial and merging it costs as much as this many rows.
};

// Runs of rows that threads take one at a time. They depend on the shape alone.
class Segments {
 public:
  Segments(const Data& data, const Workload& work);

  [[nodiscard]] Index count() const { return count_; }
  [[nodiscard]] double cycles() const { return cycles_; }

  template <class Visit>
  void read(Index segment, Block& block, Checkpoint& checkpoint, const Visit& visit) const {
    const Index end = std::min(num_rows_, (segment + 1) * length_);
    for (Index first = segment * length_; first < end; first += block.count()) {
      if (count_ > 1 || first > 0) checkpoint.check();
      block.read(first, end);
      visit();
    }
  }

 private:
  Index num_rows_;
  Index count_ = 1;
  Index length_;
  double cycles_;
};

// `add(block, partial)` is called for each block, on a Partial that `start()` made.
template <class Start, class Add>
Partial reduce(const Pass& pass, const ScaledModel& model, const Data& data,
               const Execution& execution, const Workload& work, const Start& start,
               const Add& add) {
  const Segments segments(data, work);
  MergeTree<Partial> tree(segments.count());
  share_tasks(segments.count(), segments.cycles(), execution, [&](Tasks& tasks, Checkpoint& stop) {
    Block block(data, model, work.plan);
    const Execution hac{1, [&] { stop.check(); }};
    for (Index segment = 0; tasks.take(segment);) {
      Partial partial = start();
      segments.read(segment, block, stop, [&] {
        add(block, partial);
        partial.weight_totals += block.weight_totals();
        partial.fingerprint += block.fingerprint();
      });
      tree.add(segment, std::move(partial),
               [&](Partial& earlier, const Partial& later) { merge(pass, earlier, later, hac); });
    }
  });
  return tree.take_root();
}

inline Partial zeros(Index rows, Index columns, Index squares = 0) {
  Partial partial;
  partial.values.resize(rows, columns);
  prefer_large_pages(partial.values.data(), partial.values.size());
  partial.values.setZero();
  partial.squares.setZero(squares);
  return partial;
}

using PassFunction = Partial(const Pass&, const ScaledModel&, const Data&, const Execution&);
PassFunction run_sample, run_survey;
PassFunction run_gram, run_triangle, run_rows;
PassFunction run_gradient;
PassFunction run_whitened, run_scores, run_clusters, run_hac;

void merge_triangles(Partial& earlier, const Partial& later, const Execution& execution);
void merge_gradients(Matrix& earlier, const Matrix& later);
void merge_hac(Index lags, Partial& earlier, const Partial& later);
void append_rows(Matrix& earlier, const Matrix& later);

}  // namespace perpend::internal
