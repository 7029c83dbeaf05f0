// The solve eliminates the largest set, and iterates on the rest. It starts with the blocks of the
// levels as preconditioner, moves to the graph Laplacians if that is slow, and then to a dense
// factor.
//
// Pairs of sets do not show every null vector when there are slopes or three sets. A *probe* then
// rides along with the first solve: S z = S g for a random g. The rest of g - z, beside the known
// null vectors, vanishes only if there are no others.
#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>

#include "effects/conjugate_gradients.h"
#include "effects/dense_rank.h"
#include "effects/laplacian.h"
#include "effects/laplacian_cost.h"
#include "effects/node_table.h"
#include "effects/singletons.h"
#include "effects/twins.h"
#include "perpend/effect_graph.h"

namespace perpend {
namespace internal {
namespace {

constexpr Index kMostDenseNodes = 5000;
constexpr Index kMostCheapNodes = 300;

// The steps that each preconditioner may still need, before the next is worth building. The blocks
// also get the steps that building the Laplacians would cost.
constexpr Index kBlockPatience = 32;
constexpr Index kLaplacianPatience = 500;
constexpr Index kLastPatience = 20'000;

// A link between levels this much lighter than their other rows is invisible to the blocks.
constexpr double kUnevenWeights = 0x1p30;

// An unknown null vector leaves about 1 of a probe, and less than this once in a million graphs.
constexpr double kLeastLeftover = 1e-6;
constexpr double kProbeTolerance = 1e-12;

enum class Stage : std::uint8_t { blocks, laplacian, dense };

EffectStructure describe(const Cells& cells, const std::vector<LevelBlocks>& blocks,
                         const std::vector<SetPair>& pairs, Checkpoint& checkpoint) {
  EffectStructure structure;
  structure.offsets = {0};
  structure.widths = widths_of(cells);
  Index earlier_nullity = 0;
  for (Index s = 0; s < size_of(cells.sets); ++s) {
    const CellSet& set = cells.sets[s];
    const Index nullity = std::max(earlier_nullity, pairwise_nullity(pairs, s + 1, checkpoint));
    structure.offsets.push_back(structure.num_nodes() + set.num_nodes());
    structure.levels.push_back(set.num_occupied);
    structure.redundant.push_back(blocks[s].num_dependent + nullity - earlier_nullity);
    structure.rank += (set.num_occupied * set.width()) - structure.redundant.back();
    earlier_nullity = nullity;
  }
  structure.rank_is_exact =
      cells.sets.size() == 1 || cells.count == 0 || structure.widths == Indices{1, 1};
  structure.centres.setZero(structure.num_nodes());
  for (Index s = 0; s < size_of(blocks); ++s) {
    std::ranges::copy(blocks[s].centres, structure.centres.data() + structure.offsets[s]);
  }
  structure.component = connect_nodes(cells, pairs);
  structure.null_vectors = random_null_vectors(cells, blocks, pairs, structure.offsets);
  find_singletons(cells, structure, checkpoint);
  return structure;
}

}  // namespace

class GraphSolver {
 public:
  GraphSolver(const Data& data, const Column* repeats, const Execution& execution)
      : cells_(read_cells(data, repeats, execution)), blocks_(whiten_levels(cells_, execution)) {
    const std::vector<SetPair> pairs = connect_pairs(cells_, execution);
    Checkpoint checkpoint(execution);
    structure_ = std::make_shared<EffectStructure>(describe(cells_, blocks_, pairs, checkpoint));
    shared_structure = structure_;
    null_space_ = std::make_unique<NullSpace>(cells_, blocks_, pairs);
    needs_probe_ = !structure_->rank_is_exact;
    if (cells_.sets.size() > 1) distinct_ = merge_twins(cells_, largest(), execution);
    preconditioner_.apply = [this](const NodeTable& residual, NodeTable& result, const Execution&) {
      Vector squares = Vector::Zero(residual.cols());
      for_each_remaining_set([&](Index s, Index first) {
        const Index at = first * residual.cols();
        solve_levels(blocks_[s], residual.data() + at, result.data() + at, squares);
      });
    };
  }

  [[nodiscard]] double root_weight_scale() const { return cells_.root_weight_scale; }

  EffectGraph::Projection solve(const NodeTable& sums, const Vector& absolute, double relative,
                                const Execution& execution) {
    const Index columns = sums.cols();
    require(sums.rows() == structure_->num_nodes() && columns % kNodeTableMultiple == 0 &&
                absolute.size() <= columns,
            "the sums or the tolerances do not fit the graph");
    EffectGraph::Projection result{NodeTable(sums.rows(), columns), {}, Vector::Zero(columns)};
    prefer_large_pages(result.effects.data(), result.effects.size());
    Vector squares = Vector::Zero(columns);
    const Index at = structure_->offsets[cells_.largest] * columns;
    double* const eliminated = result.effects.data() + at;
    solve_levels(largest(), sums.data() + at, eliminated, squares);
    if (cells_.num_remaining() == 0 || cells_.count == 0 || columns == 0) {
      if (cells_.count == 0) result.effects.setZero();
      result.norms = squares.cwiseSqrt();
      return result;
    }

    Checkpoint checkpoint(execution);
    if (needs_probe_ && can_be_dense() && has_shared_trend(cells_, blocks_, checkpoint)) {
      // The probe would only find that the dense factor is needed.
      settle_rank(execution);
      needs_probe_ = false;
    }
    if (stage_ == Stage::blocks && cells_.weight_ratio > kUnevenWeights) advance(execution);

    SchurOperator all_levels(cells_, largest(), columns, execution);
    Iterate iterate{NodeTable::Zero(cells_.num_remaining(), columns),
                    all_levels.reduce(eliminated),
                    Vector::Zero(columns),
                    Vector::Constant(columns, relative),
                    squares,
                    Vector::Zero(columns)};
    iterate.absolute.head(absolute.size()) = absolute;
    for_each_remaining_set([&](Index s, Index first) {
      auto rows = iterate.residual.middleRows(first, cells_.sets[s].num_nodes());
      rows = sums.middleRows(structure_->offsets[s], rows.rows()) - rows;
    });
    SchurOperator schur = multiplier(columns, execution);
    if (needs_probe_) {
      converge_with_probe(schur, execution, iterate);
    } else {
      converge(schur, execution, iterate);
    }
    if (!iterate.solution.isZero(0)) all_levels.substitute(iterate.solution, eliminated);
    place_remaining(iterate.solution, result.effects);
    result.norms = iterate.squared_norms.cwiseSqrt();
    result.errors = iterate.errors;
    return result;
  }

  std::shared_ptr<const EffectStructure> shared_structure;

 private:
  [[nodiscard]] const LevelBlocks& largest() const { return blocks_[cells_.largest]; }

  // The fewest cells that give S, and the blocks of their largest set.
  [[nodiscard]] const Cells& fewest() const { return distinct_ ? distinct_->cells : cells_; }
  [[nodiscard]] const LevelBlocks& fewest_blocks() const {
    return distinct_ ? distinct_->largest : largest();
  }

  // An operator that only multiplies, since it may lack some levels of the largest set.
  [[nodiscard]] SchurOperator multiplier(Index columns, const Execution& execution) const {
    return {fewest(), fewest_blocks(), columns, execution};
  }

  // Calls visit(set, its first remaining node).
  template <class Visit>
  void for_each_remaining_set(const Visit& visit) const {
    for (Index s = 0; s < size_of(blocks_); ++s) {
      if (s != cells_.largest) visit(s, cells_.remaining_offsets[s]);
    }
  }

  void place_remaining(const NodeTable& remaining, NodeTable& all) const {
    for_each_remaining_set([&](Index s, Index first) {
      const Index count = cells_.sets[s].num_nodes();
      all.middleRows(structure_->offsets[s], count) = remaining.middleRows(first, count);
    });
  }

  // The nodes of a set's levels that are not empty.
  [[nodiscard]] Index occupied(Index s) const {
    return cells_.sets[s].num_occupied * blocks_[s].width;
  }

  [[nodiscard]] bool can_be_dense(Index most_nodes = kMostDenseNodes) const {
    Index count = 0;
    for_each_remaining_set([&](Index s, Index) { count += occupied(s); });
    return count <= most_nodes;
  }

  void use_dense(const Execution& execution) {
    dense_ = std::make_unique<DenseSchur>(factor_densely(
        cells_, eliminate(fewest(), fewest_blocks(), execution), LevelOrder::ascending, execution));
    preconditioner_ = {[this](const NodeTable& residual, NodeTable& result, const Execution&) {
      result = residual;
      dense_->solve(result);
    }};
    laplacian_.reset();
    stage_ = Stage::dense;
  }

  // Moves to the next preconditioner.
  void advance(const Execution& execution) {
    if (stage_ != Stage::blocks) {
      use_dense(execution);
      return;
    }
    const std::optional<Index> lone = lone_laplacian_set(cells_);
    laplacian_ = std::make_unique<LaplacianPreconditioner>(
        lone ? eliminate_roughly(fewest(), fewest_blocks(), *lone, blocks_, execution)
             : eliminate(fewest(), fewest_blocks(), execution),
        structure_->widths, execution);
    preconditioner_ = {[this](const NodeTable& residual, NodeTable& result, const Execution& how) {
      laplacian_->apply(residual, result, how);
    }};
    stage_ = Stage::laplacian;
  }

  // A product with more columns takes longer, though not in proportion.
  [[nodiscard]] Index block_patience(Index columns) {
    if (!laplacian_cost_) laplacian_cost_ = laplacian_cost(fewest());
    const double products = 0.5 + (0.5 * static_cast<double>(columns) / kNodeTableMultiple);
    return kBlockPatience + static_cast<Index>(*laplacian_cost_ / products);
  }

  bool converge(SchurOperator& schur, const Execution& execution, Iterate& iterate) {
    for (;; advance(execution)) {
      const bool last = stage_ == Stage::dense || (stage_ == Stage::laplacian && !can_be_dense());
      Index patience = last ? kLastPatience : kLaplacianPatience;
      if (stage_ == Stage::blocks) patience = block_patience(iterate.residual.cols());
      const bool converged =
          conjugate_gradients(schur, *null_space_, preconditioner_, patience, execution, iterate);
      if (converged || last) return converged;
    }
  }

  // The diagonal of F for each remaining node, which is the inverse of its norm within its level.
  // `relative` divides it by that of the level's constant, which leaves the units alone.
  [[nodiscard]] Vector node_scales(bool relative) const {
    Vector scales(cells_.num_remaining());
    for_each_remaining_set([&](Index s, Index first) {
      const Index width = blocks_[s].width;
      for (Index level = 0; level < cells_.sets[s].num_levels; ++level) {
        const double* const square = &blocks_[s].whitening[level * width * width];
        for (Index k = 0; k < width; ++k) {
          const double entry = square[k * (width + 1)];
          scales[first + (level * width) + k] = relative && entry != 0 ? entry / square[0] : entry;
        }
      }
    });
    return scales;
  }

  // The probe takes a column of zeros if there is one, and has a solve of its own otherwise.
  void converge_with_probe(SchurOperator& schur, const Execution& execution, Iterate& iterate) {
    Index lane = iterate.residual.cols() - 1;
    while (lane >= 0 && !(iterate.squared_norms[lane] == 0 && iterate.residual.col(lane).isZero(0)))
      --lane;
    if (lane >= 0) {
      probe(schur, lane, execution, iterate);
      return;
    }
    SchurOperator narrow = multiplier(kNodeTableMultiple, execution);
    const NodeTable table = NodeTable::Zero(cells_.num_remaining(), kNodeTableMultiple);
    const Vector zeros = Vector::Zero(kNodeTableMultiple);
    Iterate alone{table, table, zeros, zeros, zeros, zeros};
    probe(narrow, 0, execution, alone);
    converge(schur, execution, iterate);
  }

  void probe(SchurOperator& schur, Index lane, const Execution& execution, Iterate& iterate) {
    const Iterate start = iterate;
    const Vector scales = node_scales(false);
    Random random;
    NodeTable table = NodeTable::Zero(scales.size(), iterate.residual.cols());
    for (Index i = 0; i < scales.size(); ++i) table(i, lane) = scales[i] * random.next();
    NodeTable product;
    schur.multiply(table, product);
    iterate.residual.col(lane) = product.col(lane);
    iterate.absolute[lane] = kProbeTolerance * std::sqrt(static_cast<double>(scales.size()));
    iterate.relative[lane] = 0;
    const bool converged = converge(schur, execution, iterate);

    // The null space is removed from sums, so the leftover is weighted on the way in and out.
    const auto per_scale = [&](const Vector& values) -> Vector {
      return (scales.array() != 0).select(values.cwiseQuotient(scales), 0);
    };
    table.col(lane) = per_scale(per_scale(table.col(lane) - iterate.solution.col(lane)));
    null_space_->remove_from(table);
    const Vector leftover = table.col(lane).cwiseProduct(scales);
    iterate.solution.col(lane).setZero();
    iterate.squared_norms[lane] = iterate.errors[lane] = 0;

    if (converged && leftover.norm() < kLeastLeftover) {
      structure_->rank_is_exact = true;
      // The pairs of a fourth set may account for a null vector that three sets had already.
      if (blocks_.size() > 3 && can_be_dense(kMostCheapNodes)) {
        count_redundant(structure_->rank, execution);
      }
    } else if (can_be_dense()) {
      settle_rank(execution);
      iterate = start;
      converge(schur, execution, iterate);
    } else if (converged) {
      add_leftover(leftover, scales, execution);
    }
    needs_probe_ = false;
  }

  // Extends two null vectors of S to the largest set, and adds them to those of the structure.
  void add_null_vectors(const Matrix& vectors, const Execution& execution) {
    NodeTable remaining = NodeTable::Zero(vectors.rows(), kNodeTableMultiple);
    remaining.leftCols(2) = vectors;
    NodeTable all = NodeTable::Zero(structure_->num_nodes(), kNodeTableMultiple);
    SchurOperator(cells_, largest(), kNodeTableMultiple, execution)
        .substitute(remaining, &all(structure_->offsets[cells_.largest], 0));
    place_remaining(remaining, all);
    structure_->null_vectors += all.leftCols(2);
  }

  // A leftover that S nearly sends to zero may also be a weak link, so the rank stays as it is.
  void add_leftover(const Vector& leftover, const Vector& scales, const Execution& execution) {
    constexpr double kMostEnergy = 1e-18;
    NodeTable table = NodeTable::Zero(scales.size(), kNodeTableMultiple);
    table.col(0) = leftover.normalized().cwiseProduct(scales);
    NodeTable product;
    multiplier(kNodeTableMultiple, execution).multiply(table, product);
    if (!(column_products(table, product)[0] <= kMostEnergy)) return;
    const Vector units = node_scales(true);
    const double size =
        (units.array() != 0).select(table.col(0).cwiseQuotient(units), 0).cwiseAbs().maxCoeff();
    add_null_vectors(table.col(0) * Eigen::RowVector2d(1, -1) / size, execution);
  }

  // Divides the nodes beyond the rank among the sets, by the rank of the sets up to each.
  void count_redundant(Index rank, const Execution& execution) {
    Indices redundant = structure_->redundant;
    Index earlier = occupied(0) - redundant[0];
    for (Index s = 1; s < size_of(blocks_); ++s) {
      const Index so_far = s + 1 < size_of(blocks_) ? dense_rank(cells_, s + 1, execution) : rank;
      redundant[s] = occupied(s) - (so_far - std::exchange(earlier, so_far));
    }
    structure_->redundant = redundant;
  }

  void settle_rank(const Execution& execution) {
    if (stage_ != Stage::dense) use_dense(execution);
    EffectStructure& structure = *structure_;
    const Index rank = occupied(cells_.largest) - largest().num_dependent + dense_->rank();
    if (rank < structure.rank) {
      count_redundant(rank, execution);
      const Vector units = node_scales(true);
      Random random;
      Matrix values = units(dense_->redundant()).replicate(1, 2);
      for (double& value : values.reshaped()) value *= random.next();
      add_null_vectors(dense_->null_vectors(values), execution);
      structure.rank = rank;
    }
    structure.rank_is_exact = rank_is_clear(cells_, *dense_, execution);
  }

  Cells cells_;
  std::vector<LevelBlocks> blocks_;
  std::optional<DistinctLevels> distinct_;
  std::shared_ptr<EffectStructure> structure_;
  std::unique_ptr<NullSpace> null_space_;
  bool needs_probe_ = false;

  Stage stage_ = Stage::blocks;
  Preconditioner preconditioner_;
  std::optional<double> laplacian_cost_;
  std::unique_ptr<LaplacianPreconditioner> laplacian_;
  std::unique_ptr<DenseSchur> dense_;
};

}  // namespace internal

struct EffectGraph::State : internal::GraphSolver {
  using GraphSolver::GraphSolver;
};

EffectGraph::EffectGraph(const Data& cells, const Column* repeats, const Execution& execution)
    : state_(std::make_unique<State>(cells, repeats, execution)) {}

EffectGraph::~EffectGraph() = default;

const std::shared_ptr<const EffectStructure>& EffectGraph::structure() const {
  return state_->shared_structure;
}

double EffectGraph::root_weight_scale() const { return state_->root_weight_scale(); }

EffectGraph::Projection EffectGraph::solve(const NodeTable& sums, const Vector& absolute,
                                           double relative, const Execution& execution) {
  return state_->solve(sums, absolute, relative, execution);
}

}  // namespace perpend
