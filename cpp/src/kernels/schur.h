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

PERPEND_INLINE double value_or_one(const double* values, Index cell) {
  return values != nullptr ? values[cell] : 1;
}

// The rows of D2. A fixed number of terms stays in registers, and `Terms` is 0 for any number.
template <int Columns, int Terms, bool Sloped>
class OtherSets {
 public:
  using Row = NodeRow<Columns>;

  PERPEND_INLINE OtherSets(const SchurJob& job, Index column, int first_term = 0)
      : job_(job), column_(column), prefetched_cells_(job.prefetched_cells) {
    for (int k = 0; k < Terms; ++k) held_[k] = read_term(first_term + k);
  }

  [[nodiscard]] PERPEND_INLINE Row gather(Index cell) const {
    Row value = Row::at(term(0).remaining + place(0, cell));
    for (Index k = 1; k < count(); ++k)
      value.add(term(k).remaining + place(k, cell), entry(k, cell));
    return value;
  }

  PERPEND_INLINE void scatter(Index cell, const Row& value) const {
    value.add_to(term(0).sums + place(0, cell));
    for (Index k = 1; k < count(); ++k) value.add_to(term(k).sums + place(k, cell), entry(k, cell));
  }

  // These ask for the rows that gather and scatter will need some cells later.
  PERPEND_INLINE void prefetch_values(Index cell) const { prefetch<&Term::remaining>(cell); }
  PERPEND_INLINE void prefetch_sums(Index cell) const { prefetch<&Term::sums>(cell); }

 private:
  struct Term : SchurTerm {
    const double* remaining;
    double* sums;
  };

  template <auto Table>
  PERPEND_INLINE void prefetch(Index cell) const {
    if (cell >= prefetched_cells_) return;
    for (Index k = 0; k < count(); ++k) {
      const double* const row = term(k).*Table + place(k, cell + kCellLookahead);
      for (int j = 0; j < Columns; j += 8) __builtin_prefetch(row + j);
    }
  }

  [[nodiscard]] PERPEND_INLINE Term read_term(Index k) const {
    const Index start = job_.terms[k].start + column_;
    return {job_.terms[k], job_.remaining + start, job_.sums + start};
  }
  [[nodiscard]] PERPEND_INLINE Index count() const { return Terms > 0 ? Terms : job_.num_terms; }
  [[nodiscard]] PERPEND_INLINE Term term(Index k) const {
    return Terms > 0 ? held_[k] : read_term(k);
  }
  [[nodiscard]] PERPEND_INLINE Index place(Index k, Index cell) const {
    return term(k).codes[cell] * term(Sloped ? k : 0).step;
  }
  [[nodiscard]] PERPEND_INLINE double entry(Index k, Index cell) const {
    return Sloped ? value_or_one(term(k).slope, cell) : 1;
  }

  const SchurJob& job_;
  Index column_;
  Index prefetched_cells_;
  Term held_[Terms + 1] = {};
};

// Takes one step at a level of the largest set, which has cells and no slopes.
template <bool Weighted, class Others>
PERPEND_INLINE void schur_level(const SchurJob& job, Index column, Index level,
                                const Others& others) {
  using Row = decltype(others.gather(0));
  const double* const weights = job.weights;
  const auto weight = [&](Index cell) { return Weighted ? value_or_one(weights, cell) : 1; };
  const Index first = job.starts[level];
  const Index end = job.starts[level + 1];
  if (job.step == SchurStep::reduce) {
    const Row effect = Row::at(job.eliminated + (level * job.columns) + column);
    for (Index cell = first; cell < end; ++cell) {
      others.prefetch_sums(cell);
      Row value = effect;
      value.scale(weight(cell));
      others.scatter(cell, value);
    }
    return;
  }
  others.prefetch_values(first);
  const Row origin = others.gather(first);
  Row mean{};
  for (Index cell = first + 1; cell < end; ++cell) {
    others.prefetch_values(cell);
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
    others.prefetch_sums(cell);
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
  const std::int32_t* const codes = job.terms[set].codes;
  const Index first = job.starts[level];
  Index cell = job.starts[level + 1] - 1;
  while (cell > first && codes[cell] == codes[first]) --cell;
  return cell == first;
}

// The largest set has no slopes. The sets that stay are passed over where that leaves one or none.
template <int Columns, int Terms, bool Sloped, bool Weighted = true>
void schur_constants(const SchurJob& job, Index column) {
  const OtherSets<Columns, Terms, Sloped> others(job, column);
  const bool may_skip = !Sloped && Terms <= 2 && job.step == SchurStep::multiply;
  for (Index level = job.first_level; level < job.end_level; ++level) {
    if (job.starts[level] == job.starts[level + 1]) continue;
    int staying = may_skip ? 0 : Terms;
    while (staying < Terms && !stays(job, staying, level)) ++staying;
    if (staying == Terms) {
      schur_level<Weighted>(job, column, level, others);
    } else if constexpr (Terms == 2 && !Sloped) {
      const OtherSets<Columns, 1, false> moving(job, column, 1 - staying);
      schur_level<Weighted>(job, column, level, moving);
    }
  }
}

// The largest set has slopes. `Width` is 0 for any number of them.
template <int Columns, int Terms, int Width>
class SchurSlopes {
 public:
  SchurSlopes(const SchurJob& job, Index column)
      : job_(job), others_(job, column), column_(column) {}

  PERPEND_INLINE void apply(Index level) {
    const Index first = job_.starts[level];
    const Index end = job_.starts[level + 1];
    if (first == end) return;
    const auto eliminated = [&](Index k) {
      return job_.eliminated + (((level * width()) + k) * job_.columns) + column_;
    };
    if (job_.step == SchurStep::reduce) {
      for (Index cell = first; cell < end; ++cell) {
        Row value{};
        for (Index k = 0; k < width(); ++k) value.add(eliminated(k), entry(cell, k));
        value.scale(weight(cell));
        others_.scatter(cell, value);
      }
      return;
    }
    const Row origin = others_.gather(first);
    fit(level, origin);
    if (job_.step == SchurStep::substitute) {
      origin.add_to(fitted(0));
      for (Index k = 0; k < width(); ++k) Row::at(fitted(k)).add_to(eliminated(k), -1);
      return;
    }
    for (Index cell = first; cell < end; ++cell) {
      Row value = others_.gather(cell);
      value.add(origin, -1);
      for (Index k = 0; k < width(); ++k) value.add(fitted(k), -entry(cell, k));
      value.scale(weight(cell));
      others_.scatter(cell, value);
    }
  }

 private:
  using Row = NodeRow<Columns>;

  [[nodiscard]] Index width() const { return Width > 0 ? Width : job_.width; }
  [[nodiscard]] double weight(Index cell) const { return value_or_one(job_.weights, cell); }
  [[nodiscard]] double entry(Index cell, Index k) const {
    return k == 0 ? 1 : job_.slopes[k - 1][cell];
  }
  [[nodiscard]] double* fitted(Index k) {
    return (Width > 0 ? held_ : job_.scratch) + (k * Columns);
  }
  [[nodiscard]] double* total(Index k) { return fitted(width() + k); }

  // Regresses the values of a level's cells, less `origin`, on the level's own columns.
  PERPEND_INLINE void fit(Index level, const Row& origin) {
    for (Index k = 0; k < 2 * width(); ++k) Row{}.write(fitted(k));
    const Index end = job_.starts[level + 1];
    for (Index cell = job_.starts[level] + 1; cell < end; ++cell) {
      Row value = others_.gather(cell);
      value.add(origin, -1);
      for (Index k = 0; k < width(); ++k) value.add_to(total(k), weight(cell) * entry(cell, k));
    }
    for (Index k = 0; k < width(); ++k) {
      const double* const direction = job_.whitening + (((level * width()) + k) * width());
      Row whitened{};
      for (Index i = 0; i <= k; ++i) whitened.add(total(i), direction[i]);
      for (Index i = 0; i <= k; ++i) whitened.add_to(fitted(i), direction[i]);
    }
  }

  const SchurJob& job_;
  OtherSets<Columns, Terms, true> others_;
  Index column_;
  double held_[(2 * Width * Columns) + 1];  // The scratch rows, which can so stay in registers.
};

template <int Columns, int Terms, int Width>
void schur_slopes(const SchurJob& job, Index column) {
  SchurSlopes<Columns, Terms, Width> levels(job, column);
  for (Index level = job.first_level; level < job.end_level; ++level) levels.apply(level);
}

using SchurKernel = void (*)(const SchurJob& job, Index column);

// The commonest structures have kernels of their own, which are two to four times as fast.
template <int Columns>
SchurKernel schur_kernel(const SchurJob& job) {
  const Index terms = job.num_terms;
  if (job.width > 2) return schur_slopes<Columns, 0, 0>;
  if (job.width == 2) {
    if (terms > 2) return schur_slopes<Columns, 0, 2>;
    return terms == 1 ? schur_slopes<Columns, 1, 2> : schur_slopes<Columns, 2, 2>;
  }
  if (terms > 3) return schur_constants<Columns, 0, true>;
  bool sloped = false;
  for (Index k = 0; k < terms; ++k) sloped = sloped || job.terms[k].slope != nullptr;
  if (terms == 3 && !sloped && job.weights == nullptr)
    return schur_constants<Columns, 3, false, false>;
  if (terms == 3) return schur_constants<Columns, 3, true>;
  if (sloped) return schur_constants<Columns, 2, true>;
  if (job.weights != nullptr) {
    return terms == 1 ? schur_constants<Columns, 1, false> : schur_constants<Columns, 2, false>;
  }
  return terms == 1 ? schur_constants<Columns, 1, false, false>
                    : schur_constants<Columns, 2, false, false>;
}

inline void apply_schur(const SchurJob& job) {
  // Three rows are live at once, and have to fit in the registers.
  constexpr int kMostQuads = kRegisters * kPieceLanes / 32;
  for_column_tiles<kMostQuads>(0, job.columns / 4, [&]<int Quads>(Index quad) {
    schur_kernel<4 * Quads>(job)(job, 4 * quad);
  });
}

}  // namespace perpend::internal::PERPEND_VARIANT
