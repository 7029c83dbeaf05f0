#include "perpend/model.h"

#include <algorithm>

#include "block.h"
#include "parallel.h"
#include "perpend/dense.h"
#include "perpend/effects.h"
#include "solver/refine.h"

namespace perpend {
namespace internal {
namespace {

// left * right, on the kernels, since Eigen is compiled for the baseline instruction set alone.
Matrix product_of(const Matrix& left, const Matrix& right, const Execution& execution) {
  Matrix product = Matrix::Zero(left.rows(), right.cols());
  if (left.size() == 0 || right.size() == 0) return product;
  const Index height = std::min(padded(left.rows()), Index{64});
  const Scratch scratch(height, left.cols() + right.cols());
  const Panel input = scratch.columns(0, left.cols());
  const Panel output = scratch.columns(left.cols(), right.cols());
  Checkpoint checkpoint(execution);
  Lookahead nothing;
  for (Index first = 0; first < left.rows(); first += height) {
    checkpoint.check();
    const Index count = std::min(height, left.rows() - first);
    map(input, height).bottomRows(height - count).setZero();
    map(input, count) = left.middleRows(first, count);
    kernels().multiply(padded(count), as_input(input), input_of(right), false, output, nothing);
    product.middleRows(first, count) = map(output, count);
  }
  return product;
}

}  // namespace
}  // namespace internal

ScaledModel unscaled_model(Index num_columns) {
  require(num_columns >= 0, "the number of columns must not be negative");
  ScaledModel model;
  model.scaling = {Vector::Ones(num_columns), Vector::Zero(num_columns)};
  return model;
}

void validate(const ScaledModel& model) {
  const Index columns = model.scaling.scale.size();
  const Index rank = model.rank();
  const OrthonormalBasis& basis = model.basis;
  // A model that only gives fitted values and residuals may have no basis.
  const Index size = basis.inverse.rows();
  bool sound = model.scaling.shift.size() == columns && model.coef.low.rows() == rank &&
               model.coef.low.cols() == model.num_targets() &&
               rank + model.num_targets() <= size_of(model.order) &&
               (model.order.empty() || size_of(model.order) == columns) &&
               (size == rank || size == 0) && basis.inverse.cols() == size &&
               (basis.correction.rows() == 0 || basis.correction.rows() == size);
  std::vector<bool> seen(model.order.size());
  for (const Index column : model.order) {
    sound = sound && column >= 0 && column < columns && !seen[column];
    if (sound) seen[column] = true;
  }
  require(sound, "the parts of the model do not fit together");
  if (model.effects != nullptr) validate(*model.effects, columns);
}

ScaledModel moved(ScaledModel model, const Vector& step, const Execution& execution) {
  validate(model);
  const OrthonormalBasis& basis = model.basis;
  require(model.num_targets() > 0 && step.size() == basis.dimension(),
          "the step has the wrong size");
  const Matrix corrected = basis.correction.rows() > 0 ? Vector(basis.correction * step) : step;
  // Rounding this product would move the fit out of the step's directions, and a later step along
  // those directions could not bring it back.
  const TwoFloatMatrix change =
      long_product(view(basis.inverse, basis.inverse.leftCols(0)), corrected, execution);
  internal::add_step(change.high.col(0), 0, model);
  internal::add_step(change.low.col(0), 0, model);
  return model;
}

ScaledModel rotated(ScaledModel model, const Matrix& directions, const Execution& execution) {
  validate(model);
  require(directions.rows() == model.basis.dimension(), "the directions have the wrong size");
  Matrix& correction = model.basis.correction;
  correction =
      correction.rows() > 0 ? internal::product_of(correction, directions, execution) : directions;
  return model;
}

}  // namespace perpend
