// The passes that come before there is a model: the ranges, the Gram matrix and the triangle.
#include "passes/factoring.h"

#include <cmath>
#include <numeric>

#include "solver/strips.h"
#include "sparse/long_cholesky.h"
#include "sparse/passes.h"

namespace perpend::internal {
namespace {

// Householder QR keeps the digits of rows that are this much lighter than others, and sums do not.
constexpr double kUnevenWeights = 0x1p40;

Indices all_columns(const Data& data) {
  Indices columns(data.columns.size());
  std::iota(columns.begin(), columns.end(), 0);
  return columns;
}

void check_row(const SparseReader& reader, Index i, const Data& data) {
  const Nonzeros entries = reader.nonzeros();
  const Index columns = size_of(data.columns);
  const bool bad_weight = data.weights && !std::isfinite(reader.block().root_weights()[i]);
  Index first_bad = bad_weight ? columns : columns + 1;
  for (Index k = entries.starts[i]; k < entries.ends[i]; ++k) {
    if (!std::isfinite(entries.values[k])) first_bad = std::min<Index>(first_bad, entries.slots[k]);
  }
  if (first_bad <= columns) throw BadValue(data.position(reader.first() + i), first_bad);
}

// The top rows of the Gram matrix, with zeros below the diagonal. Most of the time goes to the
// first touch of its pages, which threads share too.
Matrix upper_part(const SparseGram& gram, Index num_rows, const Execution& execution) {
  constexpr Index kStripColumns = 256;
  Matrix upper(num_rows, gram.size());
  prefer_large_pages(upper.data(), upper.size());
  const double cycles = 4 * static_cast<double>(upper.size());
  for_each_strip(gram.size(), kStripColumns, cycles, execution, [&](Index first, Index end) {
    for (Index j = first; j < end; ++j) {
      const Index count = std::min(j + 1, num_rows);
      for (Index i = 0; i < count; ++i) upper(i, j) = gram(i, j).high;
      upper.col(j).tail(num_rows - count).setZero();
    }
  });
  return upper;
}

}  // namespace

std::optional<ColumnRanges> ranges_from_nonzeros(const Data& data, const Execution& execution) {
  const auto layout = sparse_layout(data);
  if (!layout) return {};
  const Indices columns = all_columns(data);
  const Index size = size_of(columns);
  ColumnRanges ranges{{}, Vector::Constant(size, kInfinity), Vector::Constant(size, -kInfinity)};
  const auto include = [&](Index j, double value) {
    ranges.least[j] = std::min(ranges.least[j], value);
    ranges.greatest[j] = std::max(ranges.greatest[j], value);
  };
  Indices counts(size);
  const ScaledModel raw = unscaled_model(size);
  SparseReader reader({data, *layout, raw.scaling}, {.slots = columns});
  Checkpoint checkpoint(execution);
  read_blocks(reader, 0, data.num_rows, checkpoint, [&](const SparseReader& block) {
    const Nonzeros entries = block.nonzeros();
    for (Index i = 0; i < entries.num_rows; ++i) {
      check_row(block, i, data);
      if (!block.block().has_weight(i)) continue;
      for (Index k = entries.starts[i]; k < entries.ends[i]; ++k) {
        include(entries.slots[k], entries.values[k]);
        ++counts[entries.slots[k]];
      }
    }
    ranges.add(block.totals());
  });
  for (Index j = 0; j < size; ++j) {
    if (counts[j] < ranges.weight_totals.num_rows) include(j, 0);
  }
  return ranges;
}

std::optional<GramMatrix> from_nonzeros(const GramPass& pass, const ScaledModel& model,
                                        const Data& data, const Execution& execution) {
  const auto layout = sparse_layout(data);
  if (!layout) return {};
  require_scaling(model, data);
  const SparseGram gram({data, *layout, model.scaling}, all_columns(data),
                        {.shifted = true, .ignore_weights = pass.ignore_weights}, execution);
  check_sums(gram.trace(), data, execution);
  const Index p = data.shape.num_predictors;
  GramMatrix result{gram.totals(), upper_part(gram, p, execution), Vector(gram.size() - p), true};
  for (Index j = p; j < gram.size(); ++j) result.response_squares[j - p] = gram(j, j).high;
  return result;
}

std::optional<TriangularFactor> from_nonzeros(const TrianglePass& pass, const ScaledModel& model,
                                              const Data& data, const Execution& execution) {
  const Index p = data.shape.num_predictors;
  const auto layout = data.num_rows >= kRowsPerLongColumn * p ? sparse_layout(data) : std::nullopt;
  if (!layout) return {};
  require_scaling(model, data);
  const SparseGram gram({data, *layout, model.scaling}, all_columns(data),
                        {.shifted = true, .ignore_weights = pass.ignore_weights}, execution);
  check_sums(gram.trace(), data, execution);
  const WeightTotals weights = gram.totals().weight_totals;
  const bool uneven = !pass.ignore_weights && weights.greatest > kUnevenWeights * weights.least;
  if (uneven || !std::isfinite(gram.trace())) return {};
  return long_cholesky(gram, p, execution);
}

}  // namespace perpend::internal
