// A Block copies a few rows at a time into a thread's cache, scaled and laid out for the kernels.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "kernels/kernels.h"
#include "perpend/data.h"
#include "perpend/model.h"
#include "perpend/pass.h"

namespace perpend::internal {

using BlockMap = Eigen::Map<Matrix, Eigen::Unaligned, Eigen::OuterStride<>>;

inline Index padded(Index rows) { return (rows + kRowMultiple - 1) / kRowMultiple * kRowMultiple; }
inline ConstPanel as_input(Panel panel) { return {panel.data, panel.stride, panel.columns}; }
inline Panel panel_of(Matrix& matrix) { return {matrix.data(), matrix.rows(), matrix.cols()}; }
inline ConstPanel input_of(const Matrix& matrix) {
  return {matrix.data(), matrix.rows(), matrix.cols()};
}
inline BlockMap map(Panel panel, Index rows) {
  return {panel.data, rows, panel.columns, Eigen::OuterStride<>(panel.stride)};
}

// Asks the system for large pages under `count` 8-byte values that have not been written yet.
// Faulting them in by small pages takes longer than a kernel takes to fill them.
void prefer_large_pages(void* values, Index count);

// Uninitialised columns that start on cache lines and do not fall into the same cache sets.
class Scratch {
 public:
  Scratch(Index rows, Index columns);

  [[nodiscard]] Panel columns(Index first, Index count) const {
    return {data_ + (first * stride_), stride_, count};
  }

 private:
  Index stride_;
  std::unique_ptr<double[]> storage_;
  double* data_;
};

// `indicator` is 1 for a positive weight and 0 otherwise, and `root` is the root of the weight.
enum class Weighting : std::uint8_t { none, indicator, root };

struct ReadPlan {
  bool shifted = false;
  Weighting weighting = Weighting::none;  // The factor by which each row is multiplied.
  bool fingerprint = false;
  Index scratch_columns = 0;
  Index block_rows = 0;
  double products_per_row = 0;  // The work done on a row once it is read.
  // These two apply to absorbed effects. The targets can be read as zeros, less their effects.
  bool zero_targets = false;
  bool unknown_levels_give_nan = false;  // Otherwise they throw std::invalid_argument.
  // If not negative, only this many columns are read: the first in the model's order.
  Index leading_columns = -1;
};

// What distinguishes a column in the fingerprint. The weights count as the column after the last.
// The slopes and codes of effect sets follow them.
std::uint64_t key_of(const Data& data, Index column);

Index num_effect_slopes(const Data& data);

// The cost of a row's visit to a table of the data's effects, in the products of kernels.h.
double effects_cost(const Data& data);

// The cost of reading a row and working on it, in the products of kernels.h.
double row_cost(const Data& data, const ReadPlan& plan);

// The height at which `columns` columns fit the first-level cache or, failing that, the second.
Index cache_block_rows(Index columns);

class BlockEffects;

class Block {
 public:
  // An empty scaling leaves the values raw.
  Block(const Data& data, const ScaledModel& model, const ReadPlan& plan);
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block();

  // Reads the next rows of [first, end), and has the kernels prefetch those after them.
  void read(Index first, Index end);

  [[nodiscard]] Index first() const { return first_; }
  [[nodiscard]] Index count() const { return count_; }
  [[nodiscard]] Index rows() const { return padded(count_); }

  // The columns stand in the model's order.
  [[nodiscard]] Panel columns(Index first, Index count) const {
    return storage_.columns(first, count);
  }
  [[nodiscard]] Panel scratch(Index first, Index count) const {
    return storage_.columns(num_slots_ + kWeightColumns + first, count);
  }

  // Null unless the columns are within parts, as they are if both the data and the model have
  // effects.
  [[nodiscard]] BlockEffects* effects() const { return effects_.get(); }
  // The raw values of slope k of the effect sets, if effects() is null.
  [[nodiscard]] const double* raw_slope(Index k) const {
    return slope_columns().data + (2 * k * slope_columns().stride);
  }

  // The scaled weights and their square roots. Both are null if the data have no weights.
  [[nodiscard]] double* weights() const { return weight_column(0); }
  [[nodiscard]] double* root_weights() const { return weight_column(1); }
  [[nodiscard]] bool has_weight(Index row) const {
    return !data_.weights || root_weights()[row] > 0;
  }

  // These cover the rows of the last read.
  [[nodiscard]] const WeightTotals& weight_totals() const { return weight_totals_; }
  [[nodiscard]] std::uint64_t fingerprint() const { return fingerprint_; }
  [[nodiscard]] PassTotals totals() const { return {weight_totals_, fingerprint_}; }

  Lookahead& ahead() { return ahead_; }

 private:
  static constexpr Index kWeightColumns = 3;

  [[nodiscard]] double* weight_column(Index which) const {
    return data_.weights ? storage_.columns(num_slots_ + which, 1).data : nullptr;
  }
  // Two columns for each slope. One more follows, which takes the codes as they are hashed.
  [[nodiscard]] Panel slope_columns() const {
    return scratch(plan_.scratch_columns, 2 * num_slopes_);
  }
  void add_effect_sets(const ScaledModel& model);
  void read_effect_sets(PackJob job);
  void look_ahead(Index first, Index count);
  void read_weights(PackJob job);

  const Data& data_;
  ReadPlan plan_;
  double root_weight_scale_;
  Index num_slots_;
  Index num_read_;  // How many of Data::columns are read.
  Index num_slopes_;
  Scratch storage_;
  std::vector<PackColumn> packing_;  // The columns, the weights, the sets' slopes, their codes.
  std::unique_ptr<BlockEffects> effects_;
  std::vector<Span> spans_;
  Lookahead ahead_;
  Index first_ = 0;
  Index count_ = 0;
  WeightTotals weight_totals_;
  std::uint64_t fingerprint_ = 0;
};

}  // namespace perpend::internal
