#include "solver/scaling.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace perpend::internal {
namespace {

// A scaled norm outside this range leaves too little room for its fourth power and its errors.
constexpr double kLeastNorm = 0x1p-100;
constexpr double kGreatestNorm = 0x1p100;

// The power of two that brings `size` into [1, 2), or as near as the range allows.
double scale_for(double size) {
  if (!(size > 0 && std::isfinite(size))) return 1;
  const std::uint64_t exponent =
      std::min<std::uint64_t>(std::bit_cast<std::uint64_t>(size) >> 52, 2045);
  return std::bit_cast<double>((2046 - exponent) << 52);
}

// Takes the scales from the ranges of the columns, if a norm is too large or too small. Returns
// whether it did.
bool rescale(const ColumnRanges& ranges, const Moments& moments, ColumnScaling& scaling) {
  const Index columns = scaling.scale.size();
  const auto size = [&](Index j) { return std::max(ranges.greatest[j], -ranges.least[j]); };
  // A zero norm may be an underflow, unless the range shows that the column is zero.
  const auto settled = [&](Index j) {
    const double norm = moments.norms[j];
    return (norm >= kLeastNorm && norm <= kGreatestNorm) || (norm == 0 && size(j) == 0);
  };
  Index j = 0;
  while (j < columns && settled(j)) ++j;
  if (j == columns) return false;
  for (j = 0; j < columns; ++j) {
    const double scale = scale_for(size(j));
    scaling.shift[j] = scaling.shift[j] / scaling.scale[j] * scale;
    scaling.scale[j] = scale;
  }
  scaling.root_weight_scale = scale_for(std::sqrt(ranges.weight_totals.greatest));
  return true;
}

// Moves the shifts to the means if one is over about four standard deviations away, as when the
// sample meets an outlier. Rounding errors grow with the shifted norm, and the rank rule counts on
// their being no larger than those of the data.
bool recentre(const Moments& moments, ColumnScaling& scaling) {
  bool off_centre = false;
  for (Index j = 1; j < scaling.shift.size(); ++j) {
    const double offset = moments.offsets[j];
    off_centre |= std::abs(offset) * moments.norms[0] > 0.97 * moments.shifted_norms[j] &&
                  scaling.shift[j] + offset != scaling.shift[j];
  }
  for (Index j = 1; j < scaling.shift.size() && off_centre; ++j) {
    // A sparse column that gains little from a shift keeps its zeros.
    const bool stays = moments.from_nonzeros && scaling.shift[j] == 0 &&
                       std::abs(moments.offsets[j]) * moments.norms[0] < 0.7 * moments.norms[j];
    if (!stays) scaling.shift[j] += moments.offsets[j];
  }
  return off_centre;
}

}  // namespace

ColumnScaling scaling_from_sample(const ColumnSample& sample, bool intercept) {
  const Matrix& statistics = sample.statistics;
  const Index columns = statistics.cols();
  ColumnScaling scaling{Vector(columns), Vector::Zero(columns),
                        scale_for(std::sqrt(sample.greatest_weight))};
  for (Index j = 0; j < columns; ++j) {
    scaling.scale[j] = scale_for(statistics(ColumnSample::kSize, j));
    if (!intercept || j == 0) continue;
    double mean = statistics(ColumnSample::kMean, j) * scaling.scale[j];
    const double range = statistics(ColumnSample::kRange, j) * scaling.scale[j];
    if (range > 0) {
      // A shift with few bits leaves dummies and counts exact, and their products too.
      const double steps = 256 * scale_for(range);
      mean = std::nearbyint(mean * steps) / steps;
    }
    scaling.shift[j] = std::isfinite(mean) ? mean : 0;
  }
  return scaling;
}

void require_declared_shape(bool condition) {
  require(condition, "the source does not have the shape that it declared");
}

Factored factor_once(const RowSource& source, Factoring kind, bool ignore_weights,
                     const ScaledModel& model) {
  const Index p = source.shape.num_predictors;
  const Index columns = source.shape.num_columns();
  Factored result;
  bool from_nonzeros = false;
  if (kind == Factoring::gram) {
    GramMatrix gram = source.run(GramPass{ignore_weights}, model);
    result = {std::move(gram.products), std::move(gram.response_squares), gram.weight_totals};
    from_nonzeros = gram.from_nonzeros;
  } else if (kind == Factoring::triangle) {
    TriangularFactor qr = source.run(TrianglePass{ignore_weights}, model);
    result = {std::move(qr.triangle), std::move(qr.leftover_squares), qr.weight_totals};
  } else {
    DenseRows dense = source.run(RowsPass{ignore_weights}, model);
    result = {std::move(dense.rows), Vector::Zero(columns - p), dense.weight_totals};
  }
  require_declared_shape((kind == Factoring::rows || result.matrix.rows() == p) &&
                         result.matrix.cols() == columns && result.squares.size() == columns - p);
  result.moments =
      moments_of(kind, result.matrix, result.squares, model.scaling, source.shape.intercept);
  result.moments.from_nonzeros = from_nonzeros;
  return result;
}

Moments moments_of(Factoring kind, const Matrix& matrix, const Vector& squares,
                   const ColumnScaling& scaling, bool intercept) {
  const Index columns = matrix.cols();
  const Index p = columns - squares.size();
  Moments moments{Vector(columns), Vector(columns), Vector::Zero(columns)};
  double total_weight = 0;
  for (Index j = 0; j < columns; ++j) {
    double square = j < p ? 0 : squares[j - p];
    if (kind != Factoring::gram) {
      square += matrix.col(j).squaredNorm();
    } else if (j < p) {
      square = matrix(j, j);
    }
    moments.shifted_norms[j] = std::sqrt(square);
    if (j == 0) total_weight = square;
    if (intercept && j > 0 && total_weight > 0) {
      const double sum = kind == Factoring::gram ? matrix(0, j) : matrix.col(0).dot(matrix.col(j));
      moments.offsets[j] = sum / total_weight;
      const double mean = scaling.shift[j] + moments.offsets[j];
      square = std::max(square - (sum * moments.offsets[j]), 0.0) + (total_weight * mean * mean);
    }
    moments.norms[j] = std::sqrt(square);
  }
  return moments;
}

Factored factor_rows(const RowSource& source, Factoring kind, bool ignore_weights,
                     ScaledModel& model) {
  const bool intercept = source.shape.intercept;
  const Index columns = source.shape.num_columns();
  if (model.scaling.scale.size() == 0) {
    const ColumnSample sample = source.run(SamplePass{ignore_weights}, model);
    require_declared_shape(sample.statistics.rows() == 3 && sample.statistics.cols() == columns);
    model.scaling = scaling_from_sample(sample, intercept);
  }
  bool ranges_read = false;
  // The shifts may move twice: under very uneven weights, a mean must equal one row's value
  // exactly.
  for (int moves_left = 2;;) {
    Factored result = factor_once(source, kind, ignore_weights, model);
    if (result.weight_totals.num_rows == 0) return result;
    const auto norms = result.moments.norms.array();
    if (!ranges_read && !(norms >= kLeastNorm && norms <= kGreatestNorm).all()) {
      ranges_read = true;
      const ColumnRanges ranges = source.run(RangePass{}, model);
      require_declared_shape(ranges.least.size() == columns && ranges.greatest.size() == columns);
      if (rescale(ranges, result.moments, model.scaling)) continue;
    }
    if (!norms.isFinite().all()) throw DataChanged();
    if (moves_left-- == 0 || !recentre(result.moments, model.scaling)) return result;
  }
}

}  // namespace perpend::internal
