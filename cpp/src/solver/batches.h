// Solves many responses a batch at a time, since a block of rows that held them all would not stay
// in cache.
//
// The rounding of a factor depends on the design and on the shape of the data alone. Batches of one
// width therefore find the same factor bit for bit, and their solutions join into one.
#pragma once

#include <optional>

#include "perpend/solve.h"

namespace perpend::internal {

// Gives nothing if one batch holds all the responses. It also gives nothing if a batch meets bad
// input, or if a response makes its batch take another scaling or route than the rest. The caller
// then solves all the responses at once, which also finds the first bad cell of them all.
std::optional<Solution> solve_in_batches(const Data& data, const Options& options,
                                         const Execution& execution);

}  // namespace perpend::internal
