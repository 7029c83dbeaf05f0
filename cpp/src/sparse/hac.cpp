// The lagged products of the scores. With z = x B they are B' times the products of the sparse
// x w e with sums of scores, so a row costs its nonzeros times the dimension.
#include "passes/hac.h"

#include "sparse/cross_product.h"
#include "sparse/passes.h"
#include "sparse/row_model.h"
#include "sparse/table_sums.h"

namespace perpend::internal {
namespace {

// A task takes this many entries of the scores through all the rows. Its tables stay in cache, and
// no two tasks add to the same sum.
constexpr Index kStripColumns = 64;
// For each entry of a score, a nonzero takes as long as this many products of the dense pass.
constexpr double kNonzeroProducts = 24;

class StripSummer {
 public:
  // `whitener` gives the `count` entries of the strip.
  StripSummer(const SparsePlan& plan, SparseWhitener whitener, Index count, Index lags)
      : whitener_(std::move(whitener)),
        lags_(lags),
        sums_(plan),
        head_(0, count),
        tail_(0, count) {}

  // `factors` holds w e for each of the reader's rows.
  void add(SparseReader& reader, const double* factors) {
    // A row of weight 0 is not an observation, so it does not count as a lag.
    Indices observed;
    for (Index i = 0; i < reader.count(); ++i) {
      if (reader.block().has_weight(i)) observed.push_back(i);
    }
    const Index before = tail_.rows();
    const Index count = tail_.cols();
    Matrix scores(before + size_of(observed), count);
    scores.topRows(before) = tail_;
    Vector z;
    for (Index row = before; const Index i : observed) {
      whitener_.apply(reader, i, z);
      scores.row(row++) = factors[i] * z.head(count);
    }
    const Matrix lagged = kernel_sums(scores, before, lags_);
    for (Index row = 0; const Index i : observed) {
      reader.table().transposed().col(i).head(count) = factors[i] * lagged.row(row++);
    }
    sums_.add_block(reader, nullptr);
    const Index edge = std::min(lags_, scores.rows());
    if (before < lags_) head_ = scores.topRows(edge);
    tail_ = scores.bottomRows(edge);
  }

  // Writes the strip's columns of the result, which start at `first`.
  void write(const Eigen::Ref<const Matrix>& basis, Index first, HacSums& result) const {
    const Index count = tail_.cols();
    Matrix products(basis.rows(), count);
    for (Index slot = 0; slot < basis.rows(); ++slot) {
      for (Index j = 0; j < count; ++j) products(slot, j) = normalized(sums_.at(slot, j)).high;
    }
    add_cross_product(basis, products, result.lagged_products.middleCols(first, count));
    if (2 * tail_.rows() != result.edge_scores.rows()) throw DataChanged();
    result.edge_scores.block(0, first, head_.rows(), count) = head_;
    result.edge_scores.block(head_.rows(), first, tail_.rows(), count) = tail_;
  }

 private:
  SparseWhitener whitener_;
  Index lags_;
  TableSums sums_;
  Matrix head_;  // This and the next are the halves of HacSums::edge_scores.
  Matrix tail_;
};

}  // namespace

std::optional<HacSums> from_nonzeros(const HacPass& pass, const ScaledModel& model,
                                     const Data& data, const Execution& execution) {
  const Index dimension = model.basis.dimension();
  // Each block sums its lags afresh, so the dense pass is faster if there are very many.
  if (data.num_rows < model.rank() || pass.lags > dimension ||
      !SparseWhitener::suits(model, data.num_rows)) {
    return {};
  }
  const auto layout = sparse_layout(data);
  if (!layout || kNonzeroProducts * layout->row_size > static_cast<double>(dimension)) return {};
  require_scaling(model, data);
  const SparseRows rows{data, *layout, model.scaling};
  const RowResiduals fit = row_residuals(rows, model, execution);
  const Vector factors = fit.weights.cwiseProduct(fit.residuals);
  const SparseWhitener whitener(model, execution);
  const Matrix basis = whitener.matrix();
  SparsePlan plan = whitener.plan();
  plan.width = kStripColumns;
  plan.weighting = Weighting::indicator;

  HacSums result{{fit.weight_totals, fit.fingerprint},
                 zeros(dimension, dimension),
                 Matrix(2 * std::min(pass.lags, fit.weight_totals.num_rows), dimension)};
  const Index strips = (dimension + kStripColumns - 1) / kStripColumns;
  const double cycles = 4 * layout->row_size * static_cast<double>(data.num_rows * dimension);
  share_tasks(strips, cycles, execution, [&](Tasks& tasks, Checkpoint& checkpoint) {
    SparseReader reader(rows, plan);
    for (Index strip = 0; tasks.take(strip);) {
      const Index first = strip * kStripColumns;
      const Index count = std::min(kStripColumns, dimension - first);
      StripSummer summer(plan, whitener.entries(first, count), count, pass.lags);
      read_blocks(reader, 0, data.num_rows, checkpoint,
                  [&](SparseReader& block) { summer.add(block, &factors[block.first()]); });
      summer.write(basis.leftCols(dimension), first, result);
    }
  });
  return result;
}

}  // namespace perpend::internal
