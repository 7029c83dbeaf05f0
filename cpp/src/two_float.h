// Numbers held as an unevaluated sum of two doubles, for the O(p²) steps that cancel.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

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

inline TwoFloat exact_product(double a, double b) {
  const double product = a * b;
#if defined(__MINGW32__)
  // MinGW's std::fma rounds more than once, so this takes Dekker's product, as the kernels can.
  const auto leading = [](double x) {
    constexpr std::uint64_t kHalf = std::uint64_t{1} << 26;
    return std::bit_cast<double>((std::bit_cast<std::uint64_t>(x) + kHalf) & ~((2 * kHalf) - 1));
  };
  const TwoFloat x{leading(a), a - leading(a)};
  const TwoFloat y{leading(b), b - leading(b)};
  return {product,
          ((x.high * y.high) - product) + (x.high * y.low) + (x.low * y.high) + (x.low * y.low)};
#else
  return {product, std::fma(a, b, -product)};
#endif
}

inline TwoFloat operator*(TwoFloat a, double b) {
  const TwoFloat product = exact_product(a.high, b);
  return {product.high, product.low + (a.low * b)};
}

inline TwoFloat operator/(TwoFloat a, double b) {
  const double quotient = a.high / b;
  return exact_sum(quotient, (a - (TwoFloat{quotient} * b)).high / b);
}

inline TwoFloat operator*(TwoFloat a, TwoFloat b) {
  const TwoFloat head = a * b.high;
  return {head.high, head.low + (a.high * b.low)};
}

inline TwoFloat operator/(TwoFloat a, TwoFloat b) {
  const double head = a.high / b.high;
  return exact_sum(head, (a - (b * head)).high / b.high);
}

inline TwoFloat square_root(TwoFloat a) {
  const double head = std::sqrt(a.high);
  return exact_sum(head, (a - exact_product(head, head)).high / (2 * head));
}

inline TwoFloat entry(const TwoFloatMatrix& matrix, Index i, Index j) {
  return {matrix.high(i, j), matrix.low(i, j)};
}

inline void assign(TwoFloatMatrix& matrix, Index i, Index j, TwoFloat value) {
  matrix.high(i, j) = value.high;
  matrix.low(i, j) = value.low;
}

}  // namespace perpend::internal
