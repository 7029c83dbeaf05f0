// The arguments of the kernel that applies the Schur complement of the effects.
#pragma once

#include <cstdint>

#include "perpend/column.h"

namespace perpend::internal {

// One node of each level of a set: its constant, or one of its slopes.
struct SchurTerm {
  const std::int32_t* codes;
  const double* slope;  // Null for the constant.
  Index start;          // The place of level 0 in a table of remaining nodes, in doubles.
  Index step;           // The distance from one level to the next.
};

// With D1 the largest set's columns, D2 the others', and M the inverse of D1'WD1:
enum class SchurStep : std::uint8_t {
  multiply,    // sums += D2'W (D2 - D1 M D1'WD2) remaining.
  reduce,      // sums += D2'WD1 eliminated.
  substitute,  // eliminated -= M D1'WD2 remaining.
};

inline constexpr Index kCellLookahead = 48;

// The cells are sorted by the largest set. Tables are row-major, with a multiple of 4 columns.
struct SchurJob {
  SchurStep step;
  Index first_level;
  Index end_level;
  const std::uint32_t* starts;
  const double* weights;  // Null for ones.
  const double* whitening;
  const double* const* slopes;  // Those of the largest set.
  Index width;                  // One more than its slopes.
  const SchurTerm* terms;       // Those of the other sets, starting with a constant.
  Index num_terms;
  Index prefetched_cells;  // Each cell before this one prefetches for a later one.

  Index columns;
  const double* remaining;
  double* sums;
  double* eliminated;
  double* scratch;  // Two rows for each node of a level of the largest set.
};

}  // namespace perpend::internal
