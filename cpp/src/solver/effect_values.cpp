// Results that are read off the projections, with no pass over the columns.
#include "solver/effect_values.h"

#include <algorithm>
#include <cmath>

#include "block_effects.h"
#include "perpend/effect_leverage.h"
#include "perpend/evaluate.h"
#include "two_float.h"

namespace perpend {
namespace internal {
namespace {

bool is_well_formed(const EffectStructure& structure) {
  const Index sets = size_of(structure.widths);
  const Indices& offsets = structure.offsets;
  if (sets == 0 || size_of(offsets) != sets + 1 || offsets.front() != 0) return false;
  for (Index set = 0; set < sets; ++set) {
    const Index width = structure.widths[set];
    if (width < 1 || offsets[set + 1] < offsets[set] || offsets[set + 1] - offsets[set] < width ||
        (offsets[set + 1] - offsets[set]) % width != 0) {
      return false;
    }
  }
  const Index nodes = structure.num_nodes();
  return size_of(structure.singletons) == sets && structure.centres.size() == nodes &&
         size_of(structure.component) == nodes && size_of(structure.is_singleton) == nodes;
}

// The coefficients that combine the scaled columns into the wanted one, and its unit.
std::pair<TwoFloatMatrix, double> combination_of(const ScaledModel& model,
                                                 const std::optional<Vector>& column_weights) {
  const Vector& scale = model.scaling.scale;
  TwoFloatMatrix combination{Matrix::Zero(scale.size(), 1), Matrix::Zero(scale.size(), 1)};
  if (column_weights) {
    const Index p = column_weights->size();
    require(p == scale.size() - model.num_targets(), "there must be a weight for each predictor");
    combination.high.col(0).head(p) = column_weights->cwiseQuotient(scale.head(p));
    return {std::move(combination), 1};
  }
  require(model.num_targets() > 0, "the model has no response");
  for (Index i = 0; i < model.rank(); ++i) {
    assign(combination, model.order[i], 0, TwoFloat{} - entry(model.coef, i, 0));
  }
  const Index target = model.order[model.rank()];
  combination.high(target, 0) = 1;
  return {std::move(combination), 1 / scale[target]};
}

}  // namespace

EffectValues with_one_response(const EffectValues& effects, Index num_predictors, Index column) {
  const auto narrowed = [&](const NodeTable& table) {
    if (table.size() == 0) return NodeTable();
    NodeTable narrow = NodeTable::Zero(table.rows(), table_columns(num_predictors + 1));
    narrow.leftCols(num_predictors) = table.leftCols(num_predictors);
    narrow.col(num_predictors) = table.col(column);
    return narrow;
  };
  Vector shift = effects.shift.head(num_predictors + 1);
  shift[num_predictors] = effects.shift[column];
  return {effects.structure, std::move(shift), narrowed(effects.high), narrowed(effects.low)};
}

EffectValues corrected(const EffectValues& effects, NodeTable correction) {
  if (effects.high.size() == 0) return {effects.structure, effects.shift, std::move(correction)};
  if (effects.low.size() > 0) correction += effects.low;
  NodeTable high = uninitialised_table(correction.rows(), correction.cols());
  for (Index i = 0; i < correction.size(); ++i) {
    const TwoFloat sum = exact_sum(effects.high(i), correction(i));
    high(i) = sum.high;
    correction(i) = sum.low;
  }
  return {effects.structure, effects.shift, std::move(high), std::move(correction)};
}

}  // namespace internal

using namespace internal;  // NOLINT(google-build-using-namespace)

void validate(const EffectValues& effects, Index num_columns) {
  const auto fits = [&](const NodeTable& table) {
    return table.size() == 0 || (table.rows() == effects.structure->num_nodes() &&
                                 table.cols() == table_columns(num_columns));
  };
  require(effects.structure != nullptr && is_well_formed(*effects.structure) &&
              effects.shift.size() == num_columns && fits(effects.high) && fits(effects.low) &&
              effects.low.size() <= effects.high.size(),
          "the parts of the effects do not fit together");
}

// The tables are read as rows of data, whose fitted values evaluate() sums in two floats.
Vector effects_of(const ScaledModel& model, const std::optional<Vector>& column_weights,
                  const Execution& execution) {
  validate(model);
  require(model.effects != nullptr && model.effects->high.size() > 0, "the model has no effects");
  const EffectValues& effects = *model.effects;
  const EffectStructure& structure = *effects.structure;
  const Index columns = effects.shift.size();
  const auto [combination, unit] = combination_of(model, column_weights);

  // The shifts are constants, which the levels of the first set take.
  Vector takes_shift = Vector::Zero(structure.num_nodes());
  for (Index node = 0; node < structure.offsets[1]; node += structure.widths[0]) {
    takes_shift[node] = structure.component[node] >= 0 ? 1 : 0;
  }
  TwoFloat shift;
  for (Index j = 0; j < columns; ++j) shift = shift + (entry(combination, j, 0) * effects.shift[j]);

  Data nodes{.num_rows = structure.num_nodes()};
  const Index num_tables = effects.low.size() > 0 ? 2 : 1;
  const Index count = (num_tables * columns) + 1;
  ScaledModel sum = unscaled_model(count + 1);
  for (Index j = 0; j <= count; ++j) sum.order.push_back(j);
  sum.scaling.scale[count] = 1 / unit;
  sum.basis.inverse.setZero(count, count);
  sum.coef = {Matrix(count, 1), Matrix(count, 1)};
  for (Index j = 0; j + 1 < count; ++j) {
    nodes.columns.push_back(column_of(j < columns ? effects.high : effects.low, j % columns));
    assign(sum.coef, j, 0, entry(combination, j % columns, 0));
  }
  nodes.columns.push_back(column_of(takes_shift, 0));
  assign(sum.coef, count - 1, 0, shift);
  nodes.shape.num_predictors = count;

  Vector result(nodes.num_rows);
  evaluate(sum, nodes, {.fitted = result.data(), .fingerprint = false}, execution);
  return result;
}

ScaledModel with_effect_leverage(ScaledModel model, const Data& cells, const Execution& execution) {
  validate(model);
  validate(cells);
  require(model.effects != nullptr, "the model has no effects");
  auto leverage = std::make_shared<const EffectLeverage>(effect_leverage(cells, execution));
  const EffectStructure& structure = *model.effects->structure;
  require(leverage->offsets == structure.offsets && leverage->widths == structure.widths,
          "the data do not have the model's effects");
  model.effect_leverage = std::move(leverage);
  return model;
}

}  // namespace perpend
