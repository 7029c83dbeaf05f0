#include "effects/dense_schur.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <span>

#include "block.h"
#include "parallel.h"
#include "random.h"
#include "solver/triangular.h"

namespace perpend::internal {
namespace {

// A pivot counts as zero below this multiple of x' diag(B) x. Rounding leaves about 1e-16 of it,
// and a chain of 5,000 levels has 1e-8.
constexpr double kNegligiblePivot = 0x1p-43;

// Random columns g, with the variances diag(B), are eliminated along with S. When a node's turn
// comes, its row of them holds x'g, whose mean square is x' diag(B) x.
constexpr Index kNumProbes = 8;

constexpr Index kPanelRows = 48;
constexpr Index kStripColumns = 120;

// Like terms round the same way, so no plain sum has more than this many.
constexpr Index kPlainTerms = 64;
// Dense products are faster if more than 1 / kLeastFill of C's entries are present.
constexpr Index kLeastFill = 10;

SparseRows transposed(const SparseRows& matrix, Index num_columns, Checkpoint& checkpoint) {
  SparseRows result{Indices(num_columns + 1), std::vector<std::int32_t>(matrix.columns.size()),
                    std::vector<double>(matrix.columns.size())};
  for (const std::int32_t column : matrix.columns) ++result.starts[column + 1];
  std::partial_sum(result.starts.begin(), result.starts.end(), result.starts.begin());
  Indices next = result.starts;
  for (Index row = 0; row + 1 < size_of(matrix.starts); ++row) {
    if (row % 4096 == 0) checkpoint.check();
    for (Index k = matrix.starts[row]; k < matrix.starts[row + 1]; ++k) {
      const Index place = next[matrix.columns[k]]++;
      result.columns[place] = static_cast<std::int32_t>(row);
      result.values[place] = matrix.values[k];
    }
  }
  return result;
}

void add_row(const SparseRows& matrix, Index row, double multiple,
             const std::vector<std::int32_t>& positions, double* sums, Index stride = 1) {
  for (Index k = matrix.starts[row]; k < matrix.starts[row + 1]; ++k) {
    const std::int32_t position = positions[matrix.columns[k]];
    if (position >= 0) sums[position * stride] += multiple * matrix.values[k];
  }
}

// Kahan's summation. What rounding leaves out of `sums` stays in `terms`.
void carry(Index count, double* terms, double* sums) {
  for (Index i = 0; i < count; ++i) {
    const double sum = sums[i] + terms[i];
    terms[i] -= sum - sums[i];
    sums[i] = sum;
  }
}

// Forms S a column at a time, from the entries of C.
void form_sparsely(const Elimination& elimination, const Indices& nodes,
                   const std::vector<std::int32_t>& positions, const Execution& execution,
                   Matrix& schur) {
  const Index size = size_of(nodes);
  Checkpoint caller(execution);
  const SparseRows by_node = transposed(elimination.coupling, size_of(positions), caller);
  const auto cycles = static_cast<double>(20 * size_of(by_node.columns));
  share_tasks(size, cycles, execution, [&](Tasks& tasks, Checkpoint& checkpoint) {
    Vector terms(size);
    for (Index j = 0; tasks.take(j);) {
      const Index node = nodes[j];
      terms.setZero();
      add_row(elimination.rest, node, 1, positions, terms.data());
      double* const column = schur.col(j).data();
      carry(j + 1, terms.data(), column);
      const Index end = by_node.starts[node + 1];
      for (Index first = by_node.starts[node]; first < end; first += kPlainTerms) {
        checkpoint.check();
        for (Index k = first; k < std::min(first + kPlainTerms, end); ++k) {
          add_row(elimination.coupling, by_node.columns[k], -by_node.values[k], positions,
                  terms.data());
        }
        carry(j + 1, terms.data(), column);
      }
    }
  });
}

// Forms S from dense blocks of the rows of C.
void form_in_blocks(const Elimination& elimination, const Indices& nodes,
                    const std::vector<std::int32_t>& positions, const Execution& execution,
                    Matrix& schur) {
  const Index size = size_of(nodes);
  const Index rows = size_of(elimination.coupling.starts) - 1;
  Matrix terms = Matrix::Zero(size, size);
  const auto carry_all = [&] {
    for (Index j = 0; j < size; ++j) carry(j + 1, terms.col(j).data(), schur.col(j).data());
  };
  for (Index j = 0; j < size; ++j) {
    add_row(elimination.rest, nodes[j], 1, positions, terms.col(j).data());
  }
  carry_all();
  const Scratch scratch(kPlainTerms, size);
  const Panel block = scratch.columns(0, size);
  Checkpoint checkpoint(execution);
  Lookahead nothing;
  for (Index first = 0; first < rows; first += kPlainTerms) {
    checkpoint.check();
    map(block, kPlainTerms).setZero();
    for (Index row = first; row < std::min(first + kPlainTerms, rows); ++row) {
      add_row(elimination.coupling, row, 1, positions, block.data + (row - first), block.stride);
    }
    kernels().cross(kPlainTerms, as_input(block), as_input(block), 0, -1, panel_of(terms), nothing);
    carry_all();
  }
}

// The upper triangle of S, and then the probes.
Matrix form_schur(const Elimination& elimination, const Indices& nodes,
                  const std::vector<std::int32_t>& positions, const Execution& execution) {
  const Index size = size_of(nodes);
  Matrix schur(size, size + kNumProbes);
  prefer_large_pages(schur.data(), schur.size());
  schur.setZero();
  const SparseRows& coupling = elimination.coupling;
  const bool is_full = kLeastFill * size_of(coupling.columns) > size * size_of(coupling.starts);
  (is_full ? form_in_blocks : form_sparsely)(elimination, nodes, positions, execution, schur);
  Random random;
  for (Index i = 0; i < size; ++i) {
    const double scale = std::sqrt(3 * elimination.rest.diagonal(nodes[i]));
    for (double& probe : schur.row(i).tail(kNumProbes)) probe = scale * random.next();
  }
  return schur;
}

// Subtracts the finished rows of R, those before `top`, from the next `count` rows.
void update_panel(Matrix& upper, Index top, Index count, const Execution& execution) {
  const Index stride = upper.rows();
  const Index strips = (upper.cols() - top + kStripColumns - 1) / kStripColumns;
  const double cycles = static_cast<double>(top * count * (upper.cols() - top)) / 8;
  share_tasks(strips, cycles, execution, [&](Tasks& tasks, Checkpoint& checkpoint) {
    Lookahead nothing;
    for (Index strip = 0; tasks.take(strip);) {
      checkpoint.check();
      const Index left = top + (strip * kStripColumns);
      const Index columns = std::min(kStripColumns, upper.cols() - left);
      for (Index first = 0; first < top; first += kMaxBlockRows) {
        kernels().cross(std::min(kMaxBlockRows, top - first), {&upper(first, top), stride, count},
                        {&upper(first, left), stride, columns}, count, -1,
                        {&upper(top, left), stride, columns}, nothing);
      }
    }
  });
}

// A spread set has its odd levels first, then the odd multiples of 2, of 4 and so on, and level 0
// last.
Indices elimination_order(const Indices& offsets, const Indices& widths, LevelOrder levels) {
  Indices order(offsets.back());
  std::iota(order.begin(), order.end(), 0);
  if (levels == LevelOrder::ascending) return order;
  for (Index set = 0; set < size_of(widths); ++set) {
    std::ranges::sort(
        order.begin() + offsets[set], order.begin() + offsets[set + 1], {}, [&](Index node) {
          const auto level = static_cast<std::uint64_t>((node - offsets[set]) / widths[set]);
          return std::pair{std::countr_zero(level), node};
        });
  }
  return order;
}

struct Pivot {
  double value = 0;
  double scale = 0;  // Its rounding error is about kRoundoff times this.
};

// The pivot of nodes[0]. `row` holds what is left of its row of S at `nodes`, and then the probes.
//
// The constants of a set add up to those of the largest set, so their entries in any row sum to
// zero. A constant's pivot is taken from that sum (Grassmann, Taksar and Heyman). In a Laplacian
// its terms have one sign, so it is accurate under any weights, and is zero only if the node is
// redundant.
Pivot pivot_of(const Elimination& elimination, const Indices& widths, std::span<const Index> nodes,
               const double* row) {
  const Indices& offsets = elimination.remaining_offsets;
  const Index set = std::ranges::upper_bound(offsets, nodes[0]) - offsets.begin() - 1;
  const Index width = widths[set];
  const auto is_constant = [&](Index node) {
    return width == 1 || (node - offsets[set]) % width == 0;
  };
  const Eigen::Map<const Vector> probes(row + nodes.size(), kNumProbes);
  const double scale = probes.squaredNorm() / kNumProbes;
  if (!is_constant(nodes[0])) return {row[0], scale};
  double value = 0;
  for (Index k = 1; k < size_of(nodes) && nodes[k] < offsets[set + 1]; ++k) {
    if (is_constant(nodes[k])) value -= row[k];
  }
  const bool is_laplacian = offsets[set] == 0 && width == 1 && widths[elimination.largest] == 1;
  return {value, is_laplacian ? value : scale};
}

}  // namespace

DenseSchur::DenseSchur(const Elimination& elimination, const Indices& widths,
                       const Execution& execution, const Indices* redundant, LevelOrder order)
    : positions_(elimination.num_remaining(), -1) {
  for (const Index node : elimination_order(elimination.remaining_offsets, widths, order)) {
    if (elimination.rest.diagonal(node) > 0) {
      positions_[node] = static_cast<std::int32_t>(nodes_.size());
      nodes_.push_back(node);
    } else {
      redundant_.push_back(node);
    }
  }
  upper_ = form_schur(elimination, nodes_, positions_, execution);
  factor(elimination, widths, execution, redundant);
  for (const Index position : skipped_) {
    upper_(position, position) = 1;
    redundant_.push_back(nodes_[position]);
  }
  std::ranges::sort(redundant_);
}

// This is Crout's order, which finishes a whole row before it needs the row's pivot. The order of
// cholesky() in solver/triangular.h has neither the row's sum nor the probes by then.
void DenseSchur::factor(const Elimination& elimination, const Indices& widths,
                        const Execution& execution, const Indices* redundant) {
  const Index size = upper_.rows();
  const Scratch scratch(padded(upper_.cols()), kPanelRows);
  for (Index top = 0; top < size; top += kPanelRows) {
    const Index count = std::min(kPanelRows, size - top);
    const Index length = upper_.cols() - top;
    update_panel(upper_, top, count, execution);
    BlockMap rows = map(scratch.columns(0, count), padded(length));
    rows.bottomRows(rows.rows() - length).setZero();
    rows.topRows(length) = upper_.block(top, top, count, length).transpose();
    for (Index i = 0; i < count; ++i) {
      auto row = rows.col(i);
      for (Index k = 0; k < i; ++k) {
        if (rows(i, k) != 0)
          kernels().add_multiple(row.size(), -rows(i, k), &rows(0, k), row.data());
      }
      const auto [value, scale] =
          pivot_of(elimination, widths, std::span(nodes_).subspan(top + i), &row[i]);
      if (!(scale > 0) ||
          (redundant != nullptr ? std::ranges::binary_search(*redundant, nodes_[top + i])
                                : !(value > kNegligiblePivot * scale))) {
        skipped_.push_back(top + i);
        row.setZero();
        continue;
      }
      row[i] = std::max(value, kRoundoff * scale);
      pivot_error_ = std::max(pivot_error_, kRoundoff * scale / row[i]);
      row.head(i).setZero();
      row *= 1 / std::sqrt(row[i]);
    }
    upper_.block(top, top, count, length) = rows.topRows(length).transpose();
  }
  upper_.conservativeResize(size, size);
}

Matrix DenseSchur::null_vectors(const Matrix& free_values) const {
  require(free_values.rows() == size_of(redundant_), "each redundant node needs one row of values");
  Matrix vectors = Matrix::Zero(size_of(positions_), free_values.cols());
  vectors(redundant_, Eigen::indexing::all) = free_values;
  for (auto vector : vectors.colwise()) {
    Vector dense = vector(nodes_);
    upper_.triangularView<Eigen::Upper>().solveInPlace(dense);
    vector(nodes_) = dense;
  }
  return vectors;
}

void DenseSchur::solve(NodeTable& table) const {
  require(table.rows() == size_of(positions_), "the table needs one row for each remaining node");
  for (auto column : table.colwise()) {
    Vector dense = column(nodes_);
    upper_.triangularView<Eigen::Upper>().transpose().solveInPlace(dense);
    dense(skipped_).setZero();
    upper_.triangularView<Eigen::Upper>().solveInPlace(dense);
    column.setZero();
    column(nodes_) = dense;
  }
}

Matrix DenseSchur::inverse_factor(const Execution& execution) const {
  Matrix inverse = invert_upper(upper_, execution);
  for (const Index position : skipped_) inverse.col(position).setZero();
  inverse.transposeInPlace();
  return inverse;
}

}  // namespace perpend::internal
