#include "sums/two_float_gram.h"

#include <cmath>

#include "passes/reducer.h"
#include "sums/three_float.h"

namespace perpend::internal {
namespace {

constexpr Index kRowsPerLane = 32;  // kTwoFloatGramError depends on this.

// Each norm gains these, so that the bound also covers moving the shifts in three floats, and
// products that underflow.
constexpr double kShareOfShift = 0x1p-28;
constexpr double kLeastNorm = 0x1p-400;

// The rows of each matrix are padded, and only its upper triangle has meaning.
struct ShiftedProducts : PassTotals {
  ThreeFloatMatrix totals;
  TwoFloatMatrix latest;  // The products of one block.
  Matrix scratch;
};

ThreeFloatSums sums_of(ThreeFloatMatrix& matrix) {
  return {matrix.high.data(), matrix.middle.data(), matrix.low.data()};
}

struct ShiftedProductsPass {
  using Result = ShiftedProducts;

  static void combine(Result& earlier, const Result& later, const Execution& /*execution*/) {
    const ThreeFloatMatrix& terms = later.totals;
    kernels().add_two_floats(terms.high.size(), {terms.high.data(), terms.middle.data()},
                             sums_of(earlier.totals));
    earlier.totals.low += terms.low;
  }
};

// Adds one block to the sums. Its scratch columns hold what the shifts round away, and then the two
// floats of the weighted columns.
class BlockProducts {
 public:
  static Index scratch_columns(const Data& data) {
    return (data.weights ? 3 : 1) * data.shape.num_columns();
  }

  BlockProducts(Block& block, ShiftedProducts& sums)
      : block_(block),
        sums_(sums),
        count_(sums.totals.high.cols()),
        columns_(block.columns(0, count_)),
        weighted_(block.weights() != nullptr ? block.scratch(count_, count_) : columns_) {}

  void add(const Vector& shift) {
    subtract(shift);
    TwoFloatMatrix& latest = sums_.latest;
    const bool has_weights = block_.weights() != nullptr;
    kernels().long_cross(
        {.rows = block_.rows(),
         .block = as_input(columns_),
         .weights = block_.weights(),
         .weighted = weighted_.data,
         .weighted_low = has_weights ? block_.scratch(2 * count_, count_).data : nullptr,
         .scratch = sums_.scratch.data(),
         .high = latest.high.data(),
         .low = latest.low.data(),
         .result_stride = latest.high.rows()},
        block_.ahead());
    // A negative weight or a NaN would otherwise count as 0.
    if (has_weights &&
        std::isnan(Eigen::Map<Vector>(block_.root_weights(), block_.count()).sum())) {
      latest.high(0, 0) = kNaN;
    }
    for (Index k = 0; k < size_of(inexact_); ++k) add_shift_errors(inexact_[k], shift_errors(k));
    kernels().add_two_floats(latest.high.size(), {latest.high.data(), latest.low.data()},
                             sums_of(sums_.totals));
  }

 private:
  [[nodiscard]] Panel shift_errors(Index k) const { return block_.scratch(k, 1); }

  // Column 0 is the intercept if there are shifts. It is 0 in padding and in rows of weight 0.
  void subtract(const Vector& shift) {
    for (Index j = 1; j < count_; ++j) {
      if (shift[j] != 0 && kernels().subtract_shift(
                               block_.rows(), shift[j], columns_.data, block_.columns(j, 1).data,
                               shift_errors(size_of(inexact_)).data, block_.ahead())) {
        inexact_.push_back(j);
      }
    }
  }

  void add_shift_errors(Index j, Panel errors) {
    auto products = sums_.scratch.col(0);
    products.setZero();
    kernels().cross(block_.rows(), as_input(weighted_), as_input(errors), count_, 1,
                    {products.data(), count_, 1}, block_.ahead());
    Matrix& low = sums_.latest.low;
    low.col(j).head(j + 1) += products.head(j + 1);
    low.row(j).tail(count_ - j) += products.tail(count_ - j).transpose();
  }

  Block& block_;
  ShiftedProducts& sums_;
  Index count_;
  Panel columns_;
  Panel weighted_;
  Indices inexact_;  // The columns whose shift_errors() are not all zero.
};

ShiftedProducts shifted_products(const Data& data, const ColumnScaling& scaling,
                                 const Execution& execution) {
  const Index columns = data.shape.num_columns();
  const Index entries = columns * (columns + 1) / 2;
  const Index products = (kLongCrossCost * entries) +
                         (data.weights ? entries + (kPackCost * columns) : columns) +
                         (kPackCost * (scaling.shift.array() != 0).count());
  const Workload work{.plan = {.weighting = Weighting::indicator,
                               .fingerprint = true,
                               .scratch_columns = BlockProducts::scratch_columns(data),
                               .block_rows = kRowsPerLane * kernels().lanes,
                               .products_per_row = static_cast<double>(products)},
                      .merge_rows = 64};
  const auto start = [&] {
    const Matrix empty = Matrix::Zero(padded(columns), columns);
    return ShiftedProducts{
        {}, {empty, empty, empty}, {empty, empty}, Matrix(columns, kRowMultiple)};
  };
  return reduce(
      ShiftedProductsPass{}, {.scaling = scaling}, data, execution, work, start,
      [&](Block& block, ShiftedProducts& sums) { BlockProducts(block, sums).add(scaling.shift); });
}

}  // namespace

std::optional<TwoFloatGram> two_float_gram(const Data& data, const ColumnScaling& scaling,
                                           const Execution& execution) {
  const Index columns = data.shape.num_columns();
  const ShiftedProducts shifted = shifted_products(data, scaling, execution);
  LongGram gram{three_float_zeros(columns, columns), IndexVector(columns)};
  for (Index j = 0; j < columns; ++j) {
    for (Index i = 0; i <= j; ++i) {
      assign(gram.products, i, j, normalized(entry(shifted.totals, i, j)));
    }
    gram.exponents[j] =
        -Index{std::ilogb(scaling.scale[j])} - std::ilogb(scaling.root_weight_scale);
  }
  Vector norms = gram.products.high.diagonal().cwiseSqrt();
  norms.array() += (kShareOfShift * norms[0] * scaling.shift.array().abs()) + kLeastNorm;
  if (data.shape.intercept) add_first_column(scaling.shift, gram.products);
  if (!gram.products.high.allFinite() || !norms.allFinite()) return {};
  return TwoFloatGram{{data.shape, std::move(gram), {}, shifted.weight_totals},
                      scaling,
                      std::move(norms),
                      shifted.fingerprint};
}

}  // namespace perpend::internal
