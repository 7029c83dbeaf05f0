#include "solver/basis.h"

#include <algorithm>
#include <cmath>

#include "passes/reducer.h"
#include "solver/strips.h"
#include "solver/triangular.h"
#include "two_float.h"

namespace perpend {
namespace internal {
namespace {

// The intercept's entry in column j of the inverse, once the shifts are undone.
TwoFloat unshifted_entry(const ScaledModel& model, Index j, bool compensated) {
  const auto column = model.basis.inverse.col(j);
  TwoFloat entry{column[0]};
  for (Index i = 1; i <= j; ++i) {
    const double shift = model.scaling.shift[model.order[i]];
    if (shift == 0) continue;
    if (compensated) {
      entry = entry - (TwoFloat{shift} * column[i]);
    } else {
      entry.high -= shift * column[i];
    }
  }
  return entry;
}

Vector kept_entries(const Vector& values, const ScaledModel& model) {
  Vector kept(model.rank());
  for (Index i = 0; i < kept.size(); ++i) kept[i] = values[model.order[i]];
  return kept;
}

// The coordinates of column k of `coef` from `first` on, and zeros before them. Multiplying by the
// rounded triangle would lose digits.
Vector solve_with_basis(const OrthonormalBasis& basis, const TwoFloatMatrix& coef, Index k,
                        Index first) {
  const Index rank = coef.high.rows();
  std::vector<TwoFloat> rest(rank);
  for (Index i = 0; i < rank; ++i) rest[i] = entry(coef, i, k);
  Vector coordinates = Vector::Zero(rank);
  for (Index j = rank - 1; j >= first; --j) {
    const TwoFloat amount = rest[j] / basis.inverse(j, j);
    for (Index i = first; i < j; ++i) rest[i] = rest[i] - (amount * basis.inverse(i, j));
    coordinates[j] = amount.high;
  }
  if (basis.correction.rows() == 0) return coordinates;
  return basis.correction.triangularView<Eigen::Upper>().solve(coordinates);
}

}  // namespace

Sensitivity sensitivity_of(const ScaledModel& model, const Moments& moments,
                           const Execution& execution) {
  const OrthonormalBasis& basis = model.basis;
  const Index rank = model.rank();
  Sensitivity result{Vector::Zero(rank)};
  if (rank == 0) return result;
  const bool corrected = basis.correction.rows() > 0;
  const Matrix product =
      corrected ? times_upper(basis.inverse, basis.correction, execution) : Matrix();
  const Matrix& whole = corrected ? product : basis.inverse;

  Vector& squares = result.unit_errors;
  for_each_strip(rank, kSweptRows, sweep_cycles(rank), execution, [&](Index top, Index bottom) {
    for (Index j = top; j < rank; ++j) {
      const Index count = std::min(j + 1, bottom) - top;
      squares.segment(top, count) += whole.col(j).segment(top, count).cwiseAbs2();
    }
  });
  for (Index i = 0; i < rank; ++i) {
    const double norm = moments.shifted_norms[model.order[i]];
    result.condition += norm * norm * squares[i];
  }
  result.condition = std::sqrt(result.condition);

  Vector first_row(rank);
  for_each_strip(rank, kSweptColumns, sweep_cycles(rank), execution, [&](Index first, Index end) {
    for (Index j = first; j < end; ++j) first_row[j] = unshifted_entry(model, j, corrected).high;
  });
  squares[0] = corrected ? (basis.correction.transpose() * first_row).squaredNorm()
                         : first_row.squaredNorm();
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
                    double tolerance, const Execution& execution) {
  const ScaledModel& model = solution.model;
  // Sums that were rounded once are as good as those of very few rows.
  const Index num_rows = moments.from_nonzeros ? 1 : solution.weight_totals.num_rows;
  const double size = kRoundoff * summation_error(num_rows);
  const auto error = [&](double squared_norm) {
    return size *
           (solution.method == Method::cholesky ? squared_norm : 2 * std::sqrt(squared_norm));
  };
  const double crude = error(condition * condition);
  if (crude <= tolerance || crude > tolerance * static_cast<double>(model.rank())) return crude;
  const Vector norms = kept_entries(moments.shifted_norms, model);
  return error(squared_norm_estimate(model.basis.inverse, norms, execution));
}

double correct_basis(const RowSource& source, double condition, double tolerance,
                     Solution& solution, const Execution& execution) {
  OrthonormalBasis& basis = solution.model.basis;
  const Index rank = solution.rank();
  const double product_error = kRoundoff * condition;
  basis.compensated = !(product_error <= tolerance / 2);
  for (int rounds_left = 2;; --rounds_left) {
    Matrix factor = source.run(WhitenedPass{}, solution.model).products;
    require(factor.rows() == rank && factor.cols() == rank, "the source changed its shape");
    const Vector norms = factor.diagonal().cwiseSqrt();
    cholesky(factor, 0, execution);
    if (!(factor.diagonal().array() > 0).all()) return 1;
    Matrix correction = invert_upper(factor, execution);
    solution.triangle = times_upper(factor, solution.triangle, execution);
    const double inflation =
        (norms.asDiagonal() * correction).squaredNorm() / static_cast<double>(rank);
    if (inflation < 4 || rounds_left == 0) {
      basis.correction = std::move(correction);
      return (8 * kRoundoff * inflation) + (basis.compensated ? 0 : product_error);
    }
    basis.inverse = times_upper(basis.inverse, correction, execution);
  }
}

Matrix effects_of(const TwoFloatMatrix& coef, const Solution& solution, bool intercept,
                  const Execution& execution) {
  Matrix effects = coef.high;
  if (solution.model.basis.compensated) {
    for (Index k = 0; k < effects.cols(); ++k) {
      effects.col(k) = solve_with_basis(solution.model.basis, coef, k, intercept ? 1 : 0);
    }
  } else {
    apply_upper(solution.triangle, effects, execution);
  }
  if (intercept) effects.row(0).setZero();
  return effects;
}

}  // namespace internal

TwoFloatMatrix unshifted_inverse(const ScaledModel& model) {
  const Index rank = model.rank();
  require(model.basis.inverse.rows() == rank, "the model has no basis");
  TwoFloatMatrix inverse{model.basis.inverse, Matrix::Zero(rank, rank)};
  for (Index j = 0; j < rank; ++j) {
    internal::assign(inverse, 0, j, internal::unshifted_entry(model, j, true));
  }
  return inverse;
}

}  // namespace perpend
