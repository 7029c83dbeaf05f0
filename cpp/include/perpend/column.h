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

// A matrix in compressed rows. Row i has the entries from starts[i] up to starts[i + 1], whose
// columns are strictly ascending.
struct SparseMatrix {
  const Index* starts = nullptr;
  const std::int32_t* columns = nullptr;
  const double* values = nullptr;
};

// The columns of a category with this many levels are treated like those of a SparseMatrix: passes
// may skip their zeros, and a fingerprint does.
inline constexpr Index kManyLevels = 48;

// Row i is the number at `values + i * stride` bytes, which need not be aligned. The default is a
// column of ones. With `codes`, that number is multiplied by `table[codes[i] * table_stride]`, so a
// category needs no dummy columns; a code outside [0, num_levels) reads as NaN. With `sparse`,
// it is column `sparse_column` of that matrix, and the other fields keep their defaults.
struct Column {
  const void* values = &kOne;
  Index stride = 0;
  Type type = Type::float64;
  const std::int32_t* codes = nullptr;
  const double* table = nullptr;
  Index table_stride = 0;
  Index num_levels = 0;
  const SparseMatrix* sparse = nullptr;
  Index sparse_column = 0;
};

}  // namespace perpend
