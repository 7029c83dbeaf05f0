// Small designs of absorbed effects, together with their matrices of dummies.
#pragma once

#include <Eigen/QR>
#include <cmath>
#include <functional>
#include <random>

#include "effects/elimination.h"
#include "effects/levels.h"
#include "fixtures.h"

namespace perpend::testing {

// The numbering of the remaining nodes in tests assumes that the first set is the largest.
class EffectDesign {
 public:
  // NOLINTNEXTLINE(bugprone-random-generator-seed): tests must repeat.
  explicit EffectDesign(Index num_rows) : weights(Vector::Ones(num_rows)) {}

  void add_set(const std::function<Index(Index)>& code_of_row, const Matrix& set_slopes = {}) {
    std::vector<std::int32_t>& set = codes.emplace_back();
    for (Index row = 0; row < weights.size(); ++row) {
      set.push_back(static_cast<std::int32_t>(code_of_row(row)));
    }
    slopes.push_back(set_slopes);
    widths.push_back(1 + set_slopes.cols());
    offsets.push_back(offsets.back() + ((std::ranges::max(set) + 1) * widths.back()));
  }

  void add_random_set(Index num_levels, const Matrix& set_slopes = {}) {
    add_set([&](Index row) { return row < num_levels ? row : draw(num_levels); }, set_slopes);
  }

  Index draw(Index count) { return static_cast<Index>(random_() % count); }

  void spread_weights(double orders_of_magnitude) {
    for (double& weight : weights) {
      weight = std::pow(10, orders_of_magnitude * static_cast<double>(draw(1001) - 500) / 1000);
    }
  }

  [[nodiscard]] Data data() const {
    Data cells{.num_rows = weights.size(), .weights = column_of(weights, 0)};
    for (Index set = 0; set < size_of(codes); ++set) {
      EffectSet& added = cells.effect_sets.emplace_back(
          codes[set].data(), (offsets[set + 1] - offsets[set]) / widths[set]);
      for (Index j = 1; j < widths[set]; ++j) added.slopes.push_back(column_of(slopes[set], j - 1));
    }
    return cells;
  }

  // The slopes are not centred.
  [[nodiscard]] Matrix dummies() const {
    Matrix matrix = Matrix::Zero(weights.size(), offsets.back());
    for (Index set = 0; set < size_of(codes); ++set) {
      for (Index row = 0; row < weights.size(); ++row) {
        const Index node = offsets[set] + (codes[set][row] * widths[set]);
        matrix(row, node) = 1;
        for (Index j = 1; j < widths[set]; ++j) matrix(row, node + j) = slopes[set](row, j - 1);
      }
    }
    return matrix;
  }

  [[nodiscard]] internal::Elimination elimination() const {
    internal::Cells cells = internal::read_cells(data(), nullptr, {});
    const std::vector<internal::LevelBlocks> blocks = internal::whiten_levels(cells, {});
    return internal::eliminate(cells, blocks[cells.largest], {});
  }

  Vector weights;
  std::vector<std::vector<std::int32_t>> codes;
  std::vector<Matrix> slopes;
  Indices widths;
  Indices offsets{0};

 private:
  std::mt19937 random_;
};

// Level k of the first set joins the levels k and k + 1 of the second, and an extra level keeps the
// first set the larger.
inline EffectDesign chain_design(Index num_links) {
  EffectDesign design((2 * num_links) + 2);
  design.add_set([&](Index row) { return row < 2 * num_links ? row / 2 : row - num_links; });
  design.add_set([&](Index row) { return std::min((row + 1) / 2, num_links); });
  return design;
}

// Two dense clumps of two sets, which only the first row joins.
inline EffectDesign clumps_design(Index num_rows, Index num_first, Index num_second) {
  EffectDesign design(num_rows);
  design.add_set([&](Index row) { return (2 * (row / 2 % (num_first / 2))) + (row % 2); });
  design.add_set(
      [&](Index row) { return row == 0 ? 1 : (2 * design.draw(num_second / 2)) + (row % 2); });
  return design;
}

// S times a table, from its definition.
inline NodeTable times_schur(const internal::Elimination& elimination, const NodeTable& table) {
  const auto& [rest, coupling] = std::tie(elimination.rest, elimination.coupling);
  NodeTable product = NodeTable::Zero(table.rows(), table.cols());
  for (Index j = 0; j < table.cols(); ++j) {
    const double* const in = table.data() + j;
    double* const out = product.data() + j;
    const Index stride = table.cols();
    for (Index row = 0; row < table.rows(); ++row) {
      for (Index k = rest.starts[row]; k < rest.starts[row + 1]; ++k) {
        out[row * stride] += rest.values[k] * in[rest.columns[k] * stride];
      }
    }
    for (Index row = 0; row + 1 < size_of(coupling.starts); ++row) {
      double sum = 0;
      for (Index k = coupling.starts[row]; k < coupling.starts[row + 1]; ++k) {
        sum += coupling.values[k] * in[coupling.columns[k] * stride];
      }
      for (Index k = coupling.starts[row]; k < coupling.starts[row + 1]; ++k) {
        out[coupling.columns[k] * stride] -= coupling.values[k] * sum;
      }
    }
  }
  return product;
}

}  // namespace perpend::testing
