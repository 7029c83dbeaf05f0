#include "passes/level_layout.h"

#include <array>
#include <bit>
#include <limits>

namespace perpend::internal {
namespace {

constexpr Index kWordBits = 64;
constexpr Index kMostStripes = 64;
constexpr Index kRowsPerCheck = Index{1} << 20;

void require_known(bool condition) { require(condition, "a level's code is out of range"); }

// The least and the greatest code of the rows [first, end).
std::pair<Index, Index> code_range(const Data& data, const EffectSet& set, Index first, Index end,
                                   Checkpoint& checkpoint) {
  std::int32_t least = std::numeric_limits<std::int32_t>::max();
  std::int32_t greatest = std::numeric_limits<std::int32_t>::min();
  for (; first < end; first += kRowsPerCheck) {
    checkpoint.check();
    const Index count = std::min(kRowsPerCheck, end - first);
    if (data.selection == nullptr) {
      kernels().widen_code_range(count, set.codes + first, least, greatest);
      continue;
    }
    for (Index row = first; row < first + count; ++row) {
      least = std::min(least, set.codes[data.selection[row]]);
      greatest = std::max(greatest, set.codes[data.selection[row]]);
    }
  }
  return {least, greatest};
}

}  // namespace

MetLevels::MetLevels(const Data& data, const EffectSet& set, Index num_levels,
                     Checkpoint& checkpoint)
    : bits_((num_levels / kWordBits) + 1), before_(bits_.size() + 1) {
  for (Index row = 0; row < data.num_rows; ++row) {
    if (row % kRowsPerCheck == 0) checkpoint.check();
    const Index code = set.codes[data.position(row)];
    require_known(code >= 0 && code < num_levels);
    bits_[code / kWordBits] |= std::uint64_t{1} << (code % kWordBits);
  }
  for (Index word = 0; word < size_of(bits_); ++word) {
    before_[word + 1] = before_[word] + (bits_[word] != 0 ? std::popcount(bits_[word]) : 0);
  }
}

Index MetLevels::number(Index code) const {
  require_known(code >= 0 && code / kWordBits < size_of(bits_));
  const std::uint64_t lower = (std::uint64_t{1} << (code % kWordBits)) - 1;
  return before_[code / kWordBits] + std::popcount(bits_[code / kWordBits] & lower);
}

Index* MetLevels::write_nodes(Index first_node, Index width, Index* nodes) const {
  for (Index word = 0; word < size_of(bits_); ++word) {
    for (std::uint64_t rest = bits_[word]; rest != 0; rest &= rest - 1) {
      const Index code = (word * kWordBits) + std::countr_zero(rest);
      for (Index k = 0; k < width; ++k) *nodes++ = first_node + (code * width) + k;
    }
  }
  return nodes;
}

LevelLayout::LevelLayout(const Data& data, const EffectStructure& structure,
                         const Segments& segments, const Execution& execution)
    : structure_(structure),
      starts_(structure.offsets),
      stripe_segments_(std::max<Index>(segments.count() / kMostStripes, 1)) {
  if (2 * structure.num_nodes() > data.num_rows) number_met_levels(data, execution);
  Ranges ranges = find_ranges(data, segments, execution);
  // Each doubling of the stripes is less likely than the last to find an idle thread, so its
  // private rows must cost less.
  for (place(ranges); 2 * num_stripes() * (num_rows_ - num_result_rows()) > data.num_rows;
       place(ranges)) {
    for (Index stripe = 0; stripe < num_stripes() / 2; ++stripe) {
      for (Index set = 0; set < num_sets(); ++set) {
        const Range earlier = ranges[2 * stripe][set];
        const Range later = ranges[(2 * stripe) + 1][set];
        ranges[stripe][set] = {std::min(earlier.first, later.first),
                               std::max(earlier.end, later.end)};
      }
    }
    ranges.resize(ranges.size() / 2);
    stripe_segments_ *= 2;
  }
}

Index LevelLayout::num_levels(Index set) const {
  return (starts_[set + 1] - starts_[set]) / structure_.widths[set];
}

// Leaves out the levels that the rows do not meet, if those are most of them.
void LevelLayout::number_met_levels(const Data& data, const Execution& execution) {
  Checkpoint checkpoint(execution);
  Indices starts{0};
  for (Index set = 0; set < num_sets(); ++set) {
    met_.emplace_back(data, data.effect_sets[set], num_levels(set), checkpoint);
    starts.push_back(starts.back() + (met_.back().count() * structure_.widths[set]));
  }
  if (2 * starts.back() > structure_.num_nodes()) {
    met_.clear();
  } else {
    starts_ = std::move(starts);
  }
}

LevelLayout::Ranges LevelLayout::find_ranges(const Data& data, const Segments& segments,
                                             const Execution& execution) const {
  const Index stripes = segments.count() / stripe_segments_;
  std::vector<Range> whole;
  Indices large;
  for (Index set = 0; set < num_sets(); ++set) {
    whole.push_back({0, num_levels(set)});
    // A copy of a small set in every stripe costs less than a look at its codes.
    if (stripes > 1 && 128 * (starts_[set + 1] - starts_[set]) > data.num_rows)
      large.push_back(set);
  }
  Ranges ranges(stripes, whole);
  if (large.empty()) return ranges;
  const double cycles = static_cast<double>(data.num_rows * size_of(large)) / 4;
  share_tasks(stripes, cycles, execution, [&](Tasks& tasks, Checkpoint& stop) {
    for (Index stripe = 0; tasks.take(stripe);) {
      const Index first = segments.first_row(stripe * stripe_segments_);
      const Index end = segments.first_row((stripe + 1) * stripe_segments_);
      if (first == end) continue;
      for (const Index set : large) {
        const auto [least, greatest] = code_range(data, data.effect_sets[set], first, end, stop);
        require_known(least >= 0 && greatest < structure_.num_codes(set));
        ranges[stripe][set] = met_.empty()
                                  ? Range{least, greatest + 1}
                                  : Range{met_[set].number(least), met_[set].number(greatest + 1)};
      }
    }
  });
  return ranges;
}

// A stripe owns the levels [boundary, end), and has private rows for [first, boundary).
void LevelLayout::place(const Ranges& ranges) {
  places_.assign(ranges.size(), {});
  num_rows_ = num_result_rows();
  for (Index set = 0; set < num_sets(); ++set) {
    const Index width = structure_.widths[set];
    Index owned = 0;
    for (Index stripe = 0; stripe < num_stripes(); ++stripe) {
      const Range range = ranges[stripe][set];
      // The last stripe also owns the levels above all that the rows meet.
      const Index end = stripe + 1 == num_stripes() ? num_levels(set) : range.end;
      const Index boundary = std::min(owned, end);
      const Index first = std::min(range.first, boundary);
      places_[stripe].push_back(
          {first, boundary, end, width, num_rows_ - (first * width), starts_[set]});
      num_rows_ += (boundary - first) * width;
      owned = std::max(owned, end);
    }
  }
}

IndexVector LevelLayout::nodes() const {
  IndexVector nodes(met_.empty() ? 0 : num_result_rows());
  Index* next = nodes.data();
  for (Index set = 0; set < size_of(met_); ++set) {
    next = met_[set].write_nodes(structure_.offsets[set], structure_.widths[set], next);
  }
  return nodes;
}

void LevelLayout::clear(Index stripe, NodeTable& table) const {
  if (table.size() == 0) return;
  for (const LevelPlaces& places : places_[stripe]) {
    const auto clear_levels = [&](Index start, Index first, Index end) {
      table.middleRows(start + (first * places.step), (end - first) * places.step).setZero();
    };
    clear_levels(places.below, places.first, places.boundary);
    clear_levels(places.above, places.boundary, places.end);
  }
}

void LevelLayout::locate(Index stripe, Index set, Index count, const std::int32_t* codes,
                         Index stride, Index* offsets) const {
  std::array<std::int32_t, kMaxBlockRows> numbers;  // NOLINT(*-member-init): set before each use.
  if (!met_.empty()) {
    for (Index i = 0; i < count; ++i) {
      numbers.at(i) = static_cast<std::int32_t>(met_[set].number(codes[i]));
    }
    codes = numbers.data();
  }
  LevelPlaces places = places_[stripe][set];
  places.step *= stride;
  places.below *= stride;
  places.above *= stride;
  require_known(kernels().locate_levels(count, codes, places, offsets));
}

std::vector<LevelLayout::PrivateRows> LevelLayout::private_rows(Index set) const {
  std::vector<PrivateRows> all;
  for (const auto& stripe : places_) {
    const LevelPlaces& places = stripe[set];
    const Index skipped = places.first * places.step;
    all.push_back({places.below + skipped, places.above + skipped,
                   (places.boundary - places.first) * places.step});
  }
  return all;
}

}  // namespace perpend::internal
