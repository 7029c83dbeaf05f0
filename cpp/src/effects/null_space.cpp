#include "effects/null_space.h"

#include <algorithm>
#include <cmath>

#include "effects/node_table.h"

namespace perpend::internal {
namespace {

// Families overlap, so they are swept in turn until a sweep removes no more than rounding.
constexpr int kMostSweeps = 200;
constexpr double kNegligibleShare = 0x1p-40;

void add_level_vectors(const CellSet& set, const LevelBlocks& blocks, Random& random,
                       double* nodes) {
  if (set.num_occupied == set.num_levels && blocks.num_dependent == 0) return;
  const Index width = set.width();
  for (Index node = 0; node < set.num_nodes(); ++node) {
    const Index level = node / width;
    if (set.counts[level] == 0) {
      nodes[node] = random.next();
    } else if (width > 1) {
      Eigen::Map<Vector>(nodes + (level * width), width) +=
          random.next() * Eigen::Map<const Vector>(&blocks.null_directions[node * width], width);
    }
  }
}

}  // namespace

NullSpace::NullSpace(const Cells& cells, const std::vector<LevelBlocks>& blocks,
                     const std::vector<SetPair>& pairs)
    : weights_(cells.num_remaining()), inverse_roots_(cells.num_remaining()) {
  // The pairs of the largest set cover one remaining set each, so they form one family.
  Family through_largest;
  Index num_through_largest = 0;
  for (const SetPair& pair : pairs) {
    const bool direct = pair.sides[0].set != cells.largest && pair.sides[1].set != cells.largest;
    if (!direct) {
      add_entries(cells, blocks, pair, num_through_largest, through_largest);
      num_through_largest += pair.num_components;
    } else if (pair.num_components > 1) {
      // A connected pair's vector would be a sum of those that pass through the largest set.
      Family own;
      add_entries(cells, blocks, pair, 0, own);
      add(std::move(own), pair.num_components);
    }
  }
  add(std::move(through_largest), num_through_largest);
}

void NullSpace::add_entries(const Cells& cells, const std::vector<LevelBlocks>& blocks,
                            const SetPair& pair, Index first_vector, Family& family) {
  for (const auto& [s, labels] : pair.sides) {
    const Index width = blocks[s].width;
    for (Index level = 0; s != cells.largest && level < size_of(labels); ++level) {
      if (labels[level] < 0) continue;
      const Index node = cells.remaining_offsets[s] + (level * width);
      weights_[node] = blocks[s].weights[level];
      inverse_roots_[node] = blocks[s].whitening[level * width * width];
      family.entries.push_back({static_cast<std::int32_t>(node),
                                static_cast<std::int32_t>(first_vector + labels[level]),
                                s == pair.sides[0].set ? 1.0 : -1.0, 0});
    }
  }
}

void NullSpace::add(Family family, Index num_vectors) {
  std::vector<double> squares(num_vectors);
  for (const auto& entry : family.entries) {
    squares[entry.vector] += weights_[entry.node] * entry.value * entry.value;
  }
  for (auto& entry : family.entries) {
    entry.share = weights_[entry.node] * entry.value / squares[entry.vector];
  }
  for (const double square : squares) family.inverse_norms.push_back(1 / std::sqrt(square));
  families_.push_back(std::move(family));
}

// Returns the greatest size of what was removed, in units of each column's scale.
double NullSpace::sweep(const Family& family, NodeTable& sums, Index column, const double* scales) {
  std::vector<Quad> products(family.inverse_norms.size(), Quad::Zero());
  // Runs of one vector are summed in a register.
  for (auto entry = family.entries.begin(); entry != family.entries.end();) {
    const Index vector = entry->vector;
    Quad total = Quad::Zero();
    for (; entry != family.entries.end() && entry->vector == vector; ++entry) {
      total += entry->value * quad(&sums(entry->node, column));
    }
    products[vector] += total;
  }
  for (const auto& entry : family.entries) {
    quad(&sums(entry.node, column)) -= entry.share * products[entry.vector];
  }
  Quad removed = Quad::Zero();
  for (Index k = 0; k < size_of(products); ++k) {
    removed += (products[k] * family.inverse_norms[k]).square();
  }
  return (removed > 0).select(removed.sqrt() / quad(scales), 0).maxCoeff();
}

void NullSpace::remove_from(NodeTable& sums) const {
  for (Index j = 0; j < sums.cols(); j += kNodeTableMultiple) {
    Quad norms = Quad::Zero();
    for (Index i = 0; i < sums.rows(); ++i) {
      norms += (quad(&sums(i, j)) * inverse_roots_[i]).square();
    }
    norms = norms.sqrt();
    for (int count = 0; count < kMostSweeps; ++count) {
      double removed = 0;
      for (const Family& family : families_) removed += sweep(family, sums, j, norms.data());
      if (!(removed > kNegligibleShare)) break;
    }
  }
}

Matrix random_null_vectors(const Cells& cells, const std::vector<LevelBlocks>& blocks,
                           const std::vector<SetPair>& pairs, const Indices& offsets) {
  if (pairs.empty() && cells.sets[0].num_occupied == cells.sets[0].num_levels &&
      blocks[0].num_dependent == 0) {
    return Matrix::Zero(offsets.back(), 0);
  }
  Random random;
  Matrix vectors = Matrix::Zero(offsets.back(), 2);
  for (auto vector : vectors.colwise()) {
    for (Index s = 0; s < size_of(blocks); ++s) {
      add_level_vectors(cells.sets[s], blocks[s], random, vector.data() + offsets[s]);
    }
    for (const SetPair& pair : pairs) {
      Vector values(pair.num_components);
      for (double& value : values) value = random.next();
      for (const auto& [s, labels] : pair.sides) {
        double* const nodes = vector.data() + offsets[s];
        const Index width = blocks[s].width;
        for (Index level = 0; level < size_of(labels); ++level) {
          if (labels[level] >= 0) nodes[level * width] += values[labels[level]];
        }
        values = -values;
      }
    }
  }
  return vectors;
}

}  // namespace perpend::internal
