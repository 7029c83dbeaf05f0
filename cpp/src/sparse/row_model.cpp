#include "sparse/row_model.h"

#include "sparse/cross_product.h"
#include "sparse/passes.h"
#include "sparse/table_sums.h"

namespace perpend::internal {
namespace {

// Writes the residuals or the fitted values of every target, in the caller's units.
std::uint64_t write_targets(const SparseRows& rows, const ScaledModel& model, bool fitted,
                            bool fingerprint, double* out, const Execution& execution) {
  const SparseResiduals residuals(model, !fitted);
  SparsePlan plan = residuals.plan();
  plan.fingerprint = fingerprint;
  Eigen::Map<Matrix> values(out, rows.data.num_rows, model.num_targets());
  const auto write = [&](SparseReader& reader) {
    residuals.apply(reader);
    for (Index k = 0; k < values.cols(); ++k) {
      const double unit = 1 / model.scaling.scale[model.order[model.rank() + k]];
      for (Index i = 0; i < reader.count(); ++i) {
        const double value = reader.table().at(i, k);
        // Subtracting from 0 gives +0 for an exact zero, where negating would give -0.
        values(reader.first() + i, k) = unit * (fitted ? 0 - value : value);
      }
    }
  };
  return visit_nonzeros(rows, plan, execution, write).fingerprint;
}

std::uint64_t write_whitened(const SparseRows& rows, const ScaledModel& model,
                             const RowResults& results, const Execution& execution) {
  const SparseWhitener whitener(model, execution);
  SparsePlan plan = whitener.plan();
  plan.fingerprint = results.fingerprint;
  const Index dimension = model.basis.dimension();
  const auto write = [&](const SparseReader& reader) {
    const double* const weights = reader.block().weights();
    Vector z;
    for (Index i = 0; i < reader.count(); ++i) {
      whitener.apply(reader, i, z);
      const Index row = reader.first() + i;
      if (results.whitened != nullptr) {
        Eigen::Map<Matrix>(results.whitened, rows.data.num_rows, dimension).row(row) =
            z.head(dimension);
      }
      if (results.leverage == nullptr) continue;
      const double weight = weights != nullptr ? weights[i] : 1;
      results.leverage[row] = weight > 0 ? weight * kernels().dot(z.size(), z.data(), z.data()) : 0;
    }
  };
  return visit_nonzeros(rows, plan, execution, write).fingerprint;
}

}  // namespace

SparseResiduals::SparseResiduals(const ScaledModel& model, bool from_targets, bool three_floats)
    : three_floats_(three_floats) {
  const Index targets = model.num_targets();
  plan_ = {.slots = kept_columns(model),
           .lanes = std::span(model.order).subspan(model.rank(), from_targets ? targets : 0),
           .width = table_width(targets)};
  negated_ = Table(2 * plan_.width, model.rank());
  negated_.transposed().topRows(targets) = -model.coef.high.transpose();
  negated_.transposed().middleRows(plan_.width, targets) = -model.coef.low.transpose();
}

SparseWhitener::SparseWhitener(const ScaledModel& model, const Execution& execution)
    : kept_(kept_columns(model)), table_(padded(model.rank()), model.rank()) {
  table_.transposed().topRows(model.rank()) = model.basis.inverse.transpose();
  // Rounding this product costs no more than applying the inverse in one float does.
  if (model.basis.correction.rows() > 0) *this = times(model.basis.correction, execution);
}

SparseWhitener SparseWhitener::times(const Matrix& functions, const Execution& execution) const {
  Table product(padded(functions.cols()), table_.num_rows());
  product.transposed().topRows(functions.cols()) =
      cross_product(functions, table_.transposed().topRows(functions.rows()), execution);
  return {kept_, std::move(product)};
}

RowResiduals row_residuals(const SparseRows& rows, const ScaledModel& model,
                           const Execution& execution) {
  require(model.num_targets() > 0, "the model has no response");
  const SparseResiduals residuals(model);
  SparsePlan plan = residuals.plan();
  plan.weighting = Weighting::indicator;
  plan.fingerprint = true;
  RowResiduals result{{}, Vector(rows.data.num_rows), Vector::Ones(rows.data.num_rows)};
  result.add(visit_nonzeros(rows, plan, execution, [&](SparseReader& reader) {
    residuals.apply(reader);
    const Index count = reader.count();
    result.residuals.segment(reader.first(), count) =
        reader.table().transposed().row(0).head(count);
    if (const double* const weights = reader.block().weights()) {
      std::copy_n(weights, count, &result.weights[reader.first()]);
    }
  }));
  return result;
}

std::optional<GradientSums> from_nonzeros(const GradientPass& pass, const ScaledModel& model,
                                          const Data& data, const Execution& execution) {
  const auto layout = sparse_layout(data);
  if (!layout) return {};
  require_scaling(model, data);
  const SparseRows rows{data, *layout, model.scaling};
  const SparseResiduals residuals(model, true, pass.three_floats);
  SparsePlan plan = residuals.plan();
  plan.weighting = Weighting::indicator;
  plan.fingerprint = true;
  const Index targets = model.num_targets();
  const TableSums sums = reduce_nonzeros(
      rows, plan, table_work(rows, plan), execution, [&] { return TableSums(plan); },
      [&](SparseReader& reader, TableSums& result) {
        residuals.apply(reader);
        result.add_block(reader, reader.block().weights());
      },
      [&](TableSums& earlier, const TableSums& later) { earlier.combine(later, targets); });
  GradientSums result{{sums.weight_totals, sums.fingerprint},
                      zeros(padded(model.rank()), 3 * targets),
                      sums.squares.head(targets)};
  for (Index k = 0; k < targets; ++k) {
    for (Index i = 0; i < model.rank(); ++i) {
      const ThreeFloat gradient = normalized(sums.at(i, k));
      result.gradients(i, k) = gradient.high;
      result.gradients(i, targets + k) = gradient.middle;
      result.gradients(i, (2 * targets) + k) = gradient.low;
    }
  }
  return result;
}

std::optional<std::uint64_t> evaluate_nonzeros(const ScaledModel& model, const Data& data,
                                               const RowResults& results,
                                               const Execution& execution) {
  const bool whitens = results.leverage != nullptr || results.whitened != nullptr;
  if (results.within != nullptr || (whitens && !SparseWhitener::suits(model, data.num_rows))) {
    return {};
  }
  const auto layout = sparse_layout(data);
  if (!layout) return {};
  const SparseRows rows{data, *layout, model.scaling};
  std::optional<std::uint64_t> hash;
  if (results.fitted != nullptr) {
    hash = write_targets(rows, model, true, results.fingerprint, results.fitted, execution);
  }
  if (results.residuals != nullptr) {
    hash = write_targets(rows, model, false, results.fingerprint, results.residuals, execution);
  }
  if (whitens) hash = write_whitened(rows, model, results, execution);
  if (hash) return hash;
  const SparsePlan plan{.fingerprint = results.fingerprint};
  return visit_nonzeros(rows, plan, execution, [](const SparseReader& /*reader*/) {}).fingerprint;
}

}  // namespace perpend::internal
