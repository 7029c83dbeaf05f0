// The passes that look at raw values: a quick sample, and a full search.
#include <array>
#include <cmath>

#include "passes/reducer.h"

namespace perpend::internal {
namespace {

constexpr Index kMostSampleRows = 128;

const ScaledModel& raw_values() {
  static const ScaledModel kRaw;
  return kRaw;
}

// Rows of weight 0 are no observations, so copies of the heaviest row, which is returned, stand in.
Index hide_weightless_rows(const Block& block, BlockMap values) {
  if (block.weights() == nullptr) return 0;
  Index heaviest = 0;
  Eigen::Map<Vector>(block.weights(), block.count()).maxCoeff(&heaviest);
  for (Index i = 0; i < block.count(); ++i) {
    if (block.weights()[i] == 0) values.row(i) = values.row(heaviest);
  }
  return heaviest;
}

void throw_first_bad_value(const Block& block, const Data& data) {
  const Index columns = size_of(data.columns);
  const BlockMap values = map(block.columns(0, columns), block.count());
  for (Index i = 0; i < block.count(); ++i) {
    const Index row = data.position(block.first() + i);
    for (Index j = 0; j < columns; ++j) {
      if (!std::isfinite(values(i, j))) throw BadValue(row, j);
    }
    if (data.weights && !std::isfinite(block.root_weights()[i])) throw BadValue(row, columns);
  }
}

}  // namespace

Partial run_sample(const Pass& pass, const ScaledModel& /*model*/, const Data& data,
                   const Execution& /*execution*/) {
  const Index columns = size_of(data.columns);
  Partial partial = zeros(3, columns + 1);
  if (data.num_rows == 0) return partial;

  // One row from each stretch, at a varying place in it so as not to beat against a period.
  const Index count =
      std::min(data.num_rows, padded(std::clamp<Index>(data.num_rows / 64, 16, kMostSampleRows)));
  const Index stretch = data.num_rows / count;
  std::array<Index, kMostSampleRows> positions;  // NOLINT(*-member-init): only `count` are used.
  for (Index i = 0; i < count; ++i) {
    positions.at(i) = data.position((i * stretch) + ((((i * 40503) & 0xffff) * stretch) >> 16));
  }
  Data sample = data;
  sample.num_rows = count;
  sample.selection = positions.data();
  Block block(sample, raw_values(), {.scratch_columns = 1, .block_rows = count});
  block.read(0, count);
  partial.weight_totals = block.weight_totals();
  if (partial.weight_totals.num_rows == 0) return partial;

  Eigen::Map<Eigen::ArrayXd> shares(block.scratch(0, 1).data, count);
  shares.setOnes();
  if (data.weights) {
    shares = Eigen::Map<Eigen::ArrayXd>(block.weights(), count) / partial.weight_totals.greatest;
    if (pass.ignore_weights) shares = (shares > 0).cast<double>();
  }
  shares /= shares.sum();
  const BlockMap values = map(block.columns(0, columns), count);
  const Index heaviest = hide_weightless_rows(block, values);
  for (Index j = 0; j < columns; ++j) {
    const auto column = values.col(j).array();
    const double low = column.minCoeff();
    const double high = column.maxCoeff();
    partial.values(0, j) = std::max(-low, high);
    // Taken about one of its values, the mean of a constant column is exact.
    partial.values(1, j) = column[heaviest] + ((column - column[heaviest]) * shares).sum();
    partial.values(2, j) = high - low;
  }
  partial.values(0, columns) = partial.weight_totals.greatest;
  return partial;
}

Partial run_survey(const Pass& /*pass*/, const ScaledModel& /*model*/, const Data& data,
                   const Execution& execution) {
  const Index columns = size_of(data.columns);
  Partial partial;
  partial.values.setConstant(2, columns + 1, -std::numeric_limits<double>::infinity());
  Checkpoint checkpoint(execution);
  Block block(data, raw_values(), {.block_rows = cache_block_rows(columns)});
  for (Index first = 0; first < data.num_rows; first += block.count()) {
    checkpoint.check();
    block.read(first, data.num_rows);
    const BlockMap values = map(block.columns(0, columns), block.count());
    const bool clean_weights =
        !data.weights ||
        std::isfinite(Eigen::Map<Vector>(block.root_weights(), block.count()).sum());
    if (!clean_weights || !std::isfinite(values.colwise().sum().sum())) {
      throw_first_bad_value(block, data);
    }
    if (block.weight_totals().num_rows == 0) continue;
    hide_weightless_rows(block, values);
    for (Index j = 0; j < columns; ++j) {
      partial.values(0, j) = std::max(partial.values(0, j), values.col(j).maxCoeff());
      partial.values(1, j) = std::max(partial.values(1, j), -values.col(j).minCoeff());
    }
    partial.weight_totals += block.weight_totals();
  }
  partial.values.col(columns) << partial.weight_totals.greatest, -partial.weight_totals.least;
  return partial;
}

}  // namespace perpend::internal
