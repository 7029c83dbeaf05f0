// The steps shared by the passes over whitened rows z and their scores z w e.
#pragma once

#include "block_effects.h"
#include "passes/reducer.h"
#include "passes/row_model.h"

namespace perpend::internal {

using Values = Eigen::Map<Eigen::ArrayXd>;

// Workload::merge_rows for a result that is a square matrix of sums.
inline constexpr Index kWhitenedMergeRows = 48;

inline Workload whitening_work(const Whitener& whitener, const Data& data, Index dimension,
                               Index extra_columns = 0) {
  const Index scratch = whitener.scratch_columns() + extra_columns;
  return {.plan = {.weighting = Weighting::indicator,
                   .fingerprint = true,
                   .scratch_columns = scratch,
                   .block_rows = cache_block_rows(size_of(data.columns) + scratch),
                   .products_per_row = whitener.products_per_row() +
                                       (static_cast<double>(dimension * (dimension + 24)) / 2)},
          .merge_rows = kWhitenedMergeRows};
}

inline void scale_rows(Panel panel, Index rows, const double* factors) {
  const Eigen::Map<const Eigen::ArrayXd> column(factors, rows);
  BlockMap values = map(panel, rows);
  for (Index j = 0; j < panel.columns; ++j) values.col(j).array() *= column;
}

// Overwrites the rows z with the scores z w e.
inline void weigh_scores(const Block& block, Panel whitened, Panel residual) {
  if (block.weights() != nullptr) {
    Values(residual.data, block.rows()) *= Values(block.weights(), block.rows());
  }
  scale_rows(whitened, block.rows(), residual.data);
}

// Like reduce(), but calls add(block, z, residual, result) with the first target's residuals.
// `residual` has a spare second column, and `extra_columns` more of scratch follow the Whitener's.
template <class Request, class Start, class Add>
ResultOf<Request> reduce_scores(const Request& pass, const ScaledModel& model, const Data& data,
                                const Execution& execution, Index merge_rows, const Start& start,
                                const Add& add, Index extra_columns = 0) {
  require(model.num_targets() > 0, "the model has no response");
  require_effects(model, data);
  const Residuals residuals(model);
  const Whitener whitener(model);
  Workload work = whitening_work(whitener, data, model.basis.dimension(), extra_columns);
  work.merge_rows = merge_rows;
  return reduce(pass, model, data, execution, work, start,
                [&](Block& block, ResultOf<Request>& result) {
                  const Panel residual = residuals.of(0, block);
                  clear_singletons(block, {residual.data, residual.stride, 1});
                  add(block, whitener.apply(block), residual, result);
                });
}

}  // namespace perpend::internal
