// The Gram matrix of [X Y], summed in two floats. That is several times faster than long sums, and
// comes with a bound on its error.
#pragma once

#include <optional>

#include "perpend/long_sums.h"

namespace perpend::internal {

// The error in the product of two shifted columns is below this share of the product of their
// norms. A lane's m = 32 products each lose up to 4u of that, and adding up the losses errs by
// 2 m² u². All the other roundings come to less than as much again.
inline constexpr double kTwoFloatGramError = 0x1p-94;

struct TwoFloatGram {
  LongSums sums;  // They lack the unweighted matrix.
  ColumnScaling scaling;
  Vector norms;  // Those of the shifted columns, with a little more for which the bound holds.
  std::uint64_t fingerprint = 0;
};

// Sums the columns less their shifts, which are subtracted exactly. Gives nothing if a value or a
// weight is unusable, or if a sum overflows.
std::optional<TwoFloatGram> two_float_gram(const Data& data, const ColumnScaling& scaling,
                                           const Execution& execution);

}  // namespace perpend::internal
