// Least squares on rows that can be read only once. Each chunk is reduced to a QR factor, and the
// factors merge.
#pragma once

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

// The factor of the same rows, whose predictor j is this one's predictor order[j]. An intercept
// must stay first.
QrFactor reordered(const QrFactor& factor, const Indices& order, const Execution& execution = {});

// With no rows to refine against, the error is that of Householder QR on the shifted columns, and
// Solution::accurate says whether that is expected to leave ten digits.
Solution solve(const QrFactor& factor, const Options& options = {},
               const Execution& execution = {});

}  // namespace perpend
