#include "perpend/factor.h"

#include <algorithm>
#include <cmath>

#include "solver/solve_from_factor.h"
#include "sums/three_float.h"

namespace perpend {
namespace {

// Only weights this uneven can hide a column that is plainly independent without them.
constexpr double kExtremeWeightRatio = 0x1p60;

void validate(const QrFactor& factor) {
  const Index p = factor.shape.num_predictors;
  const Index columns = factor.shape.num_columns();
  require(p > 0 && factor.triangle.rows() == p && factor.triangle.cols() == columns &&
              factor.leftover_squares.size() == columns - p &&
              factor.scaling.scale.size() == columns && factor.scaling.shift.size() == columns,
          "the factor is malformed");
}

internal::Moments moments_of(const QrFactor& factor) {
  validate(factor);
  return internal::moments_of(internal::Factoring::triangle, factor.triangle,
                              factor.leftover_squares, factor.scaling, factor.shape.intercept);
}

// The triangle that the same rows would have given in another scaling.
TriangularFactor rescaled(const QrFactor& factor, const ColumnScaling& scaling) {
  TriangularFactor result{{factor.weight_totals}, factor.triangle, factor.leftover_squares};
  Matrix& triangle = result.triangle;
  const double root_ratio = scaling.root_weight_scale / factor.scaling.root_weight_scale;
  const Index p = triangle.rows();
  for (Index j = 0; j < triangle.cols(); ++j) {
    // The ratio of the scales can exceed 1 only for a column of zeros.
    const double ratio = std::min(scaling.scale[j] / factor.scaling.scale[j], 1.0);
    triangle.col(j) *= ratio * root_ratio;
    triangle(0, j) += triangle(0, 0) * ((factor.scaling.shift[j] * ratio) - scaling.shift[j]);
    if (j >= p) result.leftover_squares[j - p] *= (ratio * root_ratio) * (ratio * root_ratio);
  }
  return result;
}

}  // namespace

QrFactor factorize(const Data& data, const Execution& execution) {
  internal::validate({}, data.shape);
  require(data.effect_sets.empty(), "absorbed effects need rows that can be read again");
  ScaledModel model;
  internal::Factored factored = internal::factor_rows(source_of(data, execution),
                                                      internal::Factoring::triangle, false, model);
  return {data.shape, std::move(model.scaling), std::move(factored.matrix),
          std::move(factored.squares), factored.weight_totals};
}

QrFactor merge(const QrFactor& earlier, const QrFactor& later, const Execution& execution) {
  const DataShape& shape = earlier.shape;
  require(shape == later.shape, "the factors have different columns");
  const internal::Moments first = moments_of(earlier);
  const internal::Moments second = moments_of(later);
  if (later.weight_totals.num_rows == 0) return earlier;
  if (earlier.weight_totals.num_rows == 0) return later;

  ColumnScaling scaling = earlier.scaling;
  scaling.root_weight_scale = std::min(scaling.root_weight_scale, later.scaling.root_weight_scale);
  const double later_share = 1 / (1 + (earlier.weight_totals.sum / later.weight_totals.sum));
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
  TriangularFactor merged = rescaled(earlier, scaling);
  merge(TrianglePass{}, merged, rescaled(later, scaling), execution);
  return {shape, std::move(scaling), std::move(merged.triangle), std::move(merged.leftover_squares),
          merged.weight_totals};
}

LongSums long_sums(const QrFactor& factor, const Execution& execution) {
  validate(factor);
  const ColumnScaling& scaling = factor.scaling;
  const WeightTotals& weights = factor.weight_totals;
  const Index p = factor.shape.num_predictors;
  const Index columns = factor.shape.num_columns();
  Matrix rows = Matrix::Zero(columns, columns);
  rows.topRows(p) = factor.triangle;
  rows.diagonal().tail(columns - p) = factor.leftover_squares.cwiseMax(0).cwiseSqrt();
  LongGram gram = long_sums(view(rows, rows.leftCols(0)), execution).weighted;

  for (Index j = 0; j < columns; ++j) {
    // A column that is next to nothing beside its shift takes the exponent of the shift.
    const Index exponent = scaling.shift[j] != 0 ? gram.exponents[0] : gram.exponents[j];
    const double ratio = std::ldexp(1.0, static_cast<int>(gram.exponents[j] - exponent));
    for (Matrix* part : {&gram.products.high, &gram.products.middle, &gram.products.low}) {
      part->col(j) *= ratio;
      part->row(j) *= ratio;
    }
    gram.exponents[j] = exponent;
  }
  if (factor.shape.intercept) internal::add_first_column(scaling.shift, gram.products);
  for (Index j = 0; j < columns; ++j) {
    gram.exponents[j] -=
        Index{std::ilogb(scaling.scale[j])} + std::ilogb(scaling.root_weight_scale);
  }
  LongSums sums{factor.shape, std::move(gram), {}, weights};
  if (weights.num_rows > 0 && (weights.least != 1 || weights.greatest != 1)) {
    // The factor cannot tell the weights apart. The nearest that it has to even weights are its own
    // as shares of the greatest.
    sums.unweighted = sums.weighted;
    sums.unweighted.exponents.array() -= std::ilogb(std::sqrt(weights.greatest));
  }
  return sums;
}

Solution solve(const QrFactor& factor, const Options& options, const Execution& execution) {
  internal::validate(options, factor.shape);
  const WeightTotals& weight_totals = factor.weight_totals;
  internal::require_observations(weight_totals);
  const internal::Moments moments = moments_of(factor);
  Solution solution;
  solution.method = options.method == Method::svd ? Method::svd : Method::qr;
  solution.model.scaling = factor.scaling;
  solution.weight_totals = weight_totals;
  const internal::RankRule rule{moments.norms, factor.scaling.shift,
                                std::max(options.rank_tolerance, kRoundoff)};
  internal::solve_from_factor(
      internal::reveal_rank(factor.triangle, factor.leftover_squares, true, rule, execution),
      moments, factor.shape, nullptr, options, solution, execution);
  if (solution.rank() < factor.shape.num_predictors &&
      weight_totals.greatest > kExtremeWeightRatio * weight_totals.least) {
    solution.extreme_weights = true;
    solution.accurate = false;
  }
  return solution;
}

}  // namespace perpend
