// The passes again, at the cost of the nonzeros. Each gives what the dense pass would, but for
// rounding. It gives nothing if the dense pass is the faster, or the only one accurate enough.
#pragma once

#include <optional>

#include "perpend/evaluate.h"
#include "perpend/pass.h"

namespace perpend::internal {

std::optional<ColumnRanges> ranges_from_nonzeros(const Data& data, const Execution& execution);

std::optional<GramMatrix> from_nonzeros(const GramPass& pass, const ScaledModel& model,
                                        const Data& data, const Execution& execution);
std::optional<TriangularFactor> from_nonzeros(const TrianglePass& pass, const ScaledModel& model,
                                              const Data& data, const Execution& execution);
std::optional<GradientSums> from_nonzeros(const GradientPass& pass, const ScaledModel& model,
                                          const Data& data, const Execution& execution);
std::optional<WhitenedGram> from_nonzeros(const WhitenedPass& pass, const ScaledModel& model,
                                          const Data& data, const Execution& execution);
std::optional<ScoreSums> from_nonzeros(const ScoresPass& pass, const ScaledModel& model,
                                       const Data& data, const Execution& execution);
std::optional<ClusterSums> from_nonzeros(const ClusterPass& pass, const ScaledModel& model,
                                         const Data& data, const Execution& execution);
std::optional<HacSums> from_nonzeros(const HacPass& pass, const ScaledModel& model,
                                     const Data& data, const Execution& execution);

// Like evaluate(), whose checks the arguments must have passed.
std::optional<std::uint64_t> evaluate_nonzeros(const ScaledModel& model, const Data& data,
                                               const RowResults& results,
                                               const Execution& execution);

}  // namespace perpend::internal
