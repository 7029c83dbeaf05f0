#include "block_effects.h"

#include <algorithm>

#include "two_float.h"

namespace perpend::internal {
namespace {

static_assert(kTableMultiple == kNodeTableMultiple);

double* column_start(Panel panel, Index j) { return panel.data + (j * panel.stride); }

}  // namespace

BlockTerms::BlockTerms(const Data& data, Panel slopes, Index table_stride)
    : stride_(slopes.stride), offsets_((stride_ * size_of(data.effect_sets)) + kNodeLookahead) {
  Index column = 0;
  for (Index set = 0; set < size_of(data.effect_sets); ++set) {
    terms_.push_back({offsets(set), 0, nullptr, nullptr});
    for (Index k = 1; k < data.effect_sets[set].width(); ++k, column += 2) {
      terms_.push_back({offsets(set), k * table_stride, column_start(slopes, column),
                        column_start(slopes, column + 1)});
    }
  }
}

void BlockTerms::complete(Index count) {
  constexpr Index kCachedDoubles = Index{1} << 14;
  for (EffectTerm& term : terms_) {
    Index* const places = offsets_.data() + (term.offsets - offsets_.data());
    // Padding adds zeros to a node, which has to be one that no other thread adds to.
    std::fill(places + count, places + padded(count), places[count - 1]);
    const auto [least, greatest] =
        std::minmax({places[0], places[count / 3], places[2 * count / 3], places[count - 1]});
    term.scattered = greatest - least > kCachedDoubles;
  }
}

BlockEffects::BlockEffects(const Data& data, const ScaledModel& model, const ReadPlan& plan,
                           Panel columns, Panel slopes)
    : data_(data),
      values_(*model.effects),
      structure_(*values_.structure),
      unknown_levels_give_nan_(plan.unknown_levels_give_nan),
      slopes_(slopes),
      num_slots_(columns.columns),
      storage_(columns.stride, num_slots_ + 1),
      high_(num_slots_),
      low_(num_slots_),
      selected_codes_(data.selection != nullptr ? columns.stride : 0),
      terms_(data, slopes, values_.high.cols()) {
  require(values_.shift.size() == num_slots_ &&
              std::ranges::equal(data.effect_sets, structure_.widths, {}, &EffectSet::width),
          "the data do not have the model's effects");
  require(is_projected() || model.order.empty(), "the model's effects have no values");
  if (!is_projected()) map(low_columns(0, num_slots_), columns.stride).setZero();
  for (Index slot = 0; slot < num_slots_; ++slot) {
    const Index j = model.order.empty() ? slot : model.order[slot];
    high_[j] = column_start(columns, slot);
    low_[j] = low_columns(slot, 1).data;
    const bool target = slot >= model.rank() && slot < model.rank() + model.num_targets();
    if (j >= size_of(data.columns) || (target && plan.zero_targets)) zeroed_.push_back(high_[j]);
  }
}

Index BlockEffects::num_levels(Index set) const {
  return std::min(data_.effect_sets[set].num_levels, structure_.num_codes(set));
}

Index BlockEffects::node_of(Index set, Index code) const {
  const Index node = structure_.offsets[set] + (code * structure_.widths[set]);
  return code >= 0 && node < structure_.offsets[set + 1] ? node : -1;
}

const std::int32_t* BlockEffects::codes(const Block& block, Index set) {
  const std::int32_t* const all = data_.effect_sets[set].codes;
  if (data_.selection == nullptr) return all + block.first();
  const Index* const positions = data_.selection + block.first();
  for (Index i = 0; i < block.count(); ++i) selected_codes_[i] = all[positions[i]];
  return selected_codes_.data();
}

EffectsJob BlockEffects::job(const Block& block, const BlockTerms& terms,
                             const double* multipliers) const {
  return {.rows = block.rows(),
          .terms = terms.terms().data(),
          .num_terms = size_of(terms.terms()),
          .high = high_.data(),
          .low = low_.data(),
          .num_columns = size_of(high_),
          .multipliers = multipliers};
}

// Finds each row's place in the table. Returns the multipliers, with NaN for an unknown level.
const double* BlockEffects::locate(const Block& block, const double* multipliers) {
  const Index stride = values_.high.cols();
  double* const marked = storage_.columns(num_slots_, 1).data;
  for (Index set = 0; set < size_of(data_.effect_sets); ++set) {
    const std::int32_t* const levels = codes(block, set);
    const LevelPlaces places{.end = num_levels(set),
                             .step = structure_.widths[set] * stride,
                             .above = structure_.offsets[set] * stride};
    if (kernels().locate_levels(block.count(), levels, places, terms_.offsets(set))) continue;
    require(unknown_levels_give_nan_, "a level's code is out of range");
    for (Index i = 0; i < block.rows(); ++i) {
      marked[i] = multipliers != nullptr ? multipliers[i] : 1;
      if (i < block.count() && (levels[i] < 0 || levels[i] >= places.end)) {
        marked[i] = kNaN;
      }
    }
    multipliers = marked;
  }
  terms_.complete(block.count());
  return multipliers;
}

void BlockEffects::centre_slopes(const Block& block, const double* multipliers) {
  Index column = 0;
  for (Index set = 0; set < size_of(data_.effect_sets); ++set) {
    if (structure_.widths[set] == 1) continue;
    const std::int32_t* const levels = codes(block, set);
    for (Index k = 1; k < structure_.widths[set]; ++k, column += 2) {
      double* const high = column_start(slopes_, column);
      double* const low = column_start(slopes_, column + 1);
      for (Index i = 0; i < block.count(); ++i) {
        const Index node = node_of(set, levels[i]);
        // A row that does not count may hold a value whose products would overflow.
        const bool counts = node >= 0 && (multipliers == nullptr || multipliers[i] != 0);
        const TwoFloat centred =
            exact_sum(high[i], counts ? -structure_.centres[node + k] : -high[i]);
        high[i] = centred.high;
        low[i] = centred.low;
      }
      std::fill(low + block.count(), low + block.rows(), 0);
    }
  }
}

void BlockEffects::subtract(Block& block, const double* multipliers) {
  for (double* const column : zeroed_) std::fill_n(column, block.rows(), 0);
  centre_slopes(block, multipliers);
  if (!is_projected()) return;
  const EffectsJob work = job(block, terms_, locate(block, multipliers));
  const TwoFloats table{values_.high.data(), values_.low.size() > 0 ? values_.low.data() : nullptr};
  kernels().subtract_effects(work, values_.shift.data(), table, block.ahead());
  if (block.count() == block.rows()) return;
  for (Index j = 0; j < num_slots_; ++j) {
    std::fill(high_[j] + block.count(), high_[j] + block.rows(), 0);
    std::fill(low_[j] + block.count(), low_[j] + block.rows(), 0);
  }
}

const double* BlockEffects::informative_rows(const Block& block) {
  double* indicators = nullptr;
  for (Index set = 0; set < size_of(data_.effect_sets); ++set) {
    if (structure_.singletons[set] == 0) continue;
    if (indicators == nullptr) {
      indicators = storage_.columns(num_slots_, 1).data;
      std::fill_n(indicators, block.rows(), 1);
    }
    const std::int32_t* const levels = codes(block, set);
    for (Index i = 0; i < block.count(); ++i) {
      const Index node = node_of(set, levels[i]);
      if (node >= 0 && structure_.is_singleton[node] != 0 && block.has_weight(i)) indicators[i] = 0;
    }
  }
  return indicators;
}

void clear_singletons(Block& block, Panel panel) {
  if (block.effects() == nullptr) return;
  const double* const informative = block.effects()->informative_rows(block);
  if (informative == nullptr) return;
  const Eigen::Map<const Eigen::ArrayXd> indicators(informative, block.count());
  BlockMap values = map(panel, block.count());
  // A product keeps NaN, and adding 0 turns -0 into +0.
  for (auto column : values.colwise()) column.array() = (column.array() * indicators) + 0;
}

}  // namespace perpend::internal
