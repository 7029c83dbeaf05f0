// The graph of the levels of absorbed effects. It knows the labels, slopes and weights of the rows,
// and no other column.
//
// A level has a *node* for its constant and one for each slope, and D has a column for each node.
// A slope's column is taken about the level's centre, so that years or timestamps lose no digits.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "perpend/data.h"
#include "perpend/execution.h"

namespace perpend {

// A row for each node. Kernels take a row in whole vectors, so the number of columns is padded with
// zeros to a multiple of kNodeTableMultiple.
using NodeTable = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
inline constexpr Index kNodeTableMultiple = 4;

inline Index table_columns(Index num_columns) {
  return (num_columns + kNodeTableMultiple - 1) / kNodeTableMultiple * kNodeTableMultiple;
}

// What the labels alone decide. A level without a row of positive weight is empty.
struct EffectStructure {
  // An entry for each set. Component k of a level is node offsets[set] + code * widths[set] + k.
  Indices offsets;  // One more entry ends the last set.
  Indices widths;
  Indices levels;      // Those that are not empty.
  Indices redundant;   // The nodes of those levels that add nothing to the rank of the sets so far.
  Indices singletons;  // The singleton rows that were found in this set. Each row counts once.

  Index rank = 0;
  bool rank_is_exact = true;  // Otherwise `rank` is an upper bound.

  // An entry for each node.
  Vector centres;                       // 0 for a constant.
  std::vector<std::int32_t> component;  // The connected part of the graph, or -1 if empty.
  // Whether the level holds singleton rows alone. A row is a singleton if any of its levels is so.
  std::vector<std::uint8_t> is_singleton;
  // Two random vectors that D sends to zero, or none if D has full rank. A new row is estimable if
  // its products with them vanish beside their terms.
  Matrix null_vectors;

  [[nodiscard]] Index num_nodes() const { return offsets.empty() ? 0 : offsets.back(); }
  // The levels of a set, with the empty ones.
  [[nodiscard]] Index num_codes(Index set) const {
    return (offsets[set + 1] - offsets[set]) / widths[set];
  }
};

class EffectGraph {
 public:
  // Reads the sets and the weights of `cells`, which are the rows themselves or their distinct
  // combinations. `repeats` is the number of observations at each position, if that is not 1.
  // Throws BadValue for an unusable weight (column Data::columns.size()) or slope (those after it).
  EffectGraph(const Data& cells, const Column* repeats, const Execution& execution = {});
  EffectGraph(const EffectGraph&) = delete;
  EffectGraph& operator=(const EffectGraph&) = delete;
  ~EffectGraph();

  // With slopes or three sets, the first solve() settles the rank and the null vectors, in the same
  // object. Until then the rank may be an upper bound.
  [[nodiscard]] const std::shared_ptr<const EffectStructure>& structure() const;

  // The power of two whose square scales the weights W below.
  [[nodiscard]] double root_weight_scale() const;

  struct Projection {
    NodeTable effects;  // A solution a of D'WD a = sums. It is 0 at empty levels.
    Vector norms;       // For each column, the weighted norm of D a.
    Vector errors;      // For each column, an estimate of that of D (a - exact), from above.
  };

  // Iterates until each column's error is within the greater of `absolute` and `relative` times its
  // norm, or until it no longer falls. The part of `sums` outside the range of D' is rounding, and
  // is ignored. A call may build a better preconditioner, which later calls keep.
  Projection solve(const NodeTable& sums, const Vector& absolute, double relative,
                   const Execution& execution = {});

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace perpend
