// The Schur complement of the effects, applied from the cells without being formed.
//
// Within a level of the largest set, each cell's value D2 p is taken about that of the first and
// heaviest cell. The null vectors then give exact zeros, and a light cell is not lost in rounding.
#pragma once

#include "kernels/vec.h"

namespace perpend::internal::PERPEND_VARIANT {

inline constexpr int kPieceLanes = kLanes < 4 ? kLanes : 4;
using Piece = double __attribute__((vector_size(8 * kPieceLanes)));

// The rows of a table are aligned only as doubles are.
PERPEND_INLINE Piece load_piece(const double* row, Index i) {
  Piece piece;
  __builtin_memcpy(&piece, row + (i * kPieceLanes), sizeof(Piece));
  return piece;
}
PERPEND_INLINE void store_piece(double* row, Index i, Piece piece) {
  __builtin_memcpy(row + (i * kPieceLanes), &piece, sizeof(Piece));
}

// Adjacent columns of one row of a table.
template <int Columns>
struct NodeRow {
  static constexpr int kPieces = Columns / kPieceLanes;

  PERPEND_INLINE void add(const double* row, double factor = 1) {
    PERPEND_UNROLL
    for (int i = 0; i < kPieces; ++i) pieces[i] += factor * load_piece(row, i);
  }
  PERPEND_INLINE void add(const NodeRow& row, double factor = 1) {
    PERPEND_UNROLL
    for (int i = 0; i < kPieces; ++i) pieces[i] += factor * row.pieces[i];
  }
  PERPEND_INLINE void add_to(double* row, double factor = 1) const {
    PERPEND_UNROLL
    for (int i = 0; i < kPieces; ++i)
      store_piece(row, i, load_piece(row, i) + (factor * pieces[i]));
  }
  PERPEND_INLINE void scale(double factor) {
    PERPEND_UNROLL
    for (int i = 0; i < kPieces; ++i) pieces[i] *= factor;
  }
  PERPEND_INLINE void write(double* row) const {
    PERPEND_UNROLL
    for (int i = 0; i < kPieces; ++i) store_piece(row, i, pieces[i]);
  }
  static PERPEND_INLINE NodeRow at(const double* row) {
    NodeRow result;
    PERPEND_UNROLL
    for (int i = 0; i < kPieces; ++i) result.pieces[i] = load_piece(row, i);
    return result;
  }

  Piece pieces[kPieces];
};

// The rows of D2, for `Sets` sets without slopes, or for any sets if that is 0.
template <int Columns, int Sets>
class OtherSets {
 public:
  using Row = NodeRow<Columns>;

  PERPEND_INLINE OtherSets(const SchurJob& job, Index column, int first_set = 0)
      : job_(job), column_(column), stride_(job.columns) {
    for (int s = 0; s < Sets; ++s) {
      const SchurSet& set = job.others[first_set + s];
      codes_[s] = set.codes;
      remaining_[s] = job.remaining + (set.offset * stride_) + column;
      sums_[s] = job.sums + (set.offset * stride_) + column;
    }
  }

  [[nodiscard]] PERPEND_INLINE Row gather(Index cell) const {
    if constexpr (Sets > 0) {
      Row value = Row::at(remaining_[0] + (codes_[0][cell] * stride_));
      PERPEND_UNROLL
      for (int s = 1; s < Sets; ++s) value.add(remaining_[s] + (codes_[s][cell] * stride_));
      return value;
    } else {
      Row value{};
      for_each_node(cell, [&](Index at, double entry) { value.add(job_.remaining + at, entry); });
      return value;
    }
  }

  PERPEND_INLINE void scatter(Index cell, const Row& value) const {
    if constexpr (Sets > 0) {
      PERPEND_UNROLL
      for (int s = 0; s < Sets; ++s) value.add_to(sums_[s] + (codes_[s][cell] * stride_));
    } else {
      for_each_node(cell, [&](Index at, double entry) { value.add_to(job_.sums + at, entry); });
    }
  }

 private:
  template <class Visit>
  PERPEND_INLINE void for_each_node(Index cell, Visit visit) const {
    for (Index s = 0; s < job_.num_others; ++s) {
      const SchurSet& set = job_.others[s];
      const Index at = ((set.offset + (set.codes[cell] * set.width)) * stride_) + column_;
      visit(at, 1);
      for (Index k = 1; k < set.width; ++k) visit(at + (k * stride_), set.slopes[k - 1][cell]);
    }
  }

  const SchurJob& job_;
  Index column_;
  Index stride_;
  const std::int32_t* codes_[Sets + 1] = {};
  const double* remaining_[Sets + 1] = {};
  double* sums_[Sets + 1] = {};
};

// Takes one step at a level of the largest set, which has cells and no slopes.
template <bool Weighted, int Columns, int Sets>
PERPEND_INLINE void schur_level(const SchurJob& job, Index column, Index level,
                                const OtherSets<Columns, Sets>& others) {
  using Row = NodeRow<Columns>;
  const double* const weights = job.weights;
  const auto weight = [&](Index cell) { return Weighted ? weights[cell] : 1.0; };
  const Index first = job.starts[level];
  const Index end = job.starts[level + 1];
  if (job.step == SchurStep::reduce) {
    const Row effect = Row::at(job.eliminated + (level * job.columns) + column);
    for (Index cell = first; cell < end; ++cell) {
      Row value = effect;
      value.scale(weight(cell));
      others.scatter(cell, value);
    }
    return;
  }
  const Row origin = others.gather(first);
  Row mean{};
  for (Index cell = first + 1; cell < end; ++cell) {
    Row value = others.gather(cell);
    value.add(origin, -1);
    mean.add(value, weight(cell));
  }
  // The square of this factor overflows for a level of subnormal weight.
  mean.scale(job.whitening[level]);
  mean.scale(job.whitening[level]);
  if (job.step == SchurStep::substitute) {
    mean.add(origin);
    mean.add_to(job.eliminated + (level * job.columns) + column, -1);
    return;
  }
  for (Index cell = first; cell < end; ++cell) {
    Row value = others.gather(cell);
    value.add(origin, -1);
    value.add(mean, -1);
    value.scale(weight(cell));
    others.scatter(cell, value);
  }
}

// Whether a set has one code in all the cells of a level, as the firm of a worker who never moves.
// Such a set adds nothing to the level's part of a product.
PERPEND_INLINE bool stays(const SchurJob& job, Index set, Index level) {
  const std::int32_t* const codes = job.others[set].codes;
  const Index first = job.starts[level];
  Index cell = job.starts[level + 1] - 1;
  while (cell > first && codes[cell] == codes[first]) --cell;
  return cell == first;
}

// The largest set has no slopes.
template <int Columns, int Sets, bool Weighted>
void schur_constants(const SchurJob& job, Index column) {
  const OtherSets<Columns, Sets> others(job, column);
  const bool may_skip = Sets > 0 && job.step == SchurStep::multiply;
  for (Index level = job.first_level; level < job.end_level; ++level) {
    if (job.starts[level] == job.starts[level + 1]) continue;
    int staying = may_skip ? 0 : Sets;
    while (staying < Sets && !stays(job, staying, level)) ++staying;
    if (staying == Sets) {
      schur_level<Weighted>(job, column, level, others);
    } else if constexpr (Sets == 2) {
      schur_level<Weighted>(job, column, level, OtherSets<Columns, 1>(job, column, 1 - staying));
    }
  }
}

// The largest set has slopes.
template <int Columns>
class SchurSlopes {
 public:
  SchurSlopes(const SchurJob& job, Index column)
      : job_(job), others_(job, column), column_(column), width_(job.largest.width) {}

  void apply(Index level) const {
    const Index first = job_.starts[level];
    const Index end = job_.starts[level + 1];
    if (first == end) return;
    const auto eliminated = [&](Index k) {
      return job_.eliminated + (((level * width_) + k) * job_.columns) + column_;
    };
    if (job_.step == SchurStep::reduce) {
      for (Index cell = first; cell < end; ++cell) {
        Row value{};
        for (Index k = 0; k < width_; ++k) value.add(eliminated(k), entry(cell, k));
        value.scale(weight(cell));
        others_.scatter(cell, value);
      }
      return;
    }
    const Row origin = others_.gather(first);
    fit(level, origin);
    if (job_.step == SchurStep::substitute) {
      origin.add_to(fitted(0));
      for (Index k = 0; k < width_; ++k) Row::at(fitted(k)).add_to(eliminated(k), -1);
      return;
    }
    for (Index cell = first; cell < end; ++cell) {
      Row value = others_.gather(cell);
      value.add(origin, -1);
      for (Index k = 0; k < width_; ++k) value.add(fitted(k), -entry(cell, k));
      value.scale(weight(cell));
      others_.scatter(cell, value);
    }
  }

 private:
  using Row = NodeRow<Columns>;

  [[nodiscard]] double weight(Index cell) const {
    return job_.weights != nullptr ? job_.weights[cell] : 1;
  }
  [[nodiscard]] double entry(Index cell, Index k) const {
    return k == 0 ? 1 : job_.largest.slopes[k - 1][cell];
  }
  [[nodiscard]] double* fitted(Index k) const { return job_.scratch + (k * Columns); }
  [[nodiscard]] double* total(Index k) const { return fitted(width_ + k); }

  // Regresses the values of a level's cells, less `origin`, on the level's own columns.
  void fit(Index level, const Row& origin) const {
    for (Index k = 0; k < 2 * width_; ++k) Row{}.write(fitted(k));
    const Index end = job_.starts[level + 1];
    for (Index cell = job_.starts[level] + 1; cell < end; ++cell) {
      Row value = others_.gather(cell);
      value.add(origin, -1);
      for (Index k = 0; k < width_; ++k) value.add_to(total(k), weight(cell) * entry(cell, k));
    }
    for (Index k = 0; k < width_; ++k) {
      const double* const direction = job_.whitening + (((level * width_) + k) * width_);
      Row whitened{};
      for (Index i = 0; i <= k; ++i) whitened.add(total(i), direction[i]);
      for (Index i = 0; i <= k; ++i) whitened.add_to(fitted(i), direction[i]);
    }
  }

  const SchurJob& job_;
  OtherSets<Columns, 0> others_;
  Index column_;
  Index width_;
};

template <int Columns, bool Weighted>
void schur_columns(const SchurJob& job, Index column) {
  bool slopes = false;
  for (Index s = 0; s < job.num_others; ++s) slopes = slopes || job.others[s].width > 1;
  if (job.largest.width > 1) {
    const SchurSlopes<Columns> levels(job, column);
    for (Index level = job.first_level; level < job.end_level; ++level) levels.apply(level);
  } else if (slopes || job.num_others > 2) {
    schur_constants<Columns, 0, Weighted>(job, column);
  } else if (job.num_others == 2) {
    schur_constants<Columns, 2, Weighted>(job, column);
  } else {
    schur_constants<Columns, 1, Weighted>(job, column);
  }
}

inline void apply_schur(const SchurJob& job) {
  // Three rows are live at once, and have to fit in the registers.
  constexpr int kMostQuads = kRegisters * kPieceLanes / 32;
  for_column_tiles<kMostQuads>(0, job.columns / 4, [&]<int Quads>(Index quad) {
    if (job.weights != nullptr) {
      schur_columns<4 * Quads, true>(job, 4 * quad);
    } else {
      schur_columns<4 * Quads, false>(job, 4 * quad);
    }
  });
}

}  // namespace perpend::internal::PERPEND_VARIANT
