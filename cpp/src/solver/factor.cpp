#include "perpend/factor.h"

#include <algorithm>

#include "solver/solve_from_factor.h"

namespace perpend {
namespace {

constexpr Pass kTriangle{.kind = PassKind::triangle};

// Only weights this uneven can hide a column that is plainly independent without them.
constexpr double kExtremeWeightRatio = 0x1p60;

internal::Moments moments_of(const QrFactor& factor) {
  const Index p = factor.shape.num_predictors;
  const Index columns = factor.shape.num_columns();
  require(p > 0 && factor.triangle.values.rows() == p && factor.triangle.values.cols() == columns &&
              factor.triangle.squares.size() == columns - p &&
              factor.scaling.scale.size() == columns && factor.scaling.shift.size() == columns,
          "the factor is malformed");
  return internal::moments_of(PassKind::triangle, factor.triangle, factor.scaling,
                              factor.shape.intercept);
}

// The triangle that the same rows would have given in another scaling.
Partial rescaled(const QrFactor& factor, const ColumnScaling& scaling) {
  Partial triangle = factor.triangle;
  const double root_ratio = scaling.root_weight_scale / factor.scaling.root_weight_scale;
  const Index p = triangle.values.rows();
  for (Index j = 0; j < triangle.values.cols(); ++j) {
    // It can be more than 1 only for a column of zeros.
    const double ratio = std::min(scaling.scale[j] / factor.scaling.scale[j], 1.0);
    triangle.values.col(j) *= ratio * root_ratio;
    triangle.values(0, j) +=
        triangle.values(0, 0) * ((factor.scaling.shift[j] * ratio) - scaling.shift[j]);
    if (j >= p) triangle.squares[j - p] *= (ratio * root_ratio) * (ratio * root_ratio);
  }
  return triangle;
}

}  // namespace

QrFactor factorize(const Data& data, const Execution& execution) {
  internal::validate({}, data.shape);
  ScaledModel model;
  Partial triangle = internal::factor_rows(source_of(data, execution), kTriangle, model).factor;
  return {data.shape, std::move(model.scaling), std::move(triangle)};
}

QrFactor merge(const QrFactor& earlier, const QrFactor& later, const Execution& execution) {
  const DataShape& shape = earlier.shape;
  require(shape == later.shape, "the factors have different columns");
  const internal::Moments first = moments_of(earlier);
  const internal::Moments second = moments_of(later);
  if (later.triangle.weight_totals.num_rows == 0) return earlier;
  if (earlier.triangle.weight_totals.num_rows == 0) return later;

  ColumnScaling scaling = earlier.scaling;
  scaling.root_weight_scale = std::min(scaling.root_weight_scale, later.scaling.root_weight_scale);
  const double later_share =
      1 / (1 + (earlier.triangle.weight_totals.sum / later.triangle.weight_totals.sum));
  for (Index j = 0; j < shape.num_columns(); ++j) {
    // A column of zeros has no scale of its own.
    if (first.norms[j] == 0 || (second.norms[j] > 0 && later.scaling.scale[j] < scaling.scale[j])) {
      scaling.scale[j] = later.scaling.scale[j];
    }
    const auto mean = [&](const QrFactor& factor, const internal::Moments& moments) {
      return (factor.scaling.shift[j] + moments.offsets[j]) / factor.scaling.scale[j] *
             scaling.scale[j];
    };
    const double start = mean(earlier, first);
    const double shift = start + (later_share * (mean(later, second) - start));
    scaling.shift[j] = std::isfinite(shift) ? shift : start;
  }
  QrFactor merged{shape, scaling, rescaled(earlier, scaling)};
  merge(kTriangle, merged.triangle, rescaled(later, scaling), execution);
  return merged;
}

Solution solve(const QrFactor& factor, const Options& options, const Execution& execution) {
  internal::validate(options, factor.shape);
  const WeightTotals& weight_totals = factor.triangle.weight_totals;
  internal::require_observations(weight_totals);
  const internal::Moments moments = moments_of(factor);
  Solution solution;
  solution.method = options.method == Method::svd ? Method::svd : Method::qr;
  solution.model.scaling = factor.scaling;
  solution.weight_totals = weight_totals;
  const internal::RankRule rule{moments.norms, factor.scaling.shift,
                                std::max(options.rank_tolerance, kRoundoff)};
  internal::finish(
      internal::reveal_rank(factor.triangle.values, factor.triangle.squares, true, rule, execution),
      moments, factor.shape, nullptr, options, solution, execution);
  if (solution.rank() < factor.shape.num_predictors &&
      weight_totals.greatest > kExtremeWeightRatio * weight_totals.least) {
    solution.extreme_weights = true;
    solution.accurate = false;
  }
  return solution;
}

}  // namespace perpend
