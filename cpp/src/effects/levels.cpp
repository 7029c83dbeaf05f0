#include "effects/levels.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "effects/node_table.h"
#include "two_float.h"

namespace perpend::internal {
namespace {

// The rank rule: a slope is dependent if this share of its norm, or less, is left unexplained.
constexpr double kRankTolerance = 0x1p-46;

// Sums in two floats. The parts lie apart, since a compiler would store neighbours as one vector,
// and the next term would then wait for the low part too.
class Totals {
 public:
  explicit Totals(Index count) : high_(Vector::Zero(count)), low_(high_) {}

  void add(Index i, double term) {
    const TwoFloat sum = exact_sum(high_[i], term);
    high_[i] = sum.high;
    low_[i] += sum.low;
  }

  [[nodiscard]] Vector rounded() const { return high_ + low_; }

 private:
  Vector high_;
  Vector low_;
};

// Orthogonalises the columns of all levels of a set at once, by Gram-Schmidt on the rows. The
// blocks of D'WD would square the tolerance.
class SlopeWhitener {
 public:
  SlopeWhitener(const Cells& cells, const CellSet& set, LevelBlocks& blocks,
                const Execution& execution)
      : cells_(cells), set_(set), blocks_(blocks), execution_(execution), width_(set.width()) {}

  void add_slope(Index k) {
    const Vector spreads = centre(k);
    // Two rounds leave a column orthogonal to rounding. The centre did the first slope's first.
    for (int round = k == 1 ? 1 : 0; round < 2; ++round) orthogonalise(k);
    const Vector left = squared_norms(k);
    std::vector<std::uint8_t> constant(set_.num_levels);
    for (Index level = 0; level < set_.num_levels; ++level) {
      if (set_.counts[level] == 0) continue;
      Eigen::Map<Vector> direction(column(level, k), width_);
      const double mean = blocks_.centres[(level * width_) + k] * direction[k];
      const double negligible = kRankTolerance * kRankTolerance *
                                (spreads[level] + (blocks_.weights[level] * mean * mean));
      if (left[level] > negligible) {
        direction /= std::sqrt(left[level]);
        continue;
      }
      constant[level] = spreads[level] <= negligible ? 1 : 0;
      if (constant[level]) direction.head(k).setZero();
      std::swap_ranges(direction.begin(), direction.end(),
                       &blocks_.null_directions[((level * width_) + k) * width_]);
      ++blocks_.num_dependent;
    }
    if (blocks_.num_dependent == 0) return;
    for_each_cell([&](Index cell, Index level) {
      if (constant[level]) set_.slopes[k - 1][cell] = 0;
    });
  }

 private:
  // Threads can share the largest set, whose cells are sorted by level.
  template <class Visit>
  void for_each_cell(const Visit& visit) {
    constexpr Index kSharedParts = 8;
    const bool sorted = &set_ == &cells_.sets[cells_.largest] && !cells_.starts.empty();
    const Index parts = sorted ? kSharedParts : 1;
    const auto start = [&](Index part) -> Index {
      const Index even = cells_.count * part / parts;
      return sorted ? *std::ranges::lower_bound(cells_.starts, even) : even;
    };
    for_each_task(parts, 4 * cells_.count, execution_, [&](Index part, Checkpoint& checkpoint) {
      for_each_stretch(start(part), start(part + 1), checkpoint, [&](Index cell, Index end) {
        for (; cell < end; ++cell) visit(cell, set_.codes[cell]);
      });
    });
  }

  double* column(Index level, Index k) {
    return &blocks_.whitening[((level * width_) + k) * width_];
  }

  // A cell's entry in column k of DF.
  double whitened(Index cell, Index level, Index k) {
    const double* const direction = column(level, k);
    double value = direction[0];
    if (k == 1) return value + (direction[1] * set_.slopes[0][cell]);  // Spares a loop's set-up.
    for (Index j = 1; j <= k; ++j) value += direction[j] * set_.slopes[j - 1][cell];
    return value;
  }

  // Also starts column k of F with a scale that keeps the squares of the slope in range. Returns
  // the rough squared norms of that column.
  Vector centre(Index k) {
    const Buffer<double>& values = set_.slopes[k - 1];
    // The mean is taken about one of the values, so that of equal values is exact.
    Vector origins = Vector::Zero(set_.num_levels);
    Vector sizes = origins;
    Vector sums = origins;
    for_each_cell([&](Index cell, Index level) {
      origins[level] = values[cell];
      sizes[level] = std::max(sizes[level], std::abs(values[cell]));
    });
    for_each_cell([&](Index cell, Index level) {
      sums[level] += cells_.weight(cell) * (values[cell] - origins[level]);
    });
    for (Index level = 0; level < set_.num_levels; ++level) {
      if (set_.counts[level] == 0) continue;
      origins[level] += sums[level] / blocks_.weights[level];
      blocks_.centres[(level * width_) + k] = origins[level];
      column(level, k)[k] = std::isnormal(sizes[level]) ? 1 / sizes[level] : 1;
    }
    sums.setZero();
    for_each_cell([&](Index cell, Index level) {
      values[cell] -= origins[level];
      const double scaled = column(level, k)[k] * values[cell];
      sums[level] += cells_.weight(cell) * scaled * scaled;
    });
    return sums;
  }

  Vector squared_norms(Index k) {
    Totals sums(set_.num_levels);
    for_each_cell([&](Index cell, Index level) {
      const double value = whitened(cell, level, k);
      sums.add(level, cells_.weight(cell) * value * value);
    });
    return sums.rounded();
  }

  void orthogonalise(Index k) {
    Totals sums(k * set_.num_levels);
    for_each_cell([&](Index cell, Index level) {
      const double value = cells_.weight(cell) * whitened(cell, level, k);
      for (Index j = 0; j < k; ++j) sums.add((level * k) + j, value * whitened(cell, level, j));
    });
    const Vector products = sums.rounded();
    for (Index level = 0; level < set_.num_levels; ++level) {
      for (Index j = 0; j < k; ++j) {
        for (Index i = 0; i <= j; ++i) {
          column(level, k)[i] -= products[(level * k) + j] * column(level, j)[i];
        }
      }
    }
  }

  const Cells& cells_;
  const CellSet& set_;
  LevelBlocks& blocks_;
  const Execution& execution_;
  Index width_;
};

LevelBlocks whiten_set(const Cells& cells, const CellSet& set, const Execution& execution) {
  LevelBlocks blocks;
  Checkpoint checkpoint(execution);
  const Index width = blocks.width = set.width();
  if (cells.weights.data() == nullptr) {
    blocks.weights.assign(set.counts.begin(), set.counts.end());
  } else {
    blocks.weights.resize(set.num_levels);
    for_each_stretch(0, cells.count, checkpoint, [&](Index cell, Index end) {
      for (; cell < end; ++cell) blocks.weights[set.codes[cell]] += cells.weights[cell];
    });
  }
  blocks.whitening.resize(set.num_nodes() * width);
  for (Index level = 0; level < set.num_levels; ++level) {
    const double weight = blocks.weights[level];
    blocks.whitening[level * width * width] = weight > 0 ? 1 / std::sqrt(weight) : 0;
  }
  if (width == 1) return blocks;
  blocks.centres.resize(set.num_nodes());
  blocks.null_directions.resize(blocks.whitening.size());
  SlopeWhitener whitener(cells, set, blocks, execution);
  for (Index k = 1; k < width; ++k) whitener.add_slope(k);
  return blocks;
}

// Whether slope k of `set`, with its centres added back, varies within no level of `other`.
bool follows(const Cells& cells, const CellSet& set, const LevelBlocks& blocks, Index k,
             const CellSet& other, Checkpoint& checkpoint) {
  std::vector<double> values(other.num_levels, kNaN);
  bool varies = false;
  for_each_stretch(0, cells.count, checkpoint, [&](Index cell, Index end) {
    for (; cell < end && !varies; ++cell) {
      const double centre = blocks.centres[(set.codes[cell] * blocks.width) + k];
      const double value = centre + set.slopes[k - 1][cell];
      const double earlier = std::exchange(values[other.codes[cell]], value);
      varies = std::abs(value - earlier) > kRankTolerance * (std::abs(value) + std::abs(centre));
    }
  });
  return !varies;
}

}  // namespace

bool has_shared_trend(const Cells& cells, const std::vector<LevelBlocks>& blocks,
                      Checkpoint& checkpoint) {
  for (Index s = 0; s < size_of(blocks); ++s) {
    const CellSet& set = cells.sets[s];
    for (Index k = 1; k < set.width(); ++k) {
      for (const CellSet& other : cells.sets) {
        if (&other != &set && follows(cells, set, blocks[s], k, other, checkpoint)) return true;
      }
    }
  }
  return false;
}

std::vector<LevelBlocks> whiten_levels(Cells& cells, const Execution& execution) {
  std::vector<LevelBlocks> blocks(cells.sets.size());
  // Slopes in the largest set have all the threads, and the other sets one each.
  const Index shared = cells.sets[cells.largest].width() > 1 ? cells.largest : -1;
  if (shared >= 0) blocks[shared] = whiten_set(cells, cells.sets[shared], execution);
  Index cycles = 0;
  for (const CellSet& set : cells.sets) {
    const Index per_cell = (cells.weights.data() != nullptr ? 4 : 0) + (30 * size_of(set.slopes));
    cycles += (per_cell * cells.count) + (4 * set.num_levels);
  }
  for_each_task(size_of(blocks), cycles, execution, [&](Index s, Checkpoint& checkpoint) {
    if (s != shared) blocks[s] = whiten_set(cells, cells.sets[s], {1, [&] { checkpoint.check(); }});
  });
  return blocks;
}

void solve_levels(const LevelBlocks& blocks, const double* sums, double* solution,
                  Vector& squares) {
  const Index width = blocks.width;
  const Index columns = squares.size();
  const Index num_nodes = size_of(blocks.weights) * width;
  // A stretch of levels stays in the cache while its columns are taken in turn.
  const Index stretch = 256 * width;
  for (Index start = 0; start < num_nodes; start += stretch) {
    const Index end = std::min(start + stretch, num_nodes);
    for (Index j = 0; j < columns; j += kNodeTableMultiple) {
      const auto from = [&](Index node) { return quad(sums + (node * columns) + j); };
      const auto to = [&](Index node) { return quad(solution + (node * columns) + j); };
      Quad total = Quad::Zero();
      for (Index node = start; width == 1 && node < end; ++node) {
        const Quad whitened = from(node) * blocks.whitening[node];
        total += whitened.square();
        to(node) = whitened * blocks.whitening[node];
      }
      for (Index first = start; width > 1 && first < end; first += width) {
        for (Index k = 0; k < width; ++k) {
          const double* const direction = &blocks.whitening[(first + k) * width];
          Quad whitened = Quad::Zero();
          for (Index i = 0; i <= k; ++i) whitened += from(first + i) * direction[i];
          total += whitened.square();
          to(first + k).setZero();
          for (Index i = 0; i <= k; ++i) to(first + i) += whitened * direction[i];
        }
      }
      quad(&squares[j]) += total;
    }
  }
}

}  // namespace perpend::internal
