#include "effects/cells.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

#include "effects/like_rows.h"

namespace perpend::internal {
namespace {

struct Numbers {
  Buffer<double> values;
  double least = kInfinity;
  double greatest = -kInfinity;
  bool finite = true;
};

Numbers read_numbers(const Data& data, const Column& column, const Execution& execution) {
  Numbers numbers{Buffer<double>(data.num_rows + kRowMultiple)};
  const PackColumn packing{column, 1, 0, 0, 1, 0};
  const Index count = (data.num_rows + Parts::kLeastRows - 1) / Parts::kLeastRows;
  std::vector<Numbers> ranges(count);
  for_each_task(count, 3 * data.num_rows, execution, [&](Index task, Checkpoint& checkpoint) {
    checkpoint.check();
    Numbers& range = ranges[task];
    const Index end = std::min((task + 1) * Parts::kLeastRows, data.num_rows);
    for (Index first = task * Parts::kLeastRows; first < end; first += kMaxBlockRows) {
      const Index rows = std::min(kMaxBlockRows, end - first);
      Lookahead ahead;
      kernels().pack({&packing, 1, data.selection, first, rows, nullptr, nullptr,
                      numbers.values.data() + first},
                     ahead);
      const Eigen::Map<const Eigen::ArrayXd> block(numbers.values.data() + first, rows);
      range.finite = range.finite && (block * 0).sum() == 0;
      range.least = std::min(range.least, block.minCoeff());
      range.greatest = std::max(range.greatest, block.maxCoeff());
    }
  });
  for (const Numbers& range : ranges) {
    numbers.finite = numbers.finite && range.finite;
    numbers.least = std::min(numbers.least, range.least);
    numbers.greatest = std::max(numbers.greatest, range.greatest);
  }
  return numbers;
}

// Reads the weights and the slopes of every row. Returns the least scaled weight.
double read_values(const Data& data, const Execution& execution, Cells& cells) {
  Index bad_row = data.num_rows;
  Index bad_column = 0;
  Index column = size_of(data.columns);
  const auto read = [&](const Column& source, double least) {
    Numbers numbers = read_numbers(data, source, execution);
    for (Index i = 0; (!numbers.finite || numbers.least < least) && i < bad_row; ++i) {
      if (std::isfinite(numbers.values[i]) && numbers.values[i] >= least) continue;
      bad_row = i;
      bad_column = column;
    }
    return numbers;
  };
  Numbers weights = data.weights ? read(*data.weights, 0) : Numbers{};
  for (const EffectSet& set : data.effect_sets) {
    CellSet& copy = cells.sets.emplace_back();
    copy.num_levels = set.num_levels;
    for (const Column& slope : set.slopes) {
      ++column;
      copy.slopes.push_back(read(slope, std::numeric_limits<double>::lowest()).values);
    }
  }
  if (bad_row < data.num_rows) throw BadValue(data.position(bad_row), bad_column);
  if (!data.weights) return 1;

  cells.weights = std::move(weights.values);
  if (!(weights.greatest > 0)) return 0;
  const double scale = std::ldexp(1.0, -std::ilogb(std::sqrt(weights.greatest)));
  Eigen::Map<Eigen::ArrayXd> values(cells.weights.data(), data.num_rows);
  if (scale != 1) values = values * scale * scale;
  cells.root_weight_scale = scale;
  const double least = weights.least * scale * scale;
  const double greatest = weights.greatest * scale * scale;
  cells.weight_ratio =
      greatest / (least > 0 ? least : (values > 0).select(values, greatest).minCoeff());
  return least;
}

void mark_repeated(const Data& data, const Column& repeats, const Execution& execution,
                   Cells& cells) {
  const Numbers numbers = read_numbers(data, repeats, execution);
  if (!(numbers.greatest > 1)) return;
  cells.repeated = Buffer<std::uint8_t>(cells.count);
  for (Index i = 0; i < cells.count; ++i) cells.repeated[i] = numbers.values[i] > 1 ? 1 : 0;
}

// Calls visit(buffer) on each array by cell, apart from the codes.
template <class Visit>
void for_each_value_array(Cells& cells, const Visit& visit) {
  if (cells.weights.data() != nullptr) visit(cells.weights);
  if (cells.repeated.data() != nullptr) visit(cells.repeated);
  for (CellSet& set : cells.sets) {
    for (Buffer<double>& slope : set.slopes) visit(slope);
  }
}

// Returns the positions of the rows that are kept.
Buffer<Index> drop_weightless(const Data& data, Cells& cells) {
  Buffer<Index> kept(data.num_rows);
  cells.count = 0;
  for (Index i = 0; i < data.num_rows; ++i) {
    kept[cells.count] = i;
    cells.count += cells.weights[i] > 0 ? 1 : 0;
  }
  for_each_value_array(cells, [&](auto& values) {
    for (Index i = 0; i < cells.count; ++i) values[i] = values[kept[i]];
  });
  for (Index i = 0; i < cells.count; ++i) kept[i] = data.position(kept[i]);
  return kept;
}

// Keeps one row of each group, and returns their positions.
Buffer<Index> merge_rows(const std::vector<LikeRows>& groups, const Index* selection,
                         Cells& cells) {
  cells.count = size_of(groups);
  for_each_value_array(cells, [&](auto& values) {
    for (Index i = 0; i < cells.count; ++i) values[i] = values[groups[i].first];
  });
  Buffer<Index> kept(cells.count);
  Buffer<double> weights(cells.count);
  Buffer<std::uint8_t> repeated(cells.count);
  for (Index i = 0; i < cells.count; ++i) {
    const auto& [first, count, weight] = groups[i];
    kept[i] = selection != nullptr ? selection[first] : first;
    weights[i] = cells.weights.data() != nullptr ? rounded(weight) : count;
    repeated[i] = count > 1 || (cells.repeated.data() != nullptr && cells.repeated[i]) ? 1 : 0;
  }
  cells.weights = std::move(weights);
  cells.repeated = std::move(repeated);
  return kept;
}

// The cells of each level of one set, in one part of the rows.
struct PartCounts {
  CellCounts counts;
  bool sorted = true;
};

PartCounts copy_codes(const EffectSet& set, const Index* selection, Index first, Index end,
                      std::int32_t* copy, Checkpoint& checkpoint) {
  PartCounts part{CellCounts(set.num_levels)};
  std::uint32_t* const counts = part.counts.data();
  const auto limit = static_cast<std::uint32_t>(set.num_levels);
  for_each_stretch(first, end, checkpoint, [&](Index from, Index to) {
    if (selection == nullptr) {
      std::copy(set.codes + from, set.codes + to, copy + from);
    } else {
      for (Index i = from; i < to; ++i) copy[i] = set.codes[selection[i]];
    }
    if (part.sorted) {
      int descents = 0;
      for (Index i = std::max(from, first + 1); i < to; ++i) descents |= copy[i] < copy[i - 1];
      part.sorted = descents == 0;
    }
    for (Index i = from; i < to; ++i) {
      const auto code = static_cast<std::uint32_t>(copy[i]);
      if (code >= limit) throw std::invalid_argument("a code lies outside its set of effects");
      ++counts[code];
    }
  });
  return part;
}

// Fills in the codes and counts of each set. Returns the counts by set and part.
std::vector<std::vector<PartCounts>> read_codes(const Data& data, const Index* selection,
                                                const Execution& execution, Cells& cells) {
  std::vector<std::vector<PartCounts>> counted;
  std::vector<std::pair<Index, Index>> tasks;
  for (CellSet& set : cells.sets) {
    set.codes = Buffer<std::int32_t>(cells.count);
    const Index parts = Parts(cells.count, set.num_levels).count;
    for (Index part = 0; part < parts; ++part) tasks.emplace_back(size_of(counted), part);
    counted.emplace_back(parts);
  }
  for_each_task(size_of(tasks), 4 * cells.count * size_of(cells.sets), execution,
                [&](Index task, Checkpoint& checkpoint) {
                  const auto [s, part] = tasks[task];
                  const Parts parts(cells.count, cells.sets[s].num_levels);
                  counted[s][part] =
                      copy_codes(data.effect_sets[s], selection, parts.start(part),
                                 parts.start(part + 1), cells.sets[s].codes.data(), checkpoint);
                });
  for (Index s = 0; s < size_of(cells.sets); ++s) {
    CellSet& set = cells.sets[s];
    set.counts.assign(set.num_levels, 0);
    for (const PartCounts& part : counted[s]) {
      std::ranges::transform(set.counts, part.counts, set.counts.begin(), std::plus());
    }
    set.num_occupied = set.num_levels - std::ranges::count(set.counts, 0U);
  }
  return counted;
}

// A stable counting sort by the largest set. Its codes make room for the place of each cell.
void sort_cells(std::vector<PartCounts>& counted, const Execution& execution, Cells& cells) {
  const CellSet& largest = cells.sets[cells.largest];
  const Parts parts(cells.count, largest.num_levels);
  bool sorted = counted[0].sorted;
  for (Index part = 1; part < parts.count; ++part) {
    const Index seam = parts.start(part);
    sorted = sorted && counted[part].sorted && largest.codes[seam - 1] <= largest.codes[seam];
  }
  if (sorted) return;

  for (Index level = 0; level < largest.num_levels; ++level) {
    std::uint32_t next = cells.starts[level];
    for (PartCounts& part : counted) next += std::exchange(part.counts[level], next);
  }
  auto* const places = reinterpret_cast<std::uint32_t*>(largest.codes.data());
  for_each_task(parts.count, 4 * cells.count, execution, [&](Index part, Checkpoint& checkpoint) {
    std::uint32_t* const next = counted[part].counts.data();
    for_each_stretch(parts.start(part), parts.start(part + 1), checkpoint, [&](Index i, Index end) {
      for (; i < end; ++i) places[i] = next[places[i]]++;
    });
  });

  // Each array has one writer, since threads that shared it would contend for its cache lines.
  std::vector<std::function<void(Checkpoint&)>> moves;
  const auto add_move = [&]<class Value>(Buffer<Value>& values) {
    moves.emplace_back([&](Checkpoint& checkpoint) {
      Buffer<Value> moved(cells.count);
      for_each_stretch(0, cells.count, checkpoint, [&](Index i, Index end) {
        for (; i < end; ++i) moved[places[i]] = values[i];
      });
      values = std::move(moved);
    });
  };
  for_each_value_array(cells, add_move);
  for (CellSet& set : cells.sets) {
    if (&set != &largest) add_move(set.codes);
  }
  for_each_task(size_of(moves), 4 * cells.count * size_of(moves), execution,
                [&](Index task, Checkpoint& checkpoint) { moves[task](checkpoint); });
  for (std::int32_t level = 0; level < largest.num_levels; ++level) {
    std::fill_n(largest.codes.data() + cells.starts[level], largest.counts[level], level);
  }
}

void put_heaviest_first(const Execution& execution, Cells& cells) {
  const Parts parts(size_of(cells.starts) - 1, 0);
  for_each_task(parts.count, 4 * cells.count, execution, [&](Index part, Checkpoint& checkpoint) {
    for_each_stretch(parts.start(part), parts.start(part + 1), checkpoint, [&](Index l, Index end) {
      for (const double* const weights = cells.weights.data(); l < end; ++l) {
        const Index first = cells.starts[l];
        const Index heaviest =
            std::max_element(weights + first, weights + cells.starts[l + 1]) - weights;
        if (heaviest == first) continue;
        const auto exchange = [&](auto& values) { std::swap(values[first], values[heaviest]); };
        for_each_value_array(cells, exchange);
        for (CellSet& set : cells.sets) exchange(set.codes);
      }
    });
  });
}

void validate_sets(const Data& data) {
  require(!data.effect_sets.empty(), "a graph needs a set of effects");
  constexpr Index kMostCells = std::numeric_limits<std::uint32_t>::max();
  require(data.num_rows >= 0 && data.num_rows < kMostCells,
          "absorbed effects take fewer than 2^32 rows in memory, or cells in a stream");
  constexpr Index kMostNodes = std::numeric_limits<std::int32_t>::max();
  Index nodes = 0;
  for (const EffectSet& set : data.effect_sets) {
    require(set.num_levels >= 0 && (set.codes != nullptr || data.num_rows == 0),
            "a set of effects lacks its codes or its levels");
    nodes += std::min(set.num_levels, kMostNodes) * set.width();
    require(nodes < kMostNodes, "the effects have 2^31 levels and slopes, or more");
  }
}

}  // namespace

Cells read_cells(const Data& data, const Column* repeats, const Execution& execution) {
  validate_sets(data);
  Cells cells;
  cells.count = data.num_rows;
  const double least_weight = read_values(data, execution, cells);
  if (repeats != nullptr) mark_repeated(data, *repeats, execution, cells);
  Buffer<Index> kept;
  const auto selection = [&] { return kept.data() != nullptr ? kept.data() : data.selection; };
  if (!(least_weight > 0)) kept = drop_weightless(data, cells);
  if (cells.sets.size() > 1) {
    const std::vector<LikeRows> groups = group_like_rows(data, selection(), cells, execution);
    if (!groups.empty()) kept = merge_rows(groups, selection(), cells);
  }
  auto counted = read_codes(data, selection(), execution, cells);

  const auto size = [](const CellSet& set) { return set.num_occupied * set.width(); };
  cells.largest = std::ranges::max_element(cells.sets, {}, size) - cells.sets.begin();
  const CellSet& largest = cells.sets[cells.largest];
  cells.remaining_offsets = {0};
  for (const CellSet& set : cells.sets) {
    cells.remaining_offsets.push_back(cells.num_remaining() +
                                      (&set == &largest ? 0 : set.num_nodes()));
  }
  if (cells.sets.size() == 1) return cells;

  cells.starts.resize(largest.num_levels + 1);
  std::partial_sum(largest.counts.begin(), largest.counts.end(), cells.starts.begin() + 1);
  sort_cells(counted[cells.largest], execution, cells);
  if (cells.weights.data() != nullptr) put_heaviest_first(execution, cells);
  return cells;
}

Indices remaining_sets(const Cells& cells) {
  Indices sets(cells.sets.size());
  std::iota(sets.begin(), sets.end(), 0);
  std::erase(sets, cells.largest);
  return sets;
}

std::vector<SchurTerm> terms_of(const Cells& cells, const Indices& sets, Index columns) {
  std::vector<SchurTerm> terms;
  for (const Index s : sets) {
    const CellSet& set = cells.sets[s];
    for (Index k = 0; k < set.width(); ++k) {
      terms.push_back({set.codes.data(), k > 0 ? set.slopes[k - 1].data() : nullptr,
                       (cells.remaining_offsets[s] + k) * columns, set.width() * columns});
    }
  }
  return terms;
}

}  // namespace perpend::internal
