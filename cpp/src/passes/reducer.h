// Runs the work of a pass on every block of rows, and merges the results of the threads.
#pragma once

#include <algorithm>

#include "block.h"
#include "parallel.h"
#include "perpend/pass.h"

namespace perpend::internal {

// Limits on the rows in a block and in a segment, which keep the sums of a factorization short.
inline constexpr Index kMostFactoredRows = 256;
inline constexpr Index kMostSegmentRows = 16384;

// The rounding error of those sums, in roundoffs. Errors mostly cancel, but where rows repeat they
// repeat too, and then grow with the length of a lane's sum and of a segment's.
double summation_error(Index num_rows);

// The position of row i in a sample of `count` rows, which takes one from each stretch. Its place
// in the stretch varies, so that periodic data do not give the same value each time.
inline Index sampled_position(const Data& data, Index i, Index count) {
  const Index stretch = data.num_rows / count;
  return data.position((i * stretch) + ((((i * 40503) & 0xffff) * stretch) >> 16));
}

struct Workload {
  ReadPlan plan;
  Index merge_rows = 16;  // Starting a result and merging it costs as much as this many rows.
};

// Divides the rows into segments, which threads take one at a time. The division depends on the
// shape of the data alone, so the number of threads cannot change a result.
class Segments {
 public:
  Segments(const Data& data, const Workload& work);

  [[nodiscard]] Index count() const { return count_; }
  [[nodiscard]] double cycles() const { return cycles_; }
  [[nodiscard]] Index first_row(Index segment) const {
    return std::min(num_rows_, segment * length_);
  }

  template <class Visit>
  void read(Index segment, Block& block, Checkpoint& checkpoint, const Visit& visit) const {
    const Index end = first_row(segment + 1);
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

inline void require_scaling(const ScaledModel& model, const Data& data) {
  require(model.scaling.scale.size() == data.shape.num_columns(),
          "the data do not have the model's columns");
}

// Runs a pass on threads. For each segment, `start()` makes an empty result, and
// `add(block, result)` adds each block to it.
template <class Request, class Start, class Add>
ResultOf<Request> reduce(const Request& pass, const ScaledModel& model, const Data& data,
                         const Execution& execution, const Workload& work, const Start& start,
                         const Add& add) {
  using Result = ResultOf<Request>;
  require_scaling(model, data);
  const Segments segments(data, work);
  MergeTree<Result> tree(segments.count());
  share_tasks(segments.count(), segments.cycles(), execution, [&](Tasks& tasks, Checkpoint& stop) {
    Block block(data, model, work.plan);
    const Execution one_thread{1, [&] { stop.check(); }};
    for (Index segment = 0; tasks.take(segment);) {
      Result result = start();
      segments.read(segment, block, stop, [&] {
        add(block, result);
        result.add(block.totals());
      });
      tree.add(segment, std::move(result), [&](Result& earlier, const Result& later) {
        merge(pass, earlier, later, one_thread);
      });
    }
  });
  return tree.take_root();
}

inline Matrix zeros(Index rows, Index columns) {
  Matrix values(rows, columns);
  prefer_large_pages(values.data(), values.size());
  values.setZero();
  return values;
}

template <class Dense>
void require_same_shape(const Dense& earlier, const Dense& later) {
  require(earlier.rows() == later.rows() && earlier.cols() == later.cols(),
          "the results differ in shape");
}

template <class Dense>
void add_to(Dense& earlier, const Dense& later) {
  require_same_shape(earlier, later);
  earlier += later;
}

void append_rows(Matrix& earlier, const Matrix& later);

// Makes `earlier` the R of both upper trapezoids stacked. Each column after the leading square has
// an entry in `leftover_squares`, which gains what R cannot hold.
void merge_triangles(Matrix& earlier, const Matrix& later, Vector& leftover_squares,
                     const Execution& execution);

}  // namespace perpend::internal
