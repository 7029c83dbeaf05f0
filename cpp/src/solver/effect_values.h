#pragma once

#include "perpend/effects.h"

namespace perpend::internal {

// The projections of the first `num_predictors` columns and of one later column.
EffectValues with_one_response(const EffectValues& effects, Index num_predictors, Index column);

// The projections plus `correction`. The sum has two floats, unless the projections were zero.
EffectValues corrected(const EffectValues& effects, NodeTable correction);

}  // namespace perpend::internal
