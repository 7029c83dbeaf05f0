#include "perpend/factor.h"

#include <algorithm>

#include "solver/finish.h"

namespace perpend {
namespace {

constexpr Pass kTriangle{.kind = PassKind::triangle};

// Only weights this uneven can hide a column that is plainly independent without them.
constexpr double kExtremeWeightRatio = 0x1p60;

internal::Moments moments_of(const Factor& factor) {
  const Index p = factor.shape.num_predictors;
  const Index columns = factor.shape.num_columns();
  require(p > 0 && factor.triangle.values.rows() == p && factor.triangle.values.cols() == columns &&
              factor.triangle.squares.size() == columns - p &&
              factor.frame.scale.size() == columns && factor.frame.shift.size() == columns,
          "the factor is malformed");
  return internal::moments_of(PassKind::triangle, factor.triangle, factor.frame,
                              factor.shape.intercept);
}

// The triangle that the same rows would have given in another frame.
Partial reframed(const Factor& factor, const Frame& frame) {
  Partial triangle = factor.triangle;
  const double root_ratio = frame.root_weight_scale / factor.frame.root_weight_scale;
  const Index p = triangle.values.rows();
  for (Index j = 0; j < triangle.values.cols(); ++j) {
    // It can be more than 1 only for a column of zeros.
    const double ratio = std::min(frame.scale[j] / factor.frame.scale[j], 1.0);
    triangle.values.col(j) *= ratio * root_ratio;
    triangle.values(0, j) +=
        triangle.values(0, 0) * ((factor.frame.shift[j] * ratio) - frame.shift[j]);
    if (j >= p) triangle.squares[j - p] *= (ratio * root_ratio) * (ratio * root_ratio);
  }
  return triangle;
}

}  // namespace

Factor factorize(const Data& data, const Execution& execution) {
  internal::validate({}, data.shape);
  Model model;
  Partial triangle = internal::factor_rows(source_of(data, execution), kTriangle, model).factor;
  return {data.shape, std::move(model.frame), std::move(triangle)};
}

Factor merge(const Factor& earlier, const Factor& later, const Execution& execution) {
  const Shape& shape = earlier.shape;
  require(shape == later.shape, "the factors have different columns");
  const internal::Moments first = moments_of(earlier);
  const internal::Moments second = moments_of(later);
  if (later.triangle.tally.num_rows == 0) return earlier;
  if (earlier.triangle.tally.num_rows == 0) return later;

  Frame frame = earlier.frame;
  frame.root_weight_scale = std::min(frame.root_weight_scale, later.frame.root_weight_scale);
  const double later_share = 1 / (1 + (earlier.triangle.tally.sum / later.triangle.tally.sum));
  for (Index j = 0; j < shape.num_columns(); ++j) {
    // A column of zeros has no scale of its own.
    if (first.norms[j] == 0 || (second.norms[j] > 0 && later.frame.scale[j] < frame.scale[j])) {
      frame.scale[j] = later.frame.scale[j];
    }
    const auto mean = [&](const Factor& factor, const internal::Moments& moments) {
      return (factor.frame.shift[j] + moments.offsets[j]) / factor.frame.scale[j] * frame.scale[j];
    };
    const double start = mean(earlier, first);
    const double shift = start + (later_share * (mean(later, second) - start));
    frame.shift[j] = std::isfinite(shift) ? shift : start;
  }
  Factor merged{shape, frame, reframed(earlier, frame)};
  merge(kTriangle, merged.triangle, reframed(later, frame), execution);
  return merged;
}

Solution solve(const Factor& factor, const Options& options, const Execution& execution) {
  internal::validate(options, factor.shape);
  const Tally& tally = factor.triangle.tally;
  internal::require_observations(tally);
  const internal::Moments moments = moments_of(factor);
  Solution solution;
  solution.method = options.method == Method::svd ? Method::svd : Method::qr;
  solution.model.frame = factor.frame;
  solution.tally = tally;
  const internal::RankRule rule{moments.norms, factor.frame.shift,
                                std::max(options.rank_tolerance, kRoundoff)};
  internal::finish(
      internal::reveal_rank(factor.triangle.values, factor.triangle.squares, true, rule, execution),
      moments, factor.shape, nullptr, options, solution, execution);
  if (solution.rank() < factor.shape.num_predictors &&
      tally.greatest > kExtremeWeightRatio * tally.least) {
    solution.extreme_weights = true;
    solution.accurate = false;
  }
  return solution;
}

}  // namespace perpend
