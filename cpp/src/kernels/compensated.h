// Sums of products that keep their rounding errors, and so work in twice or three times the
// precision (Ogita, Rump and Oishi, "Accurate sum and dot product", 2005). The compiler must not
// contract or reorder the arithmetic.
#pragma once

#include "kernels/vec.h"

namespace perpend::internal::PERPEND_VARIANT {

// Adds `term` to `total`, and returns exactly what the rounding lost.
template <class Values>
PERPEND_INLINE Values add_exactly(Values& total, Values term) {
  const Values rounded = total + term;
  const Values absorbed = rounded - total;
  const Values lost = (total - (rounded - absorbed)) + (term - absorbed);
  total = rounded;
  return lost;
}

// a * b - near, where `near` is close to `product`, the rounded a * b; exact if the two are equal.
PERPEND_INLINE Vec product_excess(Vec a, Vec b, Vec product, Vec near) {
  if constexpr (kFused) return multiply_add(a, b, -near);
  // Dekker's product, on halves that are cut by masking so that nothing can overflow.
  const auto leading = [](Vec x) {
    constexpr std::uint64_t kHalf = std::uint64_t{1} << 26;
    return from_bits((bits_of(x) + kHalf) & ~((2 * kHalf) - 1));
  };
  const Vec a_high = leading(a);
  const Vec b_high = leading(b);
  const Vec a_low = a - a_high;
  const Vec b_low = b - b_high;
  const Vec error =
      ((a_high * b_high) - product) + (a_high * b_low) + (a_low * b_high) + (a_low * b_low);
  return (product - near) + error;
}

// a - b, as a multiply-add. Some processors have separate units for adding and for multiplying, and
// these kernels would otherwise leave the multipliers idle.
PERPEND_INLINE Vec subtract_on_multiplier(Vec a, Vec b) {
  if constexpr (kFused) return multiply_add(b, broadcast(-1), a);
  return a - b;
}

// add_exactly(total, -term), with some of its operations on the multipliers.
PERPEND_INLINE Vec subtract_exactly(Vec& total, Vec term) {
  const Vec rounded = total - term;
  const Vec removed = total - rounded;
  const Vec lost =
      subtract_on_multiplier(total, rounded + removed) + subtract_on_multiplier(removed, term);
  total = rounded;
  return lost;
}

// add_exactly(), with half of its operations on the multipliers.
PERPEND_INLINE Vec add_on_all_units(Vec& total, Vec term) {
  const Vec rounded = total + term;
  const Vec absorbed = subtract_on_multiplier(rounded, total);
  const Vec lost =
      subtract_on_multiplier(total, rounded - absorbed) + subtract_on_multiplier(term, absorbed);
  total = rounded;
  return lost;
}

template <int Parts>
struct LongSum {
  Vec parts[Parts];

  // Adds x * (high + low). `chain` numbers the sums that run side by side, and changes no result.
  PERPEND_INLINE void add_product(Vec x, Vec high, Vec low, int chain) {
    if constexpr (Parts == 2) {
      const Vec product = x * high;
      // The errors of the product and of the sum come out of one fused operation.
      const Vec rounded = parts[0] + product;
      const Vec absorbed = rounded - parts[0];
      const Vec kept =
          chain % 2 == 0 ? rounded - absorbed : subtract_on_multiplier(rounded, absorbed);
      const Vec lost = multiply_add(x, low, subtract_on_multiplier(parts[0], kept));
      parts[1] += lost + product_excess(x, high, product, absorbed);
      parts[0] = rounded;
    } else {
      add_exact_product<0>(x, high);
      add_exact_product<1>(x, low);
    }
  }

  // Adds a * b, which is of the size of part `Part`.
  template <int Part>
  PERPEND_INLINE void add_exact_product(Vec a, Vec b) {
    const Vec product = a * b;
    add<Part>(product);
    add<Part + 1>(product_excess(a, b, product, product));
  }

  template <int Part>
  PERPEND_INLINE void add(Vec term) {
    if constexpr (Part + 1 < Parts) {
      add<Part + 1>(add_on_all_units(parts[Part], term));
    } else {
      parts[Part] += term;
    }
  }

  template <int Others>
  PERPEND_INLINE void add(const LongSum<Others>& other) {
    add<0>(other.parts[0]);
    add<1>(other.parts[1]);
    if constexpr (Others == 3) add<2>(other.parts[2]);
  }
};

template <int Step, int Parts>
PERPEND_INLINE LongSum<Parts> fold(LongSum<Parts> a, LongSum<Parts> b) {
  PERPEND_UNROLL
  for (int part = 0; part < Parts; ++part) exchange<Step>(a.parts[part], b.parts[part]);
  a.add(b);
  return a;
}

inline constexpr int kChains = kRegisters / 8;

template <int Parts>
void combine_in(Index rows, ConstPanel block, TwoFloats coefficients, TwoFloats start, double* high,
                double* low, Lookahead& ahead) {
  Prefetcher prefetcher(ahead, kCompensatedCost * kChains * kLanes);
  for_row_tiles<kChains>(rows, [&]<int Tall>(Index row) __attribute__((always_inline)) {
    LongSum<Parts> sums[Tall] = {};
    PERPEND_UNROLL
    for (int i = 0; i < Tall; ++i) {
      if (start.high != nullptr) sums[i].parts[0] = load(start.high + row + (i * Index{kLanes}));
      if (start.low != nullptr) sums[i].parts[1] = load(start.low + row + (i * Index{kLanes}));
    }
    for (Index j = 0; j < block.columns; ++j) {
      prefetcher.fetch();
      const Vec coefficient = broadcast(coefficients.high[j]);
      const Vec remainder = broadcast(coefficients.low[j]);
      PERPEND_UNROLL
      for (int i = 0; i < Tall; ++i) {
        const Vec x = load(block.data + (j * block.stride) + row + (i * Index{kLanes}));
        sums[i].add_product(x, coefficient, remainder, i);
      }
    }
    PERPEND_UNROLL
    for (int i = 0; i < Tall; ++i) {
      Vec rest = add_exactly(sums[i].parts[0], sums[i].parts[1]);
      if constexpr (Parts == 3) rest = add_exactly(sums[i].parts[0], rest + sums[i].parts[2]);
      store(low + row + (i * Index{kLanes}), rest);
      store(high + row + (i * Index{kLanes}), sums[i].parts[0]);
    }
  });
}

inline void combine(Index rows, ConstPanel block, TwoFloats coefficients, TwoFloats start,
                    bool three_floats, double* high, double* low, Lookahead& ahead) {
  (three_floats ? combine_in<3> : combine_in<2>)(rows, block, coefficients, start, high, low,
                                                 ahead);
}

inline double weigh_residuals(Index rows, const double* weights, double* high, double* low) {
  Vec squares{};
  for (Index row = 0; row < rows; row += kLanes) {
    const Vec residual = load(high + row);
    Vec weighted = residual;
    if (weights != nullptr) {
      const Vec weight = load(weights + row);
      weighted = weight * residual;
      const Vec excess = product_excess(weight, residual, weighted, weighted);
      store(high + row, weighted);
      store(low + row, multiply_add(weight, load(low + row), excess));
    }
    squares = multiply_add(weighted, residual, squares);
  }
  return sum(squares);
}

template <int Parts, bool HasLow = true>
void correlate_in(Index rows, ConstPanel block, TwoFloats vector, ThreeFloatSums sums,
                  Lookahead& ahead) {
  Prefetcher prefetcher(ahead, kCompensatedCost * kChains * kLanes);
  constexpr int kAtOnce = kChains < kLanes ? kChains : kLanes;
  double* const outputs[] = {sums.high, sums.middle, sums.low};
  for (Index first = 0; first < block.columns; first += kLanes) {
    const Index count = least(kLanes, block.columns - first);
    LongSum<Parts> by_lane[kLanes] = {};
    for_column_tiles<kAtOnce>(0, count, [&]<int Wide>(Index left) __attribute__((always_inline)) {
      const double* const columns = block.data + ((first + left) * block.stride);
      LongSum<Parts> running[Wide] = {};
      for (Index row = 0; row < rows; row += kLanes) {
        prefetcher.fetch();
        const Vec high = load(vector.high + row);
        const Vec low = HasLow ? load(vector.low + row) : Vec{};
        PERPEND_UNROLL
        for (int j = 0; j < Wide; ++j) {
          const Vec x = load(columns + (j * block.stride) + row);
          if constexpr (HasLow) {
            running[j].add_product(x, high, low, j);
          } else {
            running[j].template add_exact_product<0>(x, high);
          }
        }
      }
      PERPEND_UNROLL
      for (int j = 0; j < Wide; ++j) by_lane[left + j] = running[j];
    });
    LongSum<3> total{};
    PERPEND_UNROLL
    for (int part = 0; part < 3; ++part) total.parts[part] = load(outputs[part] + first);
    total.add(sum_lanes<kLanes>(by_lane));
    PERPEND_UNROLL
    for (int part = 0; part < 3; ++part) store(outputs[part] + first, total.parts[part]);
  }
}

inline void correlate(Index rows, ConstPanel block, TwoFloats vector, bool three_floats,
                      ThreeFloatSums sums, Lookahead& ahead) {
  const auto in_three = vector.low != nullptr ? correlate_in<3> : correlate_in<3, false>;
  (three_floats ? in_three : correlate_in<2>)(rows, block, vector, sums, ahead);
}

}  // namespace perpend::internal::PERPEND_VARIANT
