#include "block.h"

#if defined(__linux__)
#include <sys/mman.h>
#endif

#include <algorithm>
#include <array>
#include <cstdlib>

#include "block_effects.h"

namespace perpend::internal {
namespace {

Index size_in_bytes(Type type) {
  constexpr std::array<Index, 11> kSizes = {8, 4, 1, 2, 4, 8, 1, 2, 4, 8, 1};
  return kSizes.at(static_cast<std::size_t>(type));
}

const char* bytes(const Column& column) { return static_cast<const char*>(column.values); }

bool side_by_side(const Column& left, const Column& right) {
  if (left.sparse != nullptr || right.sparse != nullptr) {
    return left.sparse == right.sparse && left.sparse_column + 1 == right.sparse_column;
  }
  const bool floating = left.type == Type::float64 || left.type == Type::float32;
  return floating && left.type == right.type && left.stride == right.stride &&
         left.codes == nullptr && right.codes == nullptr &&
         bytes(left) + size_in_bytes(left.type) == bytes(right);
}

}  // namespace

std::uint64_t key_of(const Data& data, Index column) {
  const DataShape& shape = data.shape;
  if (column >= shape.num_predictors + shape.num_responses) column += data.responses_after;
  if (column >= shape.num_predictors) column += data.responses_before;
  const std::uint64_t key = static_cast<std::uint64_t>(column + 1) * 0xbf58476d1ce4e5b9U;
  return (key ^ (key >> 29)) * 0x94d049bb133111ebU;
}

void prefer_large_pages([[maybe_unused]] void* values, [[maybe_unused]] Index count) {
#if defined(MADV_HUGEPAGE)
  constexpr std::size_t kLargePage = std::size_t{1} << 21;
  void* start = values;
  std::size_t size = count * sizeof(double);
  if (std::align(kLargePage, kLargePage, start, size) != nullptr) {
    madvise(start, size - (size % kLargePage), MADV_HUGEPAGE);
  }
#endif
}

Index num_effect_slopes(const Data& data) {
  Index count = 0;
  for (const EffectSet& set : data.effect_sets) count += size_of(set.slopes);
  return count;
}

double effects_cost(const Data& data) {
  const Index terms = size_of(data.effect_sets) + num_effect_slopes(data);
  return static_cast<double>(kPackCost * terms * table_columns(size_of(data.columns)));
}

double row_cost(const Data& data, const ReadPlan& plan) {
  return plan.products_per_row + effects_cost(data) +
         static_cast<double>(kPackCost * (size_of(data.columns) + 4));
}

Scratch::Scratch(Index rows, Index columns)
    : stride_(padded(rows) | kRowMultiple),
      storage_(new double[(stride_ * columns) + kRowMultiple]) {
  prefer_large_pages(storage_.get(), stride_ * columns);
  void* start = storage_.get();
  std::size_t space = kCacheLine;
  data_ = static_cast<double*>(std::align(kCacheLine, 0, start, space));
}

Index cache_block_rows(Index columns) {
  constexpr Index kFirstLevelDoubles = 3072;
  constexpr Index kSecondLevelDoubles = 65536;
  const auto fitting = [&](Index doubles) {
    return doubles / std::max<Index>(columns, 1) / 32 * 32;
  };
  // Below 256 rows, summing the lanes of each product costs more than the nearer cache saves.
  return std::clamp<Index>(
      std::min(std::max<Index>(fitting(kFirstLevelDoubles), 256), fitting(kSecondLevelDoubles)), 64,
      kMaxBlockRows);
}

Block::Block(const Data& data, const ScaledModel& model, const ReadPlan& plan)
    : data_(data),
      plan_(plan),
      root_weight_scale_(model.scaling.root_weight_scale),
      num_slots_(plan.leading_columns >= 0 ? plan.leading_columns
                                           : std::max(size_of(data.columns), size_of(model.order))),
      num_read_(plan.leading_columns >= 0 ? plan.leading_columns : size_of(data.columns)),
      num_slopes_(num_effect_slopes(data)),
      storage_(std::min(plan.block_rows, data.num_rows),
               num_slots_ + kWeightColumns + plan.scratch_columns +
                   (data.effect_sets.empty() ? 0 : (2 * num_slopes_) + 1)) {
  const Index count = size_of(data.columns);
  const ColumnScaling& scaling = model.scaling;
  const auto start_of = [&](Index slot) { return slot * columns(0, 0).stride; };
  packing_.reserve(num_read_ + 1);
  for (Index k = 0; k < num_read_; ++k) {
    const Index j = plan.leading_columns >= 0 ? model.order[k] : k;
    const double scale = scaling.scale.size() > 0 ? scaling.scale[j] : 1;
    packing_.push_back({data.columns[j], scale, plan.shifted ? -scaling.shift[j] : 0, start_of(k),
                        1, key_of(data, j)});
  }
  for (Index slot = 0; slot < size_of(model.order) && plan.leading_columns < 0; ++slot) {
    // Rows to predict lack the responses that the order names.
    if (model.order[slot] < count) packing_[model.order[slot]].start = start_of(slot);
  }
  for (Index j = num_read_ - 2; j >= 0; --j) {
    if (side_by_side(packing_[j].source, packing_[j + 1].source)) {
      packing_[j].neighbours += packing_[j + 1].neighbours;
    }
  }
  if (data.weights)
    packing_.push_back({*data.weights, 1, 0, start_of(num_slots_), 1, key_of(data, count)});
  if (!data.effect_sets.empty()) add_effect_sets(model);
}

Block::~Block() = default;

void Block::add_effect_sets(const ScaledModel& model) {
  const Panel slopes = slope_columns();
  Index start = slopes.data - columns(0, 0).data;
  Index column = size_of(data_.columns);
  for (const EffectSet& set : data_.effect_sets) {
    for (const Column& slope : set.slopes) {
      packing_.push_back({slope, 1, 0, start, 1, key_of(data_, ++column)});
      start += 2 * slopes.stride;
    }
  }
  for (const EffectSet& set : data_.effect_sets) {
    const Column codes{.values = set.codes, .stride = sizeof(*set.codes), .type = Type::int32};
    packing_.push_back({codes, 1, 0, start, 1, key_of(data_, ++column)});
  }
  if (model.effects == nullptr) return;
  effects_ = std::make_unique<BlockEffects>(data_, model, plan_, columns(0, num_slots_), slopes);
  for (Index j = 0; j < size_of(data_.columns) && !effects_->is_projected(); ++j) {
    packing_[j].offset = -model.effects->shift[j];
  }
}

void Block::read(Index first, Index end) {
  first_ = first;
  count_ = std::min(plan_.block_rows, end - first);
  look_ahead(first + count_, std::min(plan_.block_rows, end - first - count_));
  fingerprint_ = 0;
  weight_totals_ = {count_, static_cast<double>(count_), 0, 1, 1};
  PackJob job{.columns = packing_.data(),
              .num_columns = num_read_,
              .selection = data_.selection,
              .first = first,
              .count = count_,
              .multipliers = nullptr,
              .fingerprint = plan_.fingerprint ? &fingerprint_ : nullptr,
              .block = columns(0, 0).data};
  if (data_.weights) {
    read_weights(job);
    if (plan_.weighting == Weighting::root) job.multipliers = root_weights();
    if (plan_.weighting == Weighting::indicator) job.multipliers = weight_column(2);
  }
  if (data_.effect_sets.empty()) {
    kernels().pack(job, ahead_);
  } else {
    read_effect_sets(job);
  }
}

void Block::read_effect_sets(PackJob job) {
  const double* const multipliers = job.multipliers;
  // The effects are subtracted first. Until then, the indicators keep rows of weight 0 in range.
  if (effects_ != nullptr && effects_->is_projected() && multipliers != nullptr)
    job.multipliers = weight_column(2);
  if (data_.weights) {
    kernels().pack(job, ahead_);
    job.columns += job.num_columns + 1;
    job.num_columns = 0;
    job.multipliers = nullptr;
  }
  job.num_columns += num_slopes_ + (plan_.fingerprint ? size_of(data_.effect_sets) : 0);
  kernels().pack(job, ahead_);
  if (effects_ != nullptr) effects_->subtract(*this, multipliers);
}

void Block::read_weights(PackJob job) {
  job.columns += job.num_columns;
  job.num_columns = 1;
  kernels().pack(job, ahead_);
  const WeightSummary summary =
      kernels().weigh(rows(), root_weight_scale_, weights(), root_weights(), weight_column(2));
  weight_totals_ = {summary.num_positive, summary.sum, summary.sum_of_logs, summary.least_positive,
                    summary.greatest};
}

void Block::look_ahead(Index first, Index count) {
  ahead_ = {};
  if (count <= 0) return;
  const Index from = data_.position(first);
  const Index to = data_.position(first + count - 1);
  spans_.clear();
  Index total = 0;
  for (Index j = 0; j < size_of(packing_); j += packing_[j].neighbours) {
    const Column& column = packing_[j].source;
    const Index width = packing_[j].neighbours * size_in_bytes(column.type);
    const auto [low, high] = std::minmax({from * column.stride, to * column.stride});
    // Rows that lie far apart would bring in more lines than they use.
    if (column.stride == 0 || high - low > 2 * count * std::max(width, kCacheLine)) continue;
    spans_.push_back({bytes(column) + low, bytes(column) + high + width + kCacheLine});
    total += high - low + width + kCacheLine;
  }
  // Prefetching runs a little ahead of the work, since a late line stalls it.
  const double products = static_cast<double>(count_) * row_cost(data_, plan_);
  ahead_.bytes_per_product = static_cast<float>(1.15 * static_cast<double>(total) / products);
  ahead_.next = spans_.data();
  ahead_.last = spans_.data() + spans_.size();
}

}  // namespace perpend::internal
