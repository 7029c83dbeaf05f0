// One fit for each window of rows, at a cost that does not depend on the window's length.
#pragma once

#include <span>
#include <vector>

#include "perpend/groups.h"

namespace perpend {

// Window i has the rows from starts[i] up to ends[i]. Neither sequence may decrease.
struct Windows {
  std::span<const Index> starts;
  std::span<const Index> ends;
  // Where each window's results go: a permutation, or empty for the windows' own order.
  std::span<const Index> places = {};  // NOLINT(*-member-init): callers may omit it.
  Index min_rows = 1;                  // A shorter window is not solved.
  bool remainders = false;             // Whether to fill WindowSolutions::remainders.
};

// An aliased column has NaN in `coef`, as in `unit_errors`.
struct WindowSolutions : StackedSolutions {
  Vector inflation;  // The sum of the variance inflations, which are centred beside an intercept.
  Vector evenness;   // The least weight over the greatest. It is empty without weights.
};

// Solves each window for the one response, with 10 digits in the coefficients and their errors, and
// with the rank that solve() gives its rows. Aliased columns are dropped whatever the options say.
// No value outside a window changes a bit of its results, and nor does the number of threads.
//
// Throws BadValue, and std::invalid_argument for a weight of 0: leave such rows out of the
// selection.
WindowSolutions solve_windows(const Data& data, const Windows& windows, const Options& options = {},
                              const Execution& execution = {});

}  // namespace perpend
