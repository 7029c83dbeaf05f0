// The pass that sums the columns by level.
#include <algorithm>

#include "block_effects.h"
#include "passes/factoring.h"
#include "passes/level_layout.h"
#include "passes/scores.h"
#include "two_float.h"

namespace perpend {

using namespace internal;  // NOLINT(google-build-using-namespace)

namespace {

// Adds `count` rows of `from`, starting at `source`, to those of `sums` that start at `target`.
void add_rows(const LevelSums& from, Index source, Index count, LevelSums& sums, Index target) {
  const Index stride = sums.high.cols();
  const double* const terms = from.high.data() + (source * stride);
  double* const totals = sums.high.data() + (target * stride);
  if (sums.low.size() == 0) {
    for (Index i = 0; i < count * stride; ++i) totals[i] += terms[i];
    return;
  }
  const double* const low_terms = from.low.data() + (source * stride);
  double* const low_totals = sums.low.data() + (target * stride);
  for (Index i = 0; i < count * stride; ++i) {
    const TwoFloat total = exact_sum(totals[i], terms[i]);
    totals[i] = total.high;
    low_totals[i] += total.low + low_terms[i];
  }
}

// Adds the private rows of the stripes to the result's rows, in the order of the stripes.
void add_private_rows(const LevelLayout& layout, Index num_sets, LevelSums& sums,
                      const Execution& execution) {
  constexpr Index kSliceRows = 4096;
  std::vector<LevelLayout::PrivateRows> all;
  for (Index set = 0; set < num_sets; ++set) {
    std::ranges::copy(layout.private_rows(set), std::back_inserter(all));
  }
  const Index rows = layout.num_result_rows();
  const auto cycles = static_cast<double>((layout.num_rows() - rows) * sums.high.cols());
  share_tasks((rows / kSliceRows) + 1, cycles, execution, [&](Tasks& tasks, Checkpoint& stop) {
    for (Index slice = 0; tasks.take(slice);) {
      stop.check();
      for (const auto& [source, target, count] : all) {
        const Index first = std::max(target, slice * kSliceRows);
        const Index end = std::min(target + count, (slice + 1) * kSliceRows);
        if (first < end) add_rows(sums, source + (first - target), end - first, sums, first);
      }
    }
  });
  sums.high.conservativeResize(rows, Eigen::NoChange);
  if (sums.low.size() > 0) sums.low.conservativeResize(rows, Eigen::NoChange);
}

void add_moments(LevelSums& earlier, const LevelSums& later) {
  add_to(earlier.products, later.products);
  add_to(earlier.squares, later.squares);
}

// Adds the block to LevelSums::products and squares. It overwrites the block.
void add_moments(const LevelSumsPass& pass, const DataShape& shape, Block& block, LevelSums& sums) {
  const Panel all = block.columns(0, shape.num_columns());
  const Panel left = pass.with_gram ? block.columns(0, shape.num_predictors) : block.scratch(0, 1);
  if (block.weights() != nullptr) scale_rows(all, block.rows(), block.root_weights());
  if (pass.with_gram) {
    add_gram_products(block, shape, sums.products, sums.squares);
    return;
  }
  Values ones(left.data, block.rows());
  if (block.weights() != nullptr) {
    ones = Values(block.root_weights(), block.rows());
  } else {
    ones.head(block.count()).setOnes();
    ones.tail(block.rows() - block.count()).setZero();
  }
  sums.products(0, 0) += kernels().dot(block.rows(), left.data, left.data);
  for (Index j = 0; j < all.columns; ++j) {
    const double* const column = block.columns(j, 1).data;
    sums.products(0, j + 1) += kernels().dot(block.rows(), left.data, column);
    sums.squares[j] += kernels().dot(block.rows(), column, column);
  }
}

bool has_every_node(const LevelSums& sums) { return sums.nodes.size() == 0; }

void require_well_formed(const LevelSums& sums, bool compensated) {
  const IndexVector& nodes = sums.nodes;
  require((has_every_node(sums) || (nodes.size() == sums.high.rows() && nodes[0] >= 0)) &&
              std::ranges::adjacent_find(nodes, std::greater_equal{}) == nodes.end() &&
              sums.low.size() == (compensated ? sums.high.size() : 0),
          "the sums by level are malformed");
}

// Adds `part` to `whole`, which has all of its nodes.
void add_nodes(const LevelSums& part, LevelSums& whole) {
  if (has_every_node(part)) {
    require_same_shape(whole.high, part.high);
    add_rows(part, 0, part.high.rows(), whole, 0);
    return;
  }
  for (Index i = 0, row = 0; i < part.nodes.size(); ++i) {
    if (has_every_node(whole)) {
      row = part.nodes[i];
      require(row < whole.high.rows(), "the results differ in shape");
    } else {
      while (whole.nodes[row] != part.nodes[i]) ++row;
    }
    add_rows(part, i, 1, whole, row);
  }
}

// Gives `sums` a row for each of `nodes`, or for `count` nodes if there is no list.
void widen(LevelSums& sums, IndexVector nodes, Index count, bool compensated) {
  LevelSums wider{.nodes = std::move(nodes),
                  .high = uninitialised_table(count, sums.high.cols()),
                  .low = uninitialised_table(compensated ? count : 0, sums.high.cols())};
  wider.high.setZero();
  wider.low.setZero();
  if (sums.high.rows() > 0) add_nodes(sums, wider);
  sums.nodes = std::move(wider.nodes);
  sums.high = std::move(wider.high);
  sums.low = std::move(wider.low);
}

}  // namespace

LevelSums LevelSumsPass::compute(const ScaledModel& model, const Data& data,
                                 const Execution& execution) const {
  require_scaling(model, data);
  require(model.effects != nullptr && model.order.empty() &&
              data.effect_sets.size() == model.effects->structure->widths.size(),
          "the data do not have the model's effects");
  const Index columns = data.shape.num_columns();
  const Index p = data.shape.num_predictors;
  const Index stride = table_columns(columns);
  Workload work = gram_work(data.shape, false);
  work.plan.weighting = Weighting::indicator;
  work.plan.fingerprint = true;
  work.plan.scratch_columns = 1;
  if (!with_gram) work.plan.products_per_row = 2 * static_cast<double>(columns);
  if (model.effects->high.size() > 0) work.plan.products_per_row += effects_cost(data);
  const Segments segments(data, work);
  const LevelLayout layout(data, *model.effects->structure, segments, execution);

  NodeTable high = uninitialised_table(layout.num_rows(), stride);
  NodeTable low = uninitialised_table(compensated ? layout.num_rows() : 0, stride);
  MergeTree<LevelSums> tree(segments.count());
  const auto read_segment = [&](Index segment, Block& block, BlockTerms& terms, Checkpoint& stop) {
    LevelSums part{.products = with_gram ? zeros(p, columns) : zeros(1, columns + 1),
                   .squares = Vector::Zero(with_gram ? columns - p : columns)};
    BlockEffects& effects = *block.effects();
    segments.read(segment, block, stop, [&] {
      for (Index set = 0; set < size_of(data.effect_sets); ++set) {
        layout.locate(segment / layout.stripe_segments(), set, block.count(),
                      effects.codes(block, set), stride, terms.offsets(set));
      }
      terms.complete(block.count());
      kernels().sum_by_level(effects.job(block, terms, block.weights()), high.data(),
                             compensated ? low.data() : nullptr, block.ahead());
      add_moments(*this, data.shape, block, part);
      part.add(block.totals());
    });
    tree.add(segment, std::move(part), [](LevelSums& earlier, const LevelSums& later) {
      add_moments(earlier, later);
      earlier.add(later);
    });
  };
  share_tasks(layout.num_stripes(), segments.cycles(), execution,
              [&](Tasks& tasks, Checkpoint& stop) {
                Block block(data, model, work.plan);
                BlockTerms terms(data, block.effects()->slopes(), stride);
                for (Index stripe = 0; tasks.take(stripe);) {
                  layout.clear(stripe, high);
                  layout.clear(stripe, low);
                  for (Index k = 0; k < layout.stripe_segments(); ++k) {
                    read_segment((stripe * layout.stripe_segments()) + k, block, terms, stop);
                  }
                }
              });

  LevelSums sums = tree.take_root();
  sums.nodes = layout.nodes();
  sums.high = std::move(high);
  sums.low = std::move(low);
  add_private_rows(layout, size_of(data.effect_sets), sums, execution);
  check_sums(sums.products.sum() + sums.squares.sum(), data, execution);
  return sums;
}

void LevelSumsPass::combine(LevelSums& earlier, const LevelSums& later,
                            const Execution& /*execution*/) const {
  require_well_formed(earlier, compensated);
  require_well_formed(later, compensated);
  require(earlier.high.cols() == later.high.cols(), "the results differ in shape");
  add_moments(earlier, later);
  if (later.high.rows() == 0) return;
  const bool complete = has_every_node(earlier) && earlier.high.rows() > 0;
  if (!complete && has_every_node(later)) {
    widen(earlier, {}, later.high.rows(), compensated);
  } else if (!complete) {
    IndexVector both(earlier.nodes.size() + later.nodes.size());
    const Index count =
        std::ranges::set_union(earlier.nodes, later.nodes, both.data()).out - both.data();
    both.conservativeResize(count);
    if (count > earlier.nodes.size()) widen(earlier, std::move(both), count, compensated);
  }
  add_nodes(later, earlier);
}

NodeTable table_of(LevelSums sums, Index num_nodes) {
  const bool compensated = sums.low.size() > 0;
  require_well_formed(sums, compensated);
  if (!has_every_node(sums) || sums.high.rows() == 0) widen(sums, {}, num_nodes, compensated);
  require(sums.high.rows() == num_nodes, "the sums by level have other nodes");
  if (compensated) sums.high += sums.low;
  return std::move(sums.high);
}

}  // namespace perpend
