// A view of one column of the caller's data. It owns nothing, and is read where it lies.
#pragma once

#include <cstddef>
#include <cstdint>

namespace perpend {

using Index = std::ptrdiff_t;
static_assert(sizeof(Index) == 8, "perpend needs 64-bit indices");

enum class Type : std::uint8_t {
  float64,
  float32,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  boolean,
};

inline constexpr double kOne = 1.0;

// Row i is the number at `values + i * stride` bytes, which need not be aligned. The default is a
// column of ones. With `codes`, that number is multiplied by `table[codes[i] * table_stride]`, so a
// category needs no dummy columns; a code outside [0, num_levels) reads as NaN.
struct Column {
  const void* values = &kOne;
  Index stride = 0;
  Type type = Type::float64;
  const std::int32_t* codes = nullptr;
  const double* table = nullptr;
  Index table_stride = 0;
  Index num_levels = 0;
};

}  // namespace perpend
