#include "effects/components.h"

#include <algorithm>
#include <map>
#include <set>

#include "effects/forest.h"

namespace perpend::internal {
namespace {

// Numbers the trees of a forest in the order in which they are asked for.
class TreeNumbers {
 public:
  TreeNumbers(Forest& forest, Index size) : forest_(forest), numbers_(size, -1) {}

  std::int32_t of(Index member) {
    std::int32_t& number = numbers_[forest_.root(member)];
    if (number < 0) number = count_++;
    return number;
  }

  Labels of_levels(const CellSet& set, Index offset) {
    Labels labels(set.num_levels);
    for (Index l = 0; l < set.num_levels; ++l) labels[l] = set.counts[l] > 0 ? of(offset + l) : -1;
    return labels;
  }

  [[nodiscard]] Index count() const { return count_; }

 private:
  Forest& forest_;
  Labels numbers_;
  std::int32_t count_ = 0;
};

// The cells are sorted by the largest set, so its levels need no place in the forest.
void connect_through_largest(const Cells& cells, SetPair& pair, Checkpoint& checkpoint) {
  const Index at = pair.sides[0].set == cells.largest ? 0 : 1;
  const CellSet& largest = cells.sets[cells.largest];
  const CellSet& other = cells.sets[pair.sides[1 - at].set];
  Forest forest(other.num_levels);
  for_each_stretch(1, cells.count, checkpoint, [&](Index cell, Index end) {
    if (forest.num_unions() + 1 == other.num_occupied) return;
    for (; cell < end; ++cell) {
      const Index step = largest.codes[cell] == largest.codes[cell - 1] ? 1 : 0;
      forest.unite(other.codes[cell - step], other.codes[cell]);
    }
  });
  TreeNumbers numbers(forest, other.num_levels);
  const Labels& known = pair.sides[1 - at].labels = numbers.of_levels(other, 0);
  Labels& labels = pair.sides[at].labels;
  labels.assign(largest.num_levels, -1);
  for (Index level = 0; level < largest.num_levels; ++level) {
    if (largest.counts[level] == 0) continue;
    labels[level] = numbers.count() == 1 ? 0 : known[other.codes[cells.starts[level]]];
  }
  pair.num_components = numbers.count();
}

void connect_directly(const Cells& cells, SetPair& pair, Checkpoint& checkpoint) {
  const CellSet& first = cells.sets[pair.sides[0].set];
  const CellSet& second = cells.sets[pair.sides[1].set];
  const Index offset = first.num_levels;
  Forest forest(offset + second.num_levels);
  for_each_stretch(0, cells.count, checkpoint, [&](Index cell, Index end) {
    if (forest.num_unions() + 1 == first.num_occupied + second.num_occupied) return;
    for (; cell < end; ++cell) forest.unite(first.codes[cell], offset + second.codes[cell]);
  });
  TreeNumbers numbers(forest, offset + second.num_levels);
  pair.sides[0].labels = numbers.of_levels(first, 0);
  pair.sides[1].labels = numbers.of_levels(second, offset);
  pair.num_components = numbers.count();
}

// The null vectors of some pairs, as the columns of a matrix with a row for each level.
class PairVectors {
 public:
  struct Side {
    const Labels* labels;
    Index offset;  // The column of the pair's first connected part.
    int sign;
  };

  PairVectors(const std::vector<SetPair>& pairs, Index num_sets) : sides(num_sets) {
    std::vector<const SetPair*> chosen;
    for (const SetPair& pair : pairs) {
      if (pair.sides[1].set < num_sets) chosen.push_back(&pair);
    }
    // Pairs with many parts have short columns, which cause little fill as the first pivots.
    std::ranges::sort(chosen, {},
                      [](const SetPair* pair) { return std::pair{-pair->num_components, pair}; });
    for (const SetPair* pair : chosen) {
      sides[pair->sides[0].set].push_back({&pair->sides[0].labels, count, 1});
      sides[pair->sides[1].set].push_back({&pair->sides[1].labels, count, -1});
      count += pair->num_components;
    }
  }

  // Joins the columns that meet in a row.
  [[nodiscard]] Forest join() const {
    Forest forest(count);
    for (const std::vector<Side>& set : sides) {
      for (Index k = 1; k < size_of(set); ++k) {
        const Labels& left = *set[0].labels;
        const Labels& right = *set[k].labels;
        for (Index level = 0; level < size_of(left); ++level) {
          if (left[level] < 0) continue;
          forest.unite(set[0].offset + left[level], set[k].offset + right[level]);
        }
      }
    }
    return forest;
  }

  std::vector<std::vector<Side>> sides;  // By set.
  Index count = 0;
};

// Gaussian elimination modulo a prime, whose rank never exceeds that over the reals.
class Echelon {
 public:
  using Row = std::map<Index, std::int64_t>;

  explicit Echelon(Index columns) : pivots_(columns) {}

  void add(Row row) {
    while (!row.empty()) {
      const auto [column, lead] = *row.begin();
      auto& pivot = pivots_[column];
      if (pivot.empty()) {
        const std::int64_t scale = inverse(lead);
        for (const auto& [j, value] : row) pivot.emplace_back(j, value * scale % kPrime);
        ++rank;
        return;
      }
      for (const auto& [j, value] : pivot) {
        row[j] = (row[j] - (lead * value)) % kPrime;
        if (row[j] == 0) row.erase(j);
      }
      work += size_of(pivot);
    }
  }

  Index rank = 0;
  Index work = 0;

 private:
  static constexpr std::int64_t kPrime = 0x7fffffff;

  // By Fermat's little theorem.
  static std::int64_t inverse(std::int64_t value) {
    std::int64_t result = 1;
    for (std::int64_t power = kPrime - 2; power > 0; power /= 2) {
      if (power % 2 == 1) result = result * value % kPrime;
      value = value * value % kPrime;
    }
    return result;
  }

  std::vector<std::vector<std::pair<Index, std::int64_t>>> pivots_;
};

Index rank_by_elimination(const PairVectors& vectors, Checkpoint& checkpoint) {
  const Index most_work = 10'000'000 + (100 * vectors.count);
  Echelon echelon(vectors.count);
  for (const auto& sides : vectors.sides) {
    std::set<Labels> seen;
    Labels key(sides.size());
    for (Index level = 0; level < size_of(*sides[0].labels) && echelon.work < most_work; ++level) {
      for (Index k = 0; k < size_of(sides); ++k) key[k] = (*sides[k].labels)[level];
      if (key[0] < 0 || !seen.insert(key).second) continue;
      checkpoint.check();
      Echelon::Row row;
      for (Index k = 0; k < size_of(sides); ++k) row[sides[k].offset + key[k]] = sides[k].sign;
      echelon.add(std::move(row));
    }
  }
  return echelon.rank;
}

}  // namespace

std::vector<SetPair> connect_pairs(const Cells& cells, const Execution& execution) {
  std::vector<SetPair> pairs;
  for (Index second = 1; second < size_of(cells.sets); ++second) {
    for (Index first = 0; first < second; ++first) pairs.push_back({{{first, {}}, {second, {}}}});
  }
  for_each_task(size_of(pairs), 3 * cells.count * size_of(pairs), execution,
                [&](Index task, Checkpoint& checkpoint) {
                  SetPair& pair = pairs[task];
                  if (pair.sides[0].set == cells.largest || pair.sides[1].set == cells.largest) {
                    connect_through_largest(cells, pair, checkpoint);
                  } else {
                    connect_directly(cells, pair, checkpoint);
                  }
                });
  return pairs;
}

Labels connect_nodes(const Cells& cells, const std::vector<SetPair>& pairs) {
  const PairVectors vectors(pairs, size_of(cells.sets));
  Forest forest = vectors.join();
  TreeNumbers numbers(forest, vectors.count);
  Labels components(cells.num_remaining() + cells.sets[cells.largest].num_nodes(), -1);
  std::int32_t num_alone = 0;
  auto node = components.begin();
  for (Index s = 0; s < size_of(cells.sets); ++s) {
    const CellSet& set = cells.sets[s];
    const Index width = set.width();
    for (Index level = 0; level < set.num_levels; ++level, node += width) {
      if (set.counts[level] == 0) continue;
      const auto& sides = vectors.sides[s];
      *node = sides.empty() ? num_alone++ : numbers.of(sides[0].offset + (*sides[0].labels)[level]);
      if (width > 1) std::fill_n(node + 1, width - 1, *node);
    }
  }
  return components;
}

Index pairwise_nullity(const std::vector<SetPair>& pairs, Index num_sets, Checkpoint& checkpoint) {
  const PairVectors vectors(pairs, num_sets);
  if (num_sets <= 2) return vectors.count;
  // With three sets a row has two entries, so each connected part holds one dependence.
  if (num_sets == 3) return vectors.join().num_unions();
  return rank_by_elimination(vectors, checkpoint);
}

}  // namespace perpend::internal
