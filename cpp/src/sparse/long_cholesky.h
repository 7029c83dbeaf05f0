// Cholesky's factorization in two floats. A Gram matrix squares the condition number and two floats
// square the precision, so the factor is about as accurate as Householder QR of the rows.
#pragma once

#include "sparse/gram.h"

namespace perpend::internal {

// With fewer rows than this for each column, Householder QR of the dense rows is faster.
inline constexpr Index kRowsPerLongColumn = 3;

// The top `num_rows` rows of the R of the columns. Its PassTotals are those of the Gram matrix,
// which must be finite.
TriangularFactor long_cholesky(const SparseGram& gram, Index num_rows, const Execution& execution);

}  // namespace perpend::internal
