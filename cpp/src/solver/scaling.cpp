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
double normaliser(double size) {
  if (!(size > 0 && std::isfinite(size))) return 1;
  const std::uint64_t exponent =
      std::min<std::uint64_t>(std::bit_cast<std::uint64_t>(size) >> 52, 2045);
  return std::bit_cast<double>((2046 - exponent) << 52);
}

ColumnScaling scaling_from_sample(const Matrix& sample, bool intercept) {
  const Index columns = sample.cols() - 1;
  ColumnScaling scaling{Vector(columns), Vector::Zero(columns),
                        normaliser(std::sqrt(sample(0, columns)))};
  for (Index j = 0; j < columns; ++j) {
    scaling.scale[j] = normaliser(sample(0, j));
    if (!intercept || j == 0) continue;
    double mean = sample(1, j) * scaling.scale[j];
    const double range = sample(2, j) * scaling.scale[j];
    if (range > 0) {
      // A shift with few bits leaves dummies and counts exact, and their products too.
      const double steps = 256 * normaliser(range);
      mean = std::nearbyint(mean * steps) / steps;
    }
    scaling.shift[j] = std::isfinite(mean) ? mean : 0;
  }
  return scaling;
}

// Returns whether anything changed.
bool rescale(const Matrix& greatest, const Moments& moments, ColumnScaling& scaling) {
  const Index columns = scaling.scale.size();
  // A zero norm is in doubt only until the survey shows that the column is zero.
  const auto settled = [&](Index j) {
    const double norm = moments.norms[j];
    return (norm >= kLeastNorm && norm <= kGreatestNorm) || (norm == 0 && greatest(0, j) == 0);
  };
  Index j = 0;
  while (j < columns && settled(j)) ++j;
  if (j == columns) return false;
  for (j = 0; j < columns; ++j) {
    const double scale = normaliser(greatest(0, j));
    scaling.shift[j] = scaling.shift[j] / scaling.scale[j] * scale;
    scaling.scale[j] = scale;
  }
  scaling.root_weight_scale = normaliser(std::sqrt(greatest(0, columns)));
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
  if (off_centre) scaling.shift += moments.offsets;
  return off_centre;
}

}  // namespace

Moments moments_of(PassKind kind, const Partial& factor, const ColumnScaling& scaling,
                   bool intercept) {
  const Matrix& values = factor.values;
  const Index columns = values.cols();
  const Index p = columns - factor.squares.size();
  Moments moments{Vector(columns), Vector(columns), Vector::Zero(columns)};
  double total_weight = 0;
  for (Index j = 0; j < columns; ++j) {
    double square = j < p ? 0 : factor.squares[j - p];
    if (kind != PassKind::gram) {
      square += values.col(j).squaredNorm();
    } else if (j < p) {
      square = values(j, j);
    }
    moments.shifted_norms[j] = std::sqrt(square);
    if (j == 0) total_weight = square;
    if (intercept && j > 0 && total_weight > 0) {
      const double sum = kind == PassKind::gram ? values(0, j) : values.col(0).dot(values.col(j));
      moments.offsets[j] = sum / total_weight;
      const double mean = scaling.shift[j] + moments.offsets[j];
      square = std::max(square - (sum * moments.offsets[j]), 0.0) + (total_weight * mean * mean);
    }
    moments.norms[j] = std::sqrt(square);
  }
  return moments;
}

Factored factor_rows(const RowSource& source, const Pass& pass, ScaledModel& model) {
  const DataShape& shape = source.shape;
  const auto run = [&](PassKind kind, Index rows, Index columns) {
    Partial partial = source.run({.kind = kind, .ignore_weights = pass.ignore_weights}, model);
    require((kind == PassKind::rows || partial.values.rows() == rows) &&
                partial.values.cols() == columns,
            "the source does not have the shape that it declared");
    return partial;
  };
  const Index columns = shape.num_columns();
  if (model.scaling.scale.size() == 0) {
    model.scaling =
        scaling_from_sample(run(PassKind::sample, 3, columns + 1).values, shape.intercept);
  }
  bool surveyed = false;
  // The second move is for weights so uneven that the mean has to be one row's value exactly.
  for (int moves_left = 2;;) {
    Factored result{run(pass.kind, shape.num_predictors, columns), {}};
    if (result.factor.weight_totals.num_rows == 0) return result;
    result.moments = moments_of(pass.kind, result.factor, model.scaling, shape.intercept);
    const auto norms = result.moments.norms.array();
    if (!surveyed && !(norms >= kLeastNorm && norms <= kGreatestNorm).all()) {
      surveyed = true;
      const Matrix greatest = run(PassKind::survey, 2, columns + 1).values.colwise().maxCoeff();
      if (rescale(greatest, result.moments, model.scaling)) continue;
    }
    if (!norms.isFinite().all()) throw DataChanged();
    if (moves_left-- == 0 || !recentre(result.moments, model.scaling)) return result;
  }
}

}  // namespace perpend::internal
