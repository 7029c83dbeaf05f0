// A QR factorization of a changing subset of some columns, as in Lawson and Hanson (1974).
#pragma once

#include "perpend/matrix.h"

namespace perpend::internal {

// Holds Q'M for all the columns of M. The *free* ones form an upper triangle R, in the order of
// free(). Vectors that have an entry for each free column are padded with zeros for the kernels.
class FreeColumns {
 public:
  // Starts again with zero columns, of which none is free.
  void reset(Index num_rows, Index num_columns);
  // Adds to a column. No column may have been freed yet.
  void add(Index column, double multiple, const Eigen::Ref<const Vector>& values);

  [[nodiscard]] const Indices& free() const { return free_; }
  [[nodiscard]] Index num_free() const { return size_of(free_); }
  [[nodiscard]] bool is_free(Index column) const { return is_free_[column] != 0; }
  [[nodiscard]] Matrix triangle() const;
  // The norm of what the free columns leave of a column.
  [[nodiscard]] double remainder(Index column) const;
  // Its coefficients on them.
  void regress(Index column, Vector& coefficients) const;
  // Its product with Q * `vector`.
  [[nodiscard]] double product(Index column, const Vector& vector) const;

  // result = inv(R') times the entries of `values` that belong to free columns.
  void solve_transposed(const Vector& values, Vector& result) const;
  // vector = inv(R) * vector.
  void solve(Vector& vector) const;

  // Frees a column whose remainder is positive.
  void release(Index column);
  void fix(Index column);
  // Fixes a free column, after each other column j has lost ratios[j] times it and it has itself
  // been divided by `divisor`.
  void eliminate(Index column, const Vector& ratios, double divisor);

 private:
  // Zeroes the entry of a column below `row`, by a rotation of the two rows.
  void rotate(Index row, Index column);

  Matrix matrix_;
  Indices free_;
  std::vector<char> is_free_;
  Vector reflector_;
};

}  // namespace perpend::internal
