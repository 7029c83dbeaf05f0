// Finds the columns that can be read by their nonzeros: those of sparse matrices, and those of
// categories with many levels.
#pragma once

#include <optional>
#include <vector>

#include "perpend/data.h"

namespace perpend::internal {

// Whether a column has a form in which its zeros can be skipped.
inline bool can_skip_zeros(const Column& column) {
  return column.sparse != nullptr || column.num_levels >= kManyLevels;
}

// Neighbouring predictors that one sparse matrix or one category gives.
struct SparseRun {
  Index first = 0;  // Among Data::columns.
  Index width = 0;
  Column source;  // The first of them.
  // A category's table in compressed rows. One more row, of NaN, is for codes outside the levels.
  std::vector<Index> starts;
  std::vector<std::int32_t> columns;
  std::vector<double> values;

  [[nodiscard]] SparseMatrix matrix() const {
    return source.sparse != nullptr ? *source.sparse
                                    : SparseMatrix{starts.data(), columns.data(), values.data()};
  }

  // The row of matrix() for a position in the data.
  [[nodiscard]] Index row_at(Index position) const {
    if (source.codes == nullptr) return position;
    const Index code = source.codes[position];
    return code >= 0 && code < source.num_levels ? code : source.num_levels;
  }
};

struct SparseLayout {
  std::vector<SparseRun> runs;
  // The root mean square, in a sample, of a row's nonzeros. Each column outside the runs counts.
  double row_size = 0;
};

// Gives nothing if the dense passes are faster, or if absorbed effects fill the columns in.
std::optional<SparseLayout> sparse_layout(const Data& data);

}  // namespace perpend::internal
