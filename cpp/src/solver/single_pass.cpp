#include "solver/single_pass.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "passes/reducer.h"
#include "solver/basis.h"
#include "solver/rank.h"
#include "solver/scaling.h"
#include "solver/triangular.h"
#include "sparse/layout.h"

namespace perpend::internal {
namespace {

// Up to this many columns, one pass in two floats is less work than the two ordinary ones.
constexpr Index kAlwaysFasterColumns = 8;
constexpr Index kFewColumns = 16;
constexpr Index kMostColumns = 256;
// With this many rows for each that is sampled, the sample and the work on the sums cost little.
constexpr Index kRowsPerSampledRow = 256;
constexpr Index kLeastCells = Index{1} << 19;

// The sums may use this much of the error that is allowed in a variance.
constexpr double kMostBasisError = kVarianceTolerance / 8;
// This covers the error of the basis itself, in a bound that is computed from it.
constexpr double kBasisAllowance = 100 * kUsableError;

Index sample_size(const DataShape& shape) { return 64 + (4 * shape.num_predictors); }

bool is_eligible(const Data& data, const Options& options) {
  const DataShape& shape = data.shape;
  return options.method == Method::cholesky && shape.num_columns() <= kMostColumns &&
         shape.num_responses <= shape.num_predictors &&
         data.num_rows >= kRowsPerSampledRow * sample_size(shape) &&
         data.num_rows * shape.num_columns() >= kLeastCells && kernels().fused &&
         !sparse_layout(data);
}

// The squared norm of the basis of some rows, for shifted columns of unit length. It leaves out
// columns that are aliased in those rows, such as rare dummies.
double sampled_squared_condition(const Data& data, const ColumnScaling& scaling,
                                 const Execution& execution) {
  Indices positions(sample_size(data.shape));
  for (Index i = 0; i < size_of(positions); ++i) {
    positions[i] = sampled_position(data, i, size_of(positions));
  }
  Data sample = data;
  sample.num_rows = size_of(positions);
  sample.selection = positions.data();
  Factored factor;
  try {
    factor =
        factor_once(source_of(sample, execution), Factoring::triangle, false, {.scaling = scaling});
  } catch (const BadValue&) {
    return 0;  // The pass over all the rows will name the first one.
  }
  if (!factor.moments.norms.allFinite()) return 0;
  const RankRule rule{factor.moments.norms, scaling.shift, kDefaultRankTolerance};
  const Reduction reduction =
      reveal_rank(std::move(factor.matrix), factor.squares, true, rule, execution);
  if (reduction.kept.empty()) return 0;
  return squared_norm_estimate(reduction.inverse, factor.moments.shifted_norms(reduction.kept),
                               execution);
}

// The sums cannot confirm that a shifted column is exactly zero, so they would be formed in vain.
bool has_empty_column(const ColumnSample& sample, bool intercept) {
  const auto sizes = sample.statistics.row(intercept ? ColumnSample::kRange : ColumnSample::kSize);
  return (sizes.tail(sizes.size() - (intercept ? 1 : 0)).array() == 0).any();
}

// Without inference the basis needs no correction, so the sums save less. They then pay for few
// columns, or where Cholesky would give way to QR.
bool saves_work(const Data& data, const Options& options, const ColumnSample& sample,
                const ColumnScaling& scaling, const Execution& execution) {
  const Index columns = data.shape.num_columns();
  if (columns <= kAlwaysFasterColumns && !has_empty_column(sample, data.shape.intercept))
    return true;
  const double squared_condition = sampled_squared_condition(data, scaling, execution);
  if (options.inference || (columns <= kFewColumns && !data.weights)) {
    return kRoundoff * summation_error(data.num_rows) * squared_condition > kVarianceTolerance;
  }
  return error_bound(Method::cholesky, std::sqrt(squared_condition)) > kUsableError;
}

// A basis for the model's shifted columns, in terms of the columns less other shifts.
Matrix reshifted(Matrix basis, const ScaledModel& model, const Vector& shift) {
  for (Index i = 1; i < basis.rows(); ++i) {
    const Index column = model.order[i];
    basis.row(0) += (shift[column] - model.scaling.shift[column]) * basis.row(i);
  }
  return basis;
}

}  // namespace

std::unique_ptr<SinglePass> SinglePass::if_faster(const Data& data, const Options& options,
                                                  const Execution& execution) {
  if (!is_eligible(data, options)) return {};
  const ColumnSample sample = run_pass(SamplePass{}, {}, data, execution);
  ColumnScaling scaling = scaling_from_sample(sample, data.shape.intercept);
  if (!saves_work(data, options, sample, scaling, execution)) return {};
  // A shift that is small beside the range gains little, and subtracting it rounds most values.
  for (Index j = 0; j < scaling.shift.size(); ++j) {
    const double range = sample.statistics(ColumnSample::kRange, j) * scaling.scale[j];
    if (!(std::abs(scaling.shift[j]) > range)) scaling.shift[j] = 0;
  }
  std::optional<TwoFloatGram> gram = two_float_gram(data, scaling, execution);
  return gram ? std::make_unique<SinglePass>(*std::move(gram), data, execution) : nullptr;
}

SinglePass::SinglePass(TwoFloatGram gram, const Data& data, const Execution& execution)
    : gram_(std::move(gram)),
      sums_(source_of(gram_.sums, execution)),
      rows_(source_of(data, execution)),
      execution_(execution) {}

RowSource SinglePass::rows() const {
  return {rows_.shape, [this](const Pass& pass, const ScaledModel& model) {
            std::optional<PassResult> result = factor(pass, model);
            return result ? *std::move(result) : rows_.run_any(pass, model);
          }};
}

std::optional<PassResult> SinglePass::factor(const Pass& pass, const ScaledModel& model) const {
  if (!has_scales_of(model)) return {};
  const Index p = rows_.shape.num_predictors;
  if (const auto* const request = std::get_if<GramPass>(&pass)) {
    if (request->ignore_weights) return {};
    GramMatrix gram = sums_.run(*request, model);
    Vector squares(gram.products.cols());
    squares << gram.products.diagonal(), gram.response_squares;
    const auto errors = kTwoFloatGramError * gram_.norms.array().square();
    if ((errors <= kRoundoff * squares.array()).all()) return gram;
  } else if (const auto* const qr = std::get_if<TrianglePass>(&pass)) {
    if (qr->ignore_weights) return {};
    TriangularFactor factor = sums_.run(*qr, model);
    // The sums cannot tell a dependency from a column that the rank rule just keeps.
    if (!(factor.triangle.diagonal().array() > 0).all()) return {};
    ScaledModel whole{.scaling = model.scaling,
                      .order = Indices(p),
                      .basis = {invert_upper(factor.triangle, execution_)}};
    std::iota(whole.order.begin(), whole.order.end(), 0);
    if (can_check(whole)) return factor;
  }
  return {};
}

// The solver changes the scales if a column is out of range in them, and then so were the sums.
bool SinglePass::has_scales_of(const ScaledModel& model) const {
  const ColumnScaling& own = gram_.scaling;
  return model.scaling.scale.size() == own.scale.size() && model.scaling.scale == own.scale &&
         model.scaling.root_weight_scale == own.root_weight_scale;
}

// n, the norms of the kept columns as they were summed.
Vector SinglePass::summed_norms(const ScaledModel& model) const {
  return gram_.norms(std::span(model.order).first(model.basis.inverse.rows()));
}

// The norm of |B|'n, where B is the basis in terms of the columns that were summed.
double SinglePass::amplification(const Matrix& summed_basis, const ScaledModel& model) const {
  return (summed_basis.cwiseAbs().transpose() * summed_norms(model)).norm();
}

bool SinglePass::can_check(const ScaledModel& model) const {
  return has_scales_of(model) && model.basis.inverse.size() > 0 &&
         basis_error(model) <= kMostBasisError;
}

double SinglePass::basis_error(const ScaledModel& model) const {
  // A correction is too near the identity to matter.
  const Matrix summed_basis = reshifted(model.basis.inverse, model, gram_.scaling.shift);
  return kTwoFloatGramError * std::pow(amplification(summed_basis, model), 2);
}

// The residuals are a combination v of the summed columns. With E for the error of the sums, the
// fitted values err by B'E v, the sum of squares by v'E v, and the coefficients by UB'E v, where U
// is the unshifted basis. Most of UB' cancels, which a bound through the fitted values would not
// see.
SinglePass::FitErrors SinglePass::fit_errors(const ScaledModel& model,
                                             const Vector& unit_errors) const {
  const Vector& shift = gram_.scaling.shift;
  Vector terms(model.num_targets());
  for (Index k = 0; k < terms.size(); ++k) {
    const Index target = model.order[model.rank() + k];
    double first = model.coef.high(0, k) - shift[target];
    terms[k] = gram_.norms[target];
    for (Index i = 1; i < model.rank(); ++i) {
      first += shift[model.order[i]] * model.coef.high(i, k);
      terms[k] += gram_.norms[model.order[i]] * std::abs(model.coef.high(i, k));
    }
    terms[k] += gram_.norms[model.order[0]] * std::abs(first);
  }
  const Matrix& correction = model.basis.correction;
  const Matrix& inverse = model.basis.inverse;
  const Matrix basis =
      correction.size() > 0 ? times_upper(inverse, correction, execution_) : inverse;
  const Matrix summed_basis = reshifted(basis, model, shift);
  const Matrix products =
      reshifted(basis, model, Vector::Zero(shift.size())) * summed_basis.transpose();
  const double whole = amplification(summed_basis, model);
  const Vector by_coefficient =
      (products.cwiseAbs() * summed_norms(model)) + (kBasisAllowance * whole * unit_errors);
  return {kTwoFloatGramError * by_coefficient * terms.transpose(),
          kTwoFloatGramError * whole * terms, kTwoFloatGramError * terms.cwiseAbs2()};
}

}  // namespace perpend::internal
