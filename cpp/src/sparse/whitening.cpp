#include "sparse/whitening.h"

#include <cmath>

#include "sparse/cross_product.h"
#include "sparse/gram.h"
#include "sparse/passes.h"
#include "sparse/row_model.h"

namespace perpend::internal {
namespace {

// Rounding G to two floats changes Z'WZ by up to 2^-106 times the square of the terms that make a
// column of Z. This limit on their sum, over the norm of such a column, keeps that to about 2^-46.
constexpr double kMostCancellation = 0x1p30;
constexpr double kMostPlainTerms = 0x1p7;  // The same limit for terms in one float.
constexpr Index kStripColumns = 32;

// The nonzeros of G by rows. An entry that has a low float is listed twice.
struct CompressedGram {
  Indices starts{0};
  std::vector<std::int32_t> slots;
  std::vector<double> values;
};

CompressedGram compress(const SparseGram& gram, const Execution& execution) {
  const Index size = gram.size();
  Checkpoint checkpoint(execution);
  // The sums are read in the order in which they are stored, and give each row ascending slots.
  const auto for_each_nonzero = [&](const auto& visit) {
    for (Index j = 0; j < size; ++j) {
      checkpoint.check();
      for (Index i = 0; i <= j; ++i) {
        const TwoFloat product = gram(i, j);
        for (const double part : {product.high, product.low}) {
          if (part == 0) break;
          visit(j, i, part);
          if (i < j) visit(i, j, part);
        }
      }
    }
  };
  Indices next(size);
  for_each_nonzero([&](Index row, Index /*column*/, double /*value*/) { ++next[row]; });
  CompressedGram compressed;
  for (Index& count : next) {
    const Index start = compressed.starts.back();
    compressed.starts.push_back(start + std::exchange(count, start));
  }
  compressed.slots.resize(compressed.starts.back());
  compressed.values.resize(compressed.starts.back());
  for_each_nonzero([&](Index row, Index column, double value) {
    compressed.slots[next[row]] = static_cast<std::int32_t>(column);
    compressed.values[next[row]++] = value;
  });
  return compressed;
}

// The first row of B for columns that are not shifted.
std::vector<TwoFloat> unshifted_first_row(const ScaledModel& model) {
  std::vector<TwoFloat> row(model.rank());
  for (Index j = 0; j < model.rank(); ++j) {
    row[j] = {model.basis.inverse(0, j)};
    for (Index i = 1; i <= j; ++i) {
      const double shift = model.scaling.shift[model.order[i]];
      if (shift != 0) row[j] = row[j] - (TwoFloat{shift} * model.basis.inverse(i, j));
    }
  }
  return row;
}

// The greatest sum of the norms of the terms in a column of Z.
double greatest_terms(const SparseGram& gram, const Matrix& inverse,
                      const std::vector<TwoFloat>& first_row) {
  Vector norms(gram.size());
  for (Index j = 0; j < gram.size(); ++j) norms[j] = std::sqrt(gram(j, j).high);
  double greatest = 0;
  for (Index j = 0; j < gram.size(); ++j) {
    const double others = inverse.col(j).segment(1, j).cwiseAbs().dot(norms.segment(1, j));
    greatest = std::max(greatest, others + (norms[0] * std::abs(first_row[j].high)));
  }
  return greatest;
}

double distance_from_identity(const Matrix& upper) {
  double greatest = 0;
  for (Index j = 0; j < upper.cols(); ++j) {
    const double above = upper.col(j).head(j).lpNorm<Eigen::Infinity>();
    greatest = std::max({greatest, above, std::abs(upper(j, j) - 1)});
  }
  return greatest;
}

// The rows before `end` of the columns [first, end) of GB, with G's rows shifted.
Matrix strip_of_images(const CompressedGram& gram, const ScaledModel& model,
                       const std::vector<TwoFloat>& first_row, Index first, Index end) {
  const Index count = end - first;
  const Index width = table_width(count);
  const Table table(2 * width, end);
  table.transposed().topRows(count) = model.basis.inverse.block(0, first, end, count).transpose();
  for (Index k = 0; k < count; ++k) {
    table.at(0, k) = first_row[first + k].high;
    table.at(0, width + k) = first_row[first + k].low;
  }
  // B is zero from row `end` on.
  Indices ends(end);
  const std::int32_t* const slots = gram.slots.data();
  for (Index i = 0; i < end; ++i) {
    ends[i] = std::lower_bound(slots + gram.starts[i], slots + gram.starts[i + 1], end) - slots;
  }
  const Table sums(2 * width, end);
  sparse_kernels().combine({end, gram.starts.data(), ends.data(), slots, gram.values.data()}, width,
                           table.data(), model.basis.compensated, sums.data());
  Matrix images = sums.transposed().topRows(count).transpose();
  for (Index i = 1; i < end; ++i) {
    const double shift = model.scaling.shift[model.order[i]];
    for (Index k = 0; k < count && shift != 0; ++k) {
      const TwoFloat total{sums.at(0, k), sums.at(0, width + k)};
      images(i, k) = (TwoFloat{sums.at(i, k), sums.at(i, width + k)} - (total * shift)).high;
    }
  }
  return images;
}

}  // namespace

std::optional<WhitenedGram> whitened_gram(const SparseRows& rows, const ScaledModel& model,
                                          const Execution& execution) {
  const Index rank = model.rank();
  if (rank == 0 || !std::ranges::is_sorted(kept_columns(model))) return {};
  const std::vector<TwoFloat> first_row = unshifted_first_row(model);
  WhitenedGram result;
  CompressedGram compressed;
  double terms = 0;
  {
    const SparseGram gram(rows, kept_columns(model), {.fingerprint = true}, execution);
    terms = greatest_terms(gram, model.basis.inverse, first_row);
    result.add(gram.totals());
    compressed = compress(gram, execution);
  }
  Matrix& products = result.products = zeros(rank, rank);
  const Index strips = (rank + kStripColumns - 1) / kStripColumns;
  const auto cycles = static_cast<double>(rank * (products.size() + size_of(compressed.values)));
  share_tasks(strips, cycles / 16, execution, [&](Tasks& tasks, Checkpoint& checkpoint) {
    for (Index strip = 0; tasks.take(strip);) {
      checkpoint.check();
      const Index first = strip * kStripColumns;
      const Index end = std::min(first + kStripColumns, rank);
      const Matrix images = strip_of_images(compressed, model, first_row, first, end);
      // Each panel of B is zero below its last column.
      constexpr Index kPanelColumns = 4 * kStripColumns;
      for (Index top = 0; top < end; top += kPanelColumns) {
        const Index depth = std::min(top + kPanelColumns, end);
        add_cross_product(model.basis.inverse.block(0, top, depth, depth - top),
                          images.topRows(depth),
                          products.block(top, first, depth - top, end - first));
      }
    }
  });
  if (!(terms <= kMostCancellation * std::sqrt(products.diagonal().mean()))) return {};
  // The product with B' is in one float. It cancels as far as the result is from the identity.
  if (model.basis.compensated && !(terms * distance_from_identity(products) <= kMostPlainTerms)) {
    return {};
  }
  if (const Matrix& correction = model.basis.correction; correction.rows() > 0) {
    for (Index j = 0; j < rank; ++j) products.row(j).head(j) = products.col(j).head(j);
    products = cross_product(products, correction, execution);
    products = cross_product(correction, products, execution);
  }
  return result;
}

std::optional<WhitenedGram> from_nonzeros(const WhitenedPass& /*pass*/, const ScaledModel& model,
                                          const Data& data, const Execution& execution) {
  if (data.num_rows < model.rank()) return {};
  const auto layout = sparse_layout(data);
  if (!layout) return {};
  require_scaling(model, data);
  return whitened_gram({data, *layout, model.scaling}, model, execution);
}

}  // namespace perpend::internal
