#include "effects/schur.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

namespace perpend::internal {
namespace {

// Clearing and adding up the sums of a part must cost little beside its cells.
Index count_parts(const Cells& cells) {
  constexpr Index kLeastCells = Index{1} << 15;
  constexpr Index kCellsPerNode = 16;
  constexpr Index kMostParts = 32;
  if (cells.count < 2 * kLeastCells) return 1;
  const Index parts = cells.count / std::max(kLeastCells, kCellsPerNode * cells.num_remaining());
  return static_cast<Index>(
      std::bit_floor(static_cast<std::size_t>(std::clamp<Index>(parts, 2, kMostParts))));
}

// Prefetching pays only where nearby cells reach rows all over a table that outgrows the cache.
Index count_prefetched(const Cells& cells, const std::vector<SchurTerm>& terms) {
  constexpr Index kSamples = 64;
  constexpr Index kCachedDoubles = Index{1} << 16;
  const Index count = cells.count - kCellLookahead;
  if (count <= 0) return 0;
  Index distances = 0;
  for (const SchurTerm& term : terms) {
    for (Index k = 0; k < kSamples; ++k) {
      const std::int32_t* const code = term.codes + (count * k / kSamples);
      distances += term.step * std::abs(code[kCellLookahead] - code[0]);
    }
  }
  return distances > kSamples * kCachedDoubles ? count : 0;
}

}  // namespace

SchurOperator::SchurOperator(const Cells& cells, const LevelBlocks& largest, Index columns,
                             const Execution& execution)
    : cells_(cells),
      largest_(largest),
      columns_(columns),
      execution_(execution),
      terms_(terms_of(cells, remaining_sets(cells), columns)),
      prefetched_cells_(count_prefetched(cells, terms_)) {
  for (const Buffer<double>& slope : cells.sets[cells.largest].slopes)
    slopes_.push_back(slope.data());
  const Index parts = count_parts(cells);
  for (Index part = 0; part <= parts; ++part) {
    part_starts_.push_back(std::ranges::lower_bound(cells.starts, cells.count * part / parts) -
                           cells.starts.begin());
    if (part < parts) part_sums_.emplace_back(table_size());
  }
}

void SchurOperator::run(SchurStep step, const double* remaining, double* eliminated) {
  const Index cycles = cells_.count * size_of(cells_.sets) * columns_ / 2;
  for_each_task(size_of(part_sums_), cycles, execution_, [&](Index part, Checkpoint& checkpoint) {
    std::vector<double> scratch(2 * largest_.width * columns_);
    SchurJob job{.step = step,
                 .first_level = 0,
                 .end_level = 0,
                 .starts = cells_.starts.data(),
                 .weights = cells_.weights.data(),
                 .whitening = largest_.whitening.data(),
                 .slopes = slopes_.data(),
                 .width = largest_.width,
                 .terms = terms_.data(),
                 .num_terms = size_of(terms_),
                 .prefetched_cells = prefetched_cells_,
                 .columns = columns_,
                 .remaining = remaining,
                 .sums = part_sums_[part].data(),
                 .eliminated = eliminated,
                 .scratch = scratch.data()};
    if (step != SchurStep::substitute) std::fill_n(job.sums, table_size(), 0.0);
    for_each_stretch(part_starts_[part], part_starts_[part + 1], checkpoint,
                     [&](Index first, Index end) {
                       job.first_level = first;
                       job.end_level = end;
                       kernels().apply_schur(job);
                     });
  });
}

void SchurOperator::add_parts(NodeTable& total) const {
  const auto table = [&](Index part) {
    return Eigen::Map<const NodeTable>(part_sums_[part].data(), cells_.num_remaining(), columns_);
  };
  total = table(0);
  for (Index part = 1; part < size_of(part_sums_); ++part) total += table(part);
}

void SchurOperator::multiply(const NodeTable& remaining, NodeTable& product) {
  run(SchurStep::multiply, remaining.data(), nullptr);
  add_parts(product);
}

NodeTable SchurOperator::reduce(double* eliminated) {
  run(SchurStep::reduce, nullptr, eliminated);
  NodeTable sums;
  add_parts(sums);
  return sums;
}

void SchurOperator::substitute(const NodeTable& remaining, double* eliminated) {
  run(SchurStep::substitute, remaining.data(), eliminated);
}

}  // namespace perpend::internal
