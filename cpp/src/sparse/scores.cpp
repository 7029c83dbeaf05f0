// The middle factors of the HC and clustered covariances. The scores' Gram matrix is Z'WZ under
// other weights, so it too needs no dense rows.
#include <cmath>

#include "solver/triangular.h"
#include "sparse/cross_product.h"
#include "sparse/long_cholesky.h"
#include "sparse/passes.h"
#include "sparse/row_model.h"
#include "sparse/whitening.h"

namespace perpend::internal {
namespace {

// Divides each residual by a power of 1 - h. A row of leverage 1 gets a residual of 0, and is
// recorded in `sums`.
void inflate_by_leverage(const ScoresPass& pass, const SparseRows& rows, const ScaledModel& model,
                         RowResiduals& fit, ScoreSums& sums, const Execution& execution) {
  const SparseWhitener whitener(model, execution);
  SparsePlan plan = whitener.plan();
  plan.weighting = Weighting::indicator;
  Vector squares(rows.data.num_rows);
  visit_nonzeros(rows, plan, execution, [&](const SparseReader& reader) {
    Vector z;
    for (Index i = 0; i < reader.count(); ++i) {
      whitener.apply(reader, i, z);
      squares[reader.first() + i] = kernels().dot(z.size(), z.data(), z.data());
    }
  });
  sums.max_row_norm = std::sqrt(squares.maxCoeff());

  const double unit = model.scaling.root_weight_scale;
  const auto weight = [&](Index i) { return pass.frequency ? unit * unit : fit.weights[i]; };
  const Index dimension = model.basis.dimension();
  Indices unit_rows;
  for (Index i = 0; i < squares.size(); ++i) {
    const double gap = 1 - (weight(i) * squares[i]);
    const bool is_unit = !(gap > pass.unit_gap);
    fit.residuals[i] = is_unit ? 0 : fit.residuals[i] / (pass.power == 1 ? gap : std::sqrt(gap));
    // The leverages add up to the dimension, which bounds how many can be 1.
    if (is_unit && size_of(unit_rows) < dimension) unit_rows.push_back(i);
  }
  if (unit_rows.empty()) return;
  sums.unit_leverage_rows.resize(size_of(unit_rows), dimension);
  SparseReader reader(rows, plan);
  Vector z;
  for (Index k = 0; const Index i : unit_rows) {
    reader.read(i, i + 1);
    whitener.apply(reader, 0, z);
    sums.unit_leverage_rows.row(k++) = std::sqrt(weight(i)) * z.head(dimension);
  }
}

// The R of the rows of Z under the weights that `rows` have.
std::optional<Matrix> whitened_triangle(const SparseRows& rows, const ScaledModel& model,
                                        const Execution& execution) {
  const SparseGram gram(rows, kept_columns(model), {.shifted = true}, execution);
  if (!std::isfinite(gram.trace())) return {};
  const OrthonormalBasis& basis = model.basis;
  Matrix triangle =
      times_upper(long_cholesky(gram, gram.size(), execution).triangle, basis.inverse, execution);
  if (basis.correction.rows() == 0) return triangle;
  // A rotated basis leaves the product full, so it is factored again.
  Matrix product = cross_product(triangle.transpose(), basis.correction, execution);
  if (product.rows() == product.cols() && product.isUpperTriangular(0)) return product;
  return run_pass(TrianglePass{}, unscaled_model(product.cols()),
                  view(product, product.leftCols(0)), execution)
      .triangle;
}

}  // namespace

std::optional<ScoreSums> from_nonzeros(const ScoresPass& pass, const ScaledModel& model,
                                       const Data& data, const Execution& execution) {
  if (data.num_rows < (pass.as_triangle ? kRowsPerLongColumn : 1) * model.rank() ||
      !SparseWhitener::suits(model, data.num_rows) ||
      !std::ranges::is_sorted(kept_columns(model))) {
    return {};
  }
  const auto layout = sparse_layout(data);
  if (!layout) return {};
  require_scaling(model, data);
  const SparseRows rows{data, *layout, model.scaling};
  RowResiduals fit = row_residuals(rows, model, execution);
  ScoreSums sums{{fit.weight_totals, fit.fingerprint}};
  if (pass.power > 0) inflate_by_leverage(pass, rows, model, fit, sums, execution);

  // The new weights are the squares of the scores' factors, at the positions of their rows.
  const double unit = model.scaling.root_weight_scale;
  const Index* const selection = data.selection;
  Vector weights = Vector::Zero(selection != nullptr
                                    ? 1 + *std::max_element(selection, selection + data.num_rows)
                                    : data.num_rows);
  TwoFloat squared_errors;
  for (Index i = 0; i < data.num_rows; ++i) {
    const double square = fit.weights[i] * fit.residuals[i] * fit.residuals[i];
    accumulate(squared_errors, square);
    weights[data.position(i)] = square * (pass.frequency ? unit * unit : fit.weights[i]);
  }
  sums.squared_errors = Vector::Constant(1, rounded(squared_errors));
  Data reweighted = data;
  reweighted.weights = column_of(weights, 0);
  const ColumnScaling scaling{model.scaling.scale, model.scaling.shift};
  const SparseRows scores{reweighted, *layout, scaling};
  if (pass.as_triangle) {
    std::optional<Matrix> triangle = whitened_triangle(scores, model, execution);
    if (!triangle) return {};
    sums.products = *std::move(triangle);
  } else {
    std::optional<WhitenedGram> gram = whitened_gram(scores, model, execution);
    if (!gram) return {};
    sums.products = std::move(gram->products);
  }
  return sums;
}

std::optional<ClusterSums> from_nonzeros(const ClusterPass& pass, const ScaledModel& model,
                                         const Data& data, const Execution& execution) {
  if (data.num_rows < model.rank() || !SparseWhitener::suits(model, data.num_rows)) return {};
  const auto layout = sparse_layout(data);
  if (!layout) return {};
  require_scaling(model, data);
  const SparseRows rows{data, *layout, model.scaling};
  const RowResiduals fit = row_residuals(rows, model, execution);
  const SparseWhitener whitener(model, execution);
  const Index num_functions = pass.functions.cols();
  std::optional<SparseWhitener> functions;
  if (num_functions > 0) functions = whitener.times(pass.functions, execution);

  const Index dimension = model.basis.dimension();
  const Index count = pass.num_clusters;
  const auto start = [&] {
    return ClusterSums{
        {}, zeros(dimension, count), Vector::Zero(count), zeros(num_functions, count)};
  };
  const auto add = [&](const SparseReader& reader, ClusterSums& sums) {
    Vector z;
    for (Index i = 0; i < reader.count(); ++i) {
      const Index row = reader.first() + i;
      const Index cluster = data.clusters[data.position(row)];
      require(cluster >= 0 && cluster < count, "a cluster is out of range");
      if (!reader.block().has_weight(i)) continue;
      sums.sizes[cluster] += 1;
      whitener.apply(reader, i, z);
      sums.scores.col(cluster) += (fit.weights[row] * fit.residuals[row]) * z.head(dimension);
      if (!functions) continue;
      functions->apply(reader, i, z);
      sums.shares.col(cluster) += fit.weights[row] * z.head(num_functions).cwiseAbs2();
    }
  };
  const auto combine = [&](ClusterSums& earlier, const ClusterSums& later) {
    ClusterPass::combine(earlier, later, execution);
  };
  ClusterSums sums = reduce_nonzeros(rows, whitener.plan(), {.merge_rows = 16 + count}, execution,
                                     start, add, combine);
  sums.fingerprint = fit.fingerprint;
  return sums;
}

}  // namespace perpend::internal
