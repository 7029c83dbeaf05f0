#include "clusters/effect_block.h"

#include <algorithm>
#include <numeric>

#include "effects/cells.h"
#include "effects/leverage_reader.h"

namespace perpend {
namespace internal {

EffectBlock::EffectBlock(const EffectLeverage& leverage, const EffectRows& effects)
    : leverage_(leverage),
      effects_(effects),
      num_eliminated_(size_of(leverage.starts) - 1),
      met_(num_eliminated_ + leverage.inverse.rows()),
      sums_(size_of(met_)) {}

void EffectBlock::meet(Index node) {
  require(node >= 0 && node < size_of(met_), "a node is out of range");
  if (met_[node]) return;
  met_[node] = true;
  if (node < num_eliminated_) {
    eliminated_.push_back(node);
  } else {
    columns_.push_back(node - num_eliminated_);
  }
}

void EffectBlock::load(std::span<const Index> rows) {
  for (const Index node : eliminated_) met_[node] = false;
  for (const Index column : columns_) met_[num_eliminated_ + column] = false;
  eliminated_.clear();
  columns_.clear();
  own_.nodes.resize(effects_.nodes.rows(), size_of(rows));
  own_.values.resize(effects_.nodes.rows(), size_of(rows));
  for (Index i = 0; i < size_of(rows); ++i) {
    for (Index k = 0; k < own_.nodes.rows(); ++k) {
      own_.nodes(k, i) = effects_.nodes(k, rows[i]);
      own_.values(k, i) = effects_.values(k, rows[i]);
    }
  }
  for (const Index node : own_.nodes.reshaped()) meet(node);
  for (const Index node : eliminated_) {
    for (Index k = leverage_.starts[node]; k < leverage_.starts[node + 1]; ++k) {
      meet(num_eliminated_ + leverage_.columns[k]);
    }
  }
  std::ranges::sort(columns_);
}

void EffectBlock::multiply_by_inverse() {
  auto rest = sums_.tail(leverage_.inverse.rows());
  packed_ = rest(columns_);
  product_.resize(packed_.size());
  for (Index j = 0; j < packed_.size(); ++j) {
    const double* const above = leverage_.inverse.col(columns_[j]).data();
    double product = leverage_.inverse_diagonal[columns_[j]] * packed_[j];
    for (Index i = 0; i < j; ++i) {
      product += above[columns_[i]] * packed_[i];
      product_[i] += above[columns_[i]] * packed_[j];
    }
    product_[j] = product;
  }
  rest(columns_) = product_;
}

void EffectBlock::subtract_product(const Eigen::Ref<const Vector>& x, Eigen::Ref<Vector> result) {
  double* const rest = sums_.data() + num_eliminated_;
  for (const Index node : eliminated_) sums_[node] = 0;
  for (const Index column : columns_) rest[column] = 0;
  const Index depth = own_.nodes.rows();
  for (Index i = 0; i < x.size(); ++i) {
    for (Index k = 0; k < depth; ++k) sums_[own_.nodes(k, i)] += own_.values(k, i) * x[i];
  }
  for (const Index node : eliminated_) {
    for (Index k = leverage_.starts[node]; k < leverage_.starts[node + 1]; ++k) {
      rest[leverage_.columns[k]] -= leverage_.coupling[k] * sums_[node];
    }
  }
  multiply_by_inverse();
  for (const Index node : eliminated_) {
    double coupled = 0;
    for (Index k = leverage_.starts[node]; k < leverage_.starts[node + 1]; ++k) {
      coupled += leverage_.coupling[k] * rest[leverage_.columns[k]];
    }
    sums_[node] -= coupled;
  }
  for (Index i = 0; i < x.size(); ++i) {
    double product = 0;
    for (Index k = 0; k < depth; ++k) product += own_.values(k, i) * sums_[own_.nodes(k, i)];
    result[i] -= product;
  }
}

}  // namespace internal

EffectRows effect_rows(const EffectLeverage& leverage, const Data& cells,
                       const Execution& execution) {
  using namespace internal;  // NOLINT(google-build-using-namespace)
  require_fitted_sets(leverage, cells);
  const Index depth = std::reduce(leverage.widths.begin(), leverage.widths.end());
  const Index num_eliminated = size_of(leverage.starts) - 1;
  EffectRows result;
  result.nodes.resize(depth, cells.num_rows);
  result.values.resize(depth, cells.num_rows);
  constexpr Index kTaskRows = 16384;
  const auto read = [&](Index task, Checkpoint& checkpoint) {
    checkpoint.check();
    LeverageReader reader(leverage, cells);
    const Index end = std::min((task + 1) * kTaskRows, cells.num_rows);
    for (Index row = task * kTaskRows; row < end; ++row) {
      Index k = 0;
      const auto add = [&](Index node, double value) {
        result.nodes(k, row) = static_cast<std::int32_t>(node);
        result.values(k++, row) = value;
      };
      Index first_node = 0;
      if (reader.read(row, end)) {
        const double root = reader.root_weight();
        first_node = reader.first_node();
        for (Index j = 0; j < reader.u().size(); ++j) add(first_node + j, root * reader.u()[j]);
        for (const auto& [column, value] : reader.entries()) {
          add(num_eliminated + column, root * value);
        }
      }
      while (k < depth) add(first_node, 0);
    }
  };
  for_each_task((cells.num_rows + kTaskRows - 1) / kTaskRows, 20 * depth * cells.num_rows,
                execution, read);
  return result;
}

}  // namespace perpend
