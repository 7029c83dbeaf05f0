// The passes that reduce [X Y] to a small factor. Y'Y is never formed, so that a thousand
// responses cost a thousand times one.
#include "passes/reducer.h"

namespace perpend::internal {
namespace {

Workload factoring_work(const Pass& pass, const DataShape& shape, double products_per_entry) {
  const Index p = shape.num_predictors;
  const double entries = static_cast<double>(p) * (static_cast<double>(shape.num_columns()) -
                                                   (0.5 * static_cast<double>(p)));
  return {.plan = {.shifted = true,
                   .weighting = pass.ignore_weights ? Weighting::indicator : Weighting::root,
                   .block_rows = std::min(cache_block_rows(shape.num_columns()), kMostFactoredRows),
                   .products_per_row = products_per_entry * entries},
          .partial_rows = 32 + (p / (pass.kind == PassKind::gram ? 8 : 2))};
}

// Adds the squared norms of the last columns of `block`, one for each entry of `squares`.
void add_squares(Index rows, Panel block, Vector& squares) {
  for (Index j = 0; j < squares.size(); ++j) {
    double* const column = block.data + ((block.columns - squares.size() + j) * block.stride);
    squares[j] += kernels().weigh_residuals(rows, nullptr, column, nullptr);
  }
}

}  // namespace

Partial run_gram(const Pass& pass, const ScaledModel& model, const Data& data,
                 const Execution& execution) {
  const Index p = data.shape.num_predictors;
  const Index columns = data.shape.num_columns();
  Workload work = factoring_work(pass, data.shape, 1);
  // The kernel keeps its own slabs in cache, and gains from long columns. The widest blocks are
  // shorter, so that Ctrl-C does not wait long for one.
  if (p > 64) work.plan.block_rows = p <= 10'000 ? kMostFactoredRows : 96;
  return reduce(
      pass, model, data, execution, work, [&] { return zeros(p, columns, columns - p); },
      [&](Block& block, Partial& partial) {
        const Panel all = block.columns(0, columns);
        kernels().cross(block.rows(), as_input(block.columns(0, p)), as_input(all), 0, 1,
                        panel_of(partial.values), block.ahead());
        add_squares(block.rows(), all, partial.squares);
      });
}

Partial run_triangle(const Pass& pass, const ScaledModel& model, const Data& data,
                     const Execution& execution) {
  const Index p = data.shape.num_predictors;
  const Index columns = data.shape.num_columns();
  return reduce(
      pass, model, data, execution, factoring_work(pass, data.shape, 2.5),
      [&] { return zeros(p, columns, columns - p); },
      [&](Block& block, Partial& partial) {
        const Panel all = block.columns(0, columns);
        kernels().householder(block.rows(), all, 0, p, panel_of(partial.values), block.ahead());
        add_squares(block.rows(), all, partial.squares);
      });
}

Partial run_rows(const Pass& pass, const ScaledModel& model, const Data& data,
                 const Execution& execution) {
  const Index columns = data.shape.num_columns();
  Partial partial = zeros(data.num_rows, columns, columns - data.shape.num_predictors);
  Checkpoint checkpoint(execution);
  Block block(data, model, factoring_work(pass, data.shape, 0).plan);
  for (Index first = 0; first < data.num_rows; first += block.count()) {
    checkpoint.check();
    block.read(first, data.num_rows);
    partial.values.middleRows(first, block.count()) = map(block.columns(0, columns), block.count());
    partial.weight_totals += block.weight_totals();
  }
  return partial;
}

void merge_triangles(Partial& earlier, const Partial& later, const Execution& execution) {
  const Index p = later.values.rows();
  const Index columns = later.values.cols();
  require(columns == p || columns == p + earlier.squares.size(), "the factor is malformed");
  const Index height = std::min(padded(p), Index{64});
  const Scratch scratch(height, columns);
  const Panel block = scratch.columns(0, columns);
  Checkpoint checkpoint(execution);
  Lookahead nothing;
  for (Index first = 0; first < p; first += height) {
    checkpoint.check();
    const Index count = std::min(height, p - first);
    map(block, height).bottomRows(height - count).setZero();
    map(block, count) = later.values.middleRows(first, count);
    kernels().householder(padded(count), block, first, p, panel_of(earlier.values), nothing);
    if (columns > p) add_squares(padded(count), block, earlier.squares);
  }
}

}  // namespace perpend::internal
