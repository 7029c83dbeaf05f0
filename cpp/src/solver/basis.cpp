#include "solver/basis.h"

#include <cmath>

#include "passes/reducer.h"
#include "solver/triangular.h"
#include "two_float.h"

namespace perpend {
namespace internal {
namespace {

// The intercept's entry in column j of the inverse, once the shifts are undone.
TwoFloat unshifted_entry(const Model& model, Index j, bool compensated) {
  const auto column = model.basis.inverse.col(j);
  TwoFloat entry{column[0]};
  for (Index i = 1; i <= j; ++i) {
    const double shift = model.frame.shift[model.order[i]];
    if (compensated) {
      entry = entry - (TwoFloat{shift} * column[i]);
    } else {
      entry.high -= shift * column[i];
    }
  }
  return entry;
}

Vector kept_entries(const Vector& values, const Model& model) {
  Vector kept(model.rank());
  for (Index i = 0; i < kept.size(); ++i) kept[i] = values[model.order[i]];
  return kept;
}

}  // namespace

Sensitivity sensitivity_of(const Model& model, const Moments& moments, const Execution& execution) {
  const Basis& basis = model.basis;
  const Index rank = model.rank();
  Sensitivity result{Vector::Zero(rank)};
  if (rank == 0) return result;
  const bool polished = basis.polish.rows() > 0;
  const Matrix product = polished ? times_upper(basis.inverse, basis.polish, execution) : Matrix();
  const Matrix& whole = polished ? product : basis.inverse;

  Vector& squares = result.unit_errors;
  for (Index j = 0; j < rank; ++j) squares.head(j + 1) += whole.col(j).head(j + 1).cwiseAbs2();
  for (Index i = 0; i < rank; ++i) {
    const double norm = moments.shifted_norms[model.order[i]];
    result.condition += norm * norm * squares[i];
  }
  result.condition = std::sqrt(result.condition);

  Vector first_row(rank);
  for (Index j = 0; j < rank; ++j) first_row[j] = unshifted_entry(model, j, polished).high;
  squares[0] =
      polished ? (basis.polish.transpose() * first_row).squaredNorm() : first_row.squaredNorm();
  result.unit_errors = squares.cwiseSqrt();
  for (Index i = 0; i < rank; ++i) {
    result.amplification += moments.norms[model.order[i]] * result.unit_errors[i];
  }
  return result;
}

double error_bound(Method route, double condition) {
  return 16 * kRoundoff * condition * (route == Method::cholesky ? condition : 1);
}

// Rounding errors perturb a variance by their size times the squared 2-norm of the basis if they
// fall on the Gram matrix, and times twice its 2-norm if they fall on the columns.
double likely_error(const Solution& solution, const Moments& moments, double condition,
                    double tolerance) {
  const Model& model = solution.model;
  const double size = kRoundoff * summation_error(solution.tally.num_rows);
  const auto error = [&](double squared_norm) {
    return size *
           (solution.method == Method::cholesky ? squared_norm : 2 * std::sqrt(squared_norm));
  };
  const double crude = error(condition * condition);
  if (crude <= tolerance || crude > tolerance * static_cast<double>(model.rank())) return crude;
  return error(
      squared_norm_estimate(model.basis.inverse, kept_entries(moments.shifted_norms, model)));
}

double correct_basis(const Source& source, double condition, double tolerance, Solution& solution,
                     const Execution& execution) {
  Basis& basis = solution.model.basis;
  const Index rank = solution.rank();
  const double product_error = kRoundoff * condition;
  basis.compensated = !(product_error <= tolerance / 2);
  for (int rounds_left = 2;; --rounds_left) {
    Matrix correction = source.run({.kind = PassKind::whitened}, solution.model).values;
    require(correction.rows() == rank && correction.cols() == rank, "the source changed its shape");
    const Vector norms = correction.diagonal().cwiseSqrt();
    cholesky(correction, 0, execution);
    if (!(correction.diagonal().array() > 0).all()) return 1;
    Matrix polish = invert_upper(correction, execution);
    solution.triangle = times_upper(correction, solution.triangle, execution);
    const double inflation =
        (norms.asDiagonal() * polish).squaredNorm() / static_cast<double>(rank);
    if (inflation < 4 || rounds_left == 0) {
      basis.polish = std::move(polish);
      return (8 * kRoundoff * inflation) + (basis.compensated ? 0 : product_error);
    }
    basis.inverse = times_upper(basis.inverse, polish, execution);
  }
}

Matrix effects_of(const TwoFloatMatrix& coef, const Solution& solution, bool intercept) {
  const Basis& basis = solution.model.basis;
  const Index rank = solution.rank();
  Matrix effects = Matrix::Zero(rank, coef.high.cols());
  const Index first = intercept ? 1 : 0;
  std::vector<TwoFloat> rest(basis.compensated ? rank : 0);
  for (Index k = 0; k < effects.cols(); ++k) {
    auto column = effects.col(k);
    if (!basis.compensated) {
      for (Index j = first; j < rank; ++j) {
        column.head(j + 1) += coef.high(j, k) * solution.triangle.col(j).head(j + 1);
      }
    } else {
      // The triangle, being rounded, would lose what the basis kept; so solve with the basis.
      for (Index i = 0; i < rank; ++i) rest[i] = entry(coef, i, k);
      for (Index j = rank - 1; j >= first; --j) {
        const TwoFloat amount = rest[j] / basis.inverse(j, j);
        for (Index i = first; i < j; ++i) rest[i] = rest[i] - (amount * basis.inverse(i, j));
        column[j] = amount.high;
      }
      if (basis.polish.rows() > 0) basis.polish.triangularView<Eigen::Upper>().solveInPlace(column);
    }
    if (intercept) column[0] = 0;
  }
  return effects;
}

}  // namespace internal

Model unscaled_model(Index num_columns) {
  require(num_columns >= 0, "the number of columns must not be negative");
  Model model;
  model.frame = {Vector::Ones(num_columns), Vector::Zero(num_columns)};
  return model;
}

void validate(const Model& model) {
  const Index columns = model.frame.scale.size();
  const Index rank = model.rank();
  const Basis& basis = model.basis;
  bool sound = model.frame.shift.size() == columns && model.coef.low.rows() == rank &&
               model.coef.low.cols() == model.num_targets() &&
               rank + model.num_targets() <= size_of(model.order) &&
               (model.order.empty() || size_of(model.order) == columns) &&
               basis.inverse.rows() == rank && basis.inverse.cols() == rank &&
               (basis.polish.rows() == 0 || basis.polish.rows() == rank);
  std::vector<bool> seen(model.order.size());
  for (const Index column : model.order) {
    sound = sound && column >= 0 && column < columns && !seen[column];
    if (sound) seen[column] = true;
  }
  require(sound, "the parts of the model do not fit together");
}

TwoFloatMatrix unshifted_inverse(const Model& model) {
  const Index rank = model.rank();
  TwoFloatMatrix inverse{model.basis.inverse, Matrix::Zero(rank, rank)};
  for (Index j = 0; j < rank; ++j) {
    internal::assign(inverse, 0, j, internal::unshifted_entry(model, j, true));
  }
  return inverse;
}

}  // namespace perpend
