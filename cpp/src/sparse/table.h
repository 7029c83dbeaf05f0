// The tables of kernels/sparse_kernels.h.
#pragma once

#include "block.h"

namespace perpend::internal {

// The width of a table with so many lanes in use.
inline Index table_width(Index lanes) {
  return (lanes + kernels().lanes - 1) / kernels().lanes * kernels().lanes;
}

// It starts on a cache line, because the kernels are half as fast if their vectors straddle two.
class Table {
 public:
  // All zeros. `row_size` is the width times the number of floats.
  explicit Table(Index row_size = 0, Index num_rows = 0)
      : storage_(row_size * num_rows, 1), row_size_(row_size), num_rows_(num_rows) {
    transposed().setZero();
  }

  [[nodiscard]] double* data() const { return storage_.columns(0, 1).data; }
  [[nodiscard]] Index row_size() const { return row_size_; }
  [[nodiscard]] Index num_rows() const { return num_rows_; }
  [[nodiscard]] double& at(Index row, Index lane) const { return data()[(row * row_size_) + lane]; }
  // The same storage, with a column for each of the table's rows.
  [[nodiscard]] Eigen::Map<Matrix> transposed() const { return {data(), row_size_, num_rows_}; }

 private:
  Scratch storage_;
  Index row_size_;
  Index num_rows_;
};

}  // namespace perpend::internal
