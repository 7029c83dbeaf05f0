#include "perpend/dense.h"

#include <numeric>

#include "block.h"
#include "perpend/evaluate.h"
#include "perpend/pass.h"

namespace perpend {

Matrix design(const Data& data, const Execution& execution) {
  Data unweighted = data;
  unweighted.weights.reset();
  return run_pass(RowsPass{}, unscaled_model(size_of(data.columns)), unweighted, execution).rows;
}

void check_values(const Data& data, const Execution& execution) {
  run_pass(RangePass{}, {}, data, execution);
}

Matrix triangle(const Data& data, const Execution& execution) {
  return run_pass(TrianglePass{}, unscaled_model(size_of(data.columns)), data, execution).triangle;
}

// The product is the fitted values of the coefficients `right`. Its residuals, which the kernels
// form in two floats, are then what rounding took from it.
TwoFloatMatrix long_product(const Data& left, const Matrix& right, const Execution& execution) {
  const Index depth = right.rows();
  const Index width = right.cols();
  require(left.num_rows >= 0 && left.selection == nullptr && size_of(left.columns) == depth,
          "the factors of the product do not fit together");
  TwoFloatMatrix product{Matrix(left.num_rows, width), Matrix(left.num_rows, width)};
  if (product.high.size() == 0) return product;
  internal::prefer_large_pages(product.high.data(), product.high.size());
  internal::prefer_large_pages(product.low.data(), product.low.size());

  ScaledModel model = unscaled_model(depth + width);
  model.order.resize(depth + width);
  std::iota(model.order.begin(), model.order.end(), 0);
  model.coef = {right, Matrix::Zero(depth, width)};
  evaluate(model, left, {.fitted = product.high.data(), .fingerprint = false}, execution);

  Data extended = left;
  for (Index j = 0; j < width; ++j) extended.columns.push_back(column_of(product.high, j));
  evaluate(model, extended, {.residuals = product.low.data(), .fingerprint = false}, execution);
  product.low = -product.low;
  return product;
}

}  // namespace perpend
