// Arithmetic on vectors of unevaluated sums of two doubles. Each operation errs by a few units of
// 2^-106 times the size of its operands.
#pragma once

#include "kernels/compensated.h"

namespace perpend::internal::PERPEND_VARIANT {

struct TwoVec {
  Vec high;
  Vec low;
};

inline constexpr TwoVec kZero{Vec{}, Vec{}};

PERPEND_INLINE TwoVec load_two(const double* address) {
  return {load(address), load(address + kLanes)};
}

PERPEND_INLINE void store(double* address, TwoVec value) {
  store(address, value.high);
  store(address + kLanes, value.low);
}

PERPEND_INLINE TwoVec operator-(TwoVec value) { return {-value.high, -value.low}; }

// The same value, whose high part is that value rounded.
PERPEND_INLINE TwoVec normalized(TwoVec value) {
  const Vec lost = add_exactly(value.high, value.low);
  return {value.high, lost};
}

// The operands of a product must be normalized, and its result nearly is.
PERPEND_INLINE TwoVec operator*(TwoVec a, TwoVec b) {
  const Vec product = a.high * b.high;
  const Vec excess = product_excess(a.high, b.high, product, product);
  return {product, multiply_add(a.low, b.high, multiply_add(a.high, b.low, excess))};
}

PERPEND_INLINE TwoVec operator+(TwoVec a, TwoVec b) {
  const Vec lost = add_exactly(a.high, b.high);
  return normalized({a.high, lost + (a.low + b.low)});
}

PERPEND_INLINE TwoVec reciprocal(TwoVec value) {
  const Vec first = 1 / value.high;
  const Vec excess = product_excess(value.high, first, value.high * first, broadcast(1));
  return {first, -first * multiply_add(value.low, first, excess)};
}

// total + a * b, which is left to be normalized.
PERPEND_INLINE TwoVec add_product(TwoVec total, TwoVec a, TwoVec b) {
  const Vec product = a.high * b.high;
  const Vec rounded = total.high + product;
  const Vec absorbed = rounded - total.high;
  // The errors of the product and of the sum come out of one fused operation.
  const Vec excess = product_excess(a.high, b.high, product, absorbed);
  const Vec lost = subtract_on_multiplier(total.high, rounded - absorbed) + excess;
  return {rounded, total.low + multiply_add(a.low, b.high, multiply_add(a.high, b.low, lost))};
}

// start - left' * right.
PERPEND_INLINE TwoVec subtract_dot(TwoVec start, const TwoVec* left, const TwoVec* right,
                                   Index count) {
  TwoVec total = -start;
  for (Index i = 0; i < count; ++i) total = add_product(total, left[i], right[i]);
  return -normalized(total);
}

}  // namespace perpend::internal::PERPEND_VARIANT
