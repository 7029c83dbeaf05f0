// The passes that reduce [X Y] to a small factor. Y'Y is never formed, so that a thousand
// responses cost a thousand times one.
#include "passes/factoring.h"

#include <cmath>

#include "sparse/passes.h"

namespace perpend {
namespace internal {
namespace {

Workload factoring_work(const DataShape& shape, bool ignore_weights, double products_per_entry) {
  const Index p = shape.num_predictors;
  const double entries = static_cast<double>(p) * (static_cast<double>(shape.num_columns()) -
                                                   (0.5 * static_cast<double>(p)));
  return {.plan = {.shifted = true,
                   .weighting = ignore_weights ? Weighting::indicator : Weighting::root,
                   .block_rows = std::min(cache_block_rows(shape.num_columns()), kMostFactoredRows),
                   .products_per_row = products_per_entry * entries},
          .merge_rows = 32 + (p / 2)};
}

// Adds the squared norms of the last columns of `block`, one for each entry of `squares`.
void add_squares(Index rows, Panel block, Vector& squares) {
  for (Index j = 0; j < squares.size(); ++j) {
    double* const column = block.data + ((block.columns - squares.size() + j) * block.stride);
    squares[j] += kernels().weigh_residuals(rows, nullptr, column, nullptr);
  }
}

}  // namespace

Workload gram_work(const DataShape& shape, bool ignore_weights) {
  const Index p = shape.num_predictors;
  Workload work = factoring_work(shape, ignore_weights, 1);
  work.merge_rows = 32 + (p / 8);
  // The kernel keeps its own slabs in cache, and gains from long columns. The widest blocks are
  // shorter, so that Ctrl-C does not wait long for one.
  if (p > 64) work.plan.block_rows = p <= 10'000 ? kMostFactoredRows : 96;
  return work;
}

void add_gram_products(Block& block, const DataShape& shape, Matrix& products,
                       Vector& response_squares) {
  const Panel all = block.columns(0, shape.num_columns());
  kernels().cross(block.rows(), as_input(block.columns(0, shape.num_predictors)), as_input(all), 0,
                  1, panel_of(products), block.ahead());
  add_squares(block.rows(), all, response_squares);
}

void check_sums(double sum, const Data& data, const Execution& execution) {
  if (!std::isfinite(sum)) run_pass(RangePass{}, {}, data, execution);
}

void merge_triangles(Matrix& earlier, const Matrix& later, Vector& leftover_squares,
                     const Execution& execution) {
  require_same_shape(earlier, later);
  const Index p = later.rows();
  const Index columns = later.cols();
  require(columns == p + leftover_squares.size(), "the factor is malformed");
  const Index height = std::min(padded(p), Index{64});
  const Scratch scratch(height, columns);
  const Panel block = scratch.columns(0, columns);
  Checkpoint checkpoint(execution);
  Lookahead nothing;
  for (Index first = 0; first < p; first += height) {
    checkpoint.check();
    const Index count = std::min(height, p - first);
    map(block, height).bottomRows(height - count).setZero();
    map(block, count) = later.middleRows(first, count);
    kernels().householder(padded(count), block, first, p, panel_of(earlier), nothing);
    add_squares(padded(count), block, leftover_squares);
  }
}

}  // namespace internal

using namespace internal;  // NOLINT(google-build-using-namespace)

GramMatrix GramPass::compute(const ScaledModel& model, const Data& data,
                             const Execution& execution) const {
  if (auto sparse = from_nonzeros(*this, model, data, execution)) return *std::move(sparse);
  const Index p = data.shape.num_predictors;
  const Index columns = data.shape.num_columns();
  GramMatrix gram = reduce(
      *this, model, data, execution, gram_work(data.shape, ignore_weights),
      [&] { return GramMatrix{{}, zeros(p, columns), Vector::Zero(columns - p)}; },
      [&](Block& block, GramMatrix& sums) {
        add_gram_products(block, data.shape, sums.products, sums.response_squares);
      });
  check_sums(gram.products.sum() + gram.response_squares.sum(), data, execution);
  return gram;
}

void GramPass::combine(GramMatrix& earlier, const GramMatrix& later,
                       const Execution& /*execution*/) {
  add_to(earlier.products, later.products);
  add_to(earlier.response_squares, later.response_squares);
  earlier.from_nonzeros &= later.from_nonzeros;
}

TriangularFactor TrianglePass::compute(const ScaledModel& model, const Data& data,
                                       const Execution& execution) const {
  if (auto sparse = from_nonzeros(*this, model, data, execution)) return *std::move(sparse);
  const Index p = data.shape.num_predictors;
  const Index columns = data.shape.num_columns();
  TriangularFactor factor = reduce(
      *this, model, data, execution, factoring_work(data.shape, ignore_weights, 2.5),
      [&] { return TriangularFactor{{}, zeros(p, columns), Vector::Zero(columns - p)}; },
      [&](Block& block, TriangularFactor& part) {
        const Panel all = block.columns(0, columns);
        kernels().householder(block.rows(), all, 0, p, panel_of(part.triangle), block.ahead());
        add_squares(block.rows(), all, part.leftover_squares);
      });
  check_sums(factor.triangle.sum() + factor.leftover_squares.sum(), data, execution);
  return factor;
}

void TrianglePass::combine(TriangularFactor& earlier, const TriangularFactor& later,
                           const Execution& execution) {
  add_to(earlier.leftover_squares, later.leftover_squares);
  merge_triangles(earlier.triangle, later.triangle, earlier.leftover_squares, execution);
}

DenseRows RowsPass::compute(const ScaledModel& model, const Data& data,
                            const Execution& execution) const {
  require_scaling(model, data);
  const Index columns = data.shape.num_columns();
  DenseRows dense{{}, zeros(data.num_rows, columns)};
  Checkpoint checkpoint(execution);
  Block block(data, model, factoring_work(data.shape, ignore_weights, 0).plan);
  for (Index first = 0; first < data.num_rows; first += block.count()) {
    checkpoint.check();
    block.read(first, data.num_rows);
    dense.rows.middleRows(first, block.count()) = map(block.columns(0, columns), block.count());
    dense.weight_totals += block.weight_totals();
  }
  check_sums(dense.rows.sum(), data, execution);
  return dense;
}

void RowsPass::combine(DenseRows& earlier, const DenseRows& later, const Execution& /*execution*/) {
  require(earlier.rows.cols() == later.rows.cols(), "the results differ in shape");
  append_rows(earlier.rows, later.rows);
}

}  // namespace perpend
