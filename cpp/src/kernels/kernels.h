// The inner loops, which are compiled once for each instruction set.
//
// They work on column-major blocks whose height is a multiple of kRowMultiple, with vectors running
// down the columns. They use neither Eigen nor the standard library's templates: the linker keeps
// one copy of an inline function, and might keep one that this processor cannot run.
#pragma once

#include <cstdint>

#include "kernels/effects_job.h"
#include "kernels/schur_job.h"
#include "perpend/column.h"

namespace perpend::internal {

inline constexpr Index kRowMultiple = 8;
inline constexpr Index kMaxBlockRows = 512;
inline constexpr Index kCacheLine = 64;

struct Panel {
  double* data;
  Index stride;
  Index columns;
};

struct ConstPanel {
  const double* data;
  Index stride;
  Index columns;
};

struct Span {
  const char* begin;
  const char* end;
};

// Work is counted in products, the multiply-adds of a matrix product. These convert other work.
inline constexpr Index kPackCost = 4;         // Packing a value.
inline constexpr Index kCompensatedCost = 5;  // A product that is added in two floats.
inline constexpr Index kLongCrossCost = 2;    // One of a LongCrossJob.

// The memory that the next block will read. Kernels prefetch it while they compute on this one, at
// an even pace: memory is slow enough that any burst stalls them.
struct Lookahead {
  Span current{};
  const Span* next = nullptr;
  const Span* last = nullptr;
  float bytes_per_product = 0;
};

struct PackColumn {
  Column source;
  double scale;
  double offset;
  Index start;        // Where its column starts in the block.
  Index neighbours;   // How many columns, starting with this one, are adjacent in each row.
  std::uint64_t key;  // Distinguishes this column in the fingerprint.
};

// Writes (x * scale + offset) * multiplier for rows [first, first + count), and pads with zeros. A
// row with multiplier 0 becomes 0 however large it is, but NaN and infinity still give NaN.
struct PackJob {
  const PackColumn* columns;
  Index num_columns;
  const Index* selection;
  Index first;
  Index count;
  const double* multipliers;   // Null for ones.
  std::uint64_t* fingerprint;  // If set, a hash of each value and its place is added to it.
  double* block;
};

struct WeightSummary {
  Index num_positive;
  double sum;
  double sum_of_logs;
  double least_positive;
  double greatest;
};

// high + low, one number for each row or column.
struct TwoFloats {
  const double* high;
  const double* low;
};

// Each sum is held in three floats, so that adding up many blocks loses nothing. Each array is
// padded to a multiple of kRowMultiple.
struct ThreeFloatSums {
  double* high;
  double* middle;
  double* low;
};

struct SparseKernels;
struct WindowKernels;

// Writes the upper triangle of block' * W * block as high + low, and a few entries below it.
struct LongCrossJob {
  Index rows;
  ConstPanel block;
  const double* weights;  // Null for ones. None is negative.
  // With weights, these receive the two floats of W * block. They have the block's stride.
  double* weighted;
  double* weighted_low;
  double* scratch;  // Room for kRowMultiple values for each column.
  double* high;
  double* low;
  Index result_stride;  // A multiple of kRowMultiple.
};

struct Kernels {
  const char* name;
  Index lanes;
  bool fused;  // A multiply-add rounds once, which makes exact products several times faster.

  void (*pack)(const PackJob& job, Lookahead& ahead);

  // Scales `weights` by root_scale², and writes their square roots and a 0 or 1 for each.
  WeightSummary (*weigh)(Index rows, double root_scale, double* weights, double* roots,
                         double* indicators);

  // result += sign * left' * right. Column j needs only its first `diagonal + j + 1` entries; a few
  // after them may be written too.
  void (*cross)(Index rows, ConstPanel left, ConstPanel right, Index diagonal, double sign,
                Panel result, Lookahead& ahead);

  // Folds `block` into the upper trapezoid `factor` by `num_reflectors` Householder reflections,
  // starting at column `first`, before which the block is zero. The columns after the reflectors
  // are left holding what the reflections did not absorb.
  void (*householder)(Index rows, Panel block, Index first, Index num_reflectors, Panel factor,
                      Lookahead& ahead);

  // result = block * matrix. If `upper`, the zeros below the matrix's diagonal may be skipped.
  void (*multiply)(Index rows, ConstPanel block, ConstPanel matrix, bool upper, Panel result,
                   Lookahead& ahead);

  // high + low = start + block * coefficients, summed in two floats or in three. Either float of
  // `start` may be null, and its low one may be `low`.
  void (*combine)(Index rows, ConstPanel block, TwoFloats coefficients, TwoFloats start,
                  bool three_floats, double* high, double* low, Lookahead& ahead);

  // Multiplies high + low by `weights`, if set, and returns the weighted sum of squares.
  double (*weigh_residuals)(Index rows, const double* weights, double* high, double* low);

  // sums += block' * vector, in two floats or in three. With three, `vector.low` may be null.
  void (*correlate)(Index rows, ConstPanel block, TwoFloats vector, bool three_floats,
                    ThreeFloatSums sums, Lookahead& ahead);

  // column -= shift * ones, where `ones` holds 0 or 1. Writes what the rounding lost, and returns
  // whether it lost anything.
  bool (*subtract_shift)(Index rows, double shift, const double* ones, double* column, double* lost,
                         Lookahead& ahead);

  void (*long_cross)(const LongCrossJob& job, Lookahead& ahead);

  // sums += terms, for a count that is a multiple of kRowMultiple.
  void (*add_two_floats)(Index count, TwoFloats terms, ThreeFloatSums sums);

  // Writes the place of each code in a table. Returns false if a code is outside the levels, and
  // gives it place 0.
  bool (*locate_levels)(Index count, const std::int32_t* codes, LevelPlaces places, Index* offsets);

  // Widens [least, greatest] to hold every code.
  void (*widen_code_range)(Index count, const std::int32_t* codes, std::int32_t& least,
                           std::int32_t& greatest);

  // high + low = (high - shift - D * table) * multiplier, for each column. The table's low floats
  // may be null. The result's are right only for multipliers of 0 and 1.
  void (*subtract_effects)(const EffectsJob& job, const double* shifts, TwoFloats table,
                           Lookahead& ahead);

  // The table high + low gains D' * (columns * multiplier). If `low` is null, all is in one float.
  void (*sum_by_level)(const EffectsJob& job, double* high, double* low, Lookahead& ahead);

  double (*dot)(Index rows, const double* left, const double* right);

  // target += multiple * source.
  void (*add_multiple)(Index rows, double multiple, const double* source, double* target);

  // (left, right) = (cosine * left - sine * right, sine * left + cosine * right).
  void (*rotate)(Index rows, double cosine, double sine, double* left, double* right);

  // Counts the singular values of an upper bidiagonal matrix B that lie below each bound. `squares`
  // holds the squares of B's entries, two to a row. `num_bounds` is a multiple of kRowMultiple.
  void (*count_below)(Index size, const double* squares, Index num_bounds, const double* bounds,
                      double* counts);

  void (*apply_schur)(const SchurJob& job);

  const SparseKernels* sparse;
  const WindowKernels* windows;
};

const Kernels& kernels();

}  // namespace perpend::internal
