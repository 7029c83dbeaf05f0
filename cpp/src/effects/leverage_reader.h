// Rows in the terms of effect_leverage.h, for building an EffectLeverage and for using one.
#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "kernels/kernels.h"
#include "perpend/effect_leverage.h"

namespace perpend::internal {

inline void require_fitted_sets(const EffectLeverage& leverage, const Data& rows) {
  require(!leverage.widths.empty() &&
              std::ranges::equal(rows.effect_sets, leverage.widths, {}, &EffectSet::width),
          "the rows do not have the sets of effects that were fitted");
  for (const EffectSet& set : rows.effect_sets) {
    require(set.codes != nullptr || rows.num_rows == 0, "a set of effects lacks its codes");
  }
}

inline double inverse_entry(const EffectLeverage& leverage, Index i, Index j) {
  return i == j ? leverage.inverse_diagonal[i] : leverage.inverse(std::min(i, j), std::max(i, j));
}

// An entry of CG. Those that fitted rows need are stored.
inline double coupling_product(const EffectLeverage& leverage, Index row, Index column) {
  const auto begin = leverage.columns.begin();
  const Index end = leverage.starts[row + 1];
  const Index place = std::lower_bound(begin + leverage.starts[row], begin + end, column) - begin;
  if (place < end && leverage.columns[place] == column) return leverage.coupling_products[place];
  double product = 0;
  for (Index k = leverage.starts[row]; k < end; ++k) {
    product += leverage.coupling[k] * inverse_entry(leverage, leverage.columns[k], column);
  }
  return product;
}

// Reads rows one at a time, as their u and d2. Everything here is in the scaled weights.
class LeverageReader {
 public:
  struct Entry {
    Index column;
    double value;
  };

  LeverageReader(const EffectLeverage& leverage, const Data& rows)
      : leverage_(leverage), rows_(rows), u_(leverage.widths[leverage.largest]) {
    const auto add = [&](const Column& column) {
      packing_.push_back({column, 1, 0, size_of(packing_) * kMaxBlockRows, 1, 0});
    };
    for (const EffectSet& set : rows.effect_sets) std::ranges::for_each(set.slopes, add);
    add(rows.weights.value_or(Column{}));
    block_.resize(kMaxBlockRows, size_of(packing_));
  }

  // Rows must come in ascending order, and before `end`. Returns false if the row has no variance.
  bool read(Index row, Index end) {
    if (row >= block_end_) {
      block_first_ = row;
      block_end_ = std::min(row + kMaxBlockRows, end);
      Lookahead nothing;
      kernels().pack({packing_.data(), block_.cols(), rows_.selection, row, block_end_ - row,
                      nullptr, nullptr, block_.data()},
                     nothing);
    }
    block_row_ = row - block_first_;
    entries_.clear();
    const double* squares = leverage_.whitening.data();
    Index first_slope = 0;
    Index first_remaining = 0;
    for (Index s = 0; s < size_of(leverage_.widths); ++s) {
      const Index width = leverage_.widths[s];
      const Index num_nodes = leverage_.offsets[s + 1] - leverage_.offsets[s];
      const Index node = rows_.effect_sets[s].codes[rows_.position(row)] * width;
      if (node < 0 || node >= num_nodes) return false;
      const double* const centres = leverage_.centres.data() + leverage_.offsets[s] + node;
      if (std::isnan(centres[0])) return false;
      for (Index k = 0; k < width; ++k) {
        const double value = whitened(squares + ((node + k) * width), k, centres, first_slope);
        if (s == leverage_.largest) {
          u_[k] = value;
          first_node_ = node;
        } else if (const Index column = leverage_.positions[first_remaining + node + k];
                   column >= 0) {
          entries_.push_back({column, value});
        }
      }
      first_remaining += s == leverage_.largest ? 0 : num_nodes;
      squares += num_nodes * width;
      first_slope += width - 1;
    }
    return true;
  }

  [[nodiscard]] Index first_node() const { return first_node_; }
  [[nodiscard]] const Vector& u() const { return u_; }
  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }

  [[nodiscard]] double root_weight() const {
    return std::sqrt(block_(block_row_, block_.cols() - 1)) * leverage_.root_weight_scale;
  }

  // Where the expanded form of z'Gz cancels, the squared norm of Tz loses half as many digits.
  double variance() {
    const Index width = u_.size();
    const double own = u_.squaredNorm();
    double sum = own;
    double bound = 0;  // Its square bounds the sum of the sizes of the terms of z'Gz.
    for (const auto& [column, value] : entries_) {
      double product = 0;
      for (const Entry& other : entries_)
        product += other.value * inverse_entry(leverage_, other.column, column);
      for (Index k = 0; k < width; ++k)
        product -= 2 * u_[k] * coupling_product(leverage_, first_node_ + k, column);
      sum += value * product;
      bound += std::abs(value) * std::sqrt(leverage_.inverse_diagonal[column]);
    }
    for (Index k = 0; k < width; ++k) {
      sum += u_[k] * u_.dot(leverage_.level_products.segment((first_node_ + k) * width, width));
      bound += std::abs(u_[k]) * leverage_.coupling_bounds[first_node_ + k];
    }
    return bound * bound <= kMaxCancellation * sum ? sum : own + image().squaredNorm();
  }

  // Tz, which reads whole columns of T.
  const Vector& image() {
    if (std::exchange(projected_node_, first_node_) != first_node_) {
      projected_.setZero(leverage_.inverse.rows(), u_.size());
      for (Index j = 0; j < u_.size(); ++j) {
        for (Index k = leverage_.starts[first_node_ + j]; k < leverage_.starts[first_node_ + j + 1];
             ++k) {
          add_column({leverage_.columns[k], leverage_.coupling[k]}, projected_.col(j));
        }
      }
    }
    image_.noalias() = -projected_ * u_;
    for (const Entry& entry : entries_) add_column(entry, image_);
    return image_;
  }

 private:
  // Up to this loss the expanded form keeps ten digits. A chain of 5,000 levels loses less.
  static constexpr double kMaxCancellation = 0x1p16;

  // The row's entry in column k of DF.
  [[nodiscard]] double whitened(const double* direction, Index k, const double* centres,
                                Index first_slope) const {
    double value = direction[0];
    for (Index j = 1; j <= k; ++j)
      value += direction[j] * (block_(block_row_, first_slope + j - 1) - centres[j]);
    return value;
  }

  void add_column(Entry entry, Eigen::Ref<Vector> sums) const {
    const Index count = sums.size() - entry.column;
    sums.tail(count) += entry.value * leverage_.inverse.col(entry.column).tail(count);
  }

  const EffectLeverage& leverage_;
  const Data& rows_;
  std::vector<PackColumn> packing_;  // The slopes, and then the weights.
  Matrix block_;
  Index block_first_ = 0;
  Index block_end_ = 0;
  Index block_row_ = 0;

  Index first_node_ = 0;  // That of the row's level, within the largest set.
  Vector u_;
  std::vector<Entry> entries_;  // d2.
  Matrix projected_;            // TC' for the level that starts at projected_node_.
  Index projected_node_ = -1;
  Vector image_;
};

}  // namespace perpend::internal
