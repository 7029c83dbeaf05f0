#include "sparse/reader.h"

#include <bit>
#include <cmath>

namespace perpend::internal {
namespace {

constexpr Index kMostRows = 256;
// Entries are prefetched, because the work on each block interrupts their stream.
constexpr Index kEntriesAhead = 256;

// These three are the fingerprint of kernels/pack.h, for one value.
std::uint64_t multiply_halves(std::uint64_t bits) { return (bits & 0xffffffffU) * (bits >> 32); }

std::uint64_t key_of_row(Index row) {
  const std::uint64_t multiple = static_cast<std::uint64_t>(row + 1) * 0x9e3779b97f4a7c15U;
  return multiple ^ multiply_halves(multiple);
}

std::uint64_t hash_of(double value, std::uint64_t key) {
  return multiply_halves(std::bit_cast<std::uint64_t>(value) ^ key);
}

bool has_factor(const SparseRun& run) { return run.source.values != &kOne; }

}  // namespace

std::vector<bool> SparseRows::sparse_columns(bool shifted) const {
  std::vector<bool> sparse(data.columns.size());
  for (const SparseRun& run : layout.runs) {
    for (Index j = run.first; j < run.first + run.width; ++j) {
      sparse[j] = !shifted || scaling.shift[j] == 0;
    }
  }
  return sparse;
}

SparseReader::SparseReader(const SparseRows& rows, const SparsePlan& plan)
    : data_(rows.data),
      layout_(rows.layout),
      plan_(plan),
      destinations_(destinations_of(rows, plan)),
      dense_(dense_part(rows.scaling)),
      block_(data_, dense_, dense_plan()),
      factors_(kMostRows, size_of(layout_.runs)),
      table_(2 * plan.width, dense_plan().block_rows),
      starts_(kMostRows),
      ends_(kMostRows) {}

std::vector<SparseReader::Destination> SparseReader::destinations_of(const SparseRows& rows,
                                                                     const SparsePlan& plan) {
  const std::vector<bool> sparse = rows.sparse_columns(plan.shifted);
  std::vector<Destination> destinations(sparse.size());
  for (Index j = 0; j < size_of(sparse); ++j) {
    destinations[j] = {rows.scaling.scale[j], key_of(rows.data, j), -1, -1, sparse[j]};
  }
  for (std::int32_t slot = 0; const Index j : plan.slots) destinations.at(j).slot = slot++;
  for (std::int32_t lane = 0; const Index j : plan.lanes) destinations.at(j).lane = lane++;
  return destinations;
}

ScaledModel SparseReader::dense_part(const ColumnScaling& scaling) const {
  ScaledModel dense{.scaling = scaling};
  for (Index j = 0; j < size_of(destinations_); ++j) {
    const Destination& to = destinations_[j];
    if (!to.sparse && (plan_.fingerprint || to.slot >= 0 || to.lane >= 0)) dense.order.push_back(j);
  }
  return dense;
}

ReadPlan SparseReader::dense_plan() const {
  // A block's table stays in cache, and its products are too few to keep Ctrl-C waiting.
  constexpr double kMostProducts = 0x1p21;
  constexpr Index kMostLanes = Index{1} << 15;
  const auto by_products = static_cast<Index>(kMostProducts / layout_.row_size / layout_.row_size);
  const Index rows = std::min({by_products, kMostLanes / (plan_.width + 1), kMostRows});
  return {.shifted = plan_.shifted,
          .weighting = plan_.weighting,
          .fingerprint = plan_.fingerprint,
          .block_rows = padded(std::max<Index>(rows, 1)),
          .leading_columns = size_of(dense_.order)};
}

void SparseReader::read(Index first, Index end) {
  block_.read(first, end);
  fingerprint_ = 0;
  table_.transposed().setZero();
  read_factors();
  make_room();
  read_dense_columns();
  for (Index index = 0; index < size_of(layout_.runs); ++index) {
    if (plan_.fingerprint) {
      read_run<true>(index);
    } else {
      read_run<false>(index);
    }
  }
}

void SparseReader::read_factors() {
  for (Index index = 0; const SparseRun& run : layout_.runs) {
    double* const factors = factors_.columns(index++, 1).data;
    if (!has_factor(run)) continue;
    const Column numbers{run.source.values, run.source.stride, run.source.type};
    const PackColumn column{numbers, 1, 0, 0, 1, 0};
    Lookahead nothing;
    kernels().pack({&column, 1, data_.selection, first(), count(), nullptr, nullptr, factors},
                   nothing);
  }
}

// Sets where each row starts, and leaves it empty.
void SparseReader::make_room() {
  const Index rows = count();
  std::fill_n(ends_.begin(), rows, size_of(dense_.order));
  for (Index index = 0; const SparseRun& run : layout_.runs) {
    const Index* const starts = run.matrix().starts;
    const double* const factors = factors_.columns(index++, 1).data;
    for (Index i = 0; i < rows; ++i) {
      const Index row = run.row_at(data_.position(first() + i));
      const bool spoilt = has_factor(run) && !std::isfinite(factors[i]);
      ends_[i] += spoilt ? run.width : starts[row + 1] - starts[row];
    }
  }
  Index total = 0;
  for (Index i = 0; i < rows; ++i) {
    starts_[i] = total;
    total += std::exchange(ends_[i], total);
  }
  if (total > size_of(values_)) {
    slots_.resize(total);
    values_.resize(total);
  }
}

void SparseReader::read_dense_columns() {
  const Index rows = count();
  Index listed = 0;
  for (Index k = 0; k < size_of(dense_.order); ++k) {
    const Destination to = destinations_[dense_.order[k]];
    const double* const column = block_.columns(k, 1).data;
    for (Index i = 0; i < rows && to.lane >= 0; ++i) table_.at(i, to.lane) = column[i];
    if (to.slot < 0) continue;
    for (Index i = 0; i < rows; ++i) {
      slots_[starts_[i] + listed] = to.slot;
      values_[starts_[i] + listed] = column[i];
    }
    ++listed;
  }
  for (Index i = 0; i < rows; ++i) ends_[i] += listed;
}

double SparseReader::indicator_of(Index row) const {
  return plan_.weighting == Weighting::none || block_.has_weight(row) ? 1 : 0;
}

template <bool Hashed>
void SparseReader::read_run(Index index) {
  const SparseRun& run = layout_.runs[index];
  const SparseMatrix matrix = run.matrix();
  const Destination* const destinations = &destinations_[run.first];
  const double* const factors = has_factor(run) ? factors_.columns(index, 1).data : nullptr;
  const Index first_column = run.source.sparse_column;
  const Index width = run.width;
  const Index last_start = matrix.starts[run.row_at(data_.position(data_.num_rows - 1))];
  std::uint64_t hash = 0;
  for (Index i = 0; i < count(); ++i) {
    const double factor = factors != nullptr ? factors[i] : 1;
    // A factor that is not finite spoils the zeros too.
    const Index row =
        std::isfinite(factor) ? run.row_at(data_.position(first() + i)) : run.source.num_levels;
    const double indicator = indicator_of(i);
    const std::uint64_t row_key = key_of_row(first() + i);
    const Index limit = i + 1 < count() ? starts_[i + 1] : size_of(values_);
    Index next = ends_[i];
    // Another thread may have edited the caller's arrays since the room was made.
    const Index stop = std::min(matrix.starts[row + 1], matrix.starts[row] + limit - next);
    const Index ahead = std::min(stop + kEntriesAhead, last_start);
    __builtin_prefetch(matrix.values + ahead);
    __builtin_prefetch(matrix.columns + ahead);
    for (Index k = matrix.starts[row]; k < stop; ++k) {
      const Index j = matrix.columns[k] - first_column;
      const double raw = matrix.values[k] * factor;
      if (j < 0 || j >= width || raw == 0 || !destinations[j].sparse) continue;
      const Destination& to = destinations[j];
      if constexpr (Hashed) hash += hash_of(raw, row_key ^ to.key);
      const double value = raw * indicator * to.scale;
      if (to.lane >= 0) table_.at(i, to.lane) = value;
      if (to.slot < 0) continue;
      slots_[next] = to.slot;
      values_[next++] = value;
    }
    ends_[i] = next;
  }
  fingerprint_ += hash;
}

}  // namespace perpend::internal
