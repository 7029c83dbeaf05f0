// Reads a few rows at a time as lists of nonzeros, as a Block reads them as dense columns.
#pragma once

#include <span>

#include "kernels/sparse_kernels.h"
#include "passes/reducer.h"
#include "sparse/layout.h"
#include "sparse/table.h"

namespace perpend::internal {

// What a pass reads. Columns are named by their places in Data::columns.
struct SparsePlan {
  std::span<const Index> slots;  // The columns to list, in the order of their slots.
  std::span<const Index> lanes;  // The columns to write into a table, in the order of its lanes.
  Index width = 0;               // That of the table, which may have more lanes.
  bool shifted = false;
  Weighting weighting = Weighting::none;  // `root` is not supported.
  bool fingerprint = false;
};

// Some rows, and how to read them. Everything that it refers to must outlive it.
struct SparseRows {
  const Data& data;
  const SparseLayout& layout;
  const ColumnScaling& scaling;

  // Whether each column is read by its nonzeros. A shift fills a column in.
  [[nodiscard]] std::vector<bool> sparse_columns(bool shifted) const;
};

class SparseReader {
 public:
  SparseReader(const SparseRows& rows, const SparsePlan& plan);

  // Reads the next rows of [first, end).
  void read(Index first, Index end);

  [[nodiscard]] Index first() const { return block_.first(); }
  [[nodiscard]] Index count() const { return block_.count(); }

  // Each row lists its dense columns, zeros included, and then its sparse ones in the data's order.
  [[nodiscard]] Nonzeros nonzeros() const {
    return {count(), starts_.data(), ends_.data(), slots_.data(), values_.data()};
  }
  // In two floats, with a row for each row read. Lanes with no column are zero.
  [[nodiscard]] Table& table() { return table_; }
  // It holds the weights.
  [[nodiscard]] const Block& block() const { return block_; }
  [[nodiscard]] PassTotals totals() const {
    return {block_.weight_totals(), block_.fingerprint() + fingerprint_};
  }

 private:
  // Where a column's values go. A negative slot or lane stands for none.
  struct Destination {
    double scale = 1;
    std::uint64_t key = 0;
    std::int32_t slot = -1;
    std::int32_t lane = -1;
    bool sparse = false;
  };

  static std::vector<Destination> destinations_of(const SparseRows& rows, const SparsePlan& plan);
  [[nodiscard]] ScaledModel dense_part(const ColumnScaling& scaling) const;
  [[nodiscard]] ReadPlan dense_plan() const;
  void read_factors();
  void make_room();
  void read_dense_columns();
  [[nodiscard]] double indicator_of(Index row) const;
  template <bool Hashed>
  void read_run(Index index);

  const Data& data_;
  const SparseLayout& layout_;
  SparsePlan plan_;
  std::vector<Destination> destinations_;
  ScaledModel dense_;  // Its order lists the columns that the block reads.
  Block block_;
  Scratch factors_;  // For each run, the numbers that multiply a category's entries.
  Table table_;
  std::vector<Index> starts_;
  std::vector<Index> ends_;
  std::vector<std::int32_t> slots_;
  std::vector<double> values_;
  std::uint64_t fingerprint_ = 0;
};

// Calls add(reader) for each block of the rows [first, end).
template <class Add>
void read_blocks(SparseReader& reader, Index first, Index end, Checkpoint& checkpoint,
                 const Add& add) {
  for (; first < end; first += reader.count()) {
    checkpoint.check();
    reader.read(first, end);
    add(reader);
  }
}

// Like reduce(). `start()` makes a result for a segment, `add(reader, result)` adds a block to it,
// and `combine(earlier, later)` merges two results, other than their PassTotals.
template <class Start, class Add, class Combine>
auto reduce_nonzeros(const SparseRows& rows, const SparsePlan& plan, const Workload& work,
                     const Execution& execution, const Start& start, const Add& add,
                     const Combine& combine) {
  using Result = decltype(start());
  const Segments segments(rows.data, work);
  MergeTree<Result> tree(segments.count());
  share_tasks(segments.count(), segments.cycles(), execution, [&](Tasks& tasks, Checkpoint& stop) {
    SparseReader reader(rows, plan);
    for (Index segment = 0; tasks.take(segment);) {
      Result result = start();
      read_blocks(reader, segments.first_row(segment), segments.first_row(segment + 1), stop,
                  [&](SparseReader& block) {
                    add(block, result);
                    result.add(block.totals());
                  });
      tree.add(segment, std::move(result), [&](Result& earlier, const Result& later) {
        combine(earlier, later);
        earlier.add(later);
      });
    }
  });
  return tree.take_root();
}

// For a pass whose result has an entry for each row, which visit(reader) writes.
template <class Visit>
PassTotals visit_nonzeros(const SparseRows& rows, const SparsePlan& plan,
                          const Execution& execution, const Visit& visit) {
  return reduce_nonzeros(
      rows, plan, {}, execution, [] { return PassTotals{}; },
      [&](SparseReader& reader, PassTotals& /*totals*/) { visit(reader); },
      [](PassTotals& /*earlier*/, const PassTotals& /*later*/) {});
}

}  // namespace perpend::internal
