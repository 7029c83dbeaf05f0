// The steps of GramPass that LevelSumsPass shares.
#pragma once

#include "passes/reducer.h"

namespace perpend::internal {

Workload gram_work(const DataShape& shape, bool ignore_weights);

// Adds the block's rows to the two fields of a GramMatrix.
void add_gram_products(Block& block, const DataShape& shape, Matrix& products,
                       Vector& response_squares);

// A bad value spreads to every sum that it enters, so the rows are searched only if a sum is not
// finite. If the search throws nothing, the sums overflowed, which the solver mends by rescaling.
void check_sums(double sum, const Data& data, const Execution& execution);

}  // namespace perpend::internal
