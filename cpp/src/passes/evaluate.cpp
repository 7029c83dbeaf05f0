#include "perpend/evaluate.h"

#include <numeric>
#include <optional>

#include "block_effects.h"
#include "passes/reducer.h"
#include "passes/row_model.h"
#include "sparse/passes.h"

namespace perpend {
namespace internal {
namespace {

void write(const double* values, double factor, const Block& block, double* out) {
  Eigen::Map<Vector>(out + block.first(), block.count()) =
      factor * Eigen::Map<const Vector>(values, block.count());
}

void write_targets(const Residuals& residuals, const ScaledModel& model, Block& block,
                   const Data& data, const RowResults& results) {
  for (Index j = 0; j < model.num_targets(); ++j) {
    const double unit = 1 / model.scaling.scale[model.order[model.rank() + j]];
    const Index offset = j * data.num_rows;
    if (results.fitted != nullptr) {
      // With effects the target was read as zero, so its residual is the negated fit.
      const Panel negated =
          block.effects() != nullptr ? residuals.of(j, block) : residuals.negated_fit(j, block);
      Eigen::Map<Eigen::ArrayXd> fitted(negated.data, block.count());
      // Subtracting from 0 gives +0 for an exact zero, where negating would give -0.
      fitted = 0 - fitted;
      write(fitted.data(), unit, block, results.fitted + offset);
    }
    if (results.residuals != nullptr) {
      const Panel residual = residuals.of(j, block);
      clear_singletons(block, {residual.data, residual.stride, 1});
      write(residual.data, unit, block, results.residuals + offset);
    }
  }
}

void write_within(const ScaledModel& model, Block& block, const Data& data, double* within) {
  if (data.shape.num_responses > 0) {
    clear_singletons(block, block.columns(0, size_of(model.order)));
  }
  for (Index slot = 0; slot < size_of(model.order); ++slot) {
    const Index j = model.order[slot];
    if (j >= data.shape.num_predictors) continue;
    write(block.columns(slot, 1).data, 1 / model.scaling.scale[j], block,
          within + (j * data.num_rows));
  }
}

void write_whitened(Panel whitened, const ScaledModel& model, Block& block, const Data& data,
                    const RowResults& results) {
  if (data.shape.num_responses > 0) clear_singletons(block, whitened);
  for (Index j = 0; results.whitened != nullptr && j < whitened.columns; ++j) {
    write(whitened.data + (j * whitened.stride), 1, block, results.whitened + (j * data.num_rows));
  }
  if (results.leverage == nullptr) return;
  Eigen::Map<Eigen::ArrayXd> squares(block.scratch(0, 1).data, block.rows());
  row_squares(whitened, block.rows(), squares.data());
  if (block.effects() != nullptr) {
    const Eigen::Map<Eigen::ArrayXd> absorbed(block.scratch(1, 1).data, block.count());
    effect_squares(model, data, block, block.scratch(1, 1).data);
    squares.head(block.count()) += absorbed;
  }
  if (data.weights) {
    const Eigen::Map<Eigen::ArrayXd> weights(block.weights(), block.rows());
    squares = (weights > 0).select(squares * weights, 0);
  }
  write(squares.data(), 1, block, results.leverage);
}

}  // namespace
}  // namespace internal

std::uint64_t evaluate(const ScaledModel& model, const Data& data, const RowResults& results,
                       const Execution& execution) {
  using namespace internal;  // NOLINT(google-build-using-namespace)
  validate(model);
  const Index columns = size_of(data.columns);
  const Index needed = model.rank() + (results.residuals != nullptr ? model.num_targets() : 0);
  require(!model.order.empty() && columns <= size_of(model.order) &&
              std::all_of(model.order.begin(), model.order.begin() + needed,
                          [&](Index column) { return column < columns; }),
          "the data do not have the model's columns");
  if (model.num_targets() > 0) require_effects(model, data);
  if (results.leverage != nullptr) require_leverage(model, data);
  if (results.within != nullptr || !data.effect_sets.empty()) validate(data);
  // With effects, the fitted values and the residuals need different reads of the targets.
  if (!data.effect_sets.empty() && results.fitted != nullptr && results.residuals != nullptr) {
    evaluate(model, data, {.fitted = results.fitted, .fingerprint = false}, execution);
    RowResults rest = results;
    rest.fitted = nullptr;
    return evaluate(model, data, rest, execution);
  }
  if (const auto hash = evaluate_nonzeros(model, data, results, execution)) return *hash;

  const Residuals residuals(model);
  std::optional<Whitener> whitener;
  if (results.leverage != nullptr || results.whitened != nullptr) whitener.emplace(model);
  const Index scratch = whitener ? whitener->scratch_columns() : Residuals::kScratchColumns;
  const Workload work{.plan = {.fingerprint = results.fingerprint,
                               .scratch_columns = scratch,
                               .block_rows = cache_block_rows(columns + scratch),
                               .products_per_row = (1.0 * kCompensatedCost *
                                                    static_cast<double>(model.coef.high.size())) +
                                                   (whitener ? whitener->products_per_row() : 0),
                               .zero_targets = results.fitted != nullptr,
                               .unknown_levels_give_nan = true}};
  const Segments segments(data, work);
  std::atomic<std::uint64_t> hash = 0;
  share_tasks(segments.count(), segments.cycles(), execution, [&](Tasks& tasks, Checkpoint& stop) {
    Block block(data, model, work.plan);
    std::uint64_t own = 0;
    for (Index segment = 0; tasks.take(segment);) {
      segments.read(segment, block, stop, [&] {
        own += block.fingerprint();
        write_targets(residuals, model, block, data, results);
        if (results.within != nullptr) write_within(model, block, data, results.within);
        if (whitener) write_whitened(whitener->apply(block), model, block, data, results);
      });
    }
    hash += own;
  });
  return hash;
}

std::uint64_t fingerprint(const Data& data, const Execution& execution) {
  const Index columns = size_of(data.columns);
  ScaledModel raw = unscaled_model(columns);
  raw.order.resize(columns);
  std::iota(raw.order.begin(), raw.order.end(), 0);
  return evaluate(raw, data, {}, execution);
}

}  // namespace perpend
