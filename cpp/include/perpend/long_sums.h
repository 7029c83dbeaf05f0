// The Gram matrix of [X Y], summed in three floats, as a stand-in for the rows.
//
// Forming a Gram matrix squares the condition number. With about 155 bits, what is left is still
// more than a double holds, for any columns that the rank rule keeps. So the sums can answer the
// solver's passes, and solve() gives from them what it gives from the rows.
#pragma once

#include "perpend/pass.h"

namespace perpend {

// The unevaluated sum high + middle + low.
struct ThreeFloatMatrix {
  Matrix high;
  Matrix middle;
  Matrix low;
};

// The product of columns i and j, for i <= j, is products(i, j) * 2^(exponents[i] + exponents[j]).
// The columns are not shifted. The entries below the diagonal are zero.
struct LongGram {
  ThreeFloatMatrix products;
  IndexVector exponents;

  [[nodiscard]] Index size() const { return exponents.size(); }
};

struct LongSums {
  DataShape shape;
  LongGram weighted;
  // Every positive weight counts as 1 here, which the rank rule needs if the weights are uneven. It
  // is empty if the rows have no weights.
  LongGram unweighted;
  WeightTotals weight_totals;

  [[nodiscard]] const LongGram& gram(bool ignore_weights) const {
    return ignore_weights && unweighted.size() > 0 ? unweighted : weighted;
  }
};

// Throws std::invalid_argument unless the parts fit together.
void validate(const LongSums& sums);

// Throws BadValue.
LongSums long_sums(const Data& data, const Execution& execution = {});

// The sums of the rows of both.
LongSums merge(LongSums earlier, const LongSums& later);

// The sums of the same rows, whose predictor j is this one's predictor order[j]. An intercept must
// stay first.
LongSums reordered(const LongSums& sums, const Indices& order);

// Answers the passes of solve() in at most O(p³) each, and throws std::invalid_argument for those
// that need single rows. The arguments must outlive the result, which serves one thread at a time.
//
// A residual sum of squares has an absolute error of about 2^-155 times the square of the terms of
// its fit, so residuals that are far below the rounding of those terms have few digits.
RowSource source_of(const LongSums& sums, const Execution& execution);

}  // namespace perpend
