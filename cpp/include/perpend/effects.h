// Least squares with absorbed effects. The fit is that of the model with a dummy for every level.
//
// Each column x is projected on the effects' columns D, which leaves its *within* part, x - D a.
// The slopes and residuals are those of the within columns (Frisch, Waugh and Lovell). Passes
// subtract D a as they read the rows, so the data are never copied.
#pragma once

#include <memory>
#include <optional>

#include "perpend/effect_graph.h"
#include "perpend/solve.h"

namespace perpend {

// The projection of each of Data::columns, in the units of ScaledModel::scaling. The within part of
// a scaled column x is x - shift - D (high + low).
struct EffectValues {
  std::shared_ptr<const EffectStructure> structure;
  Vector shift;    // Near the column's mean.
  NodeTable high;  // An empty table stands for zeros.
  NodeTable low;
};

// Throws std::invalid_argument unless the parts fit each other and `num_columns` columns.
void validate(const EffectValues& effects, Index num_columns);

// Solves rows that have effect sets. `graph` must be that of the same rows. Throws NotConverged if
// the projection cannot be confirmed. The Data overload of solve() builds its own graph.
Solution solve(const RowSource& source, EffectGraph& graph, const Options& options = {},
               const Execution& execution = {});

// An entry for each node, in the caller's units: the effects in the fit of the first target or,
// with `column_weights`, the projection of that combination of the predictors.
Vector effects_of(const ScaledModel& model, const std::optional<Vector>& column_weights = {},
                  const Execution& execution = {});

// The model that also knows the effects' share of each row's leverage. `cells` are as for
// EffectGraph.
ScaledModel with_effect_leverage(ScaledModel model, const Data& cells,
                                 const Execution& execution = {});

}  // namespace perpend
