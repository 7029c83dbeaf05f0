#include "sparse/layout.h"

#include <algorithm>
#include <cmath>

namespace perpend::internal {
namespace {

// The dense kernels work on this many values in the time that a nonzero takes.
constexpr double kNonzeroCost = 7;
constexpr Index kSampleRows = 256;

// Whether `column` is the one that follows the run.
bool continues(const SparseRun& run, const Column& column) {
  const Column& first = run.source;
  if (first.sparse != nullptr) {
    return column.sparse == first.sparse && column.sparse_column == first.sparse_column + run.width;
  }
  return column.codes == first.codes && column.table == first.table + run.width &&
         column.table_stride == first.table_stride && column.num_levels == first.num_levels &&
         column.values == first.values && column.stride == first.stride &&
         column.type == first.type;
}

// Returns false if the table has too few zeros, as it has under polynomial or Helmert contrasts.
bool compress_table(SparseRun& run) {
  const Column& source = run.source;
  const Index most = source.num_levels * run.width / 4;
  const auto add = [&](Index column, double value) {
    run.columns.push_back(static_cast<std::int32_t>(column));
    run.values.push_back(value);
  };
  run.starts.push_back(0);
  for (Index level = 0; level < source.num_levels; ++level) {
    const double* const row = source.table + (level * source.table_stride);
    for (Index j = 0; j < run.width; ++j) {
      if (row[j] != 0) add(j, row[j]);
    }
    if (size_of(run.values) > most) return false;
    run.starts.push_back(size_of(run.values));
  }
  for (Index j = 0; j < run.width; ++j) add(j, kNaN);
  run.starts.push_back(size_of(run.values));
  return true;
}

std::vector<SparseRun> find_runs(const Data& data) {
  std::vector<SparseRun> runs;
  const Index p = data.shape.num_predictors;
  for (Index j = 0; j < p;) {
    const Column& source = data.columns[j++];
    // Compressing a table costs as much as reading a dense row for each level.
    if (!can_skip_zeros(source) || data.num_rows < source.num_levels) continue;
    SparseRun run{.first = j - 1, .width = 1, .source = source};
    for (; j < p && continues(run, data.columns[j]); ++j) ++run.width;
    if (source.sparse != nullptr || compress_table(run)) runs.push_back(std::move(run));
  }
  return runs;
}

double sampled_row_size(const Data& data, const std::vector<SparseRun>& runs) {
  const Index count = std::min(data.num_rows, kSampleRows);
  double squares = 0;
  for (Index i = 0; i < count; ++i) {
    const Index position = data.position(i * data.num_rows / count);
    Index size = data.shape.num_predictors;
    for (const SparseRun& run : runs) {
      const Index* const start = run.matrix().starts + run.row_at(position);
      size += start[1] - start[0] - run.width;
    }
    squares += static_cast<double>(size * size);
  }
  return std::sqrt(squares / static_cast<double>(count));
}

}  // namespace

std::optional<SparseLayout> sparse_layout(const Data& data) {
  const Index p = data.shape.num_predictors;
  if (data.num_rows == 0 || !data.effect_sets.empty() || p > size_of(data.columns)) return {};
  std::vector<SparseRun> runs = find_runs(data);
  if (runs.empty()) return {};
  const double row_size = sampled_row_size(data, runs);
  if (kNonzeroCost * (row_size + 1) > static_cast<double>(p)) return {};
  return SparseLayout{std::move(runs), row_size + 1};
}

}  // namespace perpend::internal
