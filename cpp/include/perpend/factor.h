// QR factors of sets of rows, which merge. They are quicker to form than long sums, and give fewer
// digits.
#pragma once

#include "perpend/long_sums.h"
#include "perpend/solve.h"

namespace perpend {

struct QrFactor {
  DataShape shape;
  ColumnScaling scaling;
  Matrix triangle;  // This and the next are as in TriangularFactor.
  Vector leftover_squares;
  WeightTotals weight_totals;
};

QrFactor factorize(const Data& data, const Execution& execution = {});

// The factor of the rows of both.
QrFactor merge(const QrFactor& earlier, const QrFactor& later, const Execution& execution = {});

// The sums of rows that have exactly this factor, so they carry its rounding. The factor has no
// products of one response with another or with the column of ones, so those sums are incomplete.
LongSums long_sums(const QrFactor& factor, const Execution& execution = {});

// With no rows to refine against, the error is that of Householder QR on the shifted columns, and
// Solution::accurate says whether that is expected to leave ten digits.
Solution solve(const QrFactor& factor, const Options& options = {},
               const Execution& execution = {});

}  // namespace perpend
