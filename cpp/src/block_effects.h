// The part of a Block that reads the levels of its rows, and subtracts their effects.
#pragma once

#include <vector>

#include "block.h"
#include "perpend/effects.h"

namespace perpend::internal {

inline NodeTable uninitialised_table(Index rows, Index columns) {
  NodeTable table(rows, columns);
  prefer_large_pages(table.data(), table.size());
  return table;
}

// The terms of all sets for the rows of a block, as kernels take them for one table.
class BlockTerms {
 public:
  // `slopes` has two columns for each slope of the sets: its high and its low floats.
  BlockTerms(const Data& data, Panel slopes, Index table_stride);

  // The place in the table of each row's level in one set.
  [[nodiscard]] Index* offsets(Index set) { return offsets_.data() + (set * stride_); }
  [[nodiscard]] const std::vector<EffectTerm>& terms() const { return terms_; }

  // Readies the terms, once the offsets of `count` rows are written.
  void complete(Index count);

 private:
  Index stride_;
  std::vector<Index> offsets_;
  std::vector<EffectTerm> terms_;
};

class BlockEffects {
 public:
  // `columns` is the block's copy of the model's columns, and `slopes` is as for BlockTerms.
  BlockEffects(const Data& data, const ScaledModel& model, const ReadPlan& plan, Panel columns,
               Panel slopes);

  // Without a projection there are only shifts to subtract, which the block does as it packs.
  [[nodiscard]] bool is_projected() const { return values_.high.size() > 0; }

  // Turns the block's columns into their within parts, times `multipliers` if those are set. The
  // block must hold its rows, with the raw slopes in the high floats.
  void subtract(Block& block, const double* multipliers);

  // The low floats of the block's columns.
  [[nodiscard]] Panel low_columns(Index first, Index count) const {
    return storage_.columns(first, count);
  }

  // The codes of the block's rows in one set. They stay valid until the next call.
  [[nodiscard]] const std::int32_t* codes(const Block& block, Index set);

  [[nodiscard]] Panel slopes() const { return slopes_; }
  [[nodiscard]] EffectsJob job(const Block& block, const BlockTerms& terms,
                               const double* multipliers) const;

  // Gives 0 for each singleton row of positive weight, and 1 for the others. Null if the data have
  // no singletons.
  [[nodiscard]] const double* informative_rows(const Block& block);

 private:
  [[nodiscard]] Index num_levels(Index set) const;
  // The node of the level's constant, or -1 for a code outside its set.
  [[nodiscard]] Index node_of(Index set, Index code) const;
  const double* locate(const Block& block, const double* multipliers);
  void centre_slopes(const Block& block, const double* multipliers);

  const Data& data_;
  const EffectValues& values_;
  const EffectStructure& structure_;
  bool unknown_levels_give_nan_;
  Panel slopes_;
  Index num_slots_;
  Scratch storage_;  // The low floats, and a column of work.
  std::vector<double*> high_;
  std::vector<double*> low_;
  std::vector<double*> zeroed_;  // The block's columns that count as zero before the subtraction.
  std::vector<std::int32_t> selected_codes_;
  BlockTerms terms_;
};

// Throws std::invalid_argument if the data have effect sets and the model would ignore them.
inline void require_effects(const ScaledModel& model, const Data& data) {
  require(data.effect_sets.empty() || model.effects != nullptr,
          "the model lacks the effects that the data have");
}

// Zeroes the singleton rows of `panel`. Their within parts are zero but for the error of the
// projection.
void clear_singletons(Block& block, Panel panel);

}  // namespace perpend::internal
