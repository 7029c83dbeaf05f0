// The passes over unscaled values: a sample of a few rows, and the range of all of them.
#include <array>
#include <cmath>

#include "passes/reducer.h"
#include "sparse/layout.h"
#include "sparse/passes.h"

namespace perpend {

using namespace internal;  // NOLINT(google-build-using-namespace)

namespace {

constexpr Index kMostSampleRows = 128;

const ScaledModel& raw_values() {
  static const ScaledModel kRaw;
  return kRaw;
}

// Overwrites each row of weight 0 with the heaviest row, so that it cannot affect a range. Returns
// the index of the heaviest row.
Index overwrite_zero_weight_rows(const Block& block, BlockMap values) {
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
  const Index num_slopes = num_effect_slopes(data);
  const BlockMap values = map(block.columns(0, columns), block.count());
  for (Index i = 0; i < block.count(); ++i) {
    const Index row = data.position(block.first() + i);
    for (Index j = 0; j < columns; ++j) {
      if (!std::isfinite(values(i, j))) throw BadValue(row, j);
    }
    if (data.weights && !std::isfinite(block.root_weights()[i])) throw BadValue(row, columns);
    for (Index k = 0; k < num_slopes; ++k) {
      if (!std::isfinite(block.raw_slope(k)[i])) throw BadValue(row, columns + 1 + k);
    }
  }
}

bool has_finite_slopes(const Block& block, const Data& data) {
  double sum = 0;
  for (Index k = 0; k < num_effect_slopes(data); ++k) {
    sum += Eigen::Map<const Vector>(block.raw_slope(k), block.count()).sum();
  }
  return std::isfinite(sum);
}

}  // namespace

ColumnSample SamplePass::compute(const ScaledModel& /*model*/, const Data& data,
                                 const Execution& /*execution*/) const {
  const Index columns = size_of(data.columns);
  ColumnSample result{{}, Matrix::Zero(3, columns)};
  if (data.num_rows == 0) return result;

  const Index count =
      std::min(data.num_rows, padded(std::clamp<Index>(data.num_rows / 64, 16, kMostSampleRows)));
  std::array<Index, kMostSampleRows> positions;  // NOLINT(*-member-init): only `count` are used.
  for (Index i = 0; i < count; ++i) positions.at(i) = sampled_position(data, i, count);
  Data sample = data;
  sample.num_rows = count;
  sample.selection = positions.data();
  Block block(sample, raw_values(), {.scratch_columns = 1, .block_rows = count});
  block.read(0, count);
  result.weight_totals = block.weight_totals();
  if (result.weight_totals.num_rows == 0) return result;

  Eigen::Map<Eigen::ArrayXd> shares(block.scratch(0, 1).data, count);
  shares.setOnes();
  if (data.weights) {
    shares = Eigen::Map<Eigen::ArrayXd>(block.weights(), count) / result.weight_totals.greatest;
    if (ignore_weights) shares = (shares > 0).cast<double>();
  }
  shares /= shares.sum();
  const BlockMap values = map(block.columns(0, columns), count);
  const Index heaviest = overwrite_zero_weight_rows(block, values);
  for (Index j = 0; j < columns; ++j) {
    const auto column = values.col(j).array();
    const double low = column.minCoeff();
    const double high = column.maxCoeff();
    result.statistics(ColumnSample::kSize, j) = std::max(-low, high);
    // Taken about one of its values, the mean of a constant column is exact.
    result.statistics(ColumnSample::kMean, j) =
        column[heaviest] + ((column - column[heaviest]) * shares).sum();
    result.statistics(ColumnSample::kRange, j) = high - low;
    // A shift would fill in a column that is mostly zero, and hardly improve its conditioning.
    if (can_skip_zeros(data.columns[j]) && 2 * (column != 0).count() <= count) {
      result.statistics(ColumnSample::kMean, j) = 0;
    }
  }
  result.greatest_weight = result.weight_totals.greatest;
  return result;
}

// The first sample that met a row of positive weight stands for all the rows.
void SamplePass::combine(ColumnSample& earlier, const ColumnSample& later,
                         const Execution& /*execution*/) {
  require_same_shape(earlier.statistics, later.statistics);
  if (earlier.weight_totals.num_rows > 0) return;
  earlier.statistics = later.statistics;
  earlier.greatest_weight = later.greatest_weight;
}

ColumnRanges RangePass::compute(const ScaledModel& /*model*/, const Data& data,
                                const Execution& execution) {
  if (auto sparse = ranges_from_nonzeros(data, execution)) return *std::move(sparse);
  const Index columns = size_of(data.columns);
  ColumnRanges result{
      {}, Vector::Constant(columns, kInfinity), Vector::Constant(columns, -kInfinity)};
  Checkpoint checkpoint(execution);
  Block block(data, raw_values(), {.block_rows = cache_block_rows(columns)});
  for (Index first = 0; first < data.num_rows; first += block.count()) {
    checkpoint.check();
    block.read(first, data.num_rows);
    const BlockMap values = map(block.columns(0, columns), block.count());
    const bool clean_weights =
        !data.weights ||
        std::isfinite(Eigen::Map<Vector>(block.root_weights(), block.count()).sum());
    if (!clean_weights || !has_finite_slopes(block, data) ||
        !std::isfinite(values.colwise().sum().sum())) {
      throw_first_bad_value(block, data);
    }
    if (block.weight_totals().num_rows == 0) continue;
    overwrite_zero_weight_rows(block, values);
    for (Index j = 0; j < columns; ++j) {
      result.greatest[j] = std::max(result.greatest[j], values.col(j).maxCoeff());
      result.least[j] = std::min(result.least[j], values.col(j).minCoeff());
    }
    result.weight_totals += block.weight_totals();
  }
  return result;
}

void RangePass::combine(ColumnRanges& earlier, const ColumnRanges& later,
                        const Execution& /*execution*/) {
  require_same_shape(earlier.least, later.least);
  require_same_shape(earlier.greatest, later.greatest);
  earlier.least = earlier.least.cwiseMin(later.least);
  earlier.greatest = earlier.greatest.cwiseMax(later.greatest);
}

}  // namespace perpend
