// Numbers held as an unevaluated sum of three doubles. Each operation errs by about 2^-158 of its
// operands.
#pragma once

#include "perpend/long_sums.h"
#include "two_float.h"

namespace perpend::internal {

struct ThreeFloat {
  double high = 0;
  double middle = 0;
  double low = 0;
};

// The same number, with each part below the rounding of the one before. The second sweep is for a
// sum that cancels.
inline ThreeFloat normalized(ThreeFloat value) {
  for (int sweep = 0; sweep < 2; ++sweep) {
    const TwoFloat tail = exact_sum(value.middle, value.low);
    const TwoFloat head = exact_sum(value.high, tail.high);
    const TwoFloat rest = exact_sum(head.low, tail.low);
    value = {head.high, rest.high, rest.low};
  }
  return value;
}

inline ThreeFloat operator+(ThreeFloat a, ThreeFloat b) {
  const TwoFloat highs = exact_sum(a.high, b.high);
  const TwoFloat middles = exact_sum(a.middle, b.middle);
  const TwoFloat carried = exact_sum(middles.high, highs.low);
  return normalized({highs.high, carried.high, (a.low + b.low) + (middles.low + carried.low)});
}

inline ThreeFloat operator*(ThreeFloat a, double b) {
  const TwoFloat first = TwoFloat{a.high} * b;
  const TwoFloat second = TwoFloat{a.middle, a.low} * b;
  const TwoFloat carried = exact_sum(first.low, second.high);
  return normalized({first.high, carried.high, carried.low + second.low});
}

// By long division. `b` must be normalized.
inline ThreeFloat operator/(ThreeFloat a, ThreeFloat b) {
  const double high = a.high / b.high;
  a = a + (b * -high);
  const double middle = a.high / b.high;
  a = a + (b * -middle);
  return normalized({high, middle, a.high / b.high});
}

// Multiplies exactly by a power of two, or by 0 or -1.
inline ThreeFloat scaled(ThreeFloat value, double factor) {
  return {value.high * factor, value.middle * factor, value.low * factor};
}

inline ThreeFloat entry(const ThreeFloatMatrix& matrix, Index i, Index j) {
  return {matrix.high(i, j), matrix.middle(i, j), matrix.low(i, j)};
}

inline void assign(ThreeFloatMatrix& matrix, Index i, Index j, ThreeFloat value) {
  matrix.high(i, j) = value.high;
  matrix.middle(i, j) = value.middle;
  matrix.low(i, j) = value.low;
}

inline ThreeFloatMatrix three_float_zeros(Index rows, Index columns) {
  return {Matrix::Zero(rows, columns), Matrix::Zero(rows, columns), Matrix::Zero(rows, columns)};
}

// Turns the upper part of the Gram matrix of some columns into that of each column j plus
// multiples[j] times column 0. multiples[0] is not read.
inline void add_first_column(const Vector& multiples, ThreeFloatMatrix& gram) {
  for (Index j = multiples.size() - 1; j > 0; --j) {
    const ThreeFloat total = entry(gram, 0, j) + (entry(gram, 0, 0) * multiples[j]);
    for (Index i = 1; i <= j; ++i) {
      assign(gram, i, j,
             entry(gram, i, j) + (entry(gram, 0, i) * multiples[j]) + (total * multiples[i]));
    }
    assign(gram, 0, j, total);
  }
}

}  // namespace perpend::internal
