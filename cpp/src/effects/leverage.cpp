#include <algorithm>
#include <limits>
#include <numeric>
#include <random>
#include <string>

#include "effects/cells.h"
#include "effects/dense_rank.h"
#include "effects/levels.h"
#include "effects/leverage_reader.h"
#include "perpend/effect_leverage.h"
#include "solver/triangular.h"

namespace perpend {
namespace internal {
namespace {

// S squares the condition of the rows. Refining T against them leaves an error of about
// sqrt(kRoundoff * pivot error), and takes a product for each row and each entry of T.
constexpr double kMaxPivotError = 1e-5;
constexpr double kMaxError = 5e-11;
constexpr double kHarmlessError = 1e-12;
constexpr double kMaxRefinementProducts = 1e12;

constexpr const char* kInaccurate =
    "the leverage of the absorbed effects cannot be found to ten digits, because the weights are "
    "too uneven or the effects are nearly collinear";

void require_few_nodes(const Cells& cells) {
  Index count = 0;
  for (const CellSet& set : cells.sets) {
    if (&set != &cells.sets[cells.largest]) count += set.num_occupied * set.width();
  }
  if (count <= kMaxLeverageNodes) return;
  throw std::invalid_argument("leverage needs at most " + std::to_string(kMaxLeverageNodes) +
                              " absorbed effects outside the largest set, but there are " +
                              std::to_string(count));
}

// Replaces the slopes of a set by columns that are orthonormal within each level, and `blocks` by
// the map to them. S would square the collinearity of slopes such as a year and its square.
void whiten_slopes(const Cells& cells, const CellSet& set, LevelBlocks& blocks,
                   Checkpoint& checkpoint) {
  const Index width = set.width();
  for (Index level = 0; level < set.num_levels; ++level)
    blocks.whitening[level * width * width] = 1;
  for (Index k = width - 1; k > 0; --k) {
    for_each_stretch(0, cells.count, checkpoint, [&](Index cell, Index end) {
      for (; cell < end; ++cell) {
        const double* const direction = &blocks.whitening[((set.codes[cell] * width) + k) * width];
        double value = direction[0];
        for (Index j = 1; j <= k; ++j) value += direction[j] * set.slopes[j - 1][cell];
        set.slopes[k - 1][cell] = value;
      }
    });
  }
}

// Fills in the fields that each level's own rows decide. The slopes of `cells` are overwritten.
Elimination eliminate_whitened(Cells& cells, const Execution& execution, EffectLeverage& leverage) {
  std::vector<LevelBlocks> blocks = whiten_levels(cells, execution);
  Checkpoint checkpoint(execution);
  std::vector<double> centres;
  std::vector<double> whitening;
  leverage.offsets = {0};
  for (Index s = 0; s < size_of(blocks); ++s) {
    const CellSet& set = cells.sets[s];
    if (s != cells.largest) whiten_slopes(cells, set, blocks[s], checkpoint);
    whitening.insert(whitening.end(), blocks[s].whitening.begin(), blocks[s].whitening.end());
    blocks[s].centres.resize(set.num_nodes());
    for (Index node = 0; node < set.num_nodes(); ++node) {
      centres.push_back(set.counts[node / set.width()] > 0
                            ? blocks[s].centres[node]
                            : std::numeric_limits<double>::quiet_NaN());
    }
    leverage.offsets.push_back(size_of(centres));
    leverage.widths.push_back(set.width());
  }
  leverage.largest = cells.largest;
  leverage.root_weight_scale = cells.root_weight_scale;
  leverage.centres = Vector::Map(centres.data(), size_of(centres));
  leverage.whitening = Vector::Map(whitening.data(), size_of(whitening));
  if (cells.sets.size() == 1) {
    return {.remaining_offsets = {0, 0}, .coupling = {Indices(centres.size() + 1)}, .rest = {{0}}};
  }
  return eliminate(cells, blocks[cells.largest], execution);
}

// Writes G = T'T above the triangle T, a strip of columns at a time.
void add_inverse(const Execution& execution, EffectLeverage& leverage) {
  constexpr Index kStripColumns = 48;
  Matrix& inverse = leverage.inverse;
  const Index size = inverse.rows();
  leverage.inverse_diagonal.resize(size);
  const Index strips = (size + kStripColumns - 1) / kStripColumns;
  for_each_task(strips, size * size * size / 24, execution, [&](Index strip, Checkpoint& stop) {
    // Strips are counted from the end, so that the rows below each fill whole vectors.
    const Index end = size - (strip * kStripColumns);
    const Index first = std::max<Index>(end - kStripColumns, 0);
    const Index count = end - first;
    const Index depth = padded(size - first);
    Matrix factor = Matrix::Zero(depth, count);
    factor.topRows(size - first) =
        inverse.block(first, first, size - first, count).triangularView<Eigen::Lower>();
    Matrix square = Matrix::Zero(count, count);
    Lookahead nothing;
    for (Index top = 0; top < depth; top += kMaxBlockRows) {
      stop.check();
      const Index rows = std::min(kMaxBlockRows, depth - top);
      const ConstPanel right{&factor(top, 0), depth, count};
      kernels().cross(rows, right, right, 0, 1, panel_of(square), nothing);
      if (first == 0) continue;
      kernels().cross(rows, {&inverse(first + top, 0), size, first}, right, first, 1,
                      {&inverse(0, first), size, count}, nothing);
    }
    inverse.block(first, first, count, count).triangularView<Eigen::StrictlyUpper>() = square;
    leverage.inverse_diagonal.segment(first, count) = square.diagonal();
  });
}

void copy_coupling(const SparseRows& coupling, Checkpoint& checkpoint, EffectLeverage& leverage) {
  leverage.starts = {0};
  leverage.columns.reserve(coupling.columns.size());
  leverage.coupling.resize(size_of(coupling.columns));
  std::vector<std::pair<std::int32_t, double>> entries;
  for (Index row = 0; row + 1 < size_of(coupling.starts); ++row) {
    if (row % 256 == 0) checkpoint.check();
    entries.clear();
    for (Index k = coupling.starts[row]; k < coupling.starts[row + 1]; ++k) {
      const std::int32_t position = leverage.positions[coupling.columns[k]];
      if (position >= 0) entries.emplace_back(position, coupling.values[k]);
    }
    std::ranges::sort(entries);
    for (const auto& [column, value] : entries) {
      leverage.coupling[size_of(leverage.columns)] = value;
      leverage.columns.push_back(column);
    }
    leverage.starts.push_back(size_of(leverage.columns));
  }
  leverage.coupling.conservativeResize(size_of(leverage.columns));
}

// Fills in one row of CG, and its bound. Each entry of G is read once, down its column.
void multiply_row(Index row, EffectLeverage& leverage) {
  const Index first = leverage.starts[row];
  double bound = 0;
  for (Index k = first; k < leverage.starts[row + 1]; ++k) {
    const double* const column = &leverage.inverse(0, leverage.columns[k]);
    const double diagonal = leverage.inverse_diagonal[leverage.columns[k]];
    const double value = leverage.coupling[k];
    double product = value * diagonal;
    for (Index i = first; i < k; ++i) {
      product += leverage.coupling[i] * column[leverage.columns[i]];
      leverage.coupling_products[i] += value * column[leverage.columns[i]];
    }
    leverage.coupling_products[k] = product;
    bound += std::abs(value) * std::sqrt(diagonal);
  }
  leverage.coupling_bounds[row] = bound;
}

void add_products(const Execution& execution, EffectLeverage& leverage) {
  constexpr Index kTaskLevels = 64;
  const Index width = leverage.widths[leverage.largest];
  const Index num_rows = size_of(leverage.starts) - 1;
  leverage.coupling_products.resize(leverage.coupling.size());
  leverage.coupling_bounds.resize(num_rows);
  leverage.level_products.setZero(num_rows * width);
  const Index task_rows = kTaskLevels * width;
  const auto work = [&](Index task, Checkpoint& checkpoint) {
    checkpoint.check();
    const Index end = std::min((task + 1) * task_rows, num_rows);
    for (Index row = task * task_rows; row < end; ++row) {
      if (leverage.starts[row + 1] - leverage.starts[row] > kTaskLevels) checkpoint.check();
      multiply_row(row, leverage);
    }
    for (Index row = task * task_rows; row < end; ++row) {
      for (Index j = 0; j < width; ++j) {
        const Index other = row - (row % width) + j;
        for (Index k = leverage.starts[row]; k < leverage.starts[row + 1]; ++k) {
          leverage.level_products[(row * width) + j] +=
              leverage.coupling[k] * (other == row
                                          ? leverage.coupling_products[k]
                                          : coupling_product(leverage, other, leverage.columns[k]));
        }
      }
    }
  };
  for_each_task((num_rows + task_rows - 1) / task_rows, 50 * leverage.coupling.size(), execution,
                work);
}

// Estimates the error of the variances from the rows themselves. With E = TST' - I and y = Tz, that
// of a row is y'Ey, which is at most |y| |Ey|. Products with random signs v give |Ey| as y'Ev.
class ErrorProbe {
 public:
  ErrorProbe(const Data& cells, const EffectLeverage& leverage, const Execution& execution)
      : cells_(cells),
        leverage_(leverage),
        checkpoint_(execution),
        num_rows_(size_of(leverage.starts) - 1) {}

  double greatest_relative_error() {
    const auto factor = leverage_.inverse.triangularView<Eigen::Lower>();
    std::mt19937_64 random;  // NOLINT(bugprone-random-generator-seed): results must repeat.
    Probes signs(factor.rows(), kNumProbes);
    for (double& sign : signs.reshaped()) sign = random() % 2 == 0 ? 1 : -1;

    Probes sums = Probes::Zero(factor.rows(), kNumProbes);
    Probes level_sums = Probes::Zero(num_rows_, kNumProbes);
    for_each_row(signs, [&](LeverageReader& row, Lanes products) {
      products *= row.root_weight() * row.root_weight();
      for (const auto& [column, value] : row.entries()) sums.row(column) += value * products;
      level_sums.middleRows(row.first_node(), row.u().size()) += row.u().lazyProduct(products);
    });
    for_each_coupling([&](Index row, Index column, double value) {
      sums.row(column) -= value * level_sums.row(row);
    });

    double greatest = 0;
    for_each_row(Probes(factor * sums) - signs, [&](LeverageReader& row, const Lanes& products) {
      greatest = std::max(greatest, products.squaredNorm() / kNumProbes / row.variance());
    });
    return std::sqrt(greatest);
  }

 private:
  static constexpr int kNumProbes = 4;
  using Probes = Eigen::Matrix<double, Eigen::Dynamic, kNumProbes, Eigen::RowMajor>;
  using Lanes = Eigen::Matrix<double, 1, kNumProbes>;

  template <class Visit>
  void for_each_coupling(const Visit& visit) const {
    for (Index row = 0; row < num_rows_; ++row) {
      for (Index k = leverage_.starts[row]; k < leverage_.starts[row + 1]; ++k)
        visit(row, leverage_.columns[k], leverage_.coupling[k]);
    }
  }

  // Calls visit(row, y' probes) for each row of positive weight.
  template <class Visit>
  void for_each_row(const Probes& probes, const Visit& visit) {
    const Probes effects = leverage_.inverse.triangularView<Eigen::Lower>().transpose() * probes;
    Probes eliminated = Probes::Zero(num_rows_, kNumProbes);
    for_each_coupling([&](Index row, Index column, double value) {
      eliminated.row(row) += value * effects.row(column);
    });
    LeverageReader row(leverage_, cells_);
    for (Index i = 0; i < cells_.num_rows; ++i) {
      if (i % 1024 == 0) checkpoint_.check();
      if (!row.read(i, cells_.num_rows) || row.root_weight() == 0) continue;
      Lanes products =
          -row.u().transpose().lazyProduct(eliminated.middleRows(row.first_node(), row.u().size()));
      for (const auto& [column, value] : row.entries()) products += value * effects.row(column);
      visit(row, products);
    }
  }

  const Data& cells_;
  const EffectLeverage& leverage_;
  Checkpoint checkpoint_;
  Index num_rows_;  // Those of C.
};

// The second round of CholeskyQR2: the rows Tz should be orthonormal, and T is corrected until they
// are.
void refine_factor(const Data& cells, const Execution& execution, EffectLeverage& leverage) {
  constexpr Index kRows = 128;
  const Index size = leverage.inverse.rows();
  LeverageReader reader(leverage, cells);
  Checkpoint checkpoint(execution);
  Matrix gram = Matrix::Zero(size, size);
  Matrix images(kRows, size);
  Lookahead nothing;
  for (Index first = 0; first < cells.num_rows; first += kRows) {
    checkpoint.check();
    images.setZero();
    for (Index row = first; row < std::min(first + kRows, cells.num_rows); ++row) {
      if (!reader.read(row, cells.num_rows) || reader.root_weight() == 0) continue;
      images.row(row - first) = reader.root_weight() * reader.image();
    }
    kernels().cross(kRows, input_of(images), input_of(images), 0, 1, panel_of(gram), nothing);
  }
  leverage.inverse.triangularView<Eigen::StrictlyUpper>().setZero();
  gram.diagonal() = (leverage.inverse.diagonal().array() == 0).select(1, gram.diagonal());
  cholesky(gram, 0.5, execution);
  require((gram.diagonal().array() > 0).all(), kInaccurate);
  leverage.inverse =
      times_upper(leverage.inverse.transpose(), invert_upper(gram, execution), execution)
          .transpose();
}

// Fills in T and all that it is made from, and returns the error of its pivots.
double add_factor(const Data& data, const Execution& execution, EffectLeverage& leverage) {
  Cells cells = read_cells(data, nullptr, execution);
  require_few_nodes(cells);
  const Elimination elimination = eliminate_whitened(cells, execution, leverage);
  const DenseSchur schur = factor_densely(cells, elimination, LevelOrder::spread, execution);
  require(schur.pivot_error() <= kMaxPivotError, kInaccurate);
  leverage.positions = schur.positions();
  leverage.inverse = schur.inverse_factor(execution);
  Checkpoint checkpoint(execution);
  copy_coupling(elimination.coupling, checkpoint, leverage);
  return schur.pivot_error();
}

}  // namespace
}  // namespace internal

EffectLeverage effect_leverage(const Data& cells, const Execution& execution) {
  EffectLeverage leverage;
  const double pivot_error = internal::add_factor(cells, execution, leverage);
  internal::add_inverse(execution, leverage);
  internal::add_products(execution, leverage);
  if (pivot_error <= internal::kHarmlessError ||
      internal::ErrorProbe(cells, leverage, execution).greatest_relative_error() <=
          internal::kMaxError) {
    return leverage;
  }
  const double products = static_cast<double>(cells.num_rows * leverage.inverse.size()) / 2;
  require(products <= internal::kMaxRefinementProducts, internal::kInaccurate);
  internal::refine_factor(cells, execution, leverage);
  internal::add_inverse(execution, leverage);
  internal::add_products(execution, leverage);
  return leverage;
}

void effect_variances(const EffectLeverage& leverage, const Data& rows, Index first, Index count,
                      double* out) {
  internal::require_fitted_sets(leverage, rows);
  require(first >= 0 && count >= 0 && count <= rows.num_rows - first, "the rows are out of range");
  internal::LeverageReader reader(leverage, rows);
  const double scale = leverage.root_weight_scale;
  for (Index i = 0; i < count; ++i) {
    out[i] = reader.read(first + i, first + count) ? reader.variance() * scale * scale
                                                   : std::numeric_limits<double>::quiet_NaN();
  }
}

}  // namespace perpend
