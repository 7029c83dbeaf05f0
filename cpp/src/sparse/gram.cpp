#include "sparse/gram.h"

#include <cmath>

namespace perpend::internal {
namespace {

// The products of multiples of 2^-8 up to 16 in size, such as dummies, add up exactly over so many
// rows.
constexpr Index kMostExactRows = Index{1} << 29;

bool is_short(double value) { return (value + 0x1p44) - 0x1p44 == value && std::abs(value) <= 16; }

// The products with the dense columns, and what their pass learns of the sparse ones.
struct DenseProducts : TableSums {
  using TableSums::TableSums;

  IndexVector num_pairs;  // How many products each sparse column has with itself and earlier ones.
  bool all_short = true;
};

DenseProducts dense_products(const SparseRows& rows, const SparsePlan& plan, bool weighted,
                             const Execution& execution) {
  const Index num_dense = size_of(plan.lanes);
  const auto start = [&] {
    DenseProducts sums(plan);
    sums.num_pairs.setZero(size_of(plan.slots) - num_dense);
    return sums;
  };
  const auto add = [&](SparseReader& reader, DenseProducts& sums) {
    double* const weights = weighted ? reader.block().weights() : nullptr;
    const Nonzeros entries = reader.nonzeros();
    bool all_short = sums.all_short;
    for (Index i = 0; i < entries.num_rows; ++i) {
      if (weighted && weights[i] < 0) weights[i] = kNaN;
      const Index first = entries.starts[i] + num_dense;
      for (Index k = first; k < entries.ends[i]; ++k) {
        sums.num_pairs[entries.slots[k] - num_dense] += k - first + 1;
        all_short = all_short && is_short(entries.values[k]);
      }
    }
    sums.all_short = all_short;
    sums.add_block(reader, weights);
  };
  const auto combine = [&](DenseProducts& earlier, const DenseProducts& later) {
    earlier.combine(later, num_dense);
    earlier.num_pairs += later.num_pairs;
    earlier.all_short &= later.all_short;
  };
  return reduce_nonzeros(rows, plan, table_work(rows, plan), execution, start, add, combine);
}

// Divides the columns into `count` ranges with about as many pairs in each.
Indices balanced_bounds(const IndexVector& num_pairs, Index count) {
  const Index share = (num_pairs.sum() / count) + 1;
  Indices bounds{0};
  for (Index j = 0, sum = 0; j < num_pairs.size(); ++j) {
    sum += num_pairs[j];
    if (sum >= share * size_of(bounds) || j + 1 == num_pairs.size()) bounds.push_back(j + 1);
  }
  return bounds;
}

// Each thread reads all the rows, and sums some columns of the result. So no thread needs a matrix
// of its own, and each sum runs in the order of the rows however many threads there are.
Matrix sparse_products(const SparseRows& rows, const SparsePlan& plan, const IndexVector& num_pairs,
                       bool weighted, bool exact, const Execution& execution) {
  const Index size = num_pairs.size();
  Matrix sums = zeros(exact ? 1 : 3, size * (size + 1) / 2);
  const double cycles = static_cast<double>(num_pairs.sum()) * (exact ? 4 : 12);
  const double reading = 8 * rows.layout.row_size * static_cast<double>(rows.data.num_rows);
  const Index threads = execution.threads > 0 ? execution.threads : default_threads();
  const Indices bounds =
      balanced_bounds(num_pairs, std::min(threads, 1 + static_cast<Index>(2 * cycles / reading)));
  share_tasks(size_of(bounds) - 1, cycles, execution, [&](Tasks& tasks, Checkpoint& checkpoint) {
    SparseReader reader(rows, plan);
    for (Index task = 0; tasks.take(task);) {
      read_blocks(reader, 0, rows.data.num_rows, checkpoint, [&](const SparseReader& block) {
        const double* const weights = weighted ? block.block().weights() : nullptr;
        sparse_kernels().add_pairs(
            {block.nonzeros(), weights, bounds[task], bounds[task + 1], exact, sums.data()});
      });
    }
  });
  return sums;
}

}  // namespace

SparseGram::SparseGram(const SparseRows& rows, std::span<const Index> columns, Options options,
                       const Execution& execution)
    : places_(columns.size()) {
  const std::vector<bool> sparse = rows.sparse_columns(options.shifted);
  Indices order;
  for (const bool wanted : {false, true}) {
    num_dense_ = size_of(order);
    for (Index i = 0; i < size(); ++i) {
      if (sparse[columns[i]] != wanted) continue;
      places_[i] = size_of(order);
      order.push_back(columns[i]);
    }
  }
  const bool weighted = rows.data.weights && !options.ignore_weights;
  const std::span<const Index> slots = order;
  SparsePlan plan{.slots = slots,
                  .lanes = slots.first(num_dense_),
                  .width = table_width(num_dense_),
                  .shifted = options.shifted,
                  .weighting = Weighting::indicator,
                  .fingerprint = options.fingerprint};
  DenseProducts products = dense_products(rows, plan, weighted, execution);
  exact_ = products.all_short && !weighted && rows.data.num_rows <= kMostExactRows;
  plan = {.slots = slots.subspan(num_dense_), .shifted = plan.shifted, .weighting = plan.weighting};
  pairs_ = sparse_products(rows, plan, products.num_pairs, weighted, exact_, execution);
  dense_ = std::move(static_cast<TableSums&>(products));
}

double SparseGram::trace() const {
  double sum = 0;
  for (Index j = 0; j < size(); ++j) sum += (*this)(j, j).high;
  return sum;
}

}  // namespace perpend::internal
