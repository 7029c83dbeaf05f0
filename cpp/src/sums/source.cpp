// Answers the solver's passes from long sums. Each answer is formed in three floats from G, the
// Gram matrix of the scaled and shifted columns, and is rounded last.
#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>

#include "block.h"
#include "parallel.h"
#include "perpend/long_sums.h"
#include "sums/three_float.h"

namespace perpend {

using namespace internal;  // NOLINT(google-build-using-namespace)

namespace {

// A sum of squares below this share of the square of its terms is rounding noise.
constexpr double kSquareNoise = 0x1p-150;

// Rounding can leave the Gram matrix of dependent columns indefinite, and its factorization
// unstable. So each diagonal entry gains this share of itself, which outweighs the rounding. It
// moves a column by about 2^-72 of its norm, where Householder QR moves it by 2^-53.
double ridge_for(Index num_columns) {
  const double width = static_cast<double>(num_columns) / 256;
  return 0x1p-144 * (1 + (width * width));
}

ThreeFloatMatrix long_vector(Index size) { return three_float_zeros(padded(size), 1); }

// The products of `vector` with `count` columns of `matrix`, over their first `rows` rows. Both are
// padded, and `vector` is zero after those rows.
ThreeFloatMatrix products_with(const ThreeFloatMatrix& vector, const ThreeFloatMatrix& matrix,
                               Index rows, Index first, Index count) {
  ThreeFloatMatrix result = long_vector(count);
  Lookahead nothing;
  const auto add = [&](const Matrix& part, TwoFloats factor, bool three_floats) {
    kernels().correlate(padded(rows), {part.col(first).data(), part.rows(), count}, factor,
                        three_floats, {result.high.data(), result.middle.data(), result.low.data()},
                        nothing);
  };
  const TwoFloats leading{vector.high.data(), vector.middle.data()};
  add(matrix.low, leading, false);
  if (!vector.low.isZero(0)) add(matrix.high, {vector.low.data(), nullptr}, true);
  add(matrix.middle, leading, false);
  add(matrix.high, leading, true);
  for (Index i = 0; i < count; ++i) assign(result, i, 0, normalized(entry(result, i, 0)));
  return result;
}

class SumsReader {
 public:
  SumsReader(const LongSums& sums, const Execution& execution)
      : sums_(sums),
        execution_(execution),
        num_predictors_(sums.shape.num_predictors),
        num_columns_(sums.shape.num_columns()) {}

  // The sums hold no extremes. A column's size is the one that brings its scaled norm near that of
  // a column of ones, which is all that the solver wants of it.
  [[nodiscard]] ColumnSample answer(const SamplePass& pass, const ScaledModel& /*model*/) const {
    const LongGram& gram = sums_.gram(pass.ignore_weights);
    ColumnSample sample{totals(), Matrix::Zero(3, num_columns_), sums_.weight_totals.greatest};
    if (sample.weight_totals.num_rows == 0) return sample;
    const double root_weight = pass.ignore_weights ? 1 : std::sqrt(sample.greatest_weight);
    const auto count = static_cast<double>(sample.weight_totals.num_rows);
    for (Index j = 0; j < num_columns_; ++j) {
      const double square = gram.products.high(j, j);
      if (!(square > 0)) continue;
      const auto exponent = static_cast<int>(gram.exponents[j]);
      sample.statistics(ColumnSample::kSize, j) =
          std::clamp(std::ldexp(std::sqrt(square / count) / root_weight, exponent),
                     std::numeric_limits<double>::denorm_min(), std::numeric_limits<double>::max());
      if (!sums_.shape.intercept) continue;
      const ThreeFloat mean = entry(gram.products, 0, j) / normalized(entry(gram.products, 0, 0));
      sample.statistics(ColumnSample::kMean, j) =
          std::ldexp(mean.high, exponent - static_cast<int>(gram.exponents[0]));
    }
    // Shifts are multiples of the intercept, so that has to stay a column of ones.
    if (sums_.shape.intercept) sample.statistics(ColumnSample::kSize, 0) = 1;
    return sample;
  }

  [[nodiscard]] ColumnRanges answer(const RangePass& /*pass*/, const ScaledModel& model) const {
    const Vector sizes = answer(SamplePass{}, model).statistics.row(ColumnSample::kSize);
    return {totals(), -sizes, sizes};
  }

  GramMatrix answer(const GramPass& pass, const ScaledModel& model) {
    const Matrix& high = shifted_gram(model, pass.ignore_weights).high;
    return {totals(), high.topRows(num_predictors_).triangularView<Eigen::Upper>(),
            high.diagonal().tail(num_columns_ - num_predictors_)};
  }

  // Gaussian elimination gives G = U' inv(D) U, where D is the diagonal of U. R is U over the root
  // of D.
  TriangularFactor answer(const TrianglePass& pass, const ScaledModel& model) {
    const Index p = num_predictors_;
    ThreeFloatMatrix upper = shifted_gram(model, pass.ignore_weights);
    TriangularFactor factor{totals(), Matrix::Zero(p, num_columns_), Vector(num_columns_ - p)};
    ThreeFloatMatrix multipliers = long_vector(p);
    Checkpoint checkpoint(execution_);
    for (Index j = 0; j < num_columns_; ++j) {
      checkpoint.check();
      const Index above = std::min(j, p);
      const Index count = j < p ? num_columns_ - j : 1;
      for (Index i = 0; i < above; ++i) {
        const ThreeFloat pivot = entry(upper, i, i);
        assign(multipliers, i, 0, pivot.high > 0 ? entry(upper, i, j) / pivot : ThreeFloat{});
      }
      const ThreeFloatMatrix explained = products_with(multipliers, upper, above, j, count);
      for (Index k = 0; k < count; ++k) {
        assign(upper, j, j + k, entry(upper, j, j + k) + scaled(entry(explained, k, 0), -1));
      }
      if (j >= p) {
        factor.leftover_squares[j - p] = std::max(upper.high(j, j), 0.0);
        continue;
      }
      assign(upper, j, j, entry(upper, j, j) + ThreeFloat{ridge_for(p) * unshifted_squares_[j]});
      if (upper.high(j, j) > 0) {
        factor.triangle.row(j).tail(count) =
            upper.high.row(j).tail(count) / std::sqrt(upper.high(j, j));
      }
    }
    return factor;
  }

  // The residuals are A v, where v has 1 for the target and the negated coefficients. So the
  // gradient is G v, and the sum of squares is v'G v.
  GradientSums answer(const GradientPass& /*pass*/, const ScaledModel& model) {
    const ThreeFloatMatrix& gram = shifted_gram(model, false);
    const Vector& shift = model.scaling.shift;
    const Vector norms = gram.high.diagonal().cwiseSqrt();
    const Index rank = model.rank();
    const Index targets = model.num_targets();
    GradientSums result{totals(), Matrix::Zero(padded(rank), 3 * targets), Vector(targets)};
    Checkpoint checkpoint(execution_);
    for (Index k = 0; k < targets; ++k) {
      checkpoint.check();
      const ThreeFloatMatrix combination = residual_combination(model, k);
      const ThreeFloatMatrix products =
          products_with(combination, gram, num_columns_, 0, num_columns_);
      for (Index i = 0; i < rank; ++i) {
        const Index column = model.order[i];
        const ThreeFloat gradient =
            entry(products, column, 0) + (entry(products, 0, 0) * shift[column]);
        result.gradients(i, k) = gradient.high;
        result.gradients(i, targets + k) = gradient.middle;
        result.gradients(i, (2 * targets) + k) = gradient.low;
      }
      const double square = products_with(combination, products, num_columns_, 0, 1).high(0, 0);
      const double terms = combination.high.col(0).head(num_columns_).cwiseAbs().dot(norms);
      result.residual_squares[k] = square > kSquareNoise * terms * terms ? square : 0;
    }
    return result;
  }

  // Z'WZ is B'G B, where B is the inverse of the basis, with rows of zeros for the other columns.
  WhitenedGram answer(const WhitenedPass& /*pass*/, const ScaledModel& model) {
    const ThreeFloatMatrix& gram = shifted_gram(model, false);
    const Index rank = model.rank();
    require(model.basis.inverse.rows() == rank, "the model has no basis");
    require(model.basis.correction.rows() == 0, "long sums cannot whiten a corrected basis");
    ThreeFloatMatrix images = three_float_zeros(padded(num_columns_), rank);
    WhitenedGram result{totals(), Matrix::Zero(rank, rank)};
    Checkpoint checkpoint(execution_);
    // Row j of the result needs the images G b of the later columns b of B, so the last is first.
    for (Index j = rank - 1; j >= 0; --j) {
      checkpoint.check();
      ThreeFloatMatrix direction = long_vector(num_columns_);
      Index end = 0;
      for (Index i = 0; i <= j; ++i) {
        direction.high(model.order[i], 0) = model.basis.inverse(i, j);
        end = std::max(end, model.order[i] + 1);
      }
      const ThreeFloatMatrix image = products_with(direction, gram, end, 0, end);
      for (Index i = 0; i < end; ++i) assign(images, i, j, entry(image, i, 0));
      result.products.row(j).tail(rank - j) =
          products_with(direction, images, end, j, rank - j).high.col(0).head(rank - j);
    }
    return result;
  }

  template <class Request>
  static ResultOf<Request> answer(const Request& /*pass*/, const ScaledModel& /*model*/) {
    throw std::invalid_argument("this pass needs rows, and long sums hold none");
  }

 private:
  [[nodiscard]] PassTotals totals() const { return {sums_.weight_totals}; }

  // The multiples of the shifted columns that add up to the residuals of target k.
  [[nodiscard]] ThreeFloatMatrix residual_combination(const ScaledModel& model, Index k) const {
    ThreeFloatMatrix combination = long_vector(num_columns_);
    ThreeFloat constant;
    const auto include = [&](Index column, ThreeFloat multiple) {
      assign(combination, column, 0, multiple);
      constant = constant + (multiple * model.scaling.shift[column]);
    };
    include(model.order[model.rank() + k], {1});
    for (Index i = 0; i < model.rank(); ++i) {
      include(model.order[i], {-model.coef.high(i, k), -model.coef.low(i, k)});
    }
    assign(combination, 0, 0, entry(combination, 0, 0) + constant);
    return combination;
  }

  // G with both its triangles and with padded rows. It is kept until the scaling changes.
  const ThreeFloatMatrix& shifted_gram(const ScaledModel& model, bool ignore_weights) {
    ColumnScaling scaling = model.scaling;
    if (ignore_weights) scaling.root_weight_scale = 1;
    require(scaling.scale.size() == num_columns_, "the sums do not have the model's columns");
    const LongGram& gram = sums_.gram(ignore_weights);
    if (&gram == origin_ && scaling.scale == scaling_.scale && scaling.shift == scaling_.shift &&
        scaling.root_weight_scale == scaling_.root_weight_scale) {
      return shifted_;
    }
    Vector factors = Vector::Zero(num_columns_);
    shifted_ = three_float_zeros(padded(num_columns_), num_columns_);
    for (Index j = 0; j < num_columns_; ++j) {
      if (gram.products.high(j, j) > 0) {
        const Index exponent = gram.exponents[j] + std::ilogb(scaling.root_weight_scale);
        factors[j] = std::ldexp(scaling.scale[j], static_cast<int>(exponent));
      }
      for (Index i = 0; i <= j; ++i) {
        const ThreeFloat product = normalized(entry(gram.products, i, j));
        assign(shifted_, i, j, scaled(scaled(product, factors[i]), factors[j]));
      }
    }
    unshifted_squares_ = shifted_.high.diagonal();
    if (sums_.shape.intercept) add_first_column(-scaling.shift, shifted_);
    for (Index j = 0; j < num_columns_; ++j) {
      // What rounding leaves of a constant column's square can be negative.
      if (shifted_.high(j, j) < 0) assign(shifted_, j, j, {});
      for (Index i = 0; i < j; ++i) assign(shifted_, j, i, entry(shifted_, i, j));
    }
    origin_ = &gram;
    scaling_ = std::move(scaling);
    return shifted_;
  }

  const LongSums& sums_;
  const Execution& execution_;
  Index num_predictors_;
  Index num_columns_;

  // The last result of shifted_gram(), and what it was made from.
  ThreeFloatMatrix shifted_;
  Vector unshifted_squares_;
  const LongGram* origin_ = nullptr;
  ColumnScaling scaling_;
};

}  // namespace

RowSource source_of(const LongSums& sums, const Execution& execution) {
  validate(sums);
  const auto reader = std::make_shared<SumsReader>(sums, execution);
  return {sums.shape, [reader](const Pass& pass, const ScaledModel& model) {
            validate(model);
            return std::visit(
                [&](const auto& request) -> PassResult { return reader->answer(request, model); },
                pass);
          }};
}

}  // namespace perpend
