// A thin vector type, as wide as the instruction set that this file is compiled for.
#pragma once

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include <cstdint>
#include <utility>

#include "kernels/kernels.h"

#define PERPEND_INLINE inline __attribute__((always_inline))
#define PERPEND_UNROLL _Pragma("GCC unroll 16")

namespace perpend::internal::PERPEND_VARIANT {

#if defined(__AVX512F__)
inline constexpr int kLanes = 8;
#elif defined(__AVX2__)
inline constexpr int kLanes = 4;
#else
inline constexpr int kLanes = 2;
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
inline constexpr int kRegisters = 32;
#else
inline constexpr int kRegisters = 16;
#endif

using Vec = double __attribute__((vector_size(8 * kLanes)));
using Floats = float __attribute__((vector_size(4 * kLanes)));
using Integers = std::int32_t __attribute__((vector_size(4 * kLanes)));
using Bits = std::uint64_t __attribute__((vector_size(8 * kLanes)));
using Lanes = std::make_integer_sequence<int, kLanes>;

PERPEND_INLINE Index least(Index a, Index b) { return a < b ? a : b; }

template <class Value>
PERPEND_INLINE Value read(const void* address) {
  Value value;
  __builtin_memcpy(&value, address, sizeof value);
  return value;
}

PERPEND_INLINE Vec load(const double* address) { return read<Vec>(address); }
PERPEND_INLINE void store(double* address, Vec value) {
  // A store through doubles, unlike memcpy, cannot alias the pointers that the loops hold.
  // NOLINTNEXTLINE(modernize-use-using): in an alias declaration Clang ignores the alignment.
  typedef double Unaligned __attribute__((vector_size(8 * kLanes), aligned(8)));
  *reinterpret_cast<Unaligned*>(address) = value;
}
PERPEND_INLINE Vec broadcast(double value) { return value - Vec{}; }
PERPEND_INLINE Bits bits_of(Vec value) { return __builtin_bit_cast(Bits, value); }
PERPEND_INLINE Vec from_bits(Bits bits) { return __builtin_bit_cast(Vec, bits); }

#if defined(__FMA__) || defined(__aarch64__)
inline constexpr bool kFused = true;
#else
inline constexpr bool kFused = false;
#endif

// a * b + c, rounded once if kFused.
PERPEND_INLINE Vec multiply_add(Vec a, Vec b, Vec c) {
#if defined(__AVX512F__)
  return _mm512_fmadd_pd(a, b, c);
#elif defined(__AVX2__)
  return _mm256_fmadd_pd(a, b, c);
#elif defined(__FMA__)
  return _mm_fmadd_pd(a, b, c);
#elif defined(__aarch64__)
  return vfmaq_f64(c, a, b);
#else
  return (a * b) + c;
#endif
}

PERPEND_INLINE Vec square_root(Vec value) {
  PERPEND_UNROLL
  for (int lane = 0; lane < kLanes; ++lane) value[lane] = __builtin_sqrt(value[lane]);
  return value;
}

// The product of the two 32-bit halves of each lane.
PERPEND_INLINE Bits multiply_halves(Bits bits) {
#if defined(__AVX512F__)
  return Bits(_mm512_maskz_mul_epu32(0xff, __m512i(bits), __m512i(bits >> 32)));
#elif defined(__AVX2__)
  return Bits(_mm256_mul_epu32(__m256i(bits), __m256i(bits >> 32)));
#elif defined(__SSE2__)
  return Bits(_mm_mul_epu32(__m128i(bits), __m128i(bits >> 32)));
#elif defined(__aarch64__)
  return vmull_u32(vmovn_u64(bits), vshrn_n_u64(bits, 32));
#else
  return (bits & 0xffffffffU) * (bits >> 32);
#endif
}

// Cuts a and b into runs of Step lanes, and interleaves their even runs (Half 0) or odd ones (1).
template <int Step, int Half, int... Lane>
PERPEND_INLINE Vec interleave(Vec a, Vec b, std::integer_sequence<int, Lane...> /*lanes*/) {
#if __has_builtin(__builtin_shufflevector)
  return __builtin_shufflevector(a, b,
                                 ((Lane & Step ? Lane - Step + kLanes : Lane) + (Half * Step))...);
#else
  return __builtin_shuffle(a, b,
                           Bits{((Lane & Step ? Lane - Step + kLanes : Lane) + (Half * Step))...});
#endif
}

// Transposes each 2 × 2 arrangement of runs. Doing so for every Step transposes a whole tile.
template <int Step>
PERPEND_INLINE void exchange(Vec& a, Vec& b) {
  const Vec even = interleave<Step, 0>(a, b, Lanes{});
  b = interleave<Step, 1>(a, b, Lanes{});
  a = even;
}

template <int Step = 1>
PERPEND_INLINE void transpose(Vec (&tile)[kLanes]) {
  if constexpr (Step < kLanes) {
    PERPEND_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      if ((i & Step) == 0) exchange<Step>(tile[i], tile[i + Step]);
    }
    transpose<2 * Step>(tile);
  }
}

template <int Step>
PERPEND_INLINE Vec fold(Vec a, Vec b) {
  exchange<Step>(a, b);
  return a + b;
}

// Lane i of the result is the sum of the lanes of terms[i % Count], for Count up to kLanes.
template <int Count, int Step = kLanes / 2, class Term>
PERPEND_INLINE Term sum_lanes(const Term* terms) {
  if constexpr (Step == 0) {
    return terms[0];
  } else {
    const Term first = sum_lanes<Count, Step / 2>(terms);
    if constexpr (Step < Count) return fold<Step>(first, sum_lanes<Count, Step / 2>(terms + Step));
    return fold<Step>(first, first);
  }
}

PERPEND_INLINE double sum(Vec terms) { return sum_lanes<1>(&terms)[0]; }

// Calls visit<Tall>(row) while that many vectors remain, and then visit<1>(row).
template <int Tall, class Visit>
PERPEND_INLINE void for_row_tiles(Index rows, Visit visit) {
  Index row = 0;
  for (; row + (Index{Tall} * kLanes) <= rows; row += Index{Tall} * kLanes) {
    visit.template operator()<Tall>(row);
  }
  for (; row < rows; row += kLanes) visit.template operator()<1>(row);
}

// Calls visit<Wide>(column) while that many columns remain, and then once for the rest.
template <int Wide, class Visit>
PERPEND_INLINE void for_column_tiles(Index column, Index end, Visit visit) {
  for (; column + Wide <= end; column += Wide) visit.template operator()<Wide>(column);
  if constexpr (Wide > 1) {
    if (column < end) for_column_tiles<Wide - 1>(column, end, visit);
  }
}

// Holds a Lookahead in registers for the length of a loop, each turn of which costs `products`.
class Prefetcher {
 public:
  PERPEND_INLINE Prefetcher(Lookahead& ahead, Index products)
      : ahead_(ahead),
        cursor_(ahead.current.begin),
        end_(ahead.current.end),
        step_(least(
            1 + static_cast<Index>(ahead.bytes_per_product * static_cast<float>(products) / 2),
            kCacheLine)) {}
  Prefetcher(const Prefetcher&) = delete;
  Prefetcher& operator=(const Prefetcher&) = delete;
  PERPEND_INLINE ~Prefetcher() { ahead_.current = {cursor_, end_}; }

  PERPEND_INLINE void fetch() {
    if (__builtin_expect(cursor_ >= end_, 0)) {
      if (ahead_.next == ahead_.last) return;
      cursor_ = ahead_.next->begin;
      end_ = ahead_.next->end;
      ++ahead_.next;
    }
    __builtin_prefetch(cursor_, 0, 2);
    __builtin_prefetch(cursor_ + step_, 0, 2);
    cursor_ += 2 * step_;
  }

 private:
  Lookahead& ahead_;
  const char* cursor_;
  const char* end_;
  Index step_;
};

}  // namespace perpend::internal::PERPEND_VARIANT
