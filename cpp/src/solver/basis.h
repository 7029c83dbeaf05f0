// Estimates the error of the basis that a triangular factor gives, and corrects it if need be.
#pragma once

#include "perpend/solve.h"
#include "solver/scaling.h"

namespace perpend::internal {

// Refinement cannot start from a Cholesky factor whose error is larger than this.
inline constexpr double kUsableError = 1e-4;
// A standard error has half the relative error of its variance.
inline constexpr double kVarianceTolerance = 1e-11;

// How errors in the basis reach the coefficients. Everything is in scaled units.
struct Sensitivity {
  Vector unit_errors;        // The norms of the rows of the unshifted basis.
  double condition = 0;      // The Frobenius norm of the basis, for shifted columns of unit length.
  double amplification = 0;  // The sum of the unit errors, for unshifted columns of unit length.
};

Sensitivity sensitivity_of(const ScaledModel& model, const Moments& moments,
                           const Execution& execution);

// A generous bound on |Z'WZ - I| for a basis that comes straight from a factorization.
double error_bound(Method route, double condition);

// The relative error to expect in the variances that such a basis gives. The estimate is crude
// unless it is near `tolerance`.
double likely_error(const Solution& solution, const Moments& moments, double condition,
                    double tolerance, const Execution& execution);

// Corrects the basis and the triangle by a Cholesky QR of Z, whose condition number is near 1
// whatever that of X. Returns the error that remains.
double correct_basis(const RowSource& source, double condition, double tolerance,
                     Solution& solution, const Execution& execution);

// The columns of `coef`, which are scaled coefficients, as coordinates in the basis. With an
// intercept the first coordinate, the mean's, is left at zero.
Matrix effects_of(const TwoFloatMatrix& coef, const Solution& solution, bool intercept,
                  const Execution& execution);

}  // namespace perpend::internal
