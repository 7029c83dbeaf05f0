// All that least squares needs of some rows, for when they can be read only once.
#pragma once

#include "perpend/solve.h"

namespace perpend {

struct Factor {
  Shape shape;
  Frame frame;
  Partial triangle;
};

Factor factorize(const Data& data, const Execution& execution = {});

// The factor of the rows of both.
Factor merge(const Factor& earlier, const Factor& later, const Execution& execution = {});

// With no rows to refine against, the error is that of Householder QR on the shifted columns, and
// Solution::accurate says whether that is expected to leave ten digits.
Solution solve(const Factor& factor, const Options& options = {}, const Execution& execution = {});

}  // namespace perpend
