// Z'WZ without forming Z, whose rows are dense. It is B'GB, for the Gram matrix G of the kept
// columns and the inverse B of the basis. Only GB cancels by the square of the condition number, so
// only it is formed in two floats.
#pragma once

#include "sparse/reader.h"

namespace perpend::internal {

// The upper part of Z'WZ, under the weights that the rows have. Gives nothing if the columns are so
// nearly dependent that two floats are too few.
std::optional<WhitenedGram> whitened_gram(const SparseRows& rows, const ScaledModel& model,
                                          const Execution& execution);

}  // namespace perpend::internal
