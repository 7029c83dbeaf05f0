// Decides where threads add up the sums by level.
//
// The rows are divided into stripes, each of which one thread reads. In every set, a stripe owns
// the levels above all those of earlier stripes, and adds them straight into the result. For its
// lower levels it has private rows, after those of the result, which are added in at the end.
// Sorted labels so need next to no private rows. The layout depends on the labels alone, so the
// number of threads cannot change a sum.
#pragma once

#include <cstdint>
#include <vector>

#include "passes/reducer.h"

namespace perpend::internal {

// Numbers the levels of a set that the rows meet, in the order of their codes.
class MetLevels {
 public:
  MetLevels(const Data& data, const EffectSet& set, Index num_levels, Checkpoint& checkpoint);

  [[nodiscard]] Index count() const { return before_.back(); }
  // The number of met levels whose code is less than `code`, which may be one past the last.
  [[nodiscard]] Index number(Index code) const;
  // Writes the nodes of the met levels, and returns the end of what it wrote.
  Index* write_nodes(Index first_node, Index width, Index* nodes) const;

 private:
  std::vector<std::uint64_t> bits_;
  Indices before_;  // For each word of `bits_`, and for their end, the bits set in earlier words.
};

class LevelLayout {
 public:
  // `count` rows of the table from `source` on are to be added to those from `target` on.
  struct PrivateRows {
    Index source;
    Index target;
    Index count;
  };

  LevelLayout(const Data& data, const EffectStructure& structure, const Segments& segments,
              const Execution& execution);

  // A stripe is this many consecutive segments.
  [[nodiscard]] Index stripe_segments() const { return stripe_segments_; }
  [[nodiscard]] Index num_stripes() const { return size_of(places_); }

  // The result's rows, and those with the private ones.
  [[nodiscard]] Index num_result_rows() const { return starts_.back(); }
  [[nodiscard]] Index num_rows() const { return num_rows_; }
  // LevelSums::nodes.
  [[nodiscard]] IndexVector nodes() const;

  // Zeroes the rows that a stripe adds to. The stripes cover the table between them.
  void clear(Index stripe, NodeTable& table) const;
  // Writes the places of `count` codes in a table of `stride` columns.
  void locate(Index stripe, Index set, Index count, const std::int32_t* codes, Index stride,
              Index* offsets) const;
  [[nodiscard]] std::vector<PrivateRows> private_rows(Index set) const;

 private:
  // The levels [first, end), as they are numbered in the result.
  struct Range {
    Index first;
    Index end;
  };
  using Ranges = std::vector<std::vector<Range>>;  // For each stripe and set.

  [[nodiscard]] Index num_sets() const { return size_of(structure_.widths); }
  [[nodiscard]] Index num_levels(Index set) const;
  void number_met_levels(const Data& data, const Execution& execution);
  [[nodiscard]] Ranges find_ranges(const Data& data, const Segments& segments,
                                   const Execution& execution) const;
  void place(const Ranges& ranges);

  const EffectStructure& structure_;
  std::vector<MetLevels> met_;  // Empty if the result has every node.
  Indices starts_;              // The first row of each set in the result, and their end.
  Index stripe_segments_;
  Index num_rows_ = 0;
  std::vector<std::vector<LevelPlaces>> places_;  // For each stripe and set, in rows of the table.
};

}  // namespace perpend::internal
