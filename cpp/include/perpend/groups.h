// One fit for each group of rows.
#pragma once

#include <cstdint>
#include <vector>

#include "perpend/solve.h"

namespace perpend {

enum class Outcome : std::uint8_t {
  solved,
  inaccurate,       // Solved, but refinement did not reach the promised digits.
  no_rows,          // No row has a positive weight.
  out_of_range,     // A coefficient is beyond the range of a double.
  extreme_weights,  // The light rows are lost beside the heavy ones.
  too_few_rows,     // A window is shorter than was asked for.
};

// What inference needs of each of many Solutions, with an entry or a column for each. A fit that
// has no solution has rank 0 and NaN for its results.
struct StackedSolutions {
  std::vector<Outcome> outcome;
  IndexVector rank;
  Matrix coef;
  Matrix remainders;  // What rounding took from `coef`, unless that is of least norm.
  Matrix unit_errors;
  Vector residual_norm;
  Vector explained_norm;
  Vector rounding_norm;
};

struct GroupSolutions : StackedSolutions {
  std::vector<std::uint64_t> fingerprint;
  Vector least_independence;
  // These four come from Solution::weight_totals. A group that has no solution keeps them.
  IndexVector num_rows;
  Vector weight_sum;
  Vector least_weight;
  Vector greatest_weight;
};

// Solves the rows of each code in Data::clusters, from 0 to count - 1, for their one response. Each
// result is bit for bit that of solve() on the group's rows in their order, on any number of
// threads. Throws BadValue for the first bad cell of all the groups.
GroupSolutions solve_groups(const Data& data, Index count, const Options& options = {},
                            const Execution& execution = {});

}  // namespace perpend
