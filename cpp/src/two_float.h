// Numbers held as an unevaluated sum of two doubles, for the O(p²) steps that cancel.
#pragma once

#include <cmath>

#include "perpend/matrix.h"

namespace perpend::internal {

struct TwoFloat {
  double high = 0;
  double low = 0;
};

inline TwoFloat exact_sum(double a, double b) {
  const double sum = a + b;
  const double absorbed = sum - a;
  return {sum, (a - (sum - absorbed)) + (b - absorbed)};
}

// Adds a term to a long sum, more cheaply than `+`. The low part is left to grow.
inline void accumulate(TwoFloat& sum, double term) {
  const TwoFloat next = exact_sum(sum.high, term);
  sum = {next.high, sum.low + next.low};
}

inline double rounded(TwoFloat value) { return value.high + value.low; }

inline TwoFloat operator+(TwoFloat a, TwoFloat b) {
  const TwoFloat sum = exact_sum(a.high, b.high);
  return exact_sum(sum.high, sum.low + (a.low + b.low));
}

inline TwoFloat operator-(TwoFloat a, TwoFloat b) { return a + TwoFloat{-b.high, -b.low}; }

inline TwoFloat operator*(TwoFloat a, double b) {
  const double product = a.high * b;
  return {product, std::fma(a.high, b, -product) + (a.low * b)};
}

inline TwoFloat operator/(TwoFloat a, double b) {
  const double quotient = a.high / b;
  return exact_sum(quotient, (a - (TwoFloat{quotient} * b)).high / b);
}

inline TwoFloat entry(const TwoFloatMatrix& matrix, Index i, Index j) {
  return {matrix.high(i, j), matrix.low(i, j)};
}

inline void assign(TwoFloatMatrix& matrix, Index i, Index j, TwoFloat value) {
  matrix.high(i, j) = value.high;
  matrix.low(i, j) = value.low;
}

}  // namespace perpend::internal
