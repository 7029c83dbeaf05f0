#include "perpend/evaluate.h"

#include <numeric>
#include <optional>

#include "passes/reducer.h"
#include "passes/row_model.h"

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
      // Subtracting from 0 gives +0 for an exact zero, where negating would give -0.
      Eigen::Map<Eigen::ArrayXd> fitted(residuals.negated_fit(j, block).data, block.count());
      fitted = 0 - fitted;
      write(fitted.data(), unit, block, results.fitted + offset);
    }
    if (results.residuals != nullptr) {
      write(residuals.of(j, block).data, unit, block, results.residuals + offset);
    }
  }
}

void write_whitened(Panel whitened, Block& block, const Data& data, const RowResults& results) {
  for (Index j = 0; results.whitened != nullptr && j < whitened.columns; ++j) {
    write(whitened.data + (j * whitened.stride), 1, block, results.whitened + (j * data.num_rows));
  }
  if (results.leverage == nullptr) return;
  Eigen::Map<Eigen::ArrayXd> squares(block.scratch(0, 1).data, block.rows());
  row_squares(whitened, block.rows(), squares.data());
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

  const Residuals residuals(model);
  std::optional<Whitener> whitener;
  if (results.leverage != nullptr || results.whitened != nullptr) whitener.emplace(model);
  const Index scratch = whitener ? whitener->scratch_columns() : Residuals::kScratchColumns;
  const Workload work{.plan = {.fingerprint = results.fingerprint,
                               .scratch_columns = scratch,
                               .block_rows = cache_block_rows(columns + scratch),
                               .products_per_row = (1.0 * kCompensatedCost *
                                                    static_cast<double>(model.coef.high.size())) +
                                                   (whitener ? whitener->products_per_row() : 0)}};
  const Segments segments(data, work);
  std::atomic<std::uint64_t> hash = 0;
  share_tasks(segments.count(), segments.cycles(), execution, [&](Tasks& tasks, Checkpoint& stop) {
    Block block(data, model, work.plan);
    std::uint64_t own = 0;
    for (Index segment = 0; tasks.take(segment);) {
      segments.read(segment, block, stop, [&] {
        own += block.fingerprint();
        write_targets(residuals, model, block, data, results);
        if (whitener) write_whitened(whitener->apply(block), block, data, results);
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
