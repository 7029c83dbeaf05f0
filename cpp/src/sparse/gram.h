// The Gram matrix of columns that are mostly zero. A row costs the square of its nonzeros.
#pragma once

#include "sparse/table_sums.h"

namespace perpend::internal {

// The weighted products of some scaled columns. They are summed in three floats, or exactly.
class SparseGram {
 public:
  struct Options {
    bool shifted = false;
    bool ignore_weights = false;
    bool fingerprint = false;
  };

  // `columns` are ascending places in Data::columns.
  SparseGram(const SparseRows& rows, std::span<const Index> columns, Options options,
             const Execution& execution);

  [[nodiscard]] Index size() const { return size_of(places_); }
  [[nodiscard]] PassTotals totals() const { return {dense_.weight_totals, dense_.fingerprint}; }

  // The product of the i-th and the j-th of the columns. It is not finite if one of their values or
  // a weight is unusable.
  [[nodiscard]] TwoFloat operator()(Index i, Index j) const {
    const Index first = std::min(places_[i], places_[j]);
    const Index second = std::max(places_[i], places_[j]);
    if (first < num_dense_) return two_floats(dense_.at(second, first));
    const Index column = second - num_dense_;
    const Index place = (column * (column + 1) / 2) + first - num_dense_;
    if (exact_) return {pairs_(0, place)};
    return two_floats({pairs_(0, place), pairs_(1, place), pairs_(2, place)});
  }

  // The trace, which shows whether every product is finite.
  [[nodiscard]] double trace() const;

 private:
  static TwoFloat two_floats(ThreeFloat value) {
    const TwoFloat head = exact_sum(value.high, value.middle);
    return exact_sum(head.high, head.low + value.low);
  }

  Indices places_;  // The slot of each column. The dense columns have the first.
  Index num_dense_ = 0;
  TableSums dense_;  // The products of every column with the dense ones.
  Matrix pairs_;     // Those of the sparse columns, as in PairsJob.
  bool exact_ = false;
};

}  // namespace perpend::internal
