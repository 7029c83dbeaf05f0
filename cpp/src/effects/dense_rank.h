// The exact rank of the effects, where few nodes remain outside the largest set.
#pragma once

#include "effects/cells.h"
#include "effects/dense_schur.h"
#include "effects/levels.h"

namespace perpend::internal {

Indices widths_of(const Cells& cells);

// The Schur complement's factor, from the `elimination` of `cells`. Its redundant nodes are found
// without the weights, which cannot change them but can hide them.
DenseSchur factor_densely(const Cells& cells, const Elimination& elimination, LevelOrder order,
                          const Execution& execution);

// The rank of the first `num_sets` sets, which are two or more.
Index dense_rank(const Cells& cells, Index num_sets, const Execution& execution);

// Whether rounding could explain none of the pivots that `schur` kept. If it could, the rank of
// `schur` is only an upper bound.
bool rank_is_clear(const Cells& cells, const DenseSchur& schur, const Execution& execution);

}  // namespace perpend::internal
